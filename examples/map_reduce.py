"""Count words in pieces, and merge the counts in pairs. A merge starts when its two inputs exist.

python examples/map_reduce.py FILE...
"""

import sys
from collections import Counter
from pathlib import Path

import mwpy


def count_words(text):
    return Counter(text.lower().split())


def merge(*counts):
    return sum(counts, Counter())


if __name__ == "__main__":
    with mwpy.Executor() as pool:
        counts = [pool.submit(count_words, Path(name).read_text()) for name in sys.argv[1:]]
        while len(counts) > 1:
            counts = [pool.submit(merge, *counts[i : i + 2]) for i in range(0, len(counts), 2)]
        print(counts[0].result().most_common(3))
