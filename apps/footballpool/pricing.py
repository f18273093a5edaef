"""The exact reduced costs and margins of a round's mean multipliers, for all lanes at once.

Every prune rests on these 32-bit sums. `Layout.most` keeps them from overflowing.
"""

import functools
from collections.abc import Callable

from mwpy_apps.common.compiling import compiled
from mwpy_apps.common.simd import (
    as_floats,
    as_ints,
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
    shorts,
    store,
)
from mwpy_apps.footballpool.relaxation import MULTIPLIER_UNIT, OBJECTIVE, UNIT, Lanes, Layout

_MOST_NU = 2**15 - 1


@functools.cache
def pricing_for(width: int) -> Callable[[Layout, Lanes], None]:
    """The compiled pass, for tiles of 1 word or of 9."""
    side = 3 if width == 9 else 1

    def price(layout: Layout, lanes: Lanes) -> None:
        near, marginals, sides = layout.near, layout.marginals, layout.sides
        lam, mu, prices = lanes.sampled_lam, lanes.exact_mu, lanes.exact_prices
        neighbours = 8 if width == 9 else near.shape[1]
        whole = 2 if width == 9 else marginals.shape[1] - 2
        zero, nothing, most = ints(0), floats(0), floats(layout.most)
        lam_sum = zero
        for tile in range(len(near)):
            mean = minimum(load_tile(lam, tile * width, width), shorts(layout.most))
            store(lam, tile * width, mean)
            lam_sum += fold(as_ints(mean)) * ints(layout.weights[tile])
        nu = floats(OBJECTIVE * MULTIPLIER_UNIT) + as_floats(load(lanes.totals, 2))
        nu += floats(layout.cover_centring) * as_floats(lam_sum)
        for bound in range(len(lanes.slopes)):
            store(lanes.slopes, bound, zero)
        for row in range(len(sides)):
            value = load(lanes.sampled_mu, row) * floats(MULTIPLIER_UNIT) + floats(0.5)
            store(mu, row, as_ints(minimum(maximum(value, nothing - most), most)))
            nu += floats(sides[row]["centring"]) * as_floats(load(mu, row))
            bound = sides[row]["bound"]
            store(lanes.slopes, bound, load(lanes.slopes, bound) + load(mu, row))
        exact_nu = as_ints(minimum(maximum(nu, nothing), floats(_MOST_NU)))
        store(mu, len(sides) + 1, exact_nu)
        for marginal in range(len(prices)):
            total = exact_nu if layout.shares[marginal] else zero
            for k in range(4):
                total -= load(mu, layout.holders[marginal, k])
            store(prices, marginal, total)
        margin, at_iterate = lam_sum, nothing
        for tile in range(len(near)):
            word, weight = tile * width, layout.weights[tile]
            own = as_ints(load_tile(lam, word, width))
            rows = load_tile(prices, marginals[tile, whole], side) - row_sums(own)
            for k in range(whole):
                rows += load(prices, marginals[tile, k])
            columns = load_tile(prices, marginals[tile, whole + 1], side) - column_sums(own)
            cost = outer_sum(rows, columns) + own
            for k in range(neighbours):
                cost -= as_ints(load_tile(lam, near[tile, k], width))
            store(lanes.costs, word, cost)
            free = as_ints(load_tile(lanes.free, word, width))
            x = as_ints(load_tile(lanes.x, word, width))
            is_one = (zero - minimum(x, ints(1))) & (ints(-1) - free)
            margin += fold((minimum(cost, zero) & free) + (cost & is_one)) * ints(weight)
            at_iterate += fold(as_floats(cost) * as_floats(x)) * floats(weight / UNIT)
        store(lanes.totals, 0, margin)
        store(lanes.totals, 1, lam_sum + as_ints(at_iterate))

    price.__qualname__ = f"price{width}"
    return compiled(price, _nrt=False)
