"""What must be true of the scheduler between any two events."""

from mwpy.core.queue import ID
from mwpy.core.scheduler import Scheduler


class Violation(Exception):
    """The simulated run broke a promise."""


def require(condition: object, promise: str) -> None:
    if not condition:
        raise Violation(promise)


def check_scheduler(scheduler: Scheduler) -> None:
    frontier, pool, leases = scheduler.frontier, scheduler.pool, scheduler.leases
    members = scheduler.roster.members.values()
    granted = [lease for member in members for lease in member.leases.values()]

    held = sorted((id_, lease.number) for lease in granted for id_ in lease.ids)
    indexed = [(id_, lease.number) for id_, lease in leases.holder.items()]
    indexed += [(id_, each.number) for id_, rest in leases.other_holders.items() for each in rest]
    require(held == sorted(indexed), "the index of holders matches the members' leases")
    listed = [*leases.unhurried, *leases.hurried, *leases.duplicates]
    require(set(listed) <= set(granted), "only live leases are listed")
    require(len(set(listed)) == len(listed), "a lease is listed once")

    require(scheduler.given_up.isdisjoint(leases.holder), "no given-up task is leased")
    require(
        frontier.out == scheduler.given_up.union(leases.holder),
        "every task that is out is leased or given up",
    )
    require(frontier.out <= frontier.held.keys(), "tasks that are out are in memory")
    queued = sorted(entry[ID] for entry in frontier.queued())
    require(sorted(frontier.held.keys() - frontier.out) == queued, "a waiting task is queued once")

    admitted = [member for member in members if member.rank is not None]
    require(set(admitted) == set(pool.members.values()), "the pool is the admitted members")
    require(pool.cores == sum(member.cores for member in admitted), "the pool's cores add up")
    available = [each for each in admitted if each.ready and not (each.leaving or each.exclusive)]
    idle = {member: member.cores - len(member.leases) for member in available}
    idle = {member: cores for member, cores in idle.items() if cores > 0}
    require(pool.idle_cores == sum(idle.values()), "the idle cores add up")
    fastest = min(idle, key=lambda member: member.rank or (), default=None)
    require(pool.best_idle(None) is fastest, "the fastest idle member is served first")
    require(
        all(id_ in leases.other_holders for lease in leases.duplicates for id_ in lease.ids),
        "a duplicate holds nothing alone",
    )

    tally = scheduler.tally
    require(tally.workers_max >= pool.cores, "the peak is at least the present pool")
