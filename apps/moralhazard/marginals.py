"""Stage 1 in five rows: its gain and promises are sums, so only three marginals matter."""

import numpy as np

from mwpy_apps.moralhazard.model import Model
from mwpy_apps.moralhazard.programs import Cells, Program


def separate_rewards(model: Model, future: Cells) -> Program:
    """Three lotteries side by side: over (w1, w2), over c1 and over c2.

    A label is NaN in the columns of the other two.
    """
    part = np.repeat([0, 1, 2], [len(future.surplus), len(model.C), len(model.C)])
    utility, nothing = model.utility(model.C), np.zeros(len(model.C))
    first = np.concatenate([model.beta * future.first, utility, nothing])
    second = np.concatenate([model.beta * future.second, nothing, utility])
    gain = np.concatenate([model.beta * future.surplus, -model.C, -model.C])
    labels = {name: np.full(len(part), np.nan) for name in ("c1", "c2", "w1", "w2")}
    labels["w1"][part == 0], labels["w2"][part == 0] = future.first, future.second
    labels["c1"][part == 1] = labels["c2"][part == 2] = model.C
    rows = np.array([first, second, part == 0, part == 1, part == 2])
    return Program(gain, rows, np.array([0.0, 0.0, 1.0, 1.0, 1.0]), len(rows), labels, lotteries=3)
