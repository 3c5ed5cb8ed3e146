"""The LLVM IR of the operations that `jit/strips.py` declares."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from fastforest.jit import settings
from fastforest.jit import strips as declared
from fastforest.jit.compiler.linking import implements
from fastforest.jit.compiler.pointers import element_address
from fastforest.jit.compiler.vectors import I32, call_llvm, constant_ints, primitive, repeat
from fastforest.jit.strips import STRIP

_BYTE, _WORD = ir.IntType(8), ir.IntType(64)


def _vector_bytes() -> int:
    processor = settings.first().processor
    return 64 if processor.has("+avx512bw") else 32 if processor.has("+avx2") else 16


class LabelsType(types.Type):
    """The labels of a strip, as an array of the processor's vectors."""


@register_model(LabelsType)
class _LabelsModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: LabelsType) -> None:
        super().__init__(manager, kind, ir.ArrayType(ir.VectorType(_BYTE, _vector_bytes()), STRIP // _vector_bytes()))


LABELS = LabelsType("Labels")


def _vectors(builder: Any, labels: Any) -> list[Any]:
    return [builder.extract_value(labels, number) for number in range(labels.type.count)]


def _above(builder: Any, keys: Any, limit: Any) -> Any:
    """Which of the keys of one vector of labels are above the limit.

    AVX2 narrows each half of a register apart. Its labels stay in the order that this gives until they are stored.
    """
    is_avx2 = _vector_bytes() == 32
    vector = ir.VectorType(I32, 8 if is_avx2 else _vector_bytes())

    def compare(start: int) -> Any:
        address = builder.bitcast(builder.gep(keys, [I32(start)]), vector.as_pointer())
        return builder.icmp_signed(
            ">", builder.load(address, align=1, typ=vector), repeat(builder, limit, vector.count)
        )

    if not is_avx2:
        return compare(0)
    masks = [builder.sext(compare(start), vector) for start in range(0, 32, 8)]
    halves = ir.VectorType(ir.IntType(16), 16)
    pairs = [call_llvm(builder, "llvm.x86.avx2.packssdw", halves, *masks[at : at + 2]) for at in (0, 2)]
    narrow = call_llvm(builder, "llvm.x86.avx2.packsswb", ir.VectorType(_BYTE, 32), *pairs)
    return builder.icmp_signed("<", narrow, ir.Constant(narrow.type, None))


@implements(declared.zero_labels)
def _zero_labels(_: Any) -> Any:
    return LABELS(), lambda context, *_: ir.Constant(context.get_value_type(LABELS), None)


@implements(declared.relabel)
def _relabel(_: Any, labels: Any, keys: Any, start: Any, limit: Any, old: Any, new: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        result, size = args[0], _vector_bytes()
        first = element_address(context, builder, keys, args[1], args[2], STRIP)
        olds, news = (repeat(builder, label, size) for label in args[4:])
        for number, vector in enumerate(_vectors(builder, args[0])):
            is_above = _above(builder, builder.gep(first, [I32(number * size)]), args[3])
            moves = builder.and_(builder.icmp_unsigned("==", vector, olds), is_above)
            result = builder.insert_value(result, builder.select(moves, news, vector), number)
        return result

    return LABELS(LABELS, keys, types.intp, types.int32, types.uint8, types.uint8), generate


@implements(declared.count_label)
def _count_label(_: Any, labels: Any, label: Any) -> Any:
    def emit(builder: Any, labels: Any, label: Any) -> Any:
        wanted = repeat(builder, label, _vector_bytes())
        counts = ir.Constant(wanted.type, None)
        for vector in _vectors(builder, labels):
            counts = builder.add(counts, builder.zext(builder.icmp_unsigned("==", vector, wanted), wanted.type))
        return builder.zext(call_llvm(builder, f"llvm.vector.reduce.add.v{_vector_bytes()}i8", _BYTE, counts), _WORD)

    return primitive(types.int64(LABELS, types.uint8), emit)


@implements(declared.store_labels)
def _store_labels(_: Any, target: Any, start: Any, labels: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        first, size = element_address(context, builder, target, args[0], args[1], STRIP), _vector_bytes()
        for number, vector in enumerate(_vectors(builder, args[2])):
            if size == 32:  # This undoes the order that `_above` gives.
                places = [row // 8 * 4 + row // 4 % 2 * 16 + row % 4 for row in range(size)]
                vector = builder.shuffle_vector(vector, vector, constant_ints(places))
            address = builder.bitcast(builder.gep(first, [I32(number * size)]), vector.type.as_pointer())
            builder.store(vector, address, align=1)

    return types.void(target, types.intp, LABELS), generate


@implements(declared.vector_bytes)
def _size_of_vectors(_: Any) -> Any:
    return primitive(types.int64(), lambda builder: _WORD(_vector_bytes()))
