"""What the block search may assume of a code, and the symmetry that is then left.

docs/certificates.md defines the two forms. Only runs that began in format 1 have the block form.
"""

import functools
import itertools
import math

import numpy as np

from mwpy_apps.footballpool.checker_lists import listed_tables
from mwpy_apps.footballpool.orbits import MAX_SYMMETRIES, Symmetries
from mwpy_apps.footballpool.roots import Roots
from mwpy_apps.footballpool.space import Array, Space
from mwpy_apps.footballpool.statements import PAIR_FORM
from mwpy_apps.footballpool.steps import spelled
from mwpy_apps.footballpool.tables import Refiner

MAX_LABELLED_TABLES = 6_000_000  # Of those with no cell below cell 0. A checker lists them all.


class NormalForm:
    def __init__(self, space: Space, form: str = PAIR_FORM) -> None:
        assert space.has_blocks
        self._space, self._form, symbols = space, form, space.symbols
        self.cells = symbols**2
        self.roots = Roots(Space(symbols, space.matches - 2, space.radius))
        plane = Space(symbols, 2, 1)
        renamings = itertools.product(itertools.permutations(range(symbols)), repeat=2)
        self.cell_maps = np.array(
            [
                plane.image(order, np.array(renaming))
                for renaming in renamings
                for order in ((0, 1), (1, 0))
            ]
        )
        self.group_of_cell = plane.digits.clip(max=[1, symbols]) @ [symbols, 1]
        self._classes = functools.lru_cache(4)(self._oriented_classes)
        # A root is asked for again with each of its open nodes.
        self._symmetries = functools.lru_cache(64)(self._find_symmetries)

    def tables(self, size: int, least: int) -> Array | None:
        """The list of step T, or None if it would take too long to make."""
        space, spare = self._space, size - self.cells * least
        if math.comb(spare + self.cells - 2, spare) > MAX_LABELLED_TABLES:
            return None
        if self._form != PAIR_FORM:
            shape = space.symbols, space.matches, space.radius
            return listed_tables(*shape, size, least, self._form)
        classes = self._classes(size)
        return classes[slice(*np.searchsorted(classes[:, 0], [least, least + 1]))]

    def folded(self, counts: Array) -> Array:
        """The groups' counts, from the cells'."""
        in_group = np.eye(2 * self._space.symbols, dtype=counts.dtype)[self.group_of_cell]
        sums: Array = counts @ in_group
        return sums

    def oriented(self, counts: Array) -> Array:
        """For each row of counts by cell, the listed table of its least image."""
        symbols, best = self._space.symbols, None
        for cell_map in self.cell_maps:
            folded = self.folded(counts[:, cell_map])
            total = folded[:, :symbols].sum(axis=1)
            keys = np.column_stack([total - folded[:, :symbols].max(axis=1), total, folded])
            keys = keys.astype(np.uint8).view(f"S{keys.shape[1]}")
            best = keys if best is None else np.where(keys < best, keys, best)
        assert best is not None
        light, total, *groups = best.view(np.uint8).T.astype(int)
        floor = np.minimum(total, -(-symbols * (light + 1) // (symbols - 1)))
        return np.column_stack([*groups, floor]).astype(np.uint8)

    def _oriented_classes(self, size: int) -> Array:
        classes = np.array([*Refiner(self._space).classes(size, 2)], np.uint8)
        return np.unique(self.oriented(classes.reshape(-1, self.cells)), axis=0)

    def corners(self, least: int, tables: Array | None) -> Array:
        """The distinct right-hand sides that the tables give the LP, as `relaxation` orders them.

        Without tables, the one row has the groups' least counts. A cap that does not apply is 0.
        """
        symbols, is_pair = self._space.symbols, self._form == PAIR_FORM
        if tables is None:
            sides = [least, least * (symbols - 1), least * symbols * is_pair, 0]
            return np.repeat([sides], [symbols, symbols, 1, symbols], axis=1)
        counts, floors = tables[:, :-1].astype(int), tables[:, -1]
        caps = np.zeros((len(tables), symbols), int)
        if is_pair:
            first, rests = counts[:, :symbols], counts[:, symbols:]
            totals = np.column_stack([first.sum(axis=1), (first + rests)[:, :-1]])
            caps = totals - first[:, :-1].sum(axis=1, keepdims=True)
        else:
            counts = self.folded(counts)
        return np.unique(np.column_stack([counts, floors, caps]), axis=0)

    def table_symmetries(self, tables: Array | None) -> Array:
        """The maps of the cells that keep row 0, cell 0 and each of the tables."""
        every = self.cell_maps
        maps: Array = every[(every[:, 0] == 0) & (every[:, 1] < self._space.symbols)]
        if tables is None:
            return maps
        counts = tables[:, self.group_of_cell if self._form == PAIR_FORM else slice(-1)]
        kept: Array = maps[(counts[:, maps] == counts[:, None]).all(axis=(0, 2))]
        return kept

    def symmetries(self, root: Array, of_cells: Array, *, folded: bool = False) -> Symmetries:
        """Those that keep the root, and move the cells by one of `of_cells`.

        With `folded`, they also keep the first two rows of cells, since a fold hides the others.
        """
        keys = (each.astype(np.uint8).tobytes() for each in (root, of_cells))
        return self._symmetries(*keys, folded)

    def _find_symmetries(self, root: bytes, cell_maps: bytes, folded: bool) -> Symmetries:
        of_cells = np.frombuffer(cell_maps, np.uint8).reshape(-1, self.cells).astype(int)
        most = MAX_SYMMETRIES // len(of_cells)
        inner = self.roots.stabiliser(np.frombuffer(root, np.uint8), most)
        if folded:
            shown = 2 * self._space.symbols
            of_cells = of_cells[of_cells[:, shown - 1] < shown]
        maps = of_cells[:, None, :, None] * inner.shape[1] + inner[None, :, None, :]
        maps = np.asarray(maps, np.uint16).reshape(-1, self._space.words)
        return Symmetries(maps, spelled(self._space, maps))


normal_form = functools.lru_cache(1)(NormalForm)
"""A worker that runs one part after another lists the roots and the tables once."""
