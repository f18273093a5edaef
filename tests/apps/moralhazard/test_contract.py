"""A contract is checked as a user would check it, from its outcomes alone."""

import numpy as np
import pytest

from mwpy_apps.moralhazard import configuration
from mwpy_apps.moralhazard.contract import Contracts
from mwpy_apps.moralhazard.iteration import METHODS
from tests.apps.moralhazard.models import REFERENCE, small, solve_pass

MODEL = configuration.parse(small(kappa=0.02)).model
EFFORTS = {"low": 0, "high": 1}


@pytest.fixture(scope="module")
def done():
    return solve_pass(MODEL, np.array(REFERENCE["converged"]["stage5"], float))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("promise", "regimes"),
    [
        ((6.875, 6.875), {"relative"}),
        ((3.75, 6.875), {"group"}),
        ((4.4, 6.1), {"relative", "group"}),
    ],
)
def test_a_contract_keeps_its_promises_and_tempts_no_one(done, method, promise, regimes):
    surplus, outcomes = Contracts(done, method).at(*promise)
    assert {outcome["regime"] for outcome in outcomes} == regimes

    def both(name, read=float):
        return np.array([[read(outcome[f"{name}{i}"]) for outcome in outcomes] for i in (1, 2)])

    p = np.array([outcome["probability"] for outcome in outcomes])
    e, q, c, w = both("e", EFFORTS.get), both("q"), both("c"), both("w")
    later = 2 * np.sqrt(c) + MODEL.beta * w
    utility = later + MODEL.effort_utility[e]
    alone = np.array([outcome["regime"] == "relative" for outcome in outcomes])
    future = done.surplus[tuple(MODEL.W.searchsorted(w))]
    assert p.sum() == pytest.approx(1)
    assert utility @ p == pytest.approx(promise)
    assert p @ ((q - c).sum(0) + MODEL.beta * future - 0.02 * alone) == pytest.approx(surplus)

    pair, output = 2 * e[0] + e[1], (2 * q[0] + q[1] - 3).astype(int)
    told = [tuple(map(o.get, ("regime", "r1", "r2", "mu", "s", "e1", "e2"))) for o in outcomes]
    for message in set(told):
        here = np.array([one == message for one in told])
        chances = np.bincount(output[here], p[here], 4) / p[here].sum()
        assert chances == pytest.approx(MODEL.technology[pair[here][0]])
    for switch in ([0, 1], [1, 0], [1, 1]):
        d = e ^ np.array(switch)[:, None]
        ratio = MODEL.technology[2 * d[0] + d[1], output] / MODEL.technology[pair, output]
        gain = p * (ratio * (later + MODEL.effort_utility[d]) - utility)
        for message in set(told):
            mu = message[3]
            if mu is not None:
                assert [mu, 1 - mu] @ gain[:, [one == message for one in told]].sum(1) < 1e-8
            elif sum(switch) == 1:  # Alone, an agent is told only his own effort.
                i = switch.index(1)
                here = [one[:3] == message[:3] and one[5 + i] == message[5 + i] for one in told]
                assert gain[i, here].sum() < 1e-8


def test_an_infeasible_promise_has_no_contract(done):
    assert Contracts(done, "structured").at(3.75, 3.75) is None
