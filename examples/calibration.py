"""Fit two parameters of an external program with SciPy, a generation at a time on the pool.

python examples/calibration.py
"""

import numpy as np
from scipy.optimize import differential_evolution

import mwpy
from mwpy.flow import Program

# The stand-in for your simulator: it reads its parameters, and prints a decay curve.
SIMULATOR = "{ for (t = 0; t < 5; t++) print $1 * exp(-$2 * t) }"
OBSERVED = 3.0 * np.exp(-0.5 * np.arange(5))


def misfit(parameters):
    program = Program(["awk", SIMULATOR, "parameters.txt"], env={"LC_ALL": "C"}, timeout=60)
    ran = program.run({"parameters.txt": " ".join(map(str, parameters))})
    return float(np.sum((np.array(ran.stdout.split(), float) - OBSERVED) ** 2))


if __name__ == "__main__":
    np.random.seed(1)
    with mwpy.Executor() as pool:
        options = {"popsize": 8, "atol": 1e-4, "polish": False, "updating": "deferred"}
        fit = differential_evolution(misfit, [(0, 10), (0, 2)], workers=pool.map, **options)
    print("amount {:.1f}, rate {:.1f}".format(*fit.x))
