"""A vector of sixteen float32 for numba, as an LLVM type.

LLVM turns it into one AVX-512 register, two AVX2 registers or four NEON ones. Vectors have `+`,
`-` and `*`, and live in the rows of arrays made by `rows`.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.typing.templates import ConcreteTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

from mwpy_apps.footballpool.space import Array

LANES = 16
_ALIGNMENT = 4 * LANES
_FLOATS = ir.VectorType(ir.FloatType(), LANES)


def rows(count: int) -> Array:
    """Zeroed vectors, each on a cache line of its own."""
    spare = np.zeros((count + 1) * LANES, np.float32)
    start = -spare.ctypes.data % _ALIGNMENT // 4
    return spare[start : start + count * LANES].reshape(count, LANES)


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("mwpy_float32x16")


class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector_type: Any) -> None:
        super().__init__(manager, vector_type, _FLOATS)


register_model(_Vector)(_Model)
_VECTOR = _Vector()


def _define_operator(function: Any, instruction: str) -> None:
    cases = {"cases": [_VECTOR(_VECTOR, _VECTOR)]}
    infer_global(function)(type("VectorOperator", (ConcreteTemplate,), cases))
    lower_builtin(function, _Vector, _Vector)(
        lambda context, builder, signature, values: getattr(builder, instruction)(
            *values, flags=["contract"]
        )
    )


for _name in ("add", "sub", "mul"):
    _define_operator(getattr(operator, _name), f"f{_name}")
    _define_operator(getattr(operator, f"i{_name}"), f"f{_name}")


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    row = context.cast(builder, values[1], signature.args[1], types.intp)
    return builder.gep(builder.bitcast(data, _FLOATS.as_pointer()), [row])


def _load(typing: Any, array: Any, row: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=_ALIGNMENT)

    return _VECTOR(array, row), emit


def _store(typing: Any, array: Any, row: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, signature, values), align=_ALIGNMENT)
        return context.get_dummy_value()

    return types.none(array, row, vector), emit


def _splat(typing: Any, number: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        index = ir.IntType(32)
        first = builder.insert_element(_FLOATS(None), values[0], index(0))
        return builder.shuffle_vector(first, first, ir.VectorType(index, LANES)(None))

    return _VECTOR(types.float32), emit


def _choose(typing: Any, bits: Any, if_set: Any, if_clear: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        mask = builder.bitcast(values[0], ir.VectorType(ir.IntType(1), LANES))
        return builder.select(mask, values[1], values[2])

    return _VECTOR(types.uint16, if_set, if_clear), emit


def _extreme(comparison: str) -> Any:
    def extreme(typing: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return builder.select(builder.fcmp_ordered(comparison, *values), *values)

        return _VECTOR(left, right), emit

    return extreme


load: Callable[[Array, Any], Any] = intrinsic(_load)
store: Callable[[Array, Any, Any], None] = intrinsic(_store)
splat: Callable[[float], Any] = intrinsic(_splat)
choose: Callable[[Any, Any, Any], Any] = intrinsic(_choose)
minimum: Callable[[Any, Any], Any] = intrinsic(_extreme("<"))
maximum: Callable[[Any, Any], Any] = intrinsic(_extreme(">"))
