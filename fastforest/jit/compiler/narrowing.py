"""The LLVM IR of the operation that `jit/narrowing.py` declares."""

from typing import Any

from llvmlite import ir
from numba import types

from fastforest.jit import narrowing as declared
from fastforest.jit.compiler.linking import implements
from fastforest.jit.compiler.vectors import FLOATS, I32, LanesType, constant_ints, primitive, vector_of
from fastforest.jit.lanes import LANES


@implements(declared.rounded_down)
def _rounded_down(_: Any, lanes: Any, like: Any) -> Any:
    def emit(builder: Any, doubles: Any, _: Any) -> Any:
        if like.dtype == types.float64:
            return doubles
        nearest = builder.fptrunc(doubles, vector_of(ir.FloatType()))
        is_above = builder.fcmp_ordered(">", builder.fpext(nearest, doubles.type), doubles)
        # The next float down has bits that are 1 less if it is positive, and 1 more if it is negative.
        bits = builder.bitcast(nearest, vector_of(I32))
        step = builder.or_(builder.ashr(bits, constant_ints([31] * LANES)), constant_ints([1] * LANES))
        return builder.bitcast(builder.select(is_above, builder.sub(bits, step), bits), nearest.type)

    return primitive(LanesType(like.dtype)(FLOATS, like), emit)
