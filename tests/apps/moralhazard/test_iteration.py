import numpy as np
import pytest

from mwpy_apps.moralhazard.iteration import History

BETA = 0.8


def follow(entry, tolerance=1e-9, max_passes=300):
    history = History([np.array([[0.0, entry(0)]])])
    while history.status == "unfinished":
        table = np.array([[0.0, entry(len(history.changes) + 1)]])
        history.add(table, BETA, tolerance, max_passes)
    return history.status, history.cycle_length


@pytest.mark.parametrize("rate", [BETA, -BETA, -0.9, BETA * np.exp(2j * np.pi / 3)])
def test_an_oscillation_that_dies_away_is_no_cycle(rate):
    assert follow(lambda n: (rate**n).real) == ("converged", None)


@pytest.mark.parametrize("length", [2, 3, 7, 24])
def test_a_cycle_is_found_under_a_transient(length):
    assert follow(lambda n: BETA**n + 5e-4 * (n % length)) == ("cycled", length)


def test_a_cycle_within_the_tolerance_has_converged():
    assert follow(lambda n: BETA**n + 2e-4 * (n % 3), 1e-3) == ("converged", None)


def test_a_cell_that_comes_and_goes_never_converges():
    assert follow(lambda n: np.nan if n % 2 else 1.0, tolerance=10) == ("cycled", 2)


def test_the_pass_limit():
    assert follow(lambda n: BETA**n, max_passes=5) == ("pass_limit", None)
