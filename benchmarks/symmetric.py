"""Wall time of `mwpy run symmetric`, beside HiGHS alone on one thread.

python benchmarks/symmetric.py FILE... [--highs SECONDS] [--cold] [--workers N]
"""

from mip import compare

from mwpy_apps.symmetric.reader import read_binary_program

if __name__ == "__main__":
    compare("symmetric", read_binary_program, __doc__)
