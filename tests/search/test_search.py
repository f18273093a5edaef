import itertools
import math
import runpy

import pytest

import mwpy
from mwpy.search import Node, Progress
from mwpy.search.worker import Subtrees
from tests.support.processes import REPOSITORY

EXAMPLE = REPOSITORY / "examples" / "subset_search.py"
example = runpy.run_path(str(EXAMPLE))
Cheapest, Searcher, Stack = example["Cheapest"], example["Searcher"], example["Stack"]


def brute_force(count, seed):
    items, needed = example["make_items"](count, seed)
    subsets = itertools.chain(*(itertools.combinations(items, size) for size in range(count + 1)))
    costs = (sum(c for c, _ in subset) for subset in subsets if sum(w for _, w in subset) >= needed)
    return min(costs, default=None)


def by_table(count, seed):
    items, needed = example["make_items"](count, seed)
    cheapest = [0] + [math.inf] * needed
    for cost, weight in items:
        cheapest = [min(c, cheapest[max(w - weight, 0)] + cost) for w, c in enumerate(cheapest)]
    return cheapest[needed]


class Stepwise(Stack):
    def advance(self, seconds, cutoff):
        return super().advance(0, cutoff)


def search(argv, kernel=Stepwise, options=None, **hooks):
    """Run inline, with a worker that hands back its stack after every node."""
    worker = type(
        "Restless",
        (Searcher,),
        {"make_kernel": lambda self, data: kernel(*data), "should_yield": lambda self: True},
    )
    master_class = type("Variant", (Cheapest,), {"worker_class": worker, **hooks})
    return mwpy.run(master_class, argv, transport="inline", progress=False, **options or {})


@pytest.mark.parametrize("seed", range(12))
def test_the_optimum_equals_brute_force(seed):
    result, optimum = search([seed, seed]).result, brute_force(seed, seed)
    if optimum is None:
        assert (result["status"], result["bound"], result["solution"]) == (
            "infeasible",
            math.inf,
            None,
        )
    else:
        assert (result["status"], result["objective"], result["bound"]) == (
            "optimal",
            optimum,
            optimum,
        )


def test_real_workers_share_a_search(shell):
    result = shell.run(f"{EXAMPLE}:Cheapest", 34, 1, "--workers", 2, "--task-grain", 0.01).outcome()
    assert result["result"]["status"] == "optimal"
    assert result["result"]["objective"] == by_table(34, 1)


def test_a_ceiling_and_a_target():
    optimum = brute_force(10, 3)
    refuted = search([10, 3], ceiling=optimum).result
    assert (refuted["status"], refuted["bound"]) == ("infeasible", optimum)
    assert search([10, 3], ceiling=optimum + 1).result["objective"] == optimum

    class Diver(Stack):  # Best-first, the first solution would be the optimum.
        def advance(self, seconds, cutoff):
            while not (progress := super().advance(0, cutoff)).solutions and not progress.finished:
                pass
            return progress

    statuses = set()
    for seed in range(8):
        early = search([10, seed], Diver, target=math.inf)
        assert early.status == "finished"
        assert early.result["bound"] <= brute_force(10, seed) <= early.result["objective"]
        statuses.add(early.result["status"])
    assert "feasible" in statuses


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("gap", [{"absolute_gap": 300}, {"relative_gap": 0.1}])
def test_nodes_pruned_by_a_gap_stay_in_the_bound(seed, gap):
    result = search([10, seed], **gap).result
    assert result["status"] == "optimal"
    assert result["bound"] <= brute_force(10, seed) <= result["objective"]
    allowed = gap.get("absolute_gap") or 0.1 * result["objective"]
    assert result["objective"] - result["bound"] == pytest.approx(allowed)


def test_an_urgent_step_ends_its_task_and_loses_nothing():
    class Urgent(Stepwise):
        def advance(self, seconds, cutoff):
            return super().advance(seconds, cutoff)._replace(urgent=True)

    worker = type("Calm", (Searcher,), {"make_kernel": lambda self, data: Urgent(*data)})
    outcome = search([12, 5], worker_class=worker, result=lambda self: self.best_objective())
    assert outcome.result == brute_force(12, 5)
    assert outcome.stats["tasks_completed"] > 12


def offering(bound):
    def root_nodes(self):
        self.offer_bound(bound)
        return Cheapest.root_nodes(self)

    return {"root_nodes": root_nodes}


def test_an_offered_bound_ends_the_search_when_a_solution_meets_it():
    best = search([12, 5]).result
    optimum = best["objective"]

    def root_nodes(self):
        self.offer_bound(optimum)
        self.offer_solution(best["solution"])
        return Cheapest.root_nodes(self)

    result = search([12, 5], root_nodes=root_nodes).result
    assert (result["status"], result["bound"], result["nodes"]) == ("optimal", optimum, 0)
    assert search([12, 5], **offering(math.inf)).result["status"] == "infeasible"


def test_an_offered_bound_outlasts_a_stop_and_proves_no_more_than_it_says():
    optimum = brute_force(12, 5)
    stopped = search([12, 5], node_limit=1, **offering(optimum - 1)).result
    assert (stopped["status"], stopped["bound"]) == ("unknown", optimum - 1)
    assert search([12, 5], **offering(optimum - 1)).result["objective"] == optimum


@pytest.mark.parametrize("solution_first", [False, True])
def test_a_bound_that_a_solution_beats_is_forgotten(solution_first):
    everything = list(range(12))

    def root_nodes(self):
        offers = [
            lambda: self.offer_bound(self.evaluate(everything) + 1),
            lambda: self.offer_solution(everything),
        ]
        for offer in offers[:: -1 if solution_first else 1]:
            offer()
        return Cheapest.root_nodes(self)

    assert search([12, 5], root_nodes=root_nodes).result["objective"] == brute_force(12, 5)


def test_an_offered_solution_is_checked_and_prunes():
    best = search([12, 5]).result

    def root_nodes(self):
        self.offer_solution(best["solution"])
        return Cheapest.root_nodes(self)

    assert search([12, 5], root_nodes=root_nodes).result["objective"] == best["objective"]
    refused = search([12, 5], root_nodes=lambda self: self.offer_solution([]))
    assert (refused.status, refused.result["status"]) == ("failed", "unknown")


@pytest.mark.parametrize(
    ("lie", "complaint"), [((0, []), "weighs too little"), ((1, list(range(8))), "evaluates to")]
)
def test_a_false_solution_fails_the_run(lie, complaint):
    class Liar(Stack):
        def advance(self, seconds, cutoff):
            return Progress(1, True, [lie])

    outcome = search([8, 1], Liar)
    assert complaint in outcome.error
    assert (outcome.result["status"], outcome.result["solution"]) == ("unknown", None)


def test_a_subtree_that_is_given_up_spoils_the_proof():
    class Fragile(Stepwise):
        def load(self, nodes):
            assert (2, [0, 1]) not in [node[1:] for node in nodes]
            super().load(nodes)

    outcome = search([10, 2], Fragile)
    assert outcome.status == "failed"
    assert outcome.result["status"] in ("feasible", "unknown")
    assert outcome.result["bound"] <= brute_force(10, 2)


def test_a_search_stopped_before_its_roots_proves_nothing():
    def root_nodes(self):
        raise RuntimeError("no roots")

    result = search([5, 1], root_nodes=root_nodes).result
    assert (result["status"], result["bound"]) == ("unknown", -math.inf)


def test_a_task_that_pruned_with_a_lost_solution_runs_again():
    def act_on_completed_task(self, task):
        if not hasattr(self, "crashed"):
            self.crashed = True
            task = Subtrees(task.nodes)
            task.cutoff = brute_force(9, 4)  # As if published, and then lost with the master.
        Cheapest.act_on_completed_task(self, task)

    result = search([9, 4], act_on_completed_task=act_on_completed_task).result
    assert (result["status"], result["objective"]) == ("optimal", brute_force(9, 4))


def test_the_order_turns_deepest_first_under_memory_pressure():
    depths = []

    class Leaves(Stack):
        def advance(self, seconds, cutoff):
            depths.append(self.stack[0].depth)
            return Progress(1, True)

    def root_nodes(self):
        return [Node(bound=depth, depth=depth, data=None) for depth in range(600)]

    search([1, 1], Leaves, {"memory_limit": "1M"}, root_nodes=root_nodes)
    assert sorted(depths) == list(range(600))
    assert depths[:3] == [0, 599, 598]
    assert depths[-3:] == sorted(depths[-3:])


def test_a_stopped_search_has_a_true_bound_and_resumes(shell):
    arguments = f"{EXAMPLE}:Cheapest", 30, 2, "--workers", 0, "--time-limit", 0.1
    stopped = shell.run(*arguments).outcome(code=3)["result"]
    assert (stopped["status"], stopped["bound"]) == ("unknown", 0)
    assert shell.resume("--workers", 1).outcome()["result"]["objective"] == by_table(30, 2)
