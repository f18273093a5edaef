"""Distributed branch-and-bound, built on mwpy's public API.

A solver supplies a `Kernel`, a `SearchWorker` that makes it, and a `SearchMaster` that gives the
roots and checks solutions. The search minimizes; to maximize, negate the objective.
"""

from mwpy.search.kernel import Kernel, Node, Progress
from mwpy.search.master import SearchMaster
from mwpy.search.worker import SearchWorker

__all__ = ["Kernel", "Node", "Progress", "SearchMaster", "SearchWorker"]
