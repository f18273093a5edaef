"""What a script does to a library's settings, or to an object that cannot be pickled."""

import json
import subprocess
import sys
import textwrap
from pathlib import Path

LIBRARY = """
import types

class Context:
    digits = 15
context, table, LEVEL = Context(), {"width": 1}, 0
_kept = {"mode": "fast", "options": {"a": 1, "b": 2}, "keyed": {"x": 0}, "threads": 1}

class Config:
    wide = False
    def update(self, name, value): setattr(self, name, value)
config = Config()

def get_mode(): return _kept["mode"]
def set_mode(mode): _kept["mode"] = mode
def get_options(): return dict(_kept["options"])
def set_options(**options): _kept["options"] |= options
def get_option(key): return _kept["keyed"][key]
def set_option(key, value): _kept["keyed"][key] = value
def get_num_threads(): return _kept["threads"]
def set_num_threads(count): _kept["threads"] = count
def state():
    return [context.digits, table["width"], LEVEL, config.wide, _kept["mode"], _kept["options"],
            _kept["keyed"]]
"""
MODEL = """
import contextvars, sqlite3, struct, threading
import highspy

SOLVER, LOCK, MEMORY = highspy.Highs(), threading.Lock(), sqlite3.connect(":memory:")
FILE, NUMBERS, RATE = sqlite3.connect("db"), (n for n in range(9)), contextvars.ContextVar("rate")
UNTOUCHED, SOLVERS = highspy.Highs(), [highspy.Highs()]
for each in SOLVER, UNTOUCHED, *SOLVERS:
    each.silent()

class Store:
    def __init__(self): self.connection = sqlite3.connect(":memory:")
    def put(self, number): self.connection.execute(f"pragma user_version = {number}")
    def get(self): return self.connection.execute("pragma user_version").fetchone()[0]
STORE, READ = Store(), Store()

class Fields(dict):
    __getattr__ = dict.__getitem__
FIELDS, RECORD, CURSOR = Fields(), struct.Struct("<i"), FILE.cursor()

def grow(): SOLVER.addVar(0, 1)
def columns(): return SOLVER.getNumCol()
def untouched():
    with LOCK:
        return UNTOUCHED.getNumCol()
def version(connection): return connection.execute("pragma user_version").fetchone()[0]
"""


def results_of(script):
    """What the script passes to `show`: a call's result, or its error."""
    packages = Path("packages")
    (packages / "lib-1.dist-info").mkdir(parents=True, exist_ok=True)
    (packages / "lib-1.dist-info" / "RECORD").write_text("lib.py,,\n")
    if not (packages / "lib.py").exists():
        (packages / "lib.py").write_text(LIBRARY)
    Path("model.py").write_text(MODEL)
    start = """
        import json, sys, mwpy
        sys.path.append("packages")
        def show(call):
            print(json.dumps(str(call.exception()) if call.exception() else call.result()))
    """
    Path("script.py").write_text(textwrap.dedent(start) + textwrap.dedent(script))
    ran = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, check=False)
    assert ran.returncode == 0, ran.stderr
    return [json.loads(line) for line in ran.stdout.splitlines()]


def test_a_call_has_the_settings_that_the_script_has_made():
    Path("helper.py").write_text(
        "import lib\nlib.LEVEL = 7\n"
        "def widen(to):\n    from lib import table\n    table['width'] = to\n"
        "def state(): return lib.state()\n"
    )
    shown = results_of("""
        import lib, helper
        from lib import context, set_mode

        class Setup:
            def __init__(self, n): context.digits = n

        def main(pool):
            for n in 20, 30:
                lib.LEVEL = n
                Setup(n)
                lib.config.update("wide", n == 20)
                set_mode(f"mode {n}")
                lib.set_options(b=n)
                lib.set_option("x", n)
                helper.widen(n)
                show(pool.submit(helper.state))
            lib.set_num_threads(64)
            show(pool.submit(lambda: lib.get_num_threads()))

        with mwpy.Executor(1) as pool:
            main(pool)
    """)
    states = [[n, n, n, n == 20, f"mode {n}", {"a": 1, "b": n}, {"x": n}] for n in (20, 30)]
    assert shown == [*states, 1]


def test_a_setting_is_part_of_what_is_remembered_and_the_initializer_s_wins():
    shown = results_of("""
        import lib

        def start(): lib.context.digits = 99
        def digits(): return lib.context.digits

        for lib.context.digits in 20, 30:
            with mwpy.Executor(1, run_dir="kept") as pool:
                show(pool.submit(digits))
        with mwpy.Executor(1, initializer=start) as pool:
            show(pool.submit(digits))
            show(pool.submit(digits))
    """)
    assert shown == [20, 30, 99, 99]


def test_a_worker_s_own_object_is_refused_once_the_script_has_changed_its_own():
    shown = results_of("""
        import model
        from model import MEMORY as memory

        with mwpy.Executor(1) as pool:
            show(pool.submit(model.columns))
            model.grow()
            memory.execute("pragma user_version = 3")
            model.STORE.put(3)
            model.RATE.set(3)
            model.SOLVERS[0].addVar(0, 1)
            next(model.NUMBERS)
            show(pool.submit(model.columns))
            show(pool.submit(lambda: model.version(model.MEMORY)))
            show(pool.submit(lambda: model.STORE.get()))
            show(pool.submit(lambda: model.RATE.get(0)))
            show(pool.submit(lambda: model.SOLVERS[0].getNumCol()))
            show(pool.submit(lambda: next(model.NUMBERS)))
    """)
    assert shown[0] == 0
    names = ["SOLVER", "MEMORY", "connection", "RATE", "SOLVERS", "NUMBERS"]
    assert [each.split()[0] for each in shown[1:]] == names
    assert all("the script has changed it" in each and "initializer" in each for each in shown[1:])


def test_a_worker_s_own_object_serves_where_it_is_as_good():
    shown = results_of("""
        import model

        def start(): model.SOLVER.addVar(0, 1)

        with model.LOCK:
            model.SOLVER.addVar(0, 1)
        model.FILE.execute("pragma user_version = 3")
        model.CURSOR.execute("select 1")
        model.untouched(), model.READ.get(), model.UNTOUCHED.getNumCol(), model.FIELDS
        packed = model.RECORD.pack(5)
        with mwpy.Executor(1, initializer=start) as pool:
            show(pool.submit(model.columns))
            show(pool.submit(model.untouched))
            show(pool.submit(lambda: model.version(model.FILE)))
            show(pool.submit(lambda: model.READ.get()))
            show(pool.submit(lambda: model.RECORD.unpack(packed)))
            show(pool.submit(lambda: model.version(model.CURSOR)))
        model.UNTOUCHED.addVar(0, 1)
    """)
    assert shown == [1, 0, 3, 0, [5], 3]


def test_a_setting_that_comes_after_the_calls_is_no_reason_to_run_them_again():
    script = """
        import lib, os
        with mwpy.Executor(1, run_dir="kept") as pool:
            show(pool.submit(lambda: [lib.context.digits, os.getpid()]))
    """
    assert results_of(script) == results_of(textwrap.dedent(script) + "lib.context.digits = 3")


def test_mpmath_by_its_usual_names():
    shown = results_of("""
        from mpmath import mp, mpf, sqrt, zeta

        def work(): return [str(each) for each in (sqrt(2), mpf(1) / 3, zeta(3))]

        with mwpy.Executor(1) as pool, mp.workdps(30):
            show(pool.submit(work))
            print(json.dumps(work()))
            assert pool.submit(sqrt, mpf(2)).result() == sqrt(2)
    """)
    assert shown[0] == shown[1] and len(shown[0][0]) == 31


def test_a_setting_that_a_worker_makes_once_lasts():
    Path("late.py").write_text("import mpmath\nmpmath.mp.dps = 40\n")
    shown = results_of("""
        import decimal, functools, mpmath

        @functools.cache
        def set_up(): decimal.getcontext().prec = 50
        def digits():
            import late
            set_up()
            return decimal.getcontext().prec, mpmath.mp.dps

        with mwpy.Executor(1) as pool:
            for _ in range(2):
                show(pool.submit(digits))
    """)
    assert shown == [[50, 40]] * 2
