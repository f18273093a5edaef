"""A call gives what calling the function at the moment of `submit` would give."""

import abc
import dataclasses
import decimal
import enum
import functools
import importlib
import os
import random
import sys
import textwrap
import threading
import typing
from pathlib import Path

import numpy as np
import pytest

import mwpy


@pytest.fixture(scope="module")
def pool():
    with mwpy.Executor(1) as executor:
        yield executor


@pytest.fixture
def module(monkeypatch):
    """Writes a module of the user's, and imports it."""
    names = set()
    monkeypatch.syspath_prepend(Path().absolute())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(name, text, load=True):
        names.add(name)
        Path(f"{name}.py").write_text(textwrap.dedent(text))
        importlib.invalidate_caches()
        return importlib.import_module(name) if load else None

    yield write
    for name in names:
        sys.modules.pop(name, None)


SETTINGS = """
import collections, contextlib, dataclasses, enum, functools, sqlite3, threading
import numpy as np

RATE, TABLE, GRID, BIG = 0, {"rate": [0]}, np.zeros(2), np.zeros(2**18)
MISSING = object()
Pair = collections.namedtuple("Pair", "left right")

class Base:
    rate, rates, lock = 0, [0], threading.Lock()
    def get(self): return self.rate
class Model(Base):
    @property
    def doubled(self): return super().get() * 2
    @functools.cached_property
    def first(self): return self.rates[0]
class Store:
    def __init__(self): self.connection, self.rate = sqlite3.connect(":memory:"), 0
class Mode(enum.Enum):
    FAST = 1
    def rate(self): return RATE
@dataclasses.dataclass
class Case:
    rate: int = dataclasses.field(default_factory=lambda: RATE)

MODEL, STORE, STORES, VIEW, LOCAL = Model(), Store(), [Store()], GRID[1:], threading.local()
NODES = {n: Model() for n in range(2000)}
@dataclasses.dataclass
class Tagged:
    tag: object = MISSING
class Planet(enum.Enum):
    EARTH = 1
    def __init__(self, _): self.rate = 0

def rate(): return RATE
def outer(): return rate()
def by_default(value=0, *, named=0): return value + named
def is_missing(value=MISSING): return value is MISSING and RATE
def by_name(name): return globals()[name]
def counter():
    count = 0
    def get(): return count
    def put(value):
        nonlocal count
        count = value
    return get, put
get, put = counter()
@functools.cache
def cached(): return RATE
@contextlib.contextmanager
def managed(): yield RATE
@functools.singledispatch
def dispatched(value): return None
@dispatched.register
def _(value: int): return RATE
def within():
    with managed() as value: return value
def inside():
    import {name} as me
    return me.RATE
"""
CHANGES = [
    ("m.RATE = n", "m.outer"),
    ("m.RATE = n", "lambda: m.RATE"),
    ("m.RATE = n", "lambda: getattr(m, 'RA' + 'TE')"),
    ("m.RATE = n", "functools.partial(getattr, m, 'RATE')"),
    ("m.RATE = n", "functools.partial(m.by_name, 'RATE')"),
    ("m.RATE = n", "lambda: __import__('{name}').RATE"),
    ("m.RATE = n", "m.inside"),
    ("m.RATE = n", "m.is_missing"),
    ("m.RATE = n", "m.cached"),
    ("m.RATE = n", "m.within"),
    ("m.RATE = n", "lambda: m.dispatched(1)"),
    ("m.RATE = n", "m.Mode.FAST.rate"),
    ("m.RATE = n", "lambda: m.Case().rate"),
    ("m.RATE = n", "lambda: m.Pair(m.RATE, 0)._replace(right=1).left"),
    ("m.TABLE['rate'][0] = n", "lambda: m.TABLE['rate'][0]"),
    ("m.GRID[1] = n", "lambda: m.GRID.sum()"),
    ("m.BIG[12345] = n", "lambda: m.BIG.sum()"),
    ("m.Base.rate = n", "lambda: m.Model().doubled // 2"),
    ("m.Model.rate = n", "m.MODEL.get"),
    ("m.MODEL.rate = n", "lambda: m.MODEL.get()"),
    ("m.Base.rates[0] = n", "lambda: m.MODEL.first"),
    ("m.Model.get = lambda self, n=n: n", "lambda: m.MODEL.get()"),
    ("m.rate = lambda n=n: n", "m.outer"),
    ("m.rate.__code__ = eval(f'lambda: {n}').__code__", "m.outer"),
    ("m.by_default.__defaults__ = (n,)", "m.by_default"),
    ("m.by_default.__kwdefaults__['named'] = n", "lambda: m.by_default()"),
    ("m.rate.factor = n", "lambda: m.rate.factor"),
    ("m.put(n)", "lambda: m.get()"),
    ("m.RATE = n", "lambda: m.Tagged().tag is m.MISSING and m.RATE"),
    ("m.RATE = n", "functools.partial(m.is_missing, m.MISSING)"),
    ("m.RATE = n", "lambda: m.VIEW.fill(m.RATE) or m.GRID.sum()"),
    ("m.NODES[1234].rate = n", "lambda: m.NODES[1234].get()"),
    ("m.NODES[7] = m.NODES.pop(7); m.NODES[n] = m.NODES.pop(n)", "lambda: list(m.NODES)[-1]"),
    ("m.LOCAL.rate = n", "lambda: m.LOCAL.rate"),
    ("m.Planet.EARTH.rate = n", "lambda: m.Planet.EARTH.rate"),
    ("m.STORES[0].rate = n", "lambda: m.STORES[0].rate"),
    ("m.dispatched.register(str, lambda _, n=n: n)", "lambda: m.dispatched('')"),
    ("m.ADDED = n", "lambda: m.ADDED"),
    ("m.STORE.rate = n", "lambda: m.STORE.connection.execute('select 1') and m.STORE.rate"),
]


@pytest.mark.parametrize("number", range(len(CHANGES)), ids=[" / ".join(each) for each in CHANGES])
def test_each_call_sees_a_module_as_it_was_at_its_submit(pool, module, number):
    change, function = CHANGES[number]
    name = f"settings{number}"
    scope = {"m": module(name, SETTINGS.replace("{name}", name)), "functools": functools}
    function, calls = eval(function.replace("{name}", name), scope), []
    for scope["n"] in 1, 2, 2, 3:
        exec(change, scope)
        calls.append(pool.submit(function))
    assert [each.result() for each in calls] == [1, 2, 2, 3]


def test_the_script_s_own_classes_and_variables(pool):
    item = typing.TypeVar("item")

    class Shape(abc.ABC, typing.Generic[item]):
        scale = 1

        @abc.abstractmethod
        def area(self): ...

    class Unit(enum.IntEnum):
        METRE = 1

    @dataclasses.dataclass(frozen=True, slots=True)
    class Square(Shape[int]):
        side: int
        unit: Unit = Unit.METRE

        def area(self):
            return self.scale * self.side**2 + offsets[0] + len(known)

    offsets, known = [0], {Square(1)}
    calls = []
    for Shape.scale, offsets[0] in (1, 0), (2, 0), (2, 5):
        made = pool.submit(Square, 3)
        calls.append(pool.submit(lambda square: square.area(), made))
    assert [each.result() for each in calls] == [10, 19, 24]
    assert made.result() == Square(3) and made.result().unit is Unit.METRE


def test_what_a_call_changes_does_not_reach_the_next(pool, module, monkeypatch):
    source = """
    import os, numpy
    COUNT, SEEN, BIG = 0, [], numpy.zeros(2**18)
    class Model: runs = 0
    def run(default=[]):
        global COUNT, NEW
        was = "NEW" in globals(), hasattr(Model, "new"), hasattr(run, "new"), os.getenv("LEFT")
        COUNT += 1; Model.runs += 1; BIG[7] += 1
        SEEN.append(1); default.append(1)
        NEW = Model.new = run.new = os.environ["LEFT"] = "x"
        folder = os.getcwd(); os.chdir("/")
        return was, COUNT, Model.runs, BIG.sum(), SEEN, default, folder
    """
    run, count = module("leaky", source).run, 0

    def closure():
        nonlocal count
        count += 1
        return count

    expected = (False, False, False, None), 1, 1, 1, [1], [1], os.getcwd()
    assert [pool.submit(run).result() for _ in range(4)] == [expected] * 4
    assert [pool.submit(closure).result() for _ in range(3)] == [1] * 3


def test_a_large_variable_is_loaded_again_only_after_a_call_has_changed_it(pool):
    scope = {"TABLE": {n: [n] for n in range(2000)}}
    exec("def look(add): TABLE[5] += add; return TABLE[5], id(TABLE[6])", scope)
    got = [pool.submit(scope["look"], [1] * each).result() for each in (0, 0, 1, 0)]
    assert [each for each, _ in got] == [[5], [5], [5, 1], [5]] and got[0] == got[1]


def test_variables_function_and_arguments_keep_their_common_objects(pool):
    class Graph:
        def __init__(self):
            self.weights = {object(): 7}

        def weight(self, node):
            return self.weights[node]

    graph = Graph()
    scope = {"GRAPH": graph}
    assert pool.submit(graph.weight, *graph.weights).result() == 7
    assert (
        pool.submit(eval("lambda node: GRAPH.weights[node]", scope), *graph.weights).result() == 7
    )


def test_what_no_copy_could_replace(pool, module):
    source = """
    import ctypes, numpy
    LIBC, FILE, MAP = ctypes.CDLL(None), open(__file__), numpy.memmap("map", "u1", "r+")
    def use(out):
        MAP[0] = out[0] = LIBC.abs(-3)
        return FILE.fileno() > 2
    """
    Path("map").write_bytes(bytes(3))
    held = module("held", source)
    assert pool.submit(held.use, held.MAP[2:]).result()
    assert Path("map").read_bytes() == bytes([3, 0, 3])
    held.FILE.close()


def test_an_edit_before_the_first_call_is_not_seen(pool, module, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    early = module("early", "import enum\nclass Rate(enum.Enum): LOW = 1")
    module("early", "half edited", load=False)
    assert pool.submit(lambda: early.Rate.LOW.value).result() == 1


def test_a_cache_is_emptied_when_its_file_changes(pool, module):
    loader = module("loader", "import functools\nload = functools.cache(lambda: open('a').read())")
    for text in "12":
        Path("a").write_text(text)
        assert pool.submit(lambda: loader.load()).result() == text


@pytest.mark.slow
def test_a_library_s_draws_follow_from_the_script_s_seed():
    def draws(seed):
        np.random.seed(seed)
        with mwpy.Executor(1, run_dir=f"run{len(os.listdir())}") as pool:
            draw = functools.partial(lambda module: module.random.rand(), np)
            return [each.result() for each in [pool.submit(draw) for _ in range(3)]]

    first = draws(1)
    assert len(set(first)) == 3 and draws(1) == first


def test_a_module_counts_as_it_was_loaded(pool, module):
    source = "class Model:\n    def get(self): return {}\ndef get(): return Model().get()"
    model = module("edited", source.format(1))
    calls = [pool.submit(model.get)]
    module("edited", source.format(2))
    calls.append(pool.submit(model.get))
    calls.append(pool.submit(importlib.reload(model).get))
    assert [each.result() for each in calls] == [1, 1, 2]


def test_a_module_that_only_the_call_imports(pool, module):
    def get():
        import late

        return late.VALUE

    base, got = module("base", "RATE = 1"), []
    for base.RATE, added in (1, 0), (1, 10), (2, 10):
        module("late", f"from base import RATE\nVALUE = RATE + {added}", load=False)
        got.append(pool.submit(get).result())
    assert got == [1, 11, 12] and "late" not in sys.modules


def test_a_cache_lasts_until_what_is_behind_it_changes(pool, module):
    source = (
        "import functools, os\nRATE = 1\n@functools.cache\ndef load(): return os.urandom(8), RATE"
    )
    model = module("caching", source)
    first, second = (pool.submit(lambda n=n: model.load()).result() for n in range(2))
    other = pool.submit(lambda: (model.load(), model.os.name)).result()[0]
    model.RATE = 2
    assert first == second == other
    assert pool.submit(model.load).result()[1] == 2


def test_the_folder_the_environment_and_arithmetic_follow_the_script(pool, monkeypatch):
    def look():
        third = str(decimal.Decimal(1) / 3)
        return os.getcwd(), os.popen("echo $SETTING").read(), third, np.geterr()["divide"]

    for number in 3, 4:
        Path(str(number)).mkdir()
        monkeypatch.chdir(str(number))
        monkeypatch.setenv("SETTING", str(number))
        with decimal.localcontext(prec=number), np.errstate(divide="raise"):
            assert pool.submit(look).result() == look()


def test_a_value_that_cannot_be_sent_is_named(pool, module):
    scope = {"EVENTS": (each for each in "ab")}
    assert "EVENTS holds a generator" in str(
        pool.submit(eval("lambda: next(EVENTS)", scope)).exception()
    )
    holder = module("holder", "ROWS = None\ndef count(): return len(list(ROWS or []))")
    holder.ROWS = scope["EVENTS"]
    assert "ROWS holds a generator" in str(pool.submit(holder.count).exception())


def test_a_shared_value_is_constant_wherever_it_is_kept(pool):
    table = [1]
    scope = {"TABLE": pool.share(table)}
    table[0] = 2
    assert pool.submit(eval("lambda: TABLE[0]", scope)).result() == 1


def test_map_sees_what_its_generator_changes_and_buffers(pool):
    rate, taken = [0], []

    def cases():
        for rate[0] in range(1, 6):
            taken.append(rate[0])
            yield 10

    assert list(pool.map(lambda x: x * rate[0], cases())) == [10, 20, 30, 40, 50]
    results = pool.map(lambda x: x * rate[0], cases(), buffersize=2)
    assert (len(taken), next(results), len(taken)) == (7, 10, 8)
    assert list(results) == [20, 30, 40, 50]
    for kind, size in (TypeError, 2.0), (ValueError, 0):
        with pytest.raises(kind, match="buffersize"):
            pool.map(abs, [], buffersize=size)


@pytest.mark.parametrize(
    "making",
    [
        "g = np.random.default_rng(1); f = lambda: g.random()",
        "g = np.random.default_rng(1); f = lambda: g.spawn(1)[0].random()",
        "g = np.random.RandomState(1); f = functools.partial(lambda h: h[0].normal(), [g])",
        "g = np.random.SeedSequence(1); f = lambda: np.random.default_rng(g.spawn(1)[0]).random()",
        "f = random.Random(1).random",
        "random.seed(1); f = lambda: random.random()",
        "random.seed(1); f = random.random",
        "np.random.seed(1); f = lambda: np.random.rand()",
        "np.random.seed(1); from numpy.random import rand; f = lambda: rand()",
    ],
)
def test_a_generator_gives_each_call_its_own_numbers_and_each_run_the_same(pool, making):
    def make():
        exec(making, scope := {"np": np, "random": random, "functools": functools})
        return scope["f"]

    def draws():
        function = make()
        return [each.result() for each in [pool.submit(function) for _ in range(4)]] + [function()]

    first = draws()
    assert (len(set(first)), first[0], draws()) == (5, make()(), first)


def test_generators_among_arguments_and_shared_values(pool):
    generator = np.random.default_rng(1)
    for held in [generator], pool.share([generator]):
        assert len(set(pool.map(lambda each: each[0].random(), [held] * 4))) == 4
    random.seed()
    pool.submit(random.seed, 1).result()
    assert pool.submit(lambda: random.random()).result() != random.Random(1).random()


def test_an_initializer_s_variables_stay(module):
    source = """
    import os, threading
    MODEL, STATE, RATE = None, {}, 1
    class Model:
        def get(self): return RATE
    def start(name):
        global MODEL
        MODEL, STATE[name], os.environ["STARTED"] = Model(), threading.Event(), "yes"
    def look(): return MODEL.get(), list(STATE), os.environ["STARTED"]
    """
    started = module("started", source)
    with mwpy.Executor(1, initializer=started.start, initargs=["a"]) as pool:
        got = [pool.submit(started.look).result() for started.RATE in (1, 2)]
    assert got == [(1, ["a"], "yes"), (2, ["a"], "yes")]


def test_the_inline_transport_makes_each_call_at_once():
    rate, lock = [0], threading.Lock()
    with mwpy.Executor(transport="inline") as pool:
        scope = {"rate": rate, "lock": lock}
        calls = [pool.submit(eval("lambda: lock and rate[0]", scope)) for rate[0] in (1, 2)]
        pool.submit(os.chdir, "/")
    assert [each.result() for each in calls] == [1, 2] and os.getcwd() != "/"
