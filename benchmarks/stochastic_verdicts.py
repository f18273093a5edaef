"""Generated stochastic programs, most of them badly scaled, against an exact oracle.

python benchmarks/stochastic_verdicts.py [--count 2000] [--first 0]

It exits with 1 if any claim is false, or if 1% or more of the programs end undecided.
"""

import argparse
import contextlib
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.apps.stochastic.generated import trial


def main(seeds):
    kinds, ways, statuses, endings = tallies = Counter(), Counter(), Counter(), Counter()
    for seed in seeds:
        kind, way, status, ending = trial(seed)
        if ending != "right":
            print(f"seed {seed}, {kind}, {way}: {ending}", flush=True)
        for tally, key in zip(tallies, (kind, way, status), strict=False):
            tally[key] += 1
        endings[ending if ending in ("right", "undecided") else "wrong"] += 1
    for tally in kinds, ways, statuses:
        print(", ".join(f"{count} {name}" for name, count in tally.most_common()))
    print(", ".join(f"{endings[name]} {name}" for name in ("right", "undecided", "wrong")))
    print(f"{time.process_time():.0f} CPU s")
    return endings["wrong"] > 0 or endings["undecided"] >= 0.01 * len(seeds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        sys.exit(main(range(given.first, given.first + given.count)))
