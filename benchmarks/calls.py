"""Times the executor of each Python that is given, in turn, on calls that do nothing.

Usage: python benchmarks/calls.py [OTHER_PYTHON ...]
"""

import json
import statistics
import subprocess
import sys
import time

import numpy as np

ROUNDS, WORKERS = 9, 2
CALLS, ARRAY_CALLS = 100_000, 200
SETTINGS = {"rate": 0.5}
ARRAY = np.empty(0)


def nothing(_: int) -> None:
    return None


def reads_a_dict(_: int) -> float:
    return SETTINGS["rate"]


def reads_an_array(at: int) -> float:
    return float(ARRAY[at])


def measure() -> dict[str, float]:
    import mwpy

    global ARRAY
    ARRAY = np.ones(100 * 10**6 // 8)
    figures = {}
    with mwpy.Executor(WORKERS) as pool:

        def rate(function: object, count: int) -> float:
            started = time.perf_counter()
            for future in [pool.submit(function, at) for at in range(count)]:
                future.result()
            return count / (time.perf_counter() - started)

        rate(nothing, 2000)
        figures["empty calls/s"] = rate(nothing, CALLS)
        started = time.perf_counter()
        list(pool.map(nothing, range(CALLS)))
        figures["empty calls/s, by map"] = CALLS / (time.perf_counter() - started)
        figures["calls/s that read a global dict"] = rate(reads_a_dict, CALLS // 4)
        before = loopback_bytes()
        figures["calls/s that read a 100 MB array"] = rate(reads_an_array, ARRAY_CALLS)
        figures["MB sent for those"] = (loopback_bytes() - before) / 1e6
    return figures


def loopback_bytes() -> int:
    import psutil

    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


def main() -> None:
    pythons = [sys.executable, *sys.argv[1:]]
    rounds = [
        [json.loads(subprocess.check_output([each, __file__, "--measure"])) for each in pythons]
        for _ in range(ROUNDS)
    ]
    print(f"median of {ROUNDS}:", *pythons, sep="\t")
    for name in rounds[0][0]:
        medians = (
            statistics.median(each[name] for each in own) for own in zip(*rounds, strict=True)
        )
        print(name, *(f"{each:,.0f}" for each in medians), sep="\t")


if __name__ == "__main__":
    print(json.dumps(measure())) if sys.argv[1:] == ["--measure"] else main()
