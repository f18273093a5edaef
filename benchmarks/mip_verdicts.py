"""Count the right, undecided and wrong verdicts of `mip` on generated models.

python benchmarks/mip_verdicts.py COUNT [--first SEED] [--padded] [--race SECONDS]
"""

import argparse
import collections
import sys
import tempfile
from pathlib import Path

import mwpy
from mwpy_apps.mip.hooks import MixedInteger

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.apps.integer import generated


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("count", type=int)
    parser.add_argument("--first", type=int, default=0, metavar="SEED")
    parser.add_argument("--padded", action="store_true", help="too large for the exact search")
    parser.add_argument("--time-limit", type=float, default=20, metavar="SECONDS")
    given, words = parser.parse_known_args()
    counts = collections.Counter()
    for seed in range(given.first, given.first + given.count):
        program = generated.generate(seed)
        least = generated.optimum(program)
        if given.padded:
            program, more = generated.padded(program, seed)
            least += more
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.lp")
            path.write_text(program.as_lp())
            options = {
                "time_limit": given.time_limit,
                "run_dir": f"{folder}/run",
                "progress": False,
            }
            result = mwpy.run(MixedInteger, [path, *words], transport="inline", **options).result
        verdict = generated.judge(result, least)
        counts[verdict, result["status"]] += 1
        if verdict != "right":
            print(f"seed {seed} is {verdict}: the optimum is {float(least)}; {result}", flush=True)
    for (verdict, status), count in sorted(counts.items()):
        print(f"{verdict:10} {status:11} {count:6,}")


if __name__ == "__main__":
    main()
