"""The bound: dual ascent on the level-1 RLT relaxation (Adams and Johnson).

Write ij for "facility i is at location j". For any multipliers U and V, a permutation costs

    the sum over its ij of  linear[ij] + Σ_k U[k, ij] + Σ_l V[l, ij] + ½ Σ_(its kl) T[ij, kl],
    T[ij, kl] = a[i, k] b[j, l] + a[k, i] b[l, j] - U[k, ij] - V[l, ij] - U[i, kl] - V[j, kl].

Its kl form an assignment, so the row and column minima of T[ij] bound the last sum, and a linear
assignment over ij bounds the whole. `_certify` does that in integers, for whatever multipliers it
is given. `_improve` only proposes them, in float32, so its rounding cannot make a bound wrong.

T is never stored. Arrays are flat, with the lanes of a vector running over j: U[k, ij] is at
(k m + i) width + j, for m facilities.
"""

import numpy as np

from mwpy_apps.common.compiling import compiled
from mwpy_apps.common.simd import (
    FLAT_LANES,
    aligned,
    flat_floats,
    load_flat,
    minimum,
    spread,
    store_flat,
)
from mwpy_apps.qap.assignment import HUGE, assign
from mwpy_apps.qap.instance import Array

MAX_FREE = 48
"""The most facilities. With `_CLAMP`, it keeps a sum of 8 terms for each within 64 bits."""
_CLAMP = 2**52
_EXCLUDED = 2**58  # As a cost, it exceeds _CLAMP whatever multipliers are taken from it.

# Tuned on QAPLIB's instances of sizes 15 to 20, where the total time is flat around these values.
_STEP, _MOMENTUM = 0.65, 0.95  # With momentum, a step above 2/3 diverges.
_SWEEPS = 4  # In a round, which ends with an exact bound.
_PATIENCE = 5  # Go on while that many rounds like the last would close the gap.
_MAX_ROUNDS = 40


@compiled
def _minima(
    m: int,
    matrices: Array,
    allowed: Array,
    u: Array,
    v: Array,
    by_location: bool,
    taken: Array,
    out: Array,
    softness: float | None,
) -> None:
    """Lower out[k, ij] to the least over l of T[ij, kl] + U[k, ij] + V[l, ij] - taken[l, ij].

    With `by_location`, k and l trade places in `out` and `taken`. A soft minimum lies below the
    true one where two terms are close, which keeps the ascent from stalling at ties.
    """
    width = len(u) // (m * m)
    plane = m * width
    for start in range(0, width, FLAT_LANES):
        for k in range(m):
            for at in range(m):
                if not allowed[k, at]:
                    continue
                outward = load_flat(matrices, plane + at * width + start)
                inward = load_flat(matrices, 2 * plane + at * width + start)
                mirrored = load_flat(v, k * plane + at * width + start)
                target = (at if by_location else k) * plane + start
                source = (k if by_location else at) * plane + start
                for other in range(m - 1):
                    i = other + (other >= k)
                    term = (
                        spread(matrices, k * width + i) * outward
                        - mirrored
                        + spread(matrices, i * width + k) * inward
                        - spread(u, i * plane + k * width + at)
                        - load_flat(taken, source + i * width)
                    )
                    so_far = load_flat(out, target + i * width)
                    lower = minimum(so_far, term)
                    if softness is not None:
                        soft = (so_far + term) * flat_floats(0.5) - flat_floats(softness)
                        lower = minimum(lower, soft)
                    store_flat(out, target + i * width, lower)


@compiled
def _mirror(m: int, allowed: Array, v: Array, out: Array) -> None:
    """Put V[j, kl] where the lanes run over j, and rule out j = l."""
    width = len(v) // (m * m)
    for k in range(m):
        for at in range(m):
            if allowed[k, at]:
                row = np.uint64((k * m + at) * width)
                for j in range(m):
                    out[row + np.uint64(j)] = v[np.uint64((j * m + k) * width + at)]
                out[row + np.uint64(at)] = -_EXCLUDED


@compiled
def _improve(
    m: int,
    matrices: Array,
    allowed: Array,
    multipliers: Array,
    work: Array,
    softness: float,
    momentum: float,
    ceiling: float,
) -> None:
    """Move U, and then V, toward spreading each ij's cost evenly over the minima of T[ij].

    `work` starts with the multipliers of the call before, for Nesterov's momentum.
    """
    size = len(multipliers) // 2
    plane, width = size // m, size // (m * m)
    u, v = multipliers[:size], multipliers[size:]
    mirrored, minima = work[2 * size : 3 * size], work[3 * size :]
    for at in range(0, 2 * size, FLAT_LANES):
        now = load_flat(multipliers, at)
        store_flat(multipliers, at, now + flat_floats(momentum) * (now - load_flat(work, at)))
        store_flat(work, at, now)
    _mirror(m, allowed, v, mirrored)
    share, step = flat_floats(1 / (m - 1)), flat_floats(_STEP)
    for side in range(2):
        moved, taken = (v, u) if side else (u, v)
        for at in range(0, size, FLAT_LANES):
            store_flat(minima, at, load_flat(moved, at) + flat_floats(ceiling))
        _minima(m, matrices, allowed, u, mirrored, side == 1, taken, minima, softness)
        for i in range(m):
            for start in range(0, width, FLAT_LANES):
                ij, mask = i * width + start, 4 * plane + start
                total = load_flat(matrices, 3 * plane + ij)
                for p in range(m):
                    real = load_flat(matrices, mask + p * width) if side else flat_floats(p != i)
                    at = p * plane + ij
                    total = total + real * load_flat(minima, at) + load_flat(taken, at)
                for p in range(m):
                    real = load_flat(matrices, mask + p * width) if side else flat_floats(p != i)
                    at = p * plane + ij
                    old = load_flat(moved, at)
                    excess = load_flat(minima, at) - total * share - old
                    store_flat(moved, at, old + step * real * excess)


@compiled
def _certify(
    m: int, matrices: Array, allowed: Array, multipliers: Array, scale: int, work: Array, out: Array
) -> bool:
    """Fill `out` with linear costs that bound 2 · scale times the true ones, if they fit."""
    size = len(multipliers) // 2
    plane, width = size // m, size // (m * m)
    for at in range(2 * size):
        value = multipliers[at] * np.float32(scale)
        work[at] = np.int64(value if abs(value) <= np.float32(_CLAMP) else np.float32(0))
        work[np.uint64(2 * size + at)] = _CLAMP
    u, v, mirrored = work[:size], work[size : 2 * size], work[4 * size :]
    rows, columns = work[2 * size : 3 * size], work[3 * size : 4 * size]
    _mirror(m, allowed, v, mirrored)
    for side in range(2):
        taken, minima = (rows, columns) if side else (v, rows)
        _minima(m, matrices, allowed, u, mirrored, side == 1, taken, minima, None)
    fits = True
    for i in range(m):
        for start in range(0, width, FLAT_LANES):
            ij = i * width + start
            total = load_flat(matrices, 3 * plane + ij) + load_flat(matrices, 3 * plane + ij)
            for p in range(m):
                at = p * plane + ij
                real = load_flat(matrices, 4 * plane + p * width + start)
                total = total + real * (load_flat(v, at) + load_flat(columns, at))
                if p != i:
                    total = total + load_flat(u, at) + load_flat(rows, at)
            store_flat(u, ij, total)
        for j in range(m):
            out[i, j] = min(u[i * width + j], HUGE) if allowed[i, j] else HUGE
            fits &= out[i, j] >= -HUGE
    return fits


@compiled
def _lay_out(terms: Array, width: int, scale: int, out: Array) -> None:
    """Five matrices with padded rows: a, b, b transposed, the linear costs, and j ≠ l."""
    m = terms.shape[1]
    for i in range(m):
        for j in range(m):
            at = i * width + j
            out[at] = terms[0, i, j] * scale
            out[at + m * width] = terms[1, i, j]
            out[at + 2 * m * width] = terms[1, j, i]
            out[at + 3 * m * width] = terms[2, i, j] * scale
            out[at + 4 * m * width] = i != j


@compiled
def ascend(
    terms: Array,
    constant: int,
    floors: Array,
    multipliers: Array,
    scale: int,
    bound: int,
    goal: int,
    min_rounds: int,
    patient: bool,
) -> int:
    """Raise a `Subproblem`'s bound, and return it as soon as it passes `goal`.

    Changes its floors and multipliers. These are rounded to multiples of 1 / `scale`.
    """
    m, size = len(floors), len(multipliers) // 2
    width = size // (m * m)
    rough, exact = aligned(5 * m * width, np.float32), aligned(5 * m * width, np.int64)
    _lay_out(terms, width, np.int64(1), rough)  # type: ignore[arg-type]
    _lay_out(terms, width, scale, exact)
    rough_work, exact_work = aligned(4 * size, np.float32), aligned(5 * size, np.int64)
    costs, column_of = np.zeros((m, m), np.int64), np.zeros(m, np.int64)
    allowed = np.zeros((m, m), np.bool_)
    unit, gap, ceiling = 2 * scale, goal + 1.0 - bound, goal + 1.0 - constant
    softness = gap / (m * m)
    for done in range(_MAX_ROUNDS):
        for i in range(m):
            for j in range(m):
                allowed[i, j] = floors[i, j] <= goal
        for sweep in range(done * _SWEEPS, (done + 1) * _SWEEPS):
            momentum = _MOMENTUM * (sweep - 1) / sweep if sweep else 0.0
            _improve(m, rough, allowed, multipliers, rough_work, softness, momentum, ceiling)
        if not _certify(m, exact, allowed, multipliers, scale, exact_work, costs):
            break
        total = assign(costs, column_of)
        bound = max(bound, constant - -total // unit)
        if bound > goal:
            break
        for i in range(m):
            for j in range(m):
                floors[i, j] = max(floors[i, j], bound, constant - -(total + costs[i, j]) // unit)
        before, gap = gap, goal - constant - total / unit
        if done + 1 >= min_rounds and not (patient and (before - gap) * _PATIENCE > gap):
            break
        softness = min(softness, max(gap / (m * m), softness / 2))
    return bound
