"""A remembered result is used if, and only if, nothing that its call read has changed."""

import os
import sqlite3
import sys
from pathlib import Path

import pytest

SCRIPT = """
import functools, glob, importlib, os, pathlib, random, socket, sqlite3, subprocess, sys, tempfile
import importlib.metadata, mwpy, numpy, runpy

def shell(command): return subprocess.run(command, shell=True, capture_output=True).stdout
def imported():
    import model
    return model.RATE
def through_the_path():
    sys.path.append("hidden")
    return importlib.import_module("plug" + "in").RATE
def held_by_a_module():
    import loader
    return loader.load()
@functools.cache
def cached(): return open("cached").read()
def by_a_library(name):
    import highspy
    (solver := highspy.Highs()).silent()
    solver.readModel(name)
    return float(solver.getLp().col_cost_[0])
def start():
    global LOADED
    LOADED = {}
def lazily():
    return LOADED.get(0) or LOADED.setdefault(0, open("lazy").read())
def with_outputs():
    importlib.metadata.version("numpy")
    os.makedirs("out/deep", exist_ok=True)
    open("out/log.txt", "a").write("x")
    with tempfile.TemporaryDirectory() as folder:
        shell(f"echo $$ >{folder}/made; echo $$ >>out/other.txt")
        return len(open(f"{folder}/made").read()) > 0
def over_a_socket():
    with socket.create_server(("127.0.0.1", 0)) as server:
        socket.create_connection(server.getsockname()).close()

CALLS = {
    "module": imported,
    "path": through_the_path,
    "held": held_by_a_module,
    "held again": lambda: held_by_a_module(),
    "cached": lambda: cached(),
    "cached again": lambda: cached() * 2,
    "file": lambda: open("fi" + "le"[:]).read(),
    "absent": lambda: os.path.exists("absent"),
    "size": lambda: os.path.getsize("size"),
    "folder": lambda: sorted(glob.glob("folder/*")),
    "Path's presence": lambda: pathlib.Path("absent").is_file(),
    "Path's size": lambda: pathlib.Path("size").stat().st_size,
    "Path's info": lambda: getattr(path := pathlib.Path("absent"), "info", path).exists(),
    "Path's pattern": lambda: sorted(map(str, pathlib.Path("folder").rglob("*"))),
    "Path's plain pattern": lambda: list(map(str, pathlib.Path("folder").glob("2"))),
    "Path's folder": lambda: sorted(map(str, pathlib.Path("folder").iterdir())),
    "library": lambda: by_a_library("model.lp"),
    "computed name": lambda name="model": by_a_library(f"{name}.lp"),
    "initializer's": lambda: lazily(),
    "initializer's again": lambda: lazily() * 2,
    "by its path": lambda: runpy.run_path("hidden/plugin.py")["RATE"],
    "sqlite": lambda: sqlite3.connect("db").execute("pragma user_version").fetchone(),
    "variable": lambda: os.environ.get("RATE"),
    "all variables": lambda: [v for k, v in os.environ.items() if k.startswith("RAT")],
    "shell's variable": lambda: shell("echo $RATE"),
    "shell's file": lambda: shell("cat shell.txt"),
    "script's file": lambda: shell("sh job.sh"),
    "program": lambda: shell("A=1 timeout 60 solver"),
    "pattern": lambda: shell("cat sh*.txt"),
    "other Python": lambda: shell(f"{sys.executable} -c 'import model; print(model.RATE)'"),
    "outputs": with_outputs,
    "unseeded": lambda: random.random() < 2,
    "seeded": lambda: numpy.random.rand(),
    "socket": over_a_socket,
}
def stamped(function): return os.urandom(8).hex(), function()

numpy.random.seed(int(os.environ["RATE"]))
with mwpy.Executor(1, run_dir="run") as pool:
    calls = {name: pool.submit(stamped, each) for name, each in CALLS.items() if "init" not in name}
    ran = pool.run(["solver"]).result()
with mwpy.Executor(1, run_dir="run", initializer=start) as pool:
    calls |= {name: pool.submit(stamped, each) for name, each in CALLS.items() if "init" in name}
print({name: each.result() for name, each in calls.items()} | {"run": (ran.seconds, ran.stdout)})
"""
LOADER = """
TEXT = None
def load():
    global TEXT
    TEXT = TEXT or open("held").read()
    return TEXT
"""


def write_inputs(number):
    files = dict.fromkeys(["held", "cached", "lazy", "file", "shell.txt", "job.txt"], str(number))
    files |= {"model.py": f"RATE = {number}", "hidden/plugin.py": f"RATE = {number}"}
    files |= {"size": "x" * number, f"folder/{number}": "", "job.sh": "cat job.txt"}
    files |= {"model.lp": f"Minimize\n {number} x\nEnd", "bin/solver": f"#!/bin/sh\necho {number}"}
    files |= {"absent": ""} if number > 1 else {}
    for name, text in (files | {"script.py": SCRIPT, "loader.py": LOADER}).items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    Path("bin/solver").chmod(0o755)
    sqlite3.connect("db").execute(f"pragma user_version = {number}").connection.close()


@pytest.mark.slow
def test_each_way_of_reading(shell):
    def run(number):
        variables = {"RATE": str(number), "PATH": f"{Path('bin').absolute()}:{os.environ['PATH']}"}
        variables |= {"PYTHONDONTWRITEBYTECODE": "1", "SSH_CLIENT": os.urandom(4).hex()}
        command = shell.start(sys.executable, "script.py", env=os.environ | variables)
        assert command.wait() == 0, command.stderr
        return eval(command.stdout)

    write_inputs(1)
    first, again = run(1), run(1)
    assert [name for name in first if first[name] != again[name]] == ["socket"]
    write_inputs(2)
    changed = run(2)
    assert [name for name in first if first[name] == changed[name]] == ["outputs", "unseeded"]
    assert [n for n in first if first[n][1] == changed[n][1]] == ["outputs", "unseeded", "socket"]
