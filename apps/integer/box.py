"""An open node, as the bounds of all columns."""

import math
from typing import Any, NamedTuple

import numpy as np

from mwpy_apps.integer.model import Floats, Model

_BITS_A_LISTED_COLUMN = 3 * 64
_FEW_BITS = 2**13  # A list up to so long is not worth the time to shorten.


class Box(NamedTuple):
    bound: float
    depth: int
    lower: Floats
    upper: Floats

    @classmethod
    def whole(cls, model: Model) -> "Box":
        return cls(-math.inf, 0, model.lower, model.upper)

    def pack(self, model: Model) -> bytes | list[bytes]:
        """A list of the bounds that differ from the model's.

        Reduced costs may fix most columns at one of those. Then these take two bits each, after a
        list of the rest.
        """
        differs = (self.lower != model.lower) | (self.upper != model.upper)
        if np.count_nonzero(differs) * _BITS_A_LISTED_COLUMN <= max(2 * model.width, _FEW_BITS):
            return self._listed(differs)
        fixed = (self.lower == self.upper) & (self.lower == [model.lower, model.upper])
        return [self._listed(differs & ~fixed.any(axis=0)), np.packbits(fixed).tobytes()]

    def _listed(self, chosen: Any) -> bytes:
        columns = np.flatnonzero(chosen)
        return np.array([columns, self.lower[columns], self.upper[columns]], "<f8").tobytes()

    @classmethod
    def unpack(cls, model: Model, bound: float, depth: int, data: Any) -> "Box":
        lower, upper = model.lower.copy(), model.upper.copy()
        if isinstance(data, list):
            data, bits = data
            fixed = np.unpackbits(np.frombuffer(bits, np.uint8), count=2 * model.width)
            at_lower, at_upper = fixed.view(bool).reshape(2, -1)
            upper[at_lower], lower[at_upper] = model.lower[at_lower], model.upper[at_upper]
        changed, *bounds = np.frombuffer(data, "<f8").reshape(3, -1)
        lower[changed.astype(int)], upper[changed.astype(int)] = bounds
        return cls(bound, depth, lower, upper)

    def halves(self, column: int, last_below: float) -> list["Box"]:
        lower, upper = self.lower.copy(), self.upper.copy()
        lower[column], upper[column] = last_below + 1, last_below
        child = self._replace(depth=self.depth + 1)
        return [child._replace(upper=upper), child._replace(lower=lower)]
