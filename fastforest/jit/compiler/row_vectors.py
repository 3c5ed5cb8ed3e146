"""The LLVM IR of the operations that `jit/row_vectors.py` declares."""

from typing import Any

from llvmlite import ir
from numba import types

from fastforest.jit import row_vectors as declared
from fastforest.jit import settings
from fastforest.jit.compiler.lane_memory import span
from fastforest.jit.compiler.linking import implements
from fastforest.jit.compiler.shuffles import byte_shuffle, pick_bytes, spread_to_bytes
from fastforest.jit.compiler.vectors import I32, INTS, LanesType, picked, primitive, repeat
from fastforest.jit.lanes import LANES

_BYTE = ir.IntType(8)


def _count() -> int:
    return 2 * LANES if settings.first().processor.has("+avx512bw") else LANES


def _kind() -> LanesType:
    return LanesType(types.int32, _count())


def _by_stride(builder: Any, stride: Any, for_stride: Any) -> Any:
    is_halved = builder.icmp_signed("<", stride, stride.type(LANES))
    return builder.select(is_halved, for_stride(LANES // 2), for_stride(LANES))


def _repeated(builder: Any, lanes: Any, stride: int) -> Any:
    return picked(builder, lanes, [lane % stride for lane in range(_count())])


@implements(declared.vector_lanes)
def _vector_lanes(_: Any) -> Any:
    return primitive(types.int64(), lambda builder: ir.IntType(64)(_count()))


@implements(declared.for_each_row)
def _for_each_row(_: Any, lanes: Any, stride: Any) -> Any:
    def emit(builder: Any, lanes: Any, stride: Any) -> Any:
        return _by_stride(builder, stride, lambda step: _repeated(builder, lanes, step))

    return primitive(LanesType(lanes.dtype, _count())(lanes, types.intp), emit)


@implements(declared.halves)
def _halves(_: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        parts = [picked(builder, args[0], range(start, start + LANES)) for start in (0, _count() - LANES)]
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(LanesType(vector.dtype), 2)(vector), generate


@implements(declared.load_vector)
def _load_vector(_: Any, source: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        return builder.load(span(context, builder, source, args[0], args[1], vector), align=1, typ=vector)

    return LanesType(source.dtype, _count())(source, types.intp), generate


@implements(declared.can_gather_bytes)
def _can_gather_bytes(_: Any) -> Any:
    return primitive(types.boolean(), lambda builder: ir.IntType(1)(bool(byte_shuffle())))


@implements(declared.gather_bytes)
def _gather_bytes(_: Any, source: Any, rows: Any, start: Any, subscripts: Any, width: Any) -> Any:
    stride, sixteen = LANES if width == types.none else LANES // 2, ir.VectorType(_BYTE, 16)

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        subscripts = _repeated(builder, args[3], stride)
        if not byte_shuffle():
            return subscripts  # This is never reached, since callers ask `can_gather_bytes`.
        windows = []
        for row in range(_count() // stride):
            at = builder.add(builder.extract_value(args[1], row), args[2])
            window = builder.load(span(context, builder, source, args[0], at, sixteen), align=1, typ=sixteen)
            windows += [window] * (stride // 4)
        first = repeat(builder, builder.trunc(args[2], _BYTE), 4 * _count())
        places = builder.sub(spread_to_bytes(builder, subscripts), first)
        return builder.bitcast(pick_bytes(builder, windows, places), ir.VectorType(I32, _count()))

    return _kind()(source, types.UniTuple(types.intp, 4), types.intp, INTS, width), generate
