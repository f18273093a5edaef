"""The inner loop of `relaxation`: rounds of an over-relaxed primal-dual iteration, in lanes.

Words go by tiles, which share all but their last coordinates. A word's ball is then its cross
within its own tile, and its own place in a few other tiles. A width of 1 suits any space.
"""

import functools
from collections.abc import Callable

from mwpy_apps.compiling import compiled
from mwpy_apps.footballpool.simd import (
    choose,
    cross,
    fold,
    load,
    load_tile,
    maximum,
    minimum,
    splat,
    store,
)
from mwpy_apps.footballpool.space import Array

ROUND = 20
"""Iterations between two looks at the margins."""
PRIMAL_STEP = 0.17

_SAMPLE_EVERY = 4  # A round's multipliers are the mean of such iterates, which cancels their swing.
_OVER_RELAXATION = 1.6
_FLOOR = 1e-9  # Over-relaxed values would decay towards 0 through slow denormal numbers.


@functools.cache
def round_for(width: int) -> Callable[..., None]:
    """The compiled round, for tiles of 1 word or of 9."""

    def iterate(
        near: Array,
        parts: Array,
        block_parts: Array,
        slab_parts: Array,
        steps: Array,
        cells: int,
        free: Array,
        least: Array,
        x: Array,
        lam: Array,
        mu: Array,
        mean_lam: Array,
        mean_mu: Array,
        ahead: Array,
        sums: Array,
        outputs: Array,
    ) -> None:
        words, blocks, tiles = len(x), len(block_parts), len(near)
        # Constants for the wide tiles, so that their loops unroll.
        neighbours = 8 if width == 9 else near.shape[1]
        parts_a_block = 9 if width == 9 else block_parts.shape[1]
        zero, one, floor = splat(0), splat(1), splat(_FLOOR)
        primal_step, relaxation = splat(PRIMAL_STEP), splat(_OVER_RELAXATION)
        cover_step, block_step = splat(steps[0]), splat(steps[2])
        cover_centring, block_centring = splat(steps[1]), splat(steps[3])
        slab_step, slab_centring = splat(steps[4]), splat(steps[5])
        size, share = load(least, len(mu)), splat(_SAMPLE_EVERY / ROUND)
        lam_sum = mean_sum = zero
        for tile in range(tiles):
            lam_sum += fold(load_tile(lam, tile * width, width))
        for iteration in range(1, ROUND + 2):
            # The pass after the last iteration prices the mean multipliers, and moves nothing.
            pricing = iteration > ROUND
            row_lam, row_mu = (mean_lam, mean_mu) if pricing else (lam, mu)
            margin, mu_sum = mean_sum if pricing else lam_sum, zero
            nu = one + cover_centring * margin
            for part in range(len(sums)):
                store(sums, part, zero)
            for block in range(blocks):
                value = load(row_mu, block)
                mu_sum += value
                margin += value * load(least, block)
                for k in range(parts_a_block):
                    part = block_parts[block, k]
                    store(sums, part, load(sums, part) + value)
            nu += block_centring * mu_sum
            for slab in range(len(slab_parts)):
                value = load(row_mu, blocks + slab)
                nu += slab_centring * value
                margin += value * load(least, blocks + slab)
                for k in range(slab_parts.shape[1]):
                    part = slab_parts[slab, k]
                    store(sums, part, load(sums, part) + value)
            excess = zero - size
            for tile in range(tiles):
                word = tile * width
                cost = nu - load(sums, parts[tile, 2]) - cross(load_tile(row_lam, word, width))
                for k in range(2):
                    cost -= load_tile(sums, parts[tile, k], width)
                for k in range(neighbours):
                    cost -= load_tile(row_lam, near[tile, k], width)
                old = load_tile(x, word, width)
                if pricing:
                    margin += fold(choose(free, word, minimum(cost, zero), cost * old))
                else:
                    new = minimum(maximum(old - primal_step * cost, floor), one)
                    change = choose(free, word, new - old, zero)
                    store(x, word, old + relaxation * change)
                    store(ahead, word, old + change + change)
            if pricing:
                store(outputs, 0, margin - nu * size)
                store(outputs, 1, nu)
                break

            for part in range(len(sums)):
                store(sums, part, zero)
            for tile in range(tiles):
                own = load_tile(ahead, tile * width, width)
                for k in range(2):
                    store(sums, parts[tile, k], load_tile(sums, parts[tile, k], width) + own)
                store(sums, parts[tile, 2], load(sums, parts[tile, 2]) + fold(own))
                excess += fold(own)
            wanted, lam_sum, mean_sum = one + cover_centring * excess, zero, zero
            sampling = iteration % _SAMPLE_EVERY == 0
            for tile in range(tiles):
                word = tile * width
                lack = wanted - cross(load_tile(ahead, word, width))
                for k in range(neighbours):
                    lack -= load_tile(ahead, near[tile, k], width)
                old = load_tile(lam, word, width)
                new = old + relaxation * (maximum(old + cover_step * lack, floor) - old)
                store(lam, word, new)
                lam_sum += fold(new)
                if sampling:
                    mean = share * maximum(new, zero)
                    if iteration > _SAMPLE_EVERY:
                        mean += load_tile(mean_lam, word, width)
                    store(mean_lam, word, mean)
                    mean_sum += fold(mean)
            cell_sum = zero
            for block in range(blocks):
                value = load(least, block) + block_centring * excess
                for k in range(parts_a_block):
                    value -= load(sums, block_parts[block, k])
                last = load(mu, block)
                value = last + block_step * value
                if 0 < block < cells:
                    value = choose(free, words, value, maximum(value, floor))
                    cell_sum += last + relaxation * (value - last)
                else:
                    value = maximum(value, floor)
                store(mu, block, last + relaxation * (value - last))
            for slab in range(len(slab_parts)):
                value = load(least, blocks + slab) + slab_centring * excess
                for k in range(slab_parts.shape[1]):
                    value -= load(sums, slab_parts[slab, k])
                last = load(mu, blocks + slab)
                value = maximum(last + slab_step * value, floor)
                store(mu, blocks + slab, last + relaxation * (value - last))
            # A table's rows add up to sum(x) = M. Left alone their multipliers would take over
            # `nu`, and every open node would end with `lam` = 0, which is no start for a child. So
            # they are kept at a sum of 0, and may be negative.
            shift = choose(free, words, cell_sum * splat(1 / (cells - 1)), zero)
            for block in range(1, cells):
                store(mu, block, load(mu, block) - shift)
            for block in range(len(mu) if sampling else 0):
                value = maximum(load(mu, block), zero)
                if 0 < block < cells:
                    value = choose(free, words, load(mu, block), value)
                last = load(mean_mu, block) if iteration > _SAMPLE_EVERY else zero
                store(mean_mu, block, last + share * value)

    iterate.__qualname__ = f"iterate{width}"
    return compiled(iterate)
