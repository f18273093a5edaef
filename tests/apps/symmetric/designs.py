"""Models with known groups, and random ones that are made symmetric."""

import itertools

import numpy as np

from tests.apps.integer.samples import build


def affine_lines(dimension):
    """The Steiner triple system on 3^dimension points."""
    points = list(itertools.product(range(3), repeat=dimension))
    place = {point: number for number, point in enumerate(points)}
    return [
        [place[p], place[q], place[r]]
        for p, q in itertools.combinations(points, 2)
        if (r := tuple((-a - b) % 3 for a, b in zip(p, q, strict=True))) > q
    ]


def write_triples(path, dimension):
    lines = [(3**dimension, len(triples := affine_lines(dimension))), *np.add(triples, 1)]
    path.write_text("".join(" ".join(map(str, line)) + "\n" for line in lines))
    return path


def covering_design(points, block, subset):
    blocks = list(itertools.combinations(range(points), block))
    subsets = itertools.combinations(range(points), subset)
    matrix = [[set(each) <= set(block) for block in blocks] for each in subsets]
    return build(np.ones(len(blocks)), matrix, 1, np.inf)


def random_symmetric(seed):
    """Rows on the cells of a small grid, with all their images under shifts or permutations."""
    random = np.random.default_rng(seed)
    shape = [(3, 4), (2, 5), (1, 11), (3, 3), (2, 6), (4, 3), (1, 6)][seed % 7]
    grid = np.arange(np.prod(shape)).reshape(shape)
    tops = list(itertools.permutations(range(shape[0]))) if seed % 3 else [range(shape[0])]
    images = [
        np.roll(grid[list(top)], shift, 1).ravel() for top in tops for shift in range(shape[1])
    ]
    rows, lower, upper = [], [], []
    for _ in range(random.integers(1, 4)):
        row = np.zeros(grid.size)
        row[random.choice(grid.size, 4, replace=False)] = random.choice([0, 1, 1, 1, 2, 3, -1], 4)
        side, sense = random.integers(1, 3), random.choice(3, p=[0.47, 0.47, 0.06])
        rows += [row[image] for image in images]
        lower += [-np.inf if sense == 0 else side] * len(images)
        upper += [np.inf if sense == 1 else side + 1 - sense // 2] * len(images)
    costs = np.full(shape[0], 1) if seed % 3 else random.integers(1, 4, shape[0])
    sign = -1 if lower[0] < 0 else 1
    return build(sign * np.repeat(costs, shape[1]), rows, lower, upper)
