"""An open node, as the bounds of all columns."""

import math
from typing import Any, NamedTuple

import numpy as np

from mwpy_apps.integer.model import Floats, Model


class Box(NamedTuple):
    bound: float
    depth: int
    lower: Floats
    upper: Floats

    @classmethod
    def whole(cls, model: Model) -> "Box":
        return cls(-math.inf, 0, model.lower, model.upper)

    def pack(self, model: Model) -> bytes:
        """Only the bounds that differ from the model's."""
        changed = np.flatnonzero((self.lower != model.lower) | (self.upper != model.upper))
        return np.array([changed, self.lower[changed], self.upper[changed]], "<f8").tobytes()

    @classmethod
    def unpack(cls, model: Model, bound: float, depth: int, data: Any) -> "Box":
        changed, *bounds = np.frombuffer(data, "<f8").reshape(3, -1)
        lower, upper = model.lower.copy(), model.upper.copy()
        lower[changed.astype(int)], upper[changed.astype(int)] = bounds
        return cls(bound, depth, lower, upper)

    def halves(self, column: int, last_below: float) -> list["Box"]:
        lower, upper = self.lower.copy(), self.upper.copy()
        lower[column], upper[column] = last_below + 1, last_below
        child = self._replace(depth=self.depth + 1)
        return [child._replace(upper=upper), child._replace(lower=lower)]
