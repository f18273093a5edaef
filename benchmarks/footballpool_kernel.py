"""Time the football search on a fixed sample of roots.

    python benchmarks/footballpool_kernel.py [--size 70] [--every 1500]

The sample is every so-manieth root of 6 and of 7 words, from the middle of the first stride. Times
are CPU times. For AVX2 on a processor that has AVX-512, put this before the command:

    NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES=+avx,+avx2,+fma
"""

import argparse
import time

from mwpy_apps.common.simd import LANES
from mwpy_apps.footballpool.blocks import BlockSearch
from mwpy_apps.footballpool.cases import Case
from mwpy_apps.footballpool.iteration import ROUND
from mwpy_apps.footballpool.normal_form import NormalForm
from mwpy_apps.footballpool.space import Space

SPACE = Space(3, 6, 1)


def searched(search: BlockSearch, case: Case) -> tuple[float, float, int]:
    """The seconds in all and in the LP, and the rounds of all lanes."""
    search.reset()
    search.waiting.append(case)
    started, lp_seconds, rounds = time.process_time(), search.lp_seconds, search.rounds
    while not search.finished:
        search.advance(1)
    return time.process_time() - started, search.lp_seconds - lp_seconds, search.rounds - rounds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", type=int, default=70, metavar="M")
    parser.add_argument("--every", type=int, default=1500)
    given = parser.parse_args()
    search, roots = BlockSearch(SPACE), NormalForm(SPACE).roots
    searched(search, Case(66, 7, roots.of_size(7)[-20:]))  # Compiles.
    for least in 6, 7:
        sample = roots.of_size(least)[given.every // 2 :: given.every].copy()
        seconds, lp_seconds, rounds = searched(search, Case(given.size, least, sample))
        print(
            f"{len(sample)} roots of {least} words: {seconds:.1f} s, {search.settled:,} nodes, "
            f"{1e6 * seconds / search.settled:.0f} microseconds a node, "
            f"{rounds * ROUND * LANES / search.settled:.0f} iterations a node, "
            f"{1e6 * lp_seconds / (rounds * ROUND * LANES):.2f} microseconds an iteration",
            flush=True,
        )


if __name__ == "__main__":
    main()
