"""Units in which a model's numbers suit the solvers, whose tolerances are absolute."""

import dataclasses
from typing import NamedTuple

import numpy as np

from mwpy_apps.moralhazard.model import Floats, Model

_LEAST, _MOST = 0.25, 100.0  # A size between these is left as it is.


class Units(NamedTuple):
    """Powers of two, so that no number is rounded."""

    utility: float
    goods: float

    @classmethod
    def of(cls, model: Model) -> "Units":
        utilities = np.r_[model.W, model.V, model.R, model.effort_utility]
        return cls(_unit(utilities, 16), _unit(np.r_[model.outputs, model.C], 2))

    def model(self, model: Model) -> Model:
        utilities = {n: getattr(model, n) / self.utility for n in ("effort_utility", "W", "V", "R")}
        goods = {name: getattr(model, name) / self.goods for name in ("kappa", "outputs", "C")}
        return dataclasses.replace(model, units=tuple(self), **utilities, **goods)

    def of_table(self, stage: int) -> Floats:
        """Of what a stage reads."""
        layers = {4: [self.utility, self.utility, self.goods], 5: [self.goods, 1]}
        return np.reshape(layers[stage], (-1, 1, 1)) if stage > 3 else np.array(self.goods)

    def of_values(self, stage: int) -> Floats:
        """Of a stage's optimum and its tie value."""
        return np.array([self.utility] * 2 if stage == 3 else [self.goods, 1])

    def of_label(self, name: str) -> float:
        """Of a column of a contract."""
        return self.utility if name[0] in "rvw" else self.goods if name[0] in "sqc" else 1.0


def unit_of_differences(model: Model) -> float:
    """Of goods. A large constant in the outputs does not make their differences matter less."""
    return _unit(np.array([np.ptp(model.outputs), np.ptp(model.C)]), 2)


def _unit(numbers: Floats, usual: float) -> float:
    size = np.abs(numbers).max()
    if size == 0 or _LEAST <= size <= _MOST:
        return 1.0
    return float(2 ** np.round(np.log2(size / usual)))
