import math

import pytest

from mwpy_apps.mip.main_racer import Standing, should_rest

MAIN = Standing(bound=90, nodes=20_000, seconds=20)


@pytest.mark.parametrize(
    ("tree", "objective", "rests"),
    [
        (Standing(85, 1e6, 20), 100, True),
        (Standing(50, 1e6, 20), 100, False),  # HiGHS's cuts have closed far more of the gap.
        (Standing(85, 5e4, 20), 100, False),  # The dive is hardly faster.
        (Standing(85, 1e6, 20), math.inf, False),  # The main racer has the heuristics.
        (Standing(85, 1e8, 2000), 100, False),  # A large pool can spare a core.
        (Standing(-math.inf, 0, 0), 100, True),  # A lone worker has yet to try the tree.
    ],
)
def test_the_main_racer_rests_once_it_has_had_its_share(tree, objective, rests):
    assert should_rest(MAIN, tree, objective) == rests


def test_the_main_racer_always_has_its_head_start():
    assert not should_rest(Standing(0, 10, 0.9), Standing(99, 1e6, 0.9), 100)


def test_the_main_racer_finishes_its_root_unless_the_tree_has_passed_its_bound():
    assert not should_rest(Standing(90, 0, 4), Standing(90, 1e6, 4), 100)
    assert should_rest(Standing(90, 0, 4), Standing(91, 1e6, 4), 100)


def test_a_tree_whose_bound_has_long_stood_still_leaves_the_main_racer_its_core():
    assert should_rest(MAIN._replace(seconds=4), Standing(90, 1e6, 5, risen_at=0), 100)
    assert not should_rest(MAIN, Standing(90, 1e6, 20, risen_at=0), 100)
    assert should_rest(MAIN, Standing(90, 1e6, 20, risen_at=15), 100)
