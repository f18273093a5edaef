"""Solve one HiGHS model for many scenarios of demand. The model travels to each worker once.

python examples/scenarios.py

Run it again, and the finished scenarios are skipped.
"""

import highspy
import numpy as np

import mwpy


def cheapest_dispatch(plants, demand):
    highs = highspy.Highs()
    highs.silent()
    highs.setOptionValue("threads", 1)
    output = [highs.addVariable(0, capacity, cost) for capacity, cost in plants]
    highs.addConstr(sum(output) >= demand)
    highs.run()
    if highs.getModelStatus() != highspy.HighsModelStatus.kOptimal:
        raise ValueError(f"the plants cannot meet a demand of {demand}")
    return highs.getObjectiveValue()


if __name__ == "__main__":
    with mwpy.Executor(run_dir="mwpy-runs/scenarios") as pool:
        plants = pool.share([(100, 10 + number) for number in range(50)])
        demands = np.linspace(100, 5000, 50).tolist()
        costs = [pool.submit(cheapest_dispatch, plants, demand) for demand in demands]
        print(f"mean cost: {np.mean([cost.result() for cost in costs]):.0f}")
    print(f"solved now: {pool.stats['tasks_completed']}")
