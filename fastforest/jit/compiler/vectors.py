"""Numba's type for `LANES` numbers, and the pieces of LLVM IR that the operations on it are built from."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from fastforest.jit.lanes import LANES

I32 = ir.IntType(32)


class LanesType(types.Type):
    def __init__(self, dtype: Any, count: int = LANES) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: LanesType) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), kind.count))


INTS, FLOATS, MASK = LanesType(types.int32), LanesType(types.float64), LanesType(types.boolean)


def constant_ints(values: Any) -> Any:
    return ir.Constant(ir.VectorType(I32, len(values)), list(values))


def picked(builder: Any, vector: Any, places: Any) -> Any:
    """`vector[places]`, for constant places."""
    return builder.shuffle_vector(vector, vector, constant_ints(places))


def repeat(builder: Any, value: Any, count: int = LANES) -> Any:
    return picked(builder, builder.insert_element(ir.VectorType(value.type, count)(None), value, I32(0)), [0] * count)


def joined(builder: Any, vectors: list[Any]) -> Any:
    """Vectors of one size end to end. Their number is a power of two."""
    while len(vectors) > 1:
        places = constant_ints(range(2 * vectors[0].type.count))
        vectors = [builder.shuffle_vector(*vectors[at : at + 2], places) for at in range(0, len(vectors), 2)]
    return vectors[0]


def call_llvm(builder: Any, name: str, result: Any, *args: Any) -> Any:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def comparison(sign: str) -> Callable[..., Any]:
    """Every comparison with NaN is false, `!=` too."""
    return lambda builder, a, b, is_float: (builder.fcmp_ordered if is_float else builder.icmp_signed)(sign, a, b)


def extreme(sign: str) -> Callable[..., Any]:
    return lambda builder, a, b, is_float: builder.select(comparison(sign)(builder, a, b, is_float), a, b)


def primitive(signature: Any, emit: Callable[..., Any]) -> Any:
    return signature, lambda context, builder, _, args: emit(builder, *args)


def vector_of(element: Any) -> Any:
    return ir.VectorType(element, LANES)
