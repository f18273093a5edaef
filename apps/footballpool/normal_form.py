"""What the smallest-block search may assume of a code, and the symmetry that is then left."""

import functools
import itertools
import math

import numpy as np

from mwpy_apps.footballpool.cases import FOLDED
from mwpy_apps.footballpool.roots import Roots
from mwpy_apps.footballpool.space import Array, Space
from mwpy_apps.footballpool.tables import Refiner

MAX_LABELLED_TABLES = 3_000_000  # A checker lists them all.
_MAX_ROOT_SYMMETRIES = 432  # Any subset is sound, and roots with more are easy.


class NormalForm:
    def __init__(self, space: Space) -> None:
        assert space.has_blocks
        self._space = space
        self.cells = space.symbols**2
        self.roots = Roots(Space(space.symbols, space.matches - 2, space.radius))
        plane = Space(space.symbols, 2, 1)
        renamings = itertools.product(itertools.permutations(range(space.symbols)), repeat=2)
        self.cell_maps = np.array(
            [
                plane.image(order, np.array(renaming))
                for renaming in renamings
                for order in ((0, 1), (1, 0))
            ]
        )
        self._adjacent = plane.balls[0, 1:]
        self._classes = functools.lru_cache(4)(self._oriented_classes)
        self.folded_tables = functools.lru_cache(64)(self._folded_tables)

    def tables(self, size: int, least: int) -> Array | None:
        """The oriented tables whose smallest cell is `least`, sorted; None if they are too many.

        After its cells, each row has the least count of any slab.
        """
        spare = size - self.cells * least
        if math.comb(spare + self.cells - 2, spare) > MAX_LABELLED_TABLES:
            return None
        classes = self._classes(size)
        return classes[slice(*np.searchsorted(classes[:, 0], [least, least + 1]))]

    def _folded_tables(self, size: int, least: int) -> Array | None:
        """The distinct folded images of `tables`, sorted."""
        tables = self.tables(size, least)
        return None if tables is None else np.unique(self.folded(tables), axis=0)

    def folded(self, tables: Array) -> Array:
        """With the later rows of cells added up. A folded table stays as it is."""
        symbols, folded = self._space.symbols, tables.copy()
        later = tables[:, symbols:-1].reshape(len(tables), symbols - 1, symbols)
        folded[:, symbols : 2 * symbols] = (later * (later != FOLDED)).sum(axis=1)
        folded[:, 2 * symbols : -1] = FOLDED
        return folded

    def oriented(self, table: Array) -> Array:
        """The image with the least cell 0, then the least sum beside it, then the least list."""
        images = table[self.cell_maps]
        keys = (*images.T[::-1], images[:, self._adjacent].sum(axis=1), images[:, 0])
        best: Array = images[np.lexsort(keys)[0]]
        return best

    def _oriented_classes(self, size: int) -> Array:
        tables = [self.oriented(each).tolist() for each in Refiner(self._space).classes(size, 2)]
        listed = [[*table, self.least_slab(table)] for table in sorted(tables)]
        return np.array(listed, np.uint8).reshape(-1, self.cells + 1)

    def least_slab(self, table: list[int]) -> int:
        """How few codewords can share a symbol at a coordinate, if cell 0 wins every tie.

        Take a smallest slab, and cut it into blocks by another coordinate. If it is small, some of
        them are smallest blocks. The slab across each of those must then be large, or that block
        would have fewer codewords beside it than cell 0. But the slabs across hold only the code.
        """
        symbols, least = self._space.symbols, table[0]
        crossing = sum(table[:symbols]) + sum(table[::symbols])
        for slab in range(symbols * least, symbols * (least + 1)):
            smallest = symbols * (least + 1) - slab
            if smallest * max(crossing - slab, slab) + (symbols - smallest) * slab <= sum(table):
                return slab
        return symbols * (least + 1)

    def symmetries(self, root: Array, tables: Array | None) -> Array:
        """Equivalences that keep cell 0 with its root, and each of the tables."""
        outer = self.cell_maps[self.cell_maps[:, 0] == 0]
        if tables is not None:
            outer = outer[(tables[:, outer] == tables[:, None, :-1]).all(axis=(0, 2))]
            if tables[0, -2] == FOLDED:
                outer = outer[outer[:, 1] < self._space.symbols]
        inner = self.roots.stabiliser(root, _MAX_ROOT_SYMMETRIES)
        maps = outer[:, None, :, None] * inner.shape[1] + inner[None, :, None, :]
        return np.array(maps, np.int16).reshape(-1, self._space.words)
