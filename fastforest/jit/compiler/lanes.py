"""The LLVM IR of the operations that `jit/lanes.py` declares."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

from fastforest.jit import lanes as declared
from fastforest.jit.compiler.linking import implements
from fastforest.jit.compiler.vectors import (
    FLOATS,
    I32,
    INTS,
    MASK,
    LanesType,
    call_llvm,
    comparison,
    constant_ints,
    extreme,
    primitive,
    repeat,
    vector_of,
)
from fastforest.jit.lanes import LANES


def _as_lanes(context: Any, builder: Any, value: Any, kind: Any, wanted: LanesType) -> Any:
    if isinstance(kind, LanesType):
        return value
    return repeat(builder, context.cast(builder, value, kind, wanted.dtype), wanted.count)


def _shared_type(*kinds: Any) -> Any:
    vectors = {kind for kind in kinds if isinstance(kind, LanesType)}
    return vectors.pop() if len(vectors) == 1 else None


def _define(function: Any, emit: Callable[..., Any], compares: bool = False) -> None:
    """Give a function of two operands its meaning on lanes: `emit(builder, a, b, is_float)`."""

    def result_type(a: Any, b: Any) -> Any:
        kind = _shared_type(a, b)
        return LanesType(types.boolean, kind.count) if kind and compares else kind

    type_callable(function)(lambda _: result_type)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = _shared_type(*signature.args)
        a, b = (_as_lanes(context, builder, *operand, kind) for operand in zip(args, signature.args, strict=True))
        return emit(builder, a, b, isinstance(kind.dtype, types.Float))

    for operands in ((LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType)):
        lower_builtin(function, *operands)(generate)


def _instruction(for_ints: str, for_floats: str) -> Callable[..., Any]:
    return lambda builder, a, b, is_float: getattr(builder, for_floats if is_float else for_ints)(a, b)


for _name, _for_ints, _for_floats in [
    ("add", "add", "fadd"),
    ("sub", "sub", "fsub"),
    ("mul", "mul", "fmul"),
    ("truediv", "", "fdiv"),
    ("and", "and_", ""),
    ("or", "or_", ""),
    ("xor", "xor", ""),
    ("lshift", "shl", ""),
    ("rshift", "lshr", ""),
]:
    _define(getattr(operator, f"__{_name}__"), _instruction(_for_ints, _for_floats))
    _define(getattr(operator, f"__i{_name}__"), _instruction(_for_ints, _for_floats))
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _define(getattr(operator, _name), comparison(_sign), compares=True)
_define(declared.minimum, extreme("<"))
_define(declared.maximum, extreme(">"))


@implements(declared.ints)
def _ints(_: Any, value: Any) -> Any:
    if value == LanesType(types.uint8):
        return primitive(INTS(value), lambda builder, lanes: builder.zext(lanes, vector_of(I32)))
    if value == FLOATS:
        return primitive(INTS(value), lambda builder, lanes: builder.fptosi(lanes, vector_of(I32)))
    return primitive(INTS(types.int32), repeat)


@implements(declared.floats)
def _floats(_: Any, value: Any) -> Any:
    if value == FLOATS:
        return primitive(FLOATS(value), lambda builder, lanes: lanes)
    if value == LanesType(types.float32):
        return primitive(FLOATS(value), lambda builder, lanes: builder.fpext(lanes, vector_of(ir.DoubleType())))
    if value in (INTS, LanesType(types.int64)):
        return primitive(FLOATS(value), lambda builder, lanes: builder.sitofp(lanes, vector_of(ir.DoubleType())))
    return primitive(FLOATS(types.float64), repeat)


@implements(declared.lane_numbers)
def _lane_numbers(_: Any) -> Any:
    return primitive(INTS(), lambda builder: constant_ints(range(LANES)))


@implements(declared.pick)
def _pick(_: Any, lanes: Any, lane: Any) -> Any:
    return primitive(lanes.dtype(lanes, types.int32), lambda builder, *args: builder.extract_element(*args))


@implements(declared.where)
def _where(_: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
    kind = _shared_type(if_true, if_false)

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        chosen = _as_lanes(context, builder, args[1], if_true, kind)
        return builder.select(args[0], chosen, _as_lanes(context, builder, args[2], if_false, kind))

    return kind(mask, if_true, if_false), generate


@implements(declared.lane_bits)
def _lane_bits(_: Any, mask: Any) -> Any:
    return primitive(
        types.int64(mask),
        lambda builder, lanes: builder.zext(builder.bitcast(lanes, ir.IntType(LANES)), ir.IntType(64)),
    )


@implements(declared.lane_mask)
def _lane_mask(_: Any, bits: Any) -> Any:
    return primitive(MASK(types.uint8), lambda builder, byte: builder.bitcast(byte, vector_of(ir.IntType(1))))


@implements(declared.first_lane)
def _first_lane(_: Any, bits: Any) -> Any:
    return primitive(types.int64(types.int64), lambda builder, word: builder.cttz(word, cgutils.false_bit))


@implements(declared.count_lanes)
def _count_lanes(_: Any, bits: Any) -> Any:
    return primitive(types.int64(types.int64), lambda builder, word: builder.ctpop(word))


@implements(declared.bit_lengths)
def _bit_lengths(_: Any, lanes: Any) -> Any:
    def emit(builder: Any, numbers: Any) -> Any:
        zeros = call_llvm(builder, f"llvm.ctlz.v{LANES}i32", numbers.type, numbers, cgutils.false_bit)
        return builder.sub(constant_ints([32] * LANES), zeros)

    return primitive(INTS(lanes), emit)


@implements(declared.square_root)
def _square_root(_: Any, lanes: Any) -> Any:
    return primitive(FLOATS(FLOATS), lambda builder, own: call_llvm(builder, f"llvm.sqrt.v{LANES}f64", own.type, own))


@implements(declared.scale_near)
def _scale_near(_: Any, target: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words, doubles = vector_of(ir.IntType(64)), args[0].type
        wanted, given = (builder.bitcast(value, words) for value in args)
        # The bits of a float grow with its logarithm, by 2 ** 52 for each doubling.
        gap = builder.add(builder.sub(wanted, given), ir.Constant(words, [1 << 51] * LANES))
        scaled = builder.add(given, builder.and_(gap, ir.Constant(words, [-1 << 52] * LANES)))
        powers = builder.trunc(builder.ashr(gap, ir.Constant(words, [52] * LANES)), vector_of(I32))
        parts = [builder.sitofp(powers, doubles), builder.bitcast(scaled, doubles)]
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(FLOATS, 2)(FLOATS, FLOATS), generate


def _reduction(kind: LanesType, combine: Callable[..., Any]) -> Any:
    def emit(builder: Any, lanes: Any) -> Any:
        for level in range(LANES.bit_length() - 1):
            partners = builder.shuffle_vector(lanes, lanes, constant_ints([i ^ (1 << level) for i in range(LANES)]))
            lanes = combine(builder, lanes, partners, kind == FLOATS)
        return builder.extract_element(lanes, I32(0))

    return primitive(kind.dtype(kind), emit)


@implements(declared.largest)
def _largest(_: Any, lanes: Any) -> Any:
    return _reduction(lanes, extreme(">"))


@implements(declared.smallest)
def _smallest(_: Any, lanes: Any) -> Any:
    return _reduction(lanes, extreme("<"))


@implements(declared.lane_union)
def _lane_union(_: Any, lanes: Any) -> Any:
    return _reduction(lanes, _instruction("or_", ""))


@implements(declared.lane_sum)
def _lane_sum(_: Any, lanes: Any) -> Any:
    return _reduction(lanes, _instruction("add", "fadd"))


@implements(declared.narrowed)
def _narrowed(_: Any, lanes: Any, width: Any) -> Any:
    places = constant_ints([lane if lane < LANES // 2 or width == types.none else LANES for lane in range(LANES)])

    def emit(builder: Any, value: Any, _: Any) -> Any:
        return builder.shuffle_vector(value, value.type(None), places)

    return primitive(lanes(lanes, width), emit)


@implements(declared.unzip)
def _unzip(_: Any, first: Any, second: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        parts = [builder.shuffle_vector(*args, constant_ints(range(start, 2 * LANES, 2))) for start in (0, 1)]
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(first, 2)(first, second), generate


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
