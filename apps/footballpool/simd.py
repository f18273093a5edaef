"""Vectors of sixteen float32 for numba, as an LLVM type, and *tiles* of several vectors.

LLVM turns a vector into one AVX-512 register, two AVX2 registers or four NEON ones. In memory it is
a row of an array made by `rows`, and a tile is a run of rows. An operation on a tile is written out
for each of its vectors, so it needs no loop and no index. A vector is a tile of width 1, and
combines with a tile of any width. Tiles have `+`, `-` and `*`.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

from mwpy_apps.footballpool.space import Array

LANES = 16
_ALIGNMENT = 4 * LANES
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_BITS = ir.VectorType(ir.IntType(1), LANES)


def rows(count: int) -> Array:
    """Zeroed vectors, each on a cache line of its own."""
    spare = np.zeros((count + 1) * LANES, np.float32)
    start = -spare.ctypes.data % _ALIGNMENT // 4
    return spare[start : start + count * LANES].reshape(count, LANES)


class _Tile(types.Type):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"mwpy_tile{width}")


class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, tile: _Tile) -> None:
        super().__init__(manager, tile, ir.ArrayType(_FLOATS, tile.width))


register_model(_Tile)(_Model)


def _widest(*tiles: _Tile) -> Any:
    return _Tile(max(tile.width for tile in tiles))


def _vectors(builder: Any, tile: Any, width: int = 0) -> list[Any]:
    count = tile.type.count
    return [builder.extract_value(tile, at % count) for at in range(width or count)]


def _tile(builder: Any, vectors: list[Any]) -> Any:
    tile = ir.ArrayType(_FLOATS, len(vectors))(None)
    for at, vector in enumerate(vectors):
        tile = builder.insert_value(tile, vector, at)
    return tile


def _pairwise(combine: Callable[[Any, Any, Any], Any]) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lefts, rights = (_vectors(builder, tile, signature.return_type.width) for tile in values)
        return _tile(builder, [combine(builder, *pair) for pair in zip(lefts, rights, strict=True)])

    return emit


def _arithmetic(name: str) -> Callable[[Any, Any, Any], Any]:
    return lambda builder, left, right: getattr(builder, name)(left, right, flags=["contract"])


def _type_operator(template: Any, arguments: Any, keywords: Any) -> Any:
    ours = all(isinstance(each, _Tile) for each in arguments)
    return _widest(*arguments)(*arguments) if ours else None


for _name in ("add", "sub", "mul"):
    for _function in (getattr(operator, _name), getattr(operator, f"i{_name}")):
        infer_global(_function)(type("Tiles", (AbstractTemplate,), {"generic": _type_operator}))
        lower_builtin(_function, _Tile, _Tile)(_pairwise(_arithmetic(f"f{_name}")))


def _addresses(
    context: Any, builder: Any, signature: Any, values: Any, kind: Any, width: int
) -> Any:
    """Of `width` items from the row that the first two arguments give."""
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    row = context.cast(builder, values[1], signature.args[1], types.intp)
    first = builder.gep(builder.bitcast(data, kind.as_pointer()), [row])
    return [builder.gep(first, [row.type(at)]) for at in range(width)]


def _load_tile(typing: Any, array: Any, row: Any, width: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        places = _addresses(context, builder, signature, values, _FLOATS, width.literal_value)
        return _tile(builder, [builder.load(place, align=_ALIGNMENT) for place in places])

    return _Tile(width.literal_value)(array, row, width), emit


def _load(typing: Any, array: Any, row: Any) -> Any:
    _, emit = _load_tile(typing, array, row, types.literal(1))
    return _Tile(1)(array, row), emit


def _store(typing: Any, array: Any, row: Any, tile: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        places = _addresses(context, builder, signature, values, _FLOATS, tile.width)
        for vector, place in zip(_vectors(builder, values[2]), places, strict=True):
            builder.store(vector, place, align=_ALIGNMENT)
        return context.get_dummy_value()

    return types.none(array, row, tile), emit


def _splat(typing: Any, number: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        index = ir.IntType(32)
        first = builder.insert_element(_FLOATS(None), values[0], index(0))
        everywhere = ir.VectorType(index, LANES)(None)
        return _tile(builder, [builder.shuffle_vector(first, first, everywhere)])

    return _Tile(1)(types.float32), emit


def _choose(typing: Any, masks: Any, row: Any, if_set: Any, if_clear: Any) -> Any:
    """By the bits of `masks[row]` and the entries after it, one entry for each vector."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        width = signature.return_type.width
        places = _addresses(context, builder, signature, values, ir.IntType(LANES), width)
        bits = [builder.bitcast(builder.load(place), _BITS) for place in places]
        choices = (_vectors(builder, tile, width) for tile in values[2:])
        return _tile(builder, [builder.select(*each) for each in zip(bits, *choices, strict=True)])

    return _widest(if_set, if_clear)(masks, row, if_set, if_clear), emit


def _sum(builder: Any, vectors: list[Any]) -> Any:
    return functools.reduce(builder.fadd, vectors)


def _fold(typing: Any, tile: Any) -> Any:
    """The sum of a tile's vectors."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors, side = _vectors(builder, values[0]), math.isqrt(tile.width)
        lines = [_sum(builder, vectors[at : at + side]) for at in range(0, tile.width, side)]
        return _tile(builder, [_sum(builder, lines)])

    return _Tile(1)(tile), emit


def _cross(typing: Any, tile: Any) -> Any:
    """With the tile as a square: for each vector, the sum over its row and column together."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors, side = _vectors(builder, values[0]), math.isqrt(tile.width)
        across = [_sum(builder, vectors[at : at + side]) for at in range(0, tile.width, side)]
        sums = []
        for at in range(tile.width):
            column = [vectors[each] for each in range(at % side, tile.width, side) if each != at]
            sums.append(_sum(builder, [across[at // side], *column]))
        return _tile(builder, sums)

    return tile(tile), emit


def _extreme(comparison: str) -> Any:
    def pick(builder: Any, left: Any, right: Any) -> Any:
        return builder.select(builder.fcmp_ordered(comparison, left, right), left, right)

    def extreme(typing: Any, left: Any, right: Any) -> Any:
        return _widest(left, right)(left, right), _pairwise(pick)

    return extreme


load: Callable[[Array, Any], Any] = intrinsic(_load)
load_tile: Callable[[Array, Any, int], Any] = intrinsic(prefer_literal=True)(_load_tile)
store: Callable[[Array, Any, Any], None] = intrinsic(_store)
splat: Callable[[float], Any] = intrinsic(_splat)
choose: Callable[[Array, Any, Any, Any], Any] = intrinsic(_choose)
fold: Callable[[Any], Any] = intrinsic(_fold)
cross: Callable[[Any], Any] = intrinsic(_cross)
minimum: Callable[[Any, Any], Any] = intrinsic(_extreme("<"))
maximum: Callable[[Any, Any], Any] = intrinsic(_extreme(">"))
