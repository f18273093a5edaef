"""A branch-and-bound on `mwpy.search`: the cheapest set of items that weighs enough.

mwpy run examples/subset_search.py:Cheapest 30 1
"""

import random
import time

from mwpy.search import Node, Progress, SearchMaster, SearchWorker


def make_items(count, seed):
    """Pairs of cost and weight, the best value first, and the weight to reach."""
    rng = random.Random(seed)
    weights = [rng.randint(1, 1000) for _ in range(count)]
    items = [(weight + rng.randint(0, 100), weight) for weight in weights]
    return sorted(items, key=lambda item: item[0] / item[1]), sum(weights) // 2 + 1


class Stack:
    """The kernel. A node at depth d has decided the first d items; its data lists those taken."""

    def __init__(self, items, needed):
        self.items, self.needed = items, needed

    def load(self, nodes):
        self.stack = list(reversed(nodes))

    def unload(self):
        return self.stack

    def advance(self, seconds, cutoff):
        deadline, count, solutions = time.monotonic() + seconds, 0, []
        while self.stack and (count == 0 or time.monotonic() < deadline):
            bound, depth, taken = self.stack.pop()
            count += 1
            if bound >= cutoff:
                continue
            if sum(self.items[i][1] for i in taken) >= self.needed:
                cutoff = sum(self.items[i][0] for i in taken)
                solutions.append((cutoff, taken))
            elif depth < len(self.items):
                self.stack += [self.node(depth + 1, taken), self.node(depth + 1, [*taken, depth])]
        return Progress(count, not self.stack, solutions)

    def node(self, depth, taken):
        """Bound a node by filling what is missing with fractions of the remaining items."""
        bound = sum(self.items[i][0] for i in taken)
        missing = self.needed - sum(self.items[i][1] for i in taken)
        for cost, weight in self.items[depth:]:
            if missing > 0:
                bound += cost * min(missing, weight) // weight
                missing -= weight
        return Node(bound if missing <= 0 else float("inf"), depth, taken)


class Searcher(SearchWorker):
    def make_kernel(self, data):
        return Stack(*data)


class Cheapest(SearchMaster):
    worker_class = Searcher

    def get_userinfo(self, argv):
        self.items, self.needed = make_items(int(argv[0]), int(argv[1]))

    def root_nodes(self):
        return [Node(bound=0, depth=0, data=[])]

    def pack_kernel_data(self):
        return self.items, self.needed

    def evaluate(self, solution):
        chosen = [self.items[i] for i in set(solution)]
        if sum(weight for _, weight in chosen) < self.needed:
            raise ValueError(f"{solution} weighs too little")
        return sum(cost for cost, _ in chosen)
