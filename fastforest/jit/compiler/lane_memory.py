"""The LLVM IR of the loads and stores that `jit/lane_memory.py` declares, by the features of the processor."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from fastforest.jit import lane_memory as declared
from fastforest.jit import settings
from fastforest.jit.compiler.linking import implements
from fastforest.jit.compiler.pointers import element_address
from fastforest.jit.compiler.shuffles import byte_shuffle, pick_bytes, spread_to_bytes
from fastforest.jit.compiler.vectors import (
    FLOATS,
    I32,
    INTS,
    LanesType,
    call_llvm,
    constant_ints,
    extreme,
    joined,
    picked,
    primitive,
    vector_of,
)
from fastforest.jit.lanes import LANES

_BYTE = ir.IntType(8)
_INTERLEAVED = (0, 8, 1, 9, 4, 12, 5, 13)  # the first two lanes of each half, from two vectors in turns


def span(context: Any, builder: Any, kind: Any, source: Any, index: Any, vector: Any) -> Any:
    return builder.bitcast(element_address(context, builder, kind, source, index, vector.count), vector.as_pointer())


@implements(declared.load)
def _load(_: Any, source: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        return builder.load(span(context, builder, source, args[0], args[1], vector), align=1, typ=vector)

    return LanesType(source.dtype)(source, types.intp), generate


@implements(declared.store)
def _store(_: Any, target: Any, index: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[2], span(context, builder, target, args[0], args[1], args[2].type), align=1)

    return types.void(target, types.intp, LanesType(target.dtype, lanes.count)), generate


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
    lanes = ir.VectorType(element, count)(None)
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


@implements(declared.gather_halves)
def _gather_halves(_: Any, first: Any, second: Any, subscripts: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return joined(
            builder, [_load_each(context, builder, first, each, args[2], first.dtype, LANES // 2) for each in args[:2]]
        )

    return LanesType(first.dtype)(first, first, INTS), generate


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


def permute(context: Any, builder: Any, kind: Any, lanes: Any, address: Any, subscripts: Any) -> Any:
    """Without an instruction for it, the lanes are read one by one from `address`, where they also lie, if given."""
    if name := _shuffle_instruction(kind):
        subscripts = builder.zext(subscripts, vector_of(ir.IntType(kind.dtype.bitwidth)))
        if kind.dtype == types.float64:
            return call_llvm(builder, name, lanes.type, lanes, subscripts)
        words = builder.bitcast(lanes, subscripts.type)
        return builder.bitcast(call_llvm(builder, name, words.type, words, subscripts), lanes.type)
    if settings.first().processor.has("+avx2"):
        return _reorder_as_words(builder, lanes, subscripts)
    near = builder.and_(subscripts, constant_ints([LANES - 1] * LANES))
    if byte_shuffle() and kind.dtype.bitwidth == 32:
        each = builder.bitcast(lanes, ir.VectorType(_BYTE, 4 * LANES))
        places = spread_to_bytes(builder, builder.shl(near, constant_ints([2] * LANES)))
        low, high = (
            pick_bytes(builder, [picked(builder, each, range(at, at + 16))] * 2, builder.sub(places, each.type(at)))
            for at in (0, 16)
        )
        return builder.bitcast(builder.or_(low, high), lanes.type)
    address = address or cgutils.alloca_once_value(builder, lanes)
    first = builder.bitcast(address, lanes.type.element.as_pointer())
    return _load_each(context, builder, types.CPointer(kind.dtype), first, near, kind.dtype)


@implements(declared.reorder)
def _reorder(_: Any, lanes: Any, subscripts: Any) -> Any:
    return lanes(lanes, INTS), lambda context, builder, _, args: permute(
        context, builder, lanes, args[0], None, args[1]
    )


@implements(declared.gather_near)
def _gather_near(_: Any, source: Any, start: Any, subscripts: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        address = span(context, builder, source, args[0], args[1], vector)
        return permute(context, builder, source, builder.load(address, align=1, typ=vector), address, args[2])

    return LanesType(source.dtype)(source, types.intp, INTS), generate


@implements(declared.load_lane)
def _load_lane(_: Any, source: Any, start: Any, width: Any) -> Any:
    stride = LANES if width == types.none else LANES // 2

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(signature.return_type)

        def load(offset: int, kind: Any) -> Any:
            at = builder.add(args[1], args[1].type(offset))
            return builder.load(span(context, builder, source, args[0], at, kind), align=1, typ=kind)

        if source.dtype.bitwidth == 32 and settings.first().processor.has("+avx512f"):  # This picks from 32 at once.
            register, places = ir.VectorType(I32, 2 * LANES), constant_ints([i * stride % 32 for i in range(16)])
            name, parts = "llvm.x86.avx512.vpermi2var.d.512", []
            for at in range(0, LANES * stride, 32):
                parts.append(call_llvm(builder, name, register, load(at, register), places, load(at + 16, register)))
            places = constant_ints([i + 2 * LANES * (i >= LANES // 2) for i in range(LANES)])
            return builder.bitcast(builder.shuffle_vector(parts[0], parts[-1], places), vector)
        # Each vector is loaded from where its wanted elements fall into lanes of their own, so that a blend takes them.
        lanes, n_rows = vector(None), LANES // stride
        for number in range(stride):
            places = constant_ints([i + LANES * (i % stride == number) for i in range(LANES)])
            lanes = builder.shuffle_vector(lanes, load(number * (LANES - 1), vector), places)
        return picked(builder, lanes, [row // n_rows + row % n_rows * stride for row in range(LANES)])

    return LanesType(source.dtype)(source, types.intp, width), generate


@implements(declared.load_columns)
def _load_columns(_: Any, source: Any, starts: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        """Each 16 bytes of a vector are loaded from a row of their own, so that no shuffle need cross between them."""
        half, columns = ir.VectorType(I32, 4), []
        firsts = [builder.zext(builder.extract_element(args[1], I32(row)), cgutils.intp_t) for row in range(LANES)]
        for offset in (0, 4):
            places = [span(context, builder, source, args[0], builder.add(at, at.type(offset)), half) for at in firsts]
            rows = [builder.load(place, align=1, typ=half) for place in places]
            vectors = [joined(builder, rows[row::4]) for row in range(4)]
            for _round in range(2):
                vectors = [
                    builder.shuffle_vector(*vectors[row::2], constant_ints([at + lane for lane in _INTERLEAVED]))
                    for row in (0, 1)
                    for at in (0, 2)
                ]
            columns += vectors
        return context.make_tuple(builder, signature.return_type, columns)

    return types.UniTuple(INTS, LANES)(source, INTS), generate


def _chosen_first(context: Any, builder: Any, bits: Any, n_lanes: int, words_per_lane: int) -> Any:
    """The subscripts that bring the words of the lanes that are set in `bits` to the front, from a table."""
    orders = [sorted(range(n_lanes), key=lambda lane: not mask >> lane & 1) for mask in range(1 << n_lanes)]
    rows = [[lane * words_per_lane + word for lane in order for word in range(words_per_lane)] for order in orders]
    table = ir.ArrayType(vector_of(_BYTE), len(rows))([vector_of(_BYTE)(row) for row in rows])
    table = context.insert_unique_const(builder.module, f"chosen_first_{n_lanes}", table)
    row = builder.load(builder.gep(table, [bits.type(0), builder.and_(bits, bits.type(len(rows) - 1))]))
    return builder.zext(row, vector_of(I32))


@implements(declared.store_apart)
def _store_apart(_: Any, lanes: Any, bits: Any, chosen: Any, others: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        vector, mask, zero = args[0], args[1], cgutils.intp_t(0)
        first = element_address(context, builder, chosen, args[2], zero, LANES)
        second = element_address(context, builder, others, args[3], zero, LANES)
        # Without a shuffle, each lane is stored once, where it belongs.
        if not settings.first().processor.has("+avx2"):
            for lane in range(LANES):
                step = builder.and_(builder.lshr(mask, mask.type(lane)), mask.type(1))
                place = builder.select(cgutils.is_not_null(builder, step), first, second)
                place.set_metadata("unpredictable", builder.module.add_metadata([]))
                builder.store(builder.extract_element(vector, I32(lane)), place)
                first, second = builder.gep(first, [step]), builder.gep(second, [builder.xor(step, mask.type(1))])
            return
        # AVX2 holds float64 lanes in two registers. Each is reordered by itself, as 32-bit words, and stored by itself.
        n_lanes = LANES if _shuffle_instruction(lanes) else LANES // 2
        for target, wanted in ((first, mask), (second, builder.not_(mask))):
            for at in range(0, LANES, n_lanes):
                own = builder.and_(builder.lshr(wanted, mask.type(at)), mask.type((1 << n_lanes) - 1))
                part, order = (
                    picked(builder, vector, range(at, at + n_lanes)),
                    _chosen_first(context, builder, own, n_lanes, LANES // n_lanes),
                )
                if n_lanes == LANES:
                    part = permute(context, builder, lanes, part, None, order)
                else:
                    part = permute(context, builder, INTS, builder.bitcast(part, order.type), None, order)
                builder.store(part, builder.bitcast(target, part.type.as_pointer()), align=1)
                target = builder.gep(target, [builder.ctpop(own)])

    return types.void(lanes, types.int64, chosen, others), generate


def implement_sorter(sort: Any, comparisons: list[list[int]]) -> None:
    """Give a function from `register_sorter` its code."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        firsts = cgutils.unpack_tuple(builder, args[1])
        run = (max(map(max, comparisons)) + 1) // len(firsts)
        starts = [builder.add(first, first.type(row * LANES)) for first in firsts for row in range(run)]
        places = [span(context, builder, signature.args[0], args[0], start, vector_of(I32)) for start in starts]
        rows = [builder.load(place, align=1, typ=vector_of(I32)) for place in places]
        for first, second in comparisons:
            rows[first], rows[second] = (extreme(sign)(builder, rows[first], rows[second], False) for sign in "<>")
        for row, place in zip(rows, places, strict=True):
            builder.store(row, place, align=1)

    implements(sort)(lambda _, words, firsts: (types.void(words, firsts), generate))


def _add_to_cell(context: Any, builder: Any, kind: Any, target: Any, at: Any, amounts: list[Any]) -> None:
    addend = amounts[0]
    if len(amounts) > 1:
        addend = ir.Constant(ir.VectorType(addend.type, len(amounts)), None)
        for i, amount in enumerate(amounts):
            addend = builder.insert_element(addend, amount, I32(i))
    cell = builder.bitcast(element_address(context, builder, kind, target, at, len(amounts)), addend.type.as_pointer())
    add = builder.add if isinstance(amounts[0].type, ir.IntType) else builder.fadd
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
