"""Rounds of an over-relaxed primal-dual iteration on `relaxation`'s LP, for all lanes at once.

Words' variables are 16-bit fixed point, and those of the few other rows float32. A sum that
saturates only misleads the iteration, since `pricing` takes a round's multipliers in 32 bits.
"""

import functools
from collections.abc import Callable

from mwpy_apps.common.compiling import compiled
from mwpy_apps.common.simd import (
    as_floats,
    as_ints,
    as_shorts,
    column_sums,
    floats,
    fold,
    ints,
    load,
    load_tile,
    maximum,
    minimum,
    outer_sum,
    row_sums,
    scaled,
    shorts,
    store,
)
from mwpy_apps.footballpool.relaxation import (
    MARGINAL_UNIT,
    MULTIPLIER_UNIT,
    OBJECTIVE,
    UNIT,
    Lanes,
    Layout,
)

ROUND = 16
"""Iterations between two looks at the margins."""
# A round's multipliers are the mean of so many iterates, which cancels their slow swing. They are
# an even number apart, so that an iteration which diverges by turns still shows in the margin.
_SAMPLES = 4
_OVER_RELAXATION = 1.73
_WHOLE = 2**15  # For `scaled`.
_TO_NEAREST = 2**16 + 0.5  # It makes the cut toward 0 round, and is lost with the high bits.
_TINY = 1e-9  # Over-relaxed floats would decay towards 0 through slow denormal numbers.


@functools.cache
def round_for(width: int) -> Callable[[Layout, Lanes], None]:
    """The compiled round, for tiles of 1 word or of 9."""
    side = 3 if width == 9 else 1

    def iterate(layout: Layout, lanes: Lanes) -> None:
        near, marginals, sides, holders = (
            layout.near,
            layout.marginals,
            layout.sides,
            layout.holders,
        )
        x, lam, mu, ahead = lanes.x, lanes.lam, lanes.mu, lanes.ahead
        counts, short_mu, prices, bounds = lanes.counts, lanes.short_mu, lanes.prices, lanes.bounds
        size, has_tables = load(bounds, len(bounds) - 2), load(bounds, len(bounds) - 1)
        tiles, height, first_free = len(near), len(sides), layout.block // width
        # Constants for the wide tiles, so that their loops unroll.
        neighbours = 8 if width == 9 else near.shape[1]
        whole = 2 if width == 9 else marginals.shape[1] - 2
        zero, one, nothing = shorts(0), shorts(UNIT), floats(0)
        damping, memory = load(lanes.damping, 0), load(lanes.memory, 0)
        beyond, to_marginal = (
            shorts((_OVER_RELAXATION - 1) * _WHOLE),
            shorts(_WHOLE * MARGINAL_UNIT // UNIT),
        )
        to_sample = shorts(_WHOLE * MULTIPLIER_UNIT // UNIT // _SAMPLES)
        to_sample -= scaled(to_sample, memory)
        kept = as_floats(memory) * floats(1 / _WHOLE)
        to_mean = (floats(1) - kept) * floats(1 / _SAMPLES)
        lam_sum = ints(0)
        for tile in range(tiles):
            word = tile * width
            lam_sum += fold(as_ints(row_sums(load_tile(lam, word, width)))) * ints(
                layout.weights[tile]
            )
            store(ahead, word, load_tile(x, word, width))
        for iteration in range(1, ROUND + 1):
            nu = floats(OBJECTIVE) + floats(layout.cover_centring / UNIT) * as_floats(lam_sum)
            for row in range(height):
                nu += floats(sides[row]["centring"]) * load(mu, row)
                store(short_mu, row, as_shorts(load(mu, row) * floats(UNIT) + floats(_TO_NEAREST)))
            less_nu = as_shorts(floats(_TO_NEAREST) - nu * floats(UNIT))
            for marginal in range(len(holders)):
                price = less_nu if layout.shares[marginal] else zero
                for k in range(4):
                    price += load(short_mu, holders[marginal, k])
                store(prices, marginal, price)
                store(counts, marginal, zero)
            for tile in range(tiles):
                word = tile * width
                across, down = marginals[tile, whole], marginals[tile, whole + 1]
                if tile < first_free:
                    moved = load_tile(ahead, word, width)
                else:
                    own = load_tile(lam, word, width)
                    rows = row_sums(own) + load_tile(prices, across, side)
                    for k in range(whole):
                        rows += load(prices, marginals[tile, k])
                    gain = outer_sum(rows, column_sums(own) + load_tile(prices, down, side)) - own
                    for k in range(neighbours):
                        gain += load_tile(lam, near[tile, k], width)
                    old = load_tile(x, word, width)
                    step = scaled(shorts(layout.primal_steps[tile]), damping)
                    new = minimum(maximum(old + scaled(gain, step), zero), one)
                    change = (new - old) & load_tile(lanes.free, word, width)
                    new = old + change
                    store(x, word, new + scaled(change, beyond))
                    moved = new + change
                    store(ahead, word, moved)
                rows = scaled(row_sums(moved), to_marginal)
                store(counts, across, load_tile(counts, across, side) + rows)
                columns = scaled(column_sums(moved), to_marginal)
                store(counts, down, load_tile(counts, down, side) + columns)
                for k in range(whole):
                    store(counts, marginals[tile, k], load(counts, marginals[tile, k]) + fold(rows))

            excess = nothing - size
            for at in range(layout.starts[layout.first_group], layout.starts[height]):
                excess += as_floats(load(counts, layout.members[at])) * floats(1 / MARGINAL_UNIT)
            sampling, is_first = iteration % (ROUND // _SAMPLES) == 0, iteration * _SAMPLES == ROUND
            for row in range(height):
                wanted = load(bounds, sides[row]["bound"])
                count = zero - as_shorts(wanted * floats(MARGINAL_UNIT))
                for at in range(layout.starts[row], layout.starts[row + 1]):
                    count += load(counts, layout.members[at])
                lack = floats(sides[row]["centring"]) * excess - as_floats(count) * floats(
                    1 / MARGINAL_UNIT
                )
                last = load(mu, row)
                lowest = floats(sides[row]["lowest"]) * has_tables + floats(_TINY)
                value = maximum(last + floats(sides[row]["step"]) * lack, lowest)
                value = minimum(value, floats(sides[row]["highest"]) - floats(_TINY))
                store(mu, row, last + floats(_OVER_RELAXATION) * (value - last))
                if sampling:
                    mean = load(lanes.sampled_mu, row) * (kept if is_first else floats(1))
                    store(lanes.sampled_mu, row, mean + value * to_mean)
            wanted = one + as_shorts(floats(layout.cover_centring * UNIT) * excess)
            lam_sum = ints(0)
            for tile in range(tiles):
                word = tile * width
                own = load_tile(ahead, word, width)
                cover = outer_sum(row_sums(own) - wanted, column_sums(own)) - own
                for k in range(neighbours):
                    cover += load_tile(ahead, near[tile, k], width)
                old = load_tile(lam, word, width)
                step = shorts(layout.cover_steps[tile])
                new = minimum(maximum(old - scaled(cover, step), zero), one)
                if sampling:
                    sample = load_tile(lanes.sampled_lam, word, width)
                    if is_first:
                        sample = scaled(sample, memory)
                    store(lanes.sampled_lam, word, sample + scaled(new, to_sample))
                new += scaled(new - old, beyond)
                store(lam, word, new)
                lam_sum += fold(as_ints(row_sums(new))) * ints(layout.weights[tile])

    iterate.__qualname__ = f"iterate{width}"
    return compiled(iterate, _nrt=False)
