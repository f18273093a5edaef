"""Record the tree that proves a model's optimum, and replay it on the simulator's pools.

python benchmarks/mip_replay.py FILE OPTIMUM [--workers N...] [--slower FACTOR...] [--keep FOLDER]

The search is given the optimum, so that its tree does not depend on the order of its nodes. It is
recorded in steps of a few milliseconds: each step's CPU time, and the open nodes that it leaves.
The first step is the root's preparation, which no other worker can share. --slower stretches the
other steps, to stand for a larger tree. No worker can share such a step either.
"""

import argparse
import json
import random
import time
from pathlib import Path
from typing import ClassVar

from mwpy.scheduler import Policy
from mwpy.search import Node, Progress, SearchMaster, SearchWorker
from mwpy.simulation import forecast
from mwpy.simulation.host import Costs
from mwpy.simulation.network import Network
from mwpy.simulation.server import VirtualServer
from mwpy.simulation.timeline import Timeline
from mwpy_apps.integer.reader import read_program
from mwpy_apps.mip import nodes
from mwpy_apps.mip.kernel import MipKernel

NODE_BYTES = 24  # For each level of a node's depth, as a packed box has at least.


def record(path: Path, optimum: float) -> dict:
    """Each step is [seconds, bound, depth, children]. The last child is searched first."""
    instance = read_program(path)
    cutoff = -optimum if instance.maximize else optimum
    for _ in range(2):  # The first time may compile.
        kernel, started = MipKernel(instance.model, 0, dict), time.process_time()
        kernel.load([nodes.root()])
        kernel.advance(0, cutoff)
        kernel._load_tree()
    tree, steps = kernel._tree, [[time.process_time() - started, -1e30, 0, []]]
    tree.cutoff = cutoff

    def open_nodes() -> dict:
        stack = tree._search.stack[: tree._counters["open"]]
        waiting = {id(box): (box.bound, box.depth, box) for box in tree.waiting}
        offset = tree.model.offset
        return waiting | {
            (slot, node.tobytes()): (float(node["bound"]) + offset, int(node["depth"]), None)
            for slot, node in enumerate(stack)
        }

    before = open_nodes()
    numbers = dict.fromkeys(before, 0)
    while not tree.finished:
        started = time.process_time()
        tree.advance(1e-9)
        seconds, after = time.process_time() - started, open_nodes()
        # The first of the nodes that are gone was taken up last, and the new ones are under it.
        gone = [numbers.pop(key) for key in before if key not in after]
        for number in gone or [numbers[next(reversed(before))]]:
            steps[number][0] += seconds / max(len(gone), 1)
        for key, (bound, depth, _) in after.items():
            if key not in before:
                numbers[key] = len(steps)
                steps[gone[0]][3].append(len(steps))
                steps.append([0.0, max(bound, -1e30), depth, []])
        before = after
    return {"nodes": tree.nodes, "steps": steps}


class Replay:
    """A kernel that spends a recorded step's time, and opens its children."""

    steps: ClassVar[list] = []

    def __init__(self, slower: float, context) -> None:
        self._slower, self._context = slower, context

    def load(self, given: list[Node]) -> None:
        self._stack = [node.data[0] for node in reversed(given)]

    def advance(self, seconds: float, cutoff: float) -> Progress:
        spent, count = 0.0, 0
        while self._stack and spent < seconds:
            step = self.steps[number := self._stack.pop()]
            spent, count = spent + (self._slower if number else 1) * step[0], count + 1
            self._stack += step[3]
        self._context.spend(spent)
        return Progress(count, not self._stack)

    def unload(self) -> list[Node]:
        return [node_of(number) for number in reversed(self._stack)]


def node_of(number: int) -> Node:
    _, bound, depth, _ = Replay.steps[number]
    return Node(bound, depth, [number, bytes(NODE_BYTES * depth)])


class ReplayWorker(SearchWorker):
    def make_kernel(self, data: float) -> Replay:
        return Replay(data, self._mwpy)


class ReplayMaster(SearchMaster):
    worker_class = ReplayWorker

    def get_userinfo(self, argv: list[str]) -> None:
        self.slower = float(argv[0])

    def root_nodes(self) -> list[Node]:
        return [node_of(0)]

    def pack_kernel_data(self) -> float:
        return self.slower

    def evaluate(self, solution) -> float:
        raise ValueError("the tree has no better solution")


def replay(workers: int, slower: float) -> float:
    """Virtual seconds from the master's start to its last result, on a forecast's default pool."""
    scenario, rng, timeline = forecast.Scenario(workers), random.Random(0), Timeline()
    costs = Costs(scenario.message_cost, scenario.connection_cost, forecast.SEARCH_RESULT_SECONDS)
    network, app = Network(timeline, rng, scenario.latency), (ReplayMaster, [str(slower)])
    server = VirtualServer(timeline, network, rng, app, Policy(), costs)
    server.start()
    pool = forecast._Pool(scenario, server, costs, rng)
    for _ in range(workers):
        timeline.at(0.0, pool.add)
    timeline.run_until(1e6)
    assert server.driver.master.result()["nodes"] == len(Replay.steps)
    return timeline.now


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("file", type=Path)
    parser.add_argument("optimum", type=float)
    parser.add_argument("--workers", type=int, nargs="+", default=[10, 100, 1000])
    parser.add_argument("--slower", type=float, nargs="+", default=[1.0], metavar="FACTOR")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="for the recording")
    given = parser.parse_args()
    kept = given.keep and given.keep / f"{given.file.name}.tree.json"
    if kept and kept.exists():
        tree = json.loads(kept.read_text())
    else:
        tree = record(given.file, given.optimum)
        if kept:
            kept.write_text(json.dumps(tree))
    Replay.steps = tree["steps"]
    for slower in given.slower:
        root = Replay.steps[0][0]
        work = root + slower * sum(step[0] for step in Replay.steps[1:])
        print(f"{tree['nodes']:,} nodes, {work:,.1f} s of work, {root:.1f} s of it at the root")
        for workers in given.workers:
            seconds = replay(workers, slower)
            print(
                f"{workers:8,} workers {seconds:8.1f} s, speedup {work / seconds:.1f}", flush=True
            )


if __name__ == "__main__":
    main()
