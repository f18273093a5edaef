"""Vectors for numba, with one entry for each lane, as an LLVM type; and *tiles* of several vectors.

Sixteen bits in each lane fill one AVX-512 or AVX2 register, and LLVM splits a vector as any other
processor needs. In memory it is a row of an array made by `rows`, and a tile is a run of rows. An
operation on a tile is written out for each of its vectors, so it needs no loop and no index. A
vector is a tile of width 1, and combines with a tile of any width. Tiles have `+`, `-`, `*` and
`&`. Sums and differences of 16-bit integers saturate.

A *flat* vector has `FLAT_LANES` lanes on every processor, so arrays laid out for it can be stored
and sent. It is read from any place in an array of one dimension.
"""

import functools
import math
import operator
import os
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model
from numpy.typing import NDArray

from mwpy_apps.common.compiling import compiled

Array = NDArray[Any]

FLAT_LANES = 16
_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
# Volunteers with unlike processors must agree, and both lanes and fused products shape a search.
_IS_PORTABLE = "MWPY_VOLUNTEER" in os.environ
LANES = 32 if "+avx512bw" in _FEATURES and not _IS_PORTABLE else 16
_FLOAT_FLAGS = [] if _IS_PORTABLE else ["contract"]
_ROUNDED_PRODUCT = None
if "+avx2" in _FEATURES:
    _ROUNDED_PRODUCT = {16: "llvm.x86.avx2.pmul.hr.sw", 32: "llvm.x86.avx512.pmul.hr.sw.512"}[LANES]
_ALIGNMENT = 2 * LANES
_INDEX = ir.IntType(32)
_ELEMENTS = {each: ir.IntType(each.bitwidth) for each in (types.int16, types.int32, types.int64)}
_ELEMENTS[types.float32] = ir.FloatType()


@compiled
def aligned(count: int, dtype: Any) -> Array:
    """Zeros that start on a cache line, for flat vectors."""
    spare: Array = np.zeros(count + FLAT_LANES, dtype)
    start = (-np.int64(spare.ctypes.data) & 63) // spare.itemsize
    return spare[start : start + count]


def rows(count: int, dtype: Any) -> Array:
    """Zeroed vectors, from the start of a cache line, with room after them for `to_lanes`."""
    return _padded(count, dtype).reshape(-1, LANES)[:count]


def rows_by_lane(count: int, dtype: Any) -> Array:
    """Zeros for `from_lanes`: a row for each lane, of `count` entries or a few more."""
    return _padded(count, dtype).reshape(LANES, -1)


def _padded(count: int, dtype: Any) -> Array:
    size = math.ceil(count / LANES) * LANES**2 * np.dtype(dtype).itemsize
    spare = np.zeros(size + 64, np.uint8)
    start = -spare.ctypes.data % 64
    return np.asarray(spare[start : start + size].view(dtype))


class _Tile(types.Type):  # type: ignore[misc]
    """numba's type for `width` vectors of `lanes` elements each."""

    def __init__(self, element: Any, width: int, lanes: int = LANES) -> None:
        self.element, self.width, self.lanes = element, width, lanes
        super().__init__(f"mwpy_tile_{element}_{width}_{lanes}")

    @property
    def vector(self) -> Any:
        return ir.VectorType(_ELEMENTS[self.element], self.lanes)

    @property
    def side(self) -> int:
        """As a square."""
        return math.isqrt(self.width)


class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, tile: _Tile) -> None:
        super().__init__(manager, tile, ir.ArrayType(tile.vector, tile.width))


register_model(_Tile)(_Model)


def _widest(*tiles: _Tile) -> Any:
    [(element, lanes)] = {(tile.element, tile.lanes) for tile in tiles}
    return _Tile(element, max(tile.width for tile in tiles), lanes)


def _vectors(builder: Any, tile: Any, width: int = 0) -> list[Any]:
    count = tile.type.count
    return [builder.extract_value(tile, at % count) for at in range(width or count)]


def _tile(builder: Any, vectors: list[Any]) -> Any:
    tile = ir.ArrayType(vectors[0].type, len(vectors))(None)
    for at, vector in enumerate(vectors):
        tile = builder.insert_value(tile, vector, at)
    return tile


def _is_float(vector: Any) -> bool:
    return isinstance(vector.type.element, ir.FloatType)


def _pairwise(combine: Callable[[Any, Any, Any], Any]) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lefts, rights = (_vectors(builder, tile, signature.return_type.width) for tile in values)
        return _tile(builder, [combine(builder, *pair) for pair in zip(lefts, rights, strict=True)])

    return emit


def _binary(combine: Callable[[Any, Any, Any], Any]) -> Any:
    def typed(typing: Any, left: Any, right: Any) -> Any:
        return _widest(left, right)(left, right), _pairwise(combine)

    return intrinsic(typed)


def _call(builder: Any, name: str, left: Any, right: Any) -> Any:
    kind = ir.FunctionType(left.type, [left.type, left.type])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [left, right])


def _arithmetic(name: str) -> Callable[[Any, Any, Any], Any]:
    def combine(builder: Any, left: Any, right: Any) -> Any:
        if _is_float(left):
            return getattr(builder, f"f{name}")(left, right, flags=_FLOAT_FLAGS)
        if name in ("add", "sub") and left.type.element.width == 16:
            return _call(builder, f"llvm.s{name}.sat.v{LANES}i16", left, right)
        return getattr(builder, name)(left, right)

    return combine


def _type_operator(template: Any, arguments: Any, keywords: Any) -> Any:
    ours = all(isinstance(each, _Tile) for each in arguments)
    return _widest(*arguments)(*arguments) if ours else None


for _name in ("add", "sub", "mul", "and_"):
    for _function in (getattr(operator, _name), getattr(operator, f"i{_name.strip('_')}")):
        infer_global(_function)(type("Tiles", (AbstractTemplate,), {"generic": _type_operator}))
        lower_builtin(_function, _Tile, _Tile)(_pairwise(_arithmetic(_name)))


def _addresses(context: Any, builder: Any, signature: Any, values: Any, tile: _Tile) -> Any:
    """Of a tile's vectors, from the row that the first two arguments give."""
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    row = context.cast(builder, values[1], signature.args[1], types.intp)
    first = builder.gep(builder.bitcast(data, tile.vector.as_pointer()), [row])
    return [builder.gep(first, [row.type(at)]) for at in range(tile.width)]


def _load_tile(typing: Any, array: Any, row: Any, width: Any) -> Any:
    tile = _Tile(array.dtype, width.literal_value)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        places = _addresses(context, builder, signature, values, tile)
        return _tile(builder, [builder.load(place, align=_ALIGNMENT) for place in places])

    return tile(array, row, width), emit


def _load(typing: Any, array: Any, row: Any) -> Any:
    _, emit = _load_tile(typing, array, row, types.literal(1))
    return _Tile(array.dtype, 1)(array, row), emit


def _converted(builder: Any, vector: Any, kind: Any) -> Any:
    """A float must fit. It is cut toward 0."""
    if vector.type == kind:
        return vector
    if isinstance(kind.element, ir.FloatType):
        return builder.sitofp(vector, kind)
    if _is_float(vector):
        return _converted(builder, builder.fptosi(vector, ir.VectorType(_INDEX, LANES)), kind)
    is_wider = kind.element.width > vector.type.element.width
    return (builder.sext if is_wider else builder.trunc)(vector, kind)


def _conversion(element: Any) -> Any:
    def typed(typing: Any, tile: Any) -> Any:
        result = _Tile(element, tile.width)

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            vectors = _vectors(builder, values[0])
            return _tile(builder, [_converted(builder, each, result.vector) for each in vectors])

        return result(tile), emit

    return intrinsic(typed)


def _store(typing: Any, array: Any, row: Any, tile: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        places = _addresses(context, builder, signature, values, tile)
        for vector, place in zip(_vectors(builder, values[2]), places, strict=True):
            builder.store(vector, place, align=_ALIGNMENT)
        return context.get_dummy_value()

    return (types.none(array, row, tile), emit) if array.dtype == tile.element else None


def _transposed(builder: Any, vectors: list[Any]) -> list[Any]:
    """Each perfect shuffle moves one bit of an entry's row into its column."""
    half, order = LANES // 2, ir.VectorType(_INDEX, LANES)
    zips = [order([first + at // 2 + at % 2 * LANES for at in range(LANES)]) for first in (0, half)]
    for _ in range(half.bit_length()):
        pairs = zip(vectors[:half], vectors[half:], strict=True)
        vectors = [builder.shuffle_vector(*pair, each) for pair in pairs for each in zips]
    return vectors


def _transpose(typing: Any, source: Any, row: Any, step: Any, target: Any, to: Any, by: Any) -> Any:
    """Of the square whose vectors are `step` apart from `row` on, to those `by` apart from `to`."""
    tile = _Tile(source.dtype, 1)

    def places(context: Any, builder: Any, array: Any, values: Any) -> list[Any]:
        [first] = _addresses(context, builder, types.none(array, types.intp), values, tile)
        steps = [builder.mul(values[2], values[2].type(at)) for at in range(LANES)]
        return [builder.gep(first, [each]) for each in steps]

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        reads = places(context, builder, source, values[:3])
        vectors = _transposed(builder, [builder.load(each, align=_ALIGNMENT) for each in reads])
        for vector, place in zip(
            vectors, places(context, builder, target, values[3:]), strict=True
        ):
            builder.store(vector, place, align=_ALIGNMENT)
        return context.get_dummy_value()

    return types.none(source, types.intp, types.intp, target, types.intp, types.intp), emit


def _repeated(builder: Any, value: Any, tile: _Tile) -> Any:
    first = builder.insert_element(tile.vector(None), value, _INDEX(0))
    everywhere = ir.VectorType(_INDEX, tile.lanes)(None)
    return _tile(builder, [builder.shuffle_vector(first, first, everywhere)])


def _splat(element: Any, lanes: int = LANES) -> Any:
    def typed(typing: Any, number: Any) -> Any:
        tile = _Tile(element, 1, lanes)

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return _repeated(builder, context.cast(builder, values[0], number, element), tile)

        return tile(number), emit

    return intrinsic(typed)


def _flat_address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.gep(data, [values[1]])


def _load_flat(typing: Any, array: Any, at: Any) -> Any:
    tile = _Tile(array.dtype, 1, FLAT_LANES)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _flat_address(context, builder, signature, values)
        place = builder.bitcast(address, tile.vector.as_pointer())
        return _tile(builder, [builder.load(place, align=4)])

    return tile(array, types.intp), emit


def _store_flat(typing: Any, array: Any, at: Any, vector: Any) -> Any:
    tile = _Tile(array.dtype, 1, FLAT_LANES)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _flat_address(context, builder, signature, values)
        place = builder.bitcast(address, tile.vector.as_pointer())
        builder.store(_vectors(builder, values[2])[0], place, align=4)
        return context.get_dummy_value()

    return types.none(array, types.intp, tile), emit


def _spread(typing: Any, array: Any, at: Any) -> Any:
    tile = _Tile(array.dtype, 1, FLAT_LANES)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = builder.load(_flat_address(context, builder, signature, values))
        return _repeated(builder, value, tile)

    return tile(array, types.intp), emit


def _sums(group: Callable[[list[Any], int], list[list[Any]]]) -> Any:
    """A tile of the sums of some groups of a square tile's vectors."""

    def typed(typing: Any, tile: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            add = functools.partial(_arithmetic("add"), builder)
            groups = group(_vectors(builder, values[0]), tile.side)
            return _tile(builder, [functools.reduce(add, each) for each in groups])

        return _Tile(tile.element, len(group([None] * tile.width, tile.side)))(tile), emit

    return intrinsic(typed)


def _outer_sum(typing: Any, across: Any, down: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lefts, rights = (_vectors(builder, tile) for tile in values)
        return _tile(builder, [_arithmetic("add")(builder, a, b) for a in lefts for b in rights])

    return _Tile(across.element, across.width * down.width)(across, down), emit


def _extreme(comparison: str) -> Any:
    def pick(builder: Any, left: Any, right: Any) -> Any:
        compare = builder.fcmp_ordered if _is_float(left) else builder.icmp_signed
        return builder.select(compare(comparison, left, right), left, right)

    return _binary(pick)


def _scaled(builder: Any, left: Any, right: Any) -> Any:
    if _ROUNDED_PRODUCT:
        return _call(builder, _ROUNDED_PRODUCT, left, right)
    wide = ir.VectorType(_INDEX, LANES)
    product = builder.mul(builder.sext(left, wide), builder.sext(right, wide))
    rounded = builder.ashr(builder.add(product, wide([2**14] * LANES)), wide([15] * LANES))
    return builder.trunc(rounded, left.type)


_Unary = Callable[[Any], Any]
_Binary = Callable[[Any, Any], Any]
load: Callable[[Array, Any], Any] = intrinsic(_load)
load_tile: Callable[[Array, Any, int], Any] = intrinsic(prefer_literal=True)(_load_tile)
store: Callable[[Array, Any, Any], None] = intrinsic(_store)
shorts: _Unary = _splat(types.int16)
ints: _Unary = _splat(types.int32)
floats: _Unary = _splat(types.float32)
as_shorts: _Unary = _conversion(types.int16)
as_ints: _Unary = _conversion(types.int32)
as_floats: _Unary = _conversion(types.float32)
fold: _Unary = _sums(lambda vectors, side: [vectors])
row_sums: _Unary = _sums(lambda all_, side: [all_[at * side :][:side] for at in range(side)])
column_sums: _Unary = _sums(lambda vectors, side: [vectors[at::side] for at in range(side)])
outer_sum: _Binary = intrinsic(_outer_sum)
minimum: _Binary = _extreme("<")
maximum: _Binary = _extreme(">")
scaled: _Binary = _binary(_scaled)
"""Of 16-bit tiles: their product over 2^15, rounded."""
_transpose_square: Callable[..., None] = intrinsic(_transpose)


@compiled(_nrt=False, no_cpython_wrapper=True)
def _transpose_squares(source: Array, target: Array, squares: int, is_by_lane: bool) -> None:
    for square in range(squares):
        by_lane, by_vector = (square, squares), (square * LANES, 1)
        read, written = (by_lane, by_vector) if is_by_lane else (by_vector, by_lane)
        _transpose_square(source, read[0], read[1], target, written[0], written[1])


@compiled(_nrt=False)
def from_lanes(vectors: Array, by_lane: Array) -> None:
    """Copy `rows` to `rows_by_lane`. All lanes together cost what three would, one at a time."""
    _transpose_squares(vectors, by_lane, by_lane.shape[1] // LANES, False)


@compiled(_nrt=False)
def to_lanes(by_lane: Array, vectors: Array) -> None:
    _transpose_squares(by_lane, vectors, by_lane.shape[1] // LANES, True)


load_flat: Callable[[Array, Any], Any] = intrinsic(_load_flat)
store_flat: Callable[[Array, Any, Any], None] = intrinsic(_store_flat)
flat_floats: _Unary = _splat(types.float32, FLAT_LANES)
spread: Callable[[Array, Any], Any] = intrinsic(_spread)
"""One item of an array, in every lane of a flat vector."""
