import dataclasses

import pytest

from mwpy.protocol.messages import Cancel, MasterBeat, Rejoin, Report, WorkerBeat
from mwpy.scheduler.policy import DEATHS_BEFORE_GIVING_UP, DEATHS_BEFORE_RUNNING_ALONE
from tests.scheduler.rig import Rig


def test_evictions_never_count_against_a_task():
    rig = Rig()
    rig.add("a")
    for number in range(100):
        rig.join(f"w{number}").leave()
    rig.join("last").finish()
    assert (rig.applied, rig.given_up, rig.suspects) == (["a"], [], [])
    assert (rig.stats.workers_evicted, rig.stats.tasks_rescheduled) == (100, 100)


def test_a_task_at_many_deaths_is_run_alone_and_then_given_up():
    rig = Rig()
    rig.add("killer")
    for number in range(DEATHS_BEFORE_RUNNING_ALONE):
        assert rig.suspects == []
        rig.join(f"shared{number}", cores=2).die()
    assert rig.suspects == ["killer"]
    rig.add("bystander")
    for number in range(DEATHS_BEFORE_GIVING_UP - DEATHS_BEFORE_RUNNING_ALONE):
        assert rig.given_up == []
        worker = rig.join(f"alone{number}", cores=2)
        assert worker.tasks == ["killer"]
        worker.die()
    assert rig.given_up == [("killer", "lost")]
    rig.join("last").finish()
    assert rig.applied == ["bystander"]
    assert rig.exhausted
    assert min(rig.scheduler.least_bounds()) == 0


def test_a_suspect_waits_until_a_whole_machine_is_free():
    rig = Rig()
    rig.add("other")
    survivor = rig.join("survivor", cores=2, benchmark=9.0)
    doomed = rig.join("w0")
    rig.add("killer")
    for number in range(1, DEATHS_BEFORE_RUNNING_ALONE):
        successor = rig.join(f"w{number}")
        doomed.die()
        doomed = successor
    doomed.die()
    assert survivor.tasks == ["other"]
    survivor.finish()
    rig.add("later")
    assert survivor.tasks == ["killer"]
    survivor.finish()
    assert survivor.tasks == ["later"]


def test_a_silent_worker_that_returns_has_not_died():
    rig = Rig(silence_seconds=4.0)
    rig.add("a")
    worker = rig.join("w")
    for _ in range(DEATHS_BEFORE_GIVING_UP + 1):
        worker.fall_silent()
        rig.wait(6)
        assert rig.scheduler.tasks_waiting() == 1
        rig.workers["w"] = worker
        worker.send(WorkerBeat(0.0))
        assert isinstance(worker.inbox[-1], Rejoin)
        worker.greet()
    worker.finish()
    assert (rig.applied, rig.given_up, rig.suspects) == (["a"], [], [])


def test_a_stalled_master_takes_nobody_for_dead():
    rig = Rig()
    rig.join("w")
    rig.tick(600)
    rig.tick(0.05)
    assert rig.scheduler.pool_size() == 1


def test_a_failing_task_tries_other_machines_before_it_is_given_up():
    rig = Rig()
    workers = [rig.join(name) for name in "xyz"]
    rig.add("a")
    for worker in workers:
        assert [each for each in workers if each.tasks] == [worker]
        worker.fail()
    assert rig.given_up == [("a", "exception")]


def test_a_failing_task_tries_the_same_machine_when_no_other_will_do():
    rig = Rig()
    only, other = rig.join("only", gpu=True), rig.join("other", gpu=True)
    rig.join("plain")
    rig.add("a", requires="gpu")
    only.fail()
    other.leave()
    assert only.tasks == ["a"]


def test_a_task_that_was_claimed_while_it_waited_still_avoids_where_it_failed():
    rig = Rig()
    rig.add("a")
    gone = rig.join("gone")
    [batch] = gone.batches
    rig.add("b")
    other = rig.join("other")
    gone.die()
    back = rig.join("gone", claims={batch.lease: batch.ids})
    back.batches = [batch]
    back.fail()
    other.finish()
    assert (back.tasks, other.tasks) == ([], ["a"])


def test_a_batch_that_never_arrived_is_leased_again():
    rig = Rig()
    worker = rig.join("w")
    rig.add("a")
    worker.batches.clear()
    worker.greet()
    assert worker.tasks == ["a"]


def test_a_report_is_acknowledged_only_after_a_commit():
    rig = Rig()
    worker = rig.join("w")
    rig.add("a")
    worker.finish()
    rig.wait(2)
    assert worker.got(MasterBeat)[-1].reports_committed == 0
    rig.scheduler.on_committed()
    rig.wait(1)
    assert worker.got(MasterBeat)[-1].reports_committed == 1


def test_a_restarted_master_honours_claims_on_saved_tasks_and_no_others():
    old = Rig()
    holder = old.join("holder", cores=2)
    old.add("saved")
    saved = old.scheduler.snapshot(0.0)
    old.add("unsaved")
    kept, lost = holder.batches
    rig = Rig(store=old.store, saved=saved, epoch=2)
    rig.add("new")
    newcomer = rig.join("newcomer")
    assert newcomer.tasks == []
    holder = rig.join("holder", cores=2, claims={kept.lease: kept.ids, lost.lease: lost.ids})
    assert newcomer.tasks == ["new"]
    assert holder.got(Cancel) == [Cancel(lost.lease)]
    for batch in (lost, kept):
        holder.send(Report(batch.lease, batch.ids, [b""], 1.0, 1.0, True))
    assert rig.applied == ["saved"]
    assert rig.stats.workers_seen == 3


def test_the_history_of_a_deleted_task_is_forgotten():
    rig = Rig()
    rig.add("a", bound=5)
    rig.join("w").die()
    assert rig.scheduler.delete_worse_than(4) == 1
    rig.wait(11)
    assert rig.scheduler._leases.histories == {}


def test_the_statistics_follow_their_formulas():
    rig = Rig()
    rig.add("a")
    steady = rig.join("steady", benchmark=2.0)  # The first sets the score of 1.
    rig.wait(10)
    rig.add("b")
    quick = rig.join("quick", cores=2, benchmark=0.5)
    rig.wait(2)
    steady.finish(12.0, cpu=6.0)
    quick.finish(2.0, cpu=1.5)
    rig.wait(8)
    quick.send(WorkerBeat(suspended_seconds=4.0))
    quick.leave()
    rig.wait(20)
    rig.scheduler.account(rig.now)
    up, suspended, working, normalized = 40 + 2 * 10, 2 * 4, 12 + 2, 6 * 1 + 1.5 * 4
    assert rig.stats.figures() == pytest.approx(
        dataclasses.asdict(rig.stats)
        | {
            "workers_average": up / 40,
            "utilization": working / (up - suspended),
            "pool_performance": normalized / 40,
        }
    )
    assert (rig.stats.worker_cpu_seconds, rig.stats.normalized_cpu_seconds) == (7.5, normalized)
    assert (rig.stats.workers_seen, rig.stats.workers_max) == (3, 3)


def test_utilization_cannot_exceed_one():
    rig = Rig()
    rig.add("a")
    worker = rig.join("w")
    rig.wait(5)
    worker.finish(500.0)
    rig.scheduler.account(rig.now)
    assert rig.stats.figures()["utilization"] == 1.0


def test_a_run_without_workers_has_statistics():
    assert set(Rig().stats.figures().values()) == {0.0}
