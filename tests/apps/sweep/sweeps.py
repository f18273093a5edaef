"""Sweeps in this process, in the folder `run`."""

import csv
from pathlib import Path

import mwpy
from mwpy_apps.sweep.hooks import Sweep


def sweep(table, *words, **options):
    Path("p.csv").write_text(table)
    options = {"transport": "inline", "run_dir": "run", "progress": False} | options
    return mwpy.run(Sweep, ["p.csv", *words], **options)


def resume(table=None, *words, **options):
    if table is not None:
        Path("p.csv").write_text(table)
    return mwpy.resume("run", argv=words, **options)


def column(name):
    with open("run/results.csv", newline="") as lines:
        return [row[name] for row in csv.DictReader(lines)]
