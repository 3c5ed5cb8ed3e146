"""The LLVM IR of the loads and stores that `jit/lane_memory.py` declares, by the features of the processor."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from fastforest.jit import lane_memory as declared
from fastforest.jit import settings
from fastforest.jit.compiler.linking import implements
from fastforest.jit.compiler.pointers import element_address
from fastforest.jit.compiler.vectors import (
    FLOATS,
    I32,
    INTS,
    LanesType,
    call_llvm,
    constant_ints,
    extreme,
    primitive,
    vector_of,
)
from fastforest.jit.lanes import LANES


def _span(context: Any, builder: Any, kind: Any, source: Any, index: Any, vector: Any) -> Any:
    return builder.bitcast(element_address(context, builder, kind, source, index, vector.count), vector.as_pointer())


@implements(declared.load)
def _load(_: Any, source: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        return builder.load(_span(context, builder, source, args[0], args[1], vector), align=1, typ=vector)

    return LanesType(source.dtype)(source, types.intp), generate


@implements(declared.store)
def _store(_: Any, target: Any, index: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[2], _span(context, builder, target, args[0], args[1], args[2].type), align=1)

    return types.void(target, types.intp, LanesType(target.dtype)), generate


@implements(declared.fenced)
def _fenced(_: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        if settings.first().processor.has("+avx512f"):
            return args[0]
        bits = lanes.dtype.bitwidth
        numbers = builder.bitcast(args[0], vector_of(ir.DoubleType() if bits == 64 else ir.FloatType()))
        fenced = call_llvm(builder, f"llvm.arithmetic.fence.v{LANES}f{bits}", numbers.type, numbers)
        return builder.bitcast(fenced, args[0].type)

    return lanes(lanes), generate


def _load_each(
    context: Any, builder: Any, kind: Any, source: Any, subscripts: Any, dtype: Any, count: int = LANES
) -> Any:
    """Load by load, which is faster than the gather instructions of most processors."""
    element = context.get_value_type(dtype)
    lanes = ir.Constant(vector_of(element), None)
    for lane in map(I32, range(count)):
        at = builder.zext(builder.extract_element(subscripts, lane), cgutils.intp_t)
        address = element_address(context, builder, kind, source, at, dtype.bitwidth // kind.dtype.bitwidth)
        value = builder.load(builder.bitcast(address, element.as_pointer()), align=1, typ=element)
        lanes = builder.insert_element(lanes, value, lane)
    return lanes


@implements(declared.gather)
def _gather(_: Any, source: Any, subscripts: Any) -> Any:
    dtype = types.int32 if source.dtype == types.uint8 else source.dtype
    return LanesType(dtype)(source, INTS), lambda context, builder, _, args: _load_each(
        context, builder, source, args[0], args[1], dtype
    )


@implements(declared.gather_half)
def _gather_half(_: Any, source: Any, subscripts: Any) -> Any:
    return LanesType(source.dtype)(source, INTS), lambda context, builder, _, args: _load_each(
        context, builder, source, args[0], args[1], source.dtype, LANES // 2
    )


def _shuffle_instruction(source: Any) -> str | None:
    feature, name = ("+avx512f", "avx512.permvar.df.512") if source.dtype == types.float64 else ("+avx2", "avx2.permd")
    return f"llvm.x86.{name}" if settings.first().processor.has(feature) else None


@implements(declared.can_shuffle)
def _can_shuffle(_: Any, source: Any) -> Any:
    return types.boolean(source), lambda context, *_: ir.IntType(1)(bool(_shuffle_instruction(source)))


def _reorder_as_words(builder: Any, lanes: Any, subscripts: Any) -> Any:
    """AVX2 holds float64 lanes in two registers, and reorders only the 32-bit words of one register at a time."""
    words, half = builder.bitcast(lanes, ir.VectorType(I32, 2 * LANES)), LANES // 2
    registers = [builder.shuffle_vector(words, words, constant_ints(range(at, at + LANES))) for at in (0, LANES)]
    found = []
    for first in (0, half):
        twice = builder.shuffle_vector(subscripts, subscripts, constant_ints([first + i // 2 for i in range(LANES)]))
        places = builder.or_(builder.add(twice, twice), constant_ints([0, 1] * half))
        low, high = (call_llvm(builder, "llvm.x86.avx2.permd", places.type, each, places) for each in registers)
        # The bit that tells the registers apart becomes the sign, which is what AVX2 selects by.
        signs = builder.shl(twice, constant_ints([32 - half.bit_length()] * LANES))
        found.append(builder.select(builder.icmp_signed("<", signs, constant_ints([0] * LANES)), high, low))
    return builder.bitcast(builder.shuffle_vector(*found, constant_ints(range(2 * LANES))), lanes.type)


def _permute(context: Any, builder: Any, kind: Any, lanes: Any, address: Any, subscripts: Any) -> Any:
    """Without an instruction for it, the lanes are read one by one from `address`, where they also lie."""
    if name := _shuffle_instruction(kind):
        subscripts = builder.zext(subscripts, vector_of(ir.IntType(kind.dtype.bitwidth)))
        return call_llvm(builder, name, lanes.type, lanes, subscripts)
    if settings.first().processor.has("+avx2"):
        return _reorder_as_words(builder, lanes, subscripts)
    near = builder.and_(subscripts, constant_ints([LANES - 1] * LANES))
    first = builder.bitcast(address, lanes.type.element.as_pointer())
    return _load_each(context, builder, types.CPointer(kind.dtype), first, near, kind.dtype)


@implements(declared.reorder)
def _reorder(_: Any, lanes: Any, subscripts: Any) -> Any:
    return lanes(lanes, INTS), lambda context, builder, _, args: _permute(
        context, builder, lanes, args[0], cgutils.alloca_once_value(builder, args[0]), args[1]
    )


@implements(declared.gather_near)
def _gather_near(_: Any, source: Any, start: Any, subscripts: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        address = _span(context, builder, source, args[0], args[1], vector)
        return _permute(context, builder, source, builder.load(address, align=1, typ=vector), address, args[2])

    return LanesType(source.dtype)(source, types.intp, INTS), generate


@implements(declared.gather_bits)
def _gather_bits(_: Any, source: Any, start: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words, bytes_ = vector_of(I32), ir.VectorType(ir.IntType(8), 4 * LANES)
        address = element_address(context, builder, source, args[0], args[1], 4 * LANES)
        window = builder.load(builder.bitcast(address, words.as_pointer()), align=1, typ=words)

        def each(value: int) -> Any:
            return constant_ints([value] * LANES)

        if settings.first().processor.has("+avx512vbmi"):
            firsts = builder.lshr(builder.and_(args[2], each(255)), each(3))
            places = builder.bitcast(builder.add(builder.mul(firsts, each(0x01010101)), each(0x03020100)), bytes_)
            found = call_llvm(
                builder, "llvm.x86.avx512.permvar.qi.256", bytes_, builder.bitcast(window, bytes_), places
            )
            return builder.lshr(builder.bitcast(found, words), builder.and_(args[2], each(7)))
        if not (name := _shuffle_instruction(source)):
            return window
        first = builder.lshr(args[2], each(5))
        low, high = (call_llvm(builder, name, words, window, at) for at in (first, builder.add(first, each(1))))
        return call_llvm(builder, f"llvm.fshr.v{LANES}i32", words, high, low, args[2])

    return INTS(source, types.intp, INTS), generate


def implement_sorter(sort: Any, comparisons: list[list[int]]) -> None:
    """Give a function from `register_sorter` its code."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        firsts = cgutils.unpack_tuple(builder, args[1])
        run = (max(map(max, comparisons)) + 1) // len(firsts)
        starts = [builder.add(first, first.type(row * LANES)) for first in firsts for row in range(run)]
        places = [_span(context, builder, signature.args[0], args[0], start, vector_of(I32)) for start in starts]
        rows = [builder.load(place, align=1, typ=vector_of(I32)) for place in places]
        for first, second in comparisons:
            rows[first], rows[second] = (extreme(sign)(builder, rows[first], rows[second], False) for sign in "<>")
        for row, place in zip(rows, places, strict=True):
            builder.store(row, place, align=1)

    implements(sort)(lambda _, words, firsts: (types.void(words, firsts), generate))


def _add_to_cell(context: Any, builder: Any, kind: Any, target: Any, at: Any, amounts: list[Any]) -> None:
    addend = amounts[0]
    if len(amounts) > 1:
        addend = ir.Constant(ir.VectorType(ir.DoubleType(), len(amounts)), None)
        for i, amount in enumerate(amounts):
            addend = builder.insert_element(addend, amount, I32(i))
    cell = builder.bitcast(element_address(context, builder, kind, target, at, len(amounts)), addend.type.as_pointer())
    add = builder.add if isinstance(addend.type, ir.IntType) else builder.fadd
    builder.store(add(builder.load(cell, align=1, typ=addend.type), addend), cell, align=1)


@implements(declared.add_at)
def _add_at(_: Any, n_lanes: Any, additions: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        each = [cgutils.unpack_tuple(builder, addition) for addition in cgutils.unpack_tuple(builder, args[1])]
        done = builder.append_basic_block()
        for lane in range(LANES):
            for kind, (target, subscripts, amounts) in zip(additions, each, strict=True):
                # Two subscripts leave the vector at a time, which halves the extractions.
                pairs = builder.bitcast(subscripts, ir.VectorType(ir.IntType(64), LANES // 2))
                pair = builder.extract_element(pairs, I32(lane // 2))
                at = builder.lshr(pair, pair.type(32)) if lane % 2 else builder.and_(pair, pair.type(0xFFFFFFFF))
                _add_to_cell(context, builder, kind[0], target, at, cgutils.unpack_tuple(builder, amounts))
            more = builder.append_basic_block()
            builder.cbranch(builder.icmp_signed(">", args[0], args[0].type(lane + 1)), more, done)
            builder.position_at_end(more)
        builder.branch(done)
        builder.position_at_end(done)

    return types.void(types.intp, additions), generate


@implements(declared.counted)
def _counted(_: Any, cells: Any) -> Any:
    return primitive(
        FLOATS(FLOATS),
        lambda builder, lanes: builder.uitofp(builder.bitcast(lanes, vector_of(ir.IntType(64))), lanes.type),
    )
