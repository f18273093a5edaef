"""An app that moves large values. Each argument is a task, or `WHERE=KIND` for the master."""

import dataclasses
import zlib

import numpy

import mwpy
from mwpy.protocol import codec


def make(kind):
    if kind == "large":
        return numpy.arange(25_000_000, dtype=numpy.int64)
    if kind == "medium":
        return numpy.arange(400_000, dtype=numpy.int64)
    if kind == "oversized":
        return numpy.empty(codec.MAX_VALUE_BYTES + 1, numpy.uint8)
    value = 0
    for _ in range({"deepest": codec.MAX_NESTING, "overdeep": codec.MAX_NESTING + 1}.get(kind, 0)):
        value = [value]
    return value


def summary(value):
    if isinstance(value, numpy.ndarray):
        return [value.nbytes, zlib.crc32(value)]
    depth = 0
    while isinstance(value, list):
        value, depth = value[0], depth + 1
    return depth


@dataclasses.dataclass
class BundleContents(mwpy.Task):
    kind: str
    load: object = None

    def pack_work(self):
        return self.kind if self.load is None else [self.kind, self.load]

    def unpack_work(self, data):
        self.kind, self.load = (data, None) if isinstance(data, str) else data

    def pack_result(self):
        return self.load

    def unpack_result(self, data):
        self.load = data


class Porter(mwpy.Worker):
    def unpack_worker_init_data(self, data):
        self.init = data

    def execute_task(self, task):
        if task.load is None:
            task.load = self.init if task.kind == "init" else make(task.kind)


class Bulky(mwpy.Master):
    task_class, worker_class = BundleContents, Porter

    def get_userinfo(self, argv):
        self.kinds = [word for word in argv if "=" not in word]
        self.own = dict(word.split("=") for word in argv if "=" in word)
        self.arrived = {}

    def setup_initial_tasks(self):
        yield from map(BundleContents, self.kinds)
        if "work" in self.own:
            yield BundleContents("work", make(self.own["work"]))

    def pack_worker_init_data(self):
        return make(self.own.get("init"))

    def benchmark_task(self):
        return BundleContents("benchmark", make(self.own.get("benchmark")))

    def act_on_completed_task(self, task):
        self.arrived[task.kind] = summary(task.load)

    def result(self):
        return self.arrived
