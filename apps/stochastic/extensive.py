"""The extensive form: a copy of each period's rows and columns for each history."""

from typing import Any

import highspy
import numpy as np
from scipy import sparse

from mwpy_apps.stochastic.program import Array, Program
from mwpy_apps.stochastic.stage import Stage
from mwpy_apps.stochastic.tree import ROOT, Tree

MAX_SIZE = 100_000_000  # Rows, columns and matrix entries together.


def size(program: Program, tree: Tree) -> int:
    return sum(tree.count(period) * one for period, one in enumerate(period_sizes(program)))


def period_sizes(program: Program) -> list[int]:
    return [
        len(rows) + len(program.columns(period)) + program.matrix[rows].nnz
        for period in range(program.periods)
        for rows in [program.rows(period)]
    ]


def extensive_form(program: Program, tree: Tree, *, named: bool = False) -> Any:
    """Return a `HighsLp`. After the first period, a name ends with @ and its history's number."""
    parts: list[tuple[Array, ...]] = []
    matrices, row_names, column_names, width = [], [], [], 0
    nodes, weights, handed = [ROOT], np.ones(1), np.zeros((1, 0), int)
    for period in range(program.periods):
        stage = Stage(program, period)
        fans = [tree.fan(period, node) for node in nodes]
        branches = [tree.outcomes(period, n, 0, fan) for n, fan in zip(nodes, fans, strict=True)]
        chances, values, leads = map(np.concatenate, zip(*branches, strict=True))
        weights = np.repeat(weights, fans) * (chances if period else 1)
        columns = stage.columns(np.zeros(stage.inherited), values)
        cost, lower, upper = (table[:, stage.own] for table in columns[:3])
        own = width + np.arange(cost.size).reshape(cost.shape)
        places = np.hstack([np.repeat(handed, fans, axis=0), own])
        rhs = -(stage.matrix[:, stage.shifts] @ columns.lower[:, stage.shifts].T).T
        row_lower, row_upper = rhs + stage.row_lower, rhs + stage.row_upper
        parts.append((cost * weights[:, None], lower, upper, row_lower, row_upper))
        width += cost.size
        matrices.append(_rows(stage, places, columns.entries, width))
        nodes, handed = [tuple(node) for node in leads.tolist()], places[:, stage.handed]
        if named:
            ends = [f"@{history}" for history in range(len(nodes))] if period else [""]
            row_names += _names(program.row_names, program.rows(period), ends)
            column_names += _names(program.column_names, program.columns(period), ends)
    for matrix in matrices:
        matrix.resize((matrix.shape[0], width))
    matrix = sparse.vstack(matrices, format="csc")
    matrix.eliminate_zeros()
    lp = highspy.HighsLp()
    lp.num_row_, lp.num_col_ = matrix.shape
    cost, lp.col_lower_, lp.col_upper_, lp.row_lower_, lp.row_upper_ = (
        np.concatenate(tables, axis=None) for tables in zip(*parts, strict=True)
    )
    lp.col_cost_, lp.offset_ = cost * program.unit, program.constant
    lp.sense_ = highspy.ObjSense.kMinimize if program.unit > 0 else highspy.ObjSense.kMaximize
    lp.a_matrix_.start_, lp.a_matrix_.index_ = matrix.indptr, matrix.indices
    lp.a_matrix_.value_ = matrix.data
    lp.row_names_, lp.col_names_ = row_names, column_names
    return lp


def write_mps(program: Program, tree: Tree, path: str) -> None:
    open(path, "w").close()  # HiGHS would not say why it cannot write.
    highs = highspy.Highs()
    highs.setOptionValue("output_flag", False)
    highs.setOptionValue("small_matrix_value", 1e-12)
    statuses = highs.passModel(extensive_form(program, tree, named=True)), highs.writeModel(path)
    if highspy.HighsStatus.kError in statuses:
        raise OSError(0, "HiGHS reported an error")


def _rows(stage: Stage, places: Array, entries: Array, width: int) -> Any:
    """`places` has, for each history, where the stage's columns are in the extensive form."""
    fixed, count = stage.matrix[:, : stage.own.stop].tocoo(), len(places)
    values = np.hstack([np.tile(fixed.data, (count, 1)), entries])
    rows = np.r_[fixed.row, stage.entry_rows] + stage.height * np.arange(count)[:, None]
    columns = places[:, np.r_[fixed.col, stage.entry_columns]]
    shape = stage.height * count, width
    return sparse.csr_array((values.ravel(), (rows.ravel(), columns.ravel())), shape)


def _names(names: list[str], chosen: Array, ends: list[str]) -> list[str]:
    return [names[index] + end for end in ends for index in chosen]
