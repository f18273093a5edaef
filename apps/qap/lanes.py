"""Sixteen float32 or int64 as one value for numba, with `+`, `-` and `*`.

A matrix's rows are too short for LLVM to vectorize loops over them. Its vector types need no
loop, and it maps them to whatever registers the processor has.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

from mwpy_apps.compiling import compiled
from mwpy_apps.qap.instance import Array

LANES = 16


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, item: Any) -> None:
        self.item = item
        super().__init__(f"mwpy_lanes_{item}")


class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        item = manager.lookup(lanes.item).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(item, LANES))


register_model(_Lanes)(_Model)


@compiled
def aligned(count: int, kind: Any) -> Array:
    """Zeros that start on a cache line."""
    spare: Array = np.zeros(count + LANES, kind)
    start = (-np.int64(spare.ctypes.data) & 63) // spare.itemsize
    return spare[start : start + count]


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.gep(
        context.make_array(signature.args[0])(context, builder, values[0]).data, [values[1]]
    )


def _load(typing: Any, array: Any, at: Any) -> Any:
    """The items of a flat array from `at` on."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = context.get_value_type(signature.return_type).as_pointer()
        address = builder.bitcast(_address(context, builder, signature, values), pointer)
        return builder.load(address, align=4)

    return _Lanes(array.dtype)(array, types.intp), emit


def _store(typing: Any, array: Any, at: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature, values)
        builder.store(values[2], builder.bitcast(address, values[2].type.as_pointer()), align=4)
        return context.get_dummy_value()

    return types.none(array, types.intp, _Lanes(array.dtype)), emit


def _repeat(builder: Any, item: Any) -> Any:
    empty = ir.VectorType(item.type, LANES)(None)
    first = builder.insert_element(empty, item, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), LANES)(None))


def _spread(typing: Any, array: Any, at: Any) -> Any:
    """One item of a flat array, in every lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _repeat(builder, builder.load(_address(context, builder, signature, values)))

    return _Lanes(array.dtype)(array, types.intp), emit


def _floats(typing: Any, value: Any) -> Any:
    """A number as float32, in every lane."""
    return _Lanes(types.float32)(types.float32), lambda _, builder, __, values: _repeat(
        builder, values[0]
    )


def _pairwise(of_floats: Callable[..., Any], of_integers: Callable[..., Any]) -> Any:
    def typed(typing: Any, left: Any, right: Any) -> Any:
        emit = of_floats if left.item == types.float32 else of_integers
        return left(left, left), lambda _, builder, __, values: emit(builder, *values)

    return intrinsic(typed)


def _define(function: Any, name: str) -> None:
    apply = _pairwise(
        lambda builder, *pair: getattr(builder, f"f{name}")(*pair, flags=["contract"]),
        lambda builder, *pair: getattr(builder, name)(*pair),
    )

    def choose(left: Any, right: Any) -> Any:
        def implementation(left: Any, right: Any) -> Any:
            return apply(left, right)

        return implementation if isinstance(left, _Lanes) and left == right else None

    overload(function)(choose)


for _name in ("add", "sub", "mul"):
    _define(getattr(operator, _name), _name)

load, store, spread, floats = map(intrinsic, (_load, _store, _spread, _floats))
least = _pairwise(
    lambda builder, x, y: builder.select(builder.fcmp_ordered("<", x, y), x, y),
    lambda builder, x, y: builder.select(builder.icmp_signed("<", x, y), x, y),
)
