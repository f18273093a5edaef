"""Time the football LP kernel, and warm HiGHS on the same nodes.

    python benchmarks/footballpool_kernel.py [--nodes 300]

For AVX2 on a processor that has AVX-512, put this before the command:

    NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES=+avx,+avx2,+fma

The nodes are the tree below one hard root and table at 67 words. HiGHS takes the first of them in
depth-first order, keeps its basis, and stops a node once its bound passes 67. It must agree with
every node that the kernel refuted. Times are CPU times.
"""

import argparse
import itertools
import time

import highspy
import numpy as np

from mwpy_apps.footballpool.blocks import BlockSearch
from mwpy_apps.footballpool.cases import FREE, ONE, ZERO, Case
from mwpy_apps.footballpool.iteration import ROUND
from mwpy_apps.footballpool.simd import LANES
from mwpy_apps.footballpool.space import Space

SPACE, SIZE = Space(3, 6, 1), 67
ROOT, TABLE, LEAST_SLAB = [0, 1, 12, 32, 51, 70, 74], [7, 7, 8, 7, 9, 7, 8, 7, 7], 22


def searched(search):
    top = Case(SIZE, len(ROOT), np.uint8([ROOT]), np.uint8([[*TABLE, LEAST_SLAB]]))
    search.reset()
    search.waiting.append(top)
    started = time.process_time()
    while not search.finished:
        search.advance(1)
    return top, time.process_time() - started


def depth_first(case):
    yield case
    for child in case.children:
        yield from depth_first(child)


def highs_model():
    digits, words = SPACE.digits, SPACE.words
    rows = [(ball, 1) for ball in SPACE.balls]
    for pair in itertools.combinations(range(6), 2):
        for cell in range(9):
            block = np.flatnonzero(digits[:, pair] @ [3, 1] == cell)
            rows.append((block, TABLE[cell] if pair == (0, 1) else len(ROOT)))
    for coordinate, symbol in itertools.product(range(2, 6), range(3)):
        rows.append((np.flatnonzero(digits[:, coordinate] == symbol), LEAST_SLAB))
    highs = highspy.Highs()
    highs.silent()
    for name, value in {"threads": 1, "presolve": "off", "objective_bound": SIZE + 1e-6}.items():
        highs.setOptionValue(name, value)
    highs.addVars(words, np.zeros(words), np.ones(words))
    highs.changeColsCost(words, np.arange(words), np.ones(words))
    for members, least in rows:
        highs.addRow(least, highspy.kHighsInf, len(members), members, np.ones(len(members)))
    return highs


def highs_refutes(highs, case):
    fixings = np.repeat([ZERO, FREE], [81, 648]) if case.fixings is None else case.fixings.copy()
    fixings[ROOT] = ONE
    lower, upper = (fixings == ONE).astype(float), (fixings != ZERO).astype(float)
    highs.changeColsBounds(SPACE.words, np.arange(SPACE.words), lower, upper)
    highs.run()
    status, statuses = highs.getModelStatus(), highspy.HighsModelStatus
    if status == statuses.kOptimal:
        return highs.getObjectiveValue() > SIZE + 1e-6
    assert status in (statuses.kObjectiveBound, statuses.kInfeasible), status
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--nodes", type=int, default=300, help="how many HiGHS solves")
    count = parser.parse_args().nodes
    search = BlockSearch(SPACE)
    searched(search)  # Compiles.
    top, seconds = searched(search)
    microseconds = 1e6 * search.lp_seconds / (search.rounds * ROUND * LANES)
    print(
        f"kernel: {search.settled:,} nodes, {search.settled / seconds:,.0f} a second, "
        f"{microseconds:.2f} microseconds a node-iteration, "
        f"{search.weighted_rounds * ROUND / search.settled:.0f} iterations a node, "
        f"lanes {search.weighted_rounds / (search.rounds * LANES):.0%} full"
    )
    highs, cases = highs_model(), list(itertools.islice(depth_first(top), count))
    highs_refutes(highs, top)  # The cold solve is not counted.
    started = time.process_time()
    verdicts = [(not case.children, highs_refutes(highs, case)) for case in cases]
    seconds = time.process_time() - started
    assert all(theirs for ours, theirs in verdicts if ours), "HiGHS disagrees with a prune"
    print(
        f"HiGHS {highs.version()}: {len(cases)} nodes, {len(cases) / seconds:,.1f} a second; it "
        f"refutes {sum(theirs for _, theirs in verdicts)}, which include the kernel's "
        f"{sum(ours for ours, _ in verdicts)}"
    )


if __name__ == "__main__":
    main()
