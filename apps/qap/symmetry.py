"""Which indices of a matrix are interchangeable, once some are fixed."""

from typing import NamedTuple

import numpy as np

from mwpy_apps.qap.instance import Array

_MAX_IMAGES = 4096
_MAX_STEPS = 30_000


class Symmetry(NamedTuple):
    """Permutations that leave a matrix as it is. Missing some costs time, and no solution.

    *Twins* are indices that can be swapped alone, as unused facilities can. They make a group too
    large to list, so the other automorphisms are listed by what they do to classes of twins.
    """

    classes: Array
    """For each index, its lowest twin."""
    images: Array
    """For each automorphism and index, the class that it goes to."""

    def fixing(self, index: int) -> "Symmetry":
        if len(self.images) == 1:
            return self
        return Symmetry(self.classes, self.images[self.images[:, index] == self.classes[index]])

    def orbits(self) -> Array:
        """Labels, which two free indices share only if an automorphism takes one to the other."""
        return self.classes if len(self.images) == 1 else self.images.min(axis=0)


def find_symmetry(matrix: Array) -> Symmetry:
    classes = _twin_classes(matrix)
    firsts, places, sizes = np.unique(classes, return_inverse=True, return_counts=True)
    # Classes can trade places if they are alike inside, and their rows hold the same values.
    last = np.zeros_like(firsts)
    np.maximum.at(last, places, np.arange(len(matrix)))
    traits = [sizes, matrix[firsts, firsts], matrix[firsts, last]]
    traits += [np.sort(matrix[firsts]), np.sort(matrix.T[firsts])]
    kinds = np.unique(np.column_stack(traits), axis=0, return_inverse=True)[1].ravel()
    maps = _automorphisms(matrix[np.ix_(firsts, firsts)], kinds)
    return Symmetry(classes, firsts[maps][:, places])


def _twin_classes(matrix: Array) -> Array:
    size = len(matrix)
    classes, diagonal = np.arange(size), matrix.diagonal()
    for index in range(size):
        if classes[index] == index:
            same = (matrix == matrix[index]) & (matrix[:, index] == matrix.T)
            same[:, index] = diagonal == diagonal[index]
            np.fill_diagonal(same, matrix[index] == matrix[:, index])
            classes[same.all(axis=1)] = index
    return classes


def _automorphisms(matrix: Array, kinds: Array) -> Array:
    """The identity, and as many others as a backtracking search finds within its limits."""
    size = len(matrix)
    found = {tuple(range(size))}
    # Each entry is the images chosen so far, and the images that the later indices can still have.
    stack: list[tuple[tuple[int, ...], Array]] = [((), kinds[:, None] == kinds)]
    steps = _MAX_STEPS * 1024 // max(size**2, 1024)
    while stack and steps > 0 and len(found) < _MAX_IMAGES:
        chosen, possible = stack.pop()
        index = len(chosen)
        counts = possible.sum(axis=1)
        if index == size:
            found.add(chosen)
        elif counts.all():
            for image in np.flatnonzero(possible[0])[::-1].tolist():
                rest = possible[1:] & (matrix[index, index + 1 :, None] == matrix[image])
                rest &= matrix[index + 1 :, index, None] == matrix[:, image]
                rest[:, image] = False
                stack.append(((*chosen, image), rest))
                steps -= 1
    return np.array(sorted(found))
