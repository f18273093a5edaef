"""The kinds of node. A node's data is its kind, and then what that kind needs."""

import math

from mwpy.search import Node

START, WATCH, ROOT, BOX = "start", "watch", "root", "box"
PREPARED, PSEUDOCOSTS, MAIN_RESTS = "prepared", "pseudocosts", "main rests"  # What is published.
INCUMBENT = "incumbent"  # Published too, for the searches near it.
RACING_HOST = "racing host"  # Published while the main racer is in the master.
MASTER_HAS_ROOT = "master has root"  # Published until it has handed over its work on that.
MAIN_ENDED, GAVE_UP = "main ended", "gave up"  # What is reported.
LEAVES_CORE, LEFT_MASTER = "leaves core", "left master"  # Reported too, of such a racer.
HANDED_OVER = "handed over"
MAIN = 0


def start(racer: int) -> Node:
    """Has a worker enter the race. It holds no solution."""
    return Node(-math.inf, 0, [START, racer])


def watch() -> Node:
    """Keeps a racing worker in a task, to report through. Any other worker drops it."""
    return Node(-math.inf, 0, [WATCH])


def root() -> Node:
    """The whole model, before presolve and cuts."""
    return Node(-math.inf, 0, [ROOT])


def whole_box() -> Node:
    """The whole model, once it is prepared."""
    return Node(-math.inf, 0, [BOX, b""])


def kind(node: Node) -> str:
    return str(node.data[0])
