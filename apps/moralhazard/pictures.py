"""Pictures of a pass. Agent 1 is always on the horizontal axis."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from mwpy_apps.moralhazard.iteration import Pass
from mwpy_apps.moralhazard.model import Floats

_RELATIVE, _GROUP, _INFEASIBLE = "#3b75af", "#f2a13c", "#dddddd"
_HEIGHT = LinearSegmentedColormap.from_list("surplus", ["#8a7fd0", "#5ec2b0", "#fdf5a6"])
_MIXTURE = LinearSegmentedColormap.from_list("regimes", [_RELATIVE, "#ffffff", _GROUP])


def surplus(done: Pass, caption: str) -> Figure:
    figure, (left, right) = _two_panels(f"The principal's surplus ({caption})")
    grid, table = done.model.W, done.optima(5)
    figure.colorbar(_map(left, grid, table, "w", cmap=_HEIGHT))
    left.set_title("$S(w_1, w_2)$, by promised utilities")
    if len(grid) > 1 and np.nanmax(table) > np.nanmin(table):
        lines = left.contour(grid, grid, table.T, colors="black", linewidths=0.6)
        left.clabel(lines, fontsize=9)
    for j in np.unique(np.linspace(0, len(grid) - 1, 5).round().astype(int)):
        right.plot(grid, table[:, j], marker=".", label=f"$w_2$ = {grid[j]:.4g}")
    right.set(title="With agent 2's promise fixed", xlabel="$w_1$", ylabel="$S(w_1, w_2)$")
    right.set_box_aspect(1)
    right.grid(alpha=0.3)
    right.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    _key(figure, {}, table)
    return figure


def regimes(done: Pass, caption: str) -> Figure:
    figure, (left, right) = _two_panels(f"The choice of regime ({caption})")
    tables, colours = done.tables(), {"cmap": _MIXTURE, "vmin": 0, "vmax": 1}
    _map(left, done.model.R, tables["group_cell"], "r", **colours)
    left.set_title("The better regime, by utilities within it")
    mesh = _map(right, done.model.W, tables["group_probability"], "w", **colours)
    figure.colorbar(mesh, label="Probability of a group")
    right.set_title(f"By promised utilities: group share {tables['group_share']:.3f}")
    _key(figure, {"Relative performance": _RELATIVE, "Group": _GROUP}, tables["group_cell"])
    return figure


def _two_panels(title: str) -> tuple[Figure, Any]:
    figure = Figure(figsize=(12, 5.2), dpi=110, layout="constrained")
    figure.suptitle(title)
    return figure, figure.subplots(1, 2)


def _map(axes: Axes, grid: Floats, table: Floats, letter: str, **colours: Any) -> Any:
    axes.set(xlabel=f"${letter}_1$", ylabel=f"${letter}_2$", aspect="equal", facecolor=_INFEASIBLE)
    gaps = np.diff(grid) if len(grid) > 1 else np.ones(1)
    edges = np.r_[grid[0] - gaps[0] / 2, (grid[:-1] + grid[1:]) / 2, grid[-1] + gaps[-1] / 2]
    return axes.pcolormesh(edges, edges, table.T, **colours)


def _key(figure: Figure, colours: dict[str, str], table: Floats) -> None:
    if np.isnan(table).any():
        colours = colours | {"Infeasible": _INFEASIBLE}
    if patches := [Patch(color=colour, label=name) for name, colour in colours.items()]:
        figure.legend(handles=patches, loc="outside lower center", ncols=3, frameon=False)
