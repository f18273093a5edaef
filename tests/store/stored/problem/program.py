"""A notebook's `Problem`, whose instance holds objects of the classes beside it."""

import enum
import functools

import mwpy.search


class Goal(enum.Enum):
    NEAREST = 1


class Weights:
    @staticmethod
    @functools.cache
    def of(index):
        return 3 * index * index + 7


class Partition(mwpy.search.Problem):
    def __init__(self):
        self.goal, self.weights = Goal.NEAREST, Weights()

    def root(self):
        return ()

    def bound(self, node):
        return 0

    def branch(self, node):
        return [(*node, sign) for sign in (1, -1)] if len(node) < 9 else []

    def solution(self, node):
        return node if len(node) == 9 else None

    def objective(self, solution):
        assert self.goal is Goal.NEAREST
        return abs(sum(sign * self.weights.of(index) for index, sign in enumerate(solution)))


mwpy.search.solve(Partition(), node_limit=20, transport="inline", run_dir="run")
