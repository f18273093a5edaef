"""`mwpy run mip` on MIPLIB 3, beside HiGHS and SCIP, all to the same gap.

python benchmarks/mip.py FOLDER [--results FILE] [--solvers NAME...] [--every N] [--only NAME...]

FOLDER is a copy of the repository coin-or-tools/Data-miplib3. SCIP comes with pyscipopt. Each
result is added to FILE as it comes, and is not measured again.

mwpy's time is the whole command's. A peer's is that of reading and solving, without Python's start.
A peer with -serial after its name gets one core. A star marks a model that was not solved.
"""

import argparse
import gzip
import json
import math
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from decimal import Decimal
from pathlib import Path

SHIFT_SECONDS = 10.0
ABSOLUTE_GAP = 1e-6
AGREEMENT = 1e-6  # Of an objective. The solvers' tolerances on the rows move it by about that.
GRACE_SECONDS = 30.0
ERRATA = {"mas76": "40005.1", "noswot": "-41.0000"}  # The catalogue has 4005.1 and -43.
NO_ANSWER = {"status": "unknown", "objective": None, "bound": -math.inf, "nodes": 0}


def solve_in_highs(path: str, cores: int, seconds: float, gap: float) -> dict:
    import highspy

    highs, started = highspy.Highs(), time.perf_counter()
    options = {"output_flag": False, "threads": cores, "parallel": "on" if cores > 1 else "off"}
    options |= {"time_limit": seconds, "mip_rel_gap": gap, "mip_abs_gap": ABSOLUTE_GAP}
    for name, value in options.items():
        highs.setOptionValue(name, value)
    highs.readModel(path)
    highs.run()
    info, status = highs.getInfo(), highs.modelStatusToString(highs.getModelStatus())
    return {
        "seconds": time.perf_counter() - started,
        "status": status.lower(),
        "objective": info.objective_function_value if info.primal_solution_status == 2 else None,
        "bound": info.mip_dual_bound,
        "nodes": info.mip_node_count,
    }


def solve_in_scip(path: str, cores: int, seconds: float, gap: float) -> dict:
    import pyscipopt

    scip, started = pyscipopt.Model(), time.perf_counter()
    scip.hideOutput()
    scip.readProblem(path)
    scip.setParams({"limits/time": seconds, "limits/gap": gap, "limits/absgap": ABSOLUTE_GAP})
    if cores > 1:
        scip.setParams({"parallel/minnthreads": cores, "parallel/maxnthreads": cores})
        scip.solveConcurrent()
    else:
        scip.optimize()
    return {
        "seconds": time.perf_counter() - started,
        "status": scip.getStatus().replace("gaplimit", "optimal"),
        "objective": scip.getObjVal() if scip.getNSols() else None,
        "bound": scip.getDualbound(),
        "nodes": scip.getNTotalNodes(),
    }


PEERS = {"highs": solve_in_highs, "scip": solve_in_scip}
SOLVERS = ["mwpy", *PEERS, *(f"{peer}-serial" for peer in PEERS)]


def measure(solver: str, packed: Path, given: argparse.Namespace, *more: str) -> dict:
    """In a process of its own. A solver that crashes or hangs has not solved the model."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"{packed.stem}.mps")
        path.write_bytes(gzip.decompress(packed.read_bytes()))
        if solver == "mwpy":
            words = ["-m", "mwpy", "run", "mip", path, "--json", "--no-progress"]
            words += ["--workers", given.cores, "--time-limit", given.time_limit]
            words += ["--gap", given.gap, "--run-dir", f"{folder}/run", *more]
        else:
            peer, _, serial = solver.partition("-")
            call = [str(path), 1 if serial else given.cores, given.time_limit, given.gap]
            words = [__file__, "--peer", peer, json.dumps(call)]
        started, cpu_before = time.perf_counter(), children_cpu_seconds()
        try:
            output = subprocess.run(
                [sys.executable, *map(str, words)],
                stdout=subprocess.PIPE,
                env=os.environ | {"PYTHONDONTWRITEBYTECODE": ""},  # As when it is installed.
                timeout=given.time_limit + GRACE_SECONDS,
                check=False,
            ).stdout
            answer = json.loads(output[output.index(b"{") :])
        except (subprocess.TimeoutExpired, ValueError):
            answer = NO_ANSWER
        seconds = answer.get("seconds", time.perf_counter() - started)
    answer = answer.get("result") or answer
    row = {key: answer.get(key, value) for key, value in NO_ANSWER.items()}
    return row | {"seconds": seconds, "cpu_seconds": children_cpu_seconds() - cpu_before}


def warm_up(folder: Path) -> None:
    """Only the first runs on a machine compile, and they are not timed. These models need the
    sparse LP, the dense one, and the cuts for a model on which HiGHS is not believed."""
    terms = argparse.Namespace(cores=1, time_limit=600, gap=0.0)
    for name in "stein27", "mod008", "harp2":
        measure("mwpy", folder / f"{name}.gz", terms, "--race", "0", "--gap", "0.01")


def children_cpu_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def read_catalogue(folder: Path) -> dict[str, tuple[float, float]]:
    """The least and the most that each optimum can be, given the digits that are printed."""
    text = (folder / "miplib3.cat").read_text().partition("Explanation of columns")[0]
    ranges, name = {}, ""
    for words in map(str.split, text.splitlines()):
        if len(words) == 8 and words[1].isdigit():
            name = words[0]
            value = Decimal(ERRATA.get(name, words[6]))
            digit = 10.0 ** value.as_tuple().exponent
            ranges[name] = float(value) - digit, float(value) + digit
        elif words == ["(not", "opt)"]:
            ranges[name] = -math.inf, ranges[name][1]
    return ranges


def optimum_range(rows: dict[str, dict], listed: tuple[float, float], gap: float):
    """What HiGHS and SCIP agree on, if both have proved it, and otherwise the catalogue's."""
    proofs = [rows.get(peer, NO_ANSWER) for peer in PEERS]
    if all(row["status"] == "optimal" for row in proofs):
        low, high = sorted(row["objective"] for row in proofs)
        if high - low <= margin(low, gap):
            return low, high
    return listed


def margin(objective: float, gap: float) -> float:
    return 2 * ABSOLUTE_GAP + (AGREEMENT + gap) * abs(objective)


def is_wrong(row: dict, low: float, high: float, gap: float) -> bool:
    """A bound above the optimum, a solution below it, or a false verdict. All models minimize."""
    low, high = low - margin(high, gap), high + margin(high, gap)
    objective = math.inf if row["objective"] is None else row["objective"]
    return (
        row["status"] in ("infeasible", "unbounded")
        or float(row["bound"]) > high
        or objective < low
        or (row["status"] == "optimal" and objective > high)
    )


def summarize(results: dict[str, dict], catalogue: dict, given: argparse.Namespace) -> None:
    """A model that is unsolved, or solved wrongly or late, counts with the time limit."""
    print(f"\n{len(results)} models     solved  shifted geometric mean  wrong")
    for solver in given.solvers:
        times, wrong = [], []
        for name, rows in results.items():
            row = rows[solver]
            if is_wrong(row, *optimum_range(rows, catalogue[name], given.gap), given.gap):
                wrong.append(name)
            elif row["status"] == "optimal" and row["seconds"] <= given.time_limit:
                times.append(row["seconds"])
        counted = times + [given.time_limit] * (len(results) - len(times))
        mean = statistics.geometric_mean(each + SHIFT_SECONDS for each in counted) - SHIFT_SECONDS
        print(f"{solver:13} {len(times):6} {mean:21.2f} s  {len(wrong):5}", *wrong)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--results", type=Path, default=Path("miplib3.jsonl"), metavar="FILE")
    parser.add_argument("--solvers", nargs="+", choices=SOLVERS, default=["mwpy", *PEERS])
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--time-limit", type=float, default=60.0, metavar="SECONDS")
    parser.add_argument("--gap", type=float, default=0.0, metavar="SHARE")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="every Nth model")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="these models")
    given = parser.parse_args()
    catalogue = read_catalogue(given.folder)
    if unknown := set(given.only or ()) - catalogue.keys():
        parser.error(f"the catalogue has no {', '.join(sorted(unknown))}")
    terms = {"cores": given.cores, "time_limit": given.time_limit, "gap": given.gap}
    results = {name: {} for name in given.only or list(catalogue)[:: given.every]}
    given.results.touch()
    for row in map(json.loads, given.results.read_text().splitlines()):
        if row["model"] in results and terms.items() <= row.items():
            results[row["model"]][row["solver"]] = row
    if "mwpy" in given.solvers and any("mwpy" not in rows for rows in results.values()):
        warm_up(given.folder)
    for name, rows in results.items():
        print(f"{name:11}", end="")
        for solver in given.solvers:
            if solver not in rows:
                rows[solver] = {"model": name, "solver": solver, **terms}
                rows[solver] |= measure(solver, given.folder / f"{name}.gz", given)
                with given.results.open("a") as file:
                    print(json.dumps(rows[solver]), file=file)
            mark = " " if rows[solver]["status"] == "optimal" else "*"
            print(f"  {solver} {rows[solver]['seconds']:5.1f} s{mark}", end="", flush=True)
        print()
    summarize(results, catalogue, given)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--peer"]:
        print(json.dumps(PEERS[sys.argv[2]](*json.loads(sys.argv[3]))))
    else:
        main()
