"""The LLVM IR of the operations that `jit/pointers.py` declares."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from fastforest.jit import pointers as declared
from fastforest.jit.compiler.linking import CHECKED, implements


def _stays(kind: Any) -> bool:
    return CHECKED and kind.ndim == 1


def _bare_type(kind: Any) -> Any:
    if isinstance(kind, types.Array) and not _stays(kind):
        return types.CPointer(types.uint8 if kind.dtype == types.boolean else kind.dtype)  # Numba has no bool pointer
    if isinstance(kind, types.BaseNamedTuple):
        return types.BaseTuple.from_types([_bare_type(field) for field in kind], kind.instance_class)
    return kind


def _bare_value(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, types.Array) and not _stays(kind):
        return context.make_array(kind)(context, builder, value).data
    if isinstance(kind, types.BaseNamedTuple):
        fields = [_bare_value(context, builder, field, builder.extract_value(value, i)) for i, field in enumerate(kind)]
        return context.make_tuple(builder, _bare_type(kind), fields)
    return value


@implements(declared.bare)
def _bare(_: Any, arrays: Any) -> Any:
    return _bare_type(arrays)(arrays), lambda context, builder, _, args: _bare_value(context, builder, arrays, args[0])


def element_address(context: Any, builder: Any, kind: Any, source: Any, index: Any, span: int = 1) -> Any:
    """The address of `source[index]`; where `source` is an array, `span` elements from there on are checked."""
    if isinstance(kind, types.Array):
        array = context.make_array(kind)(context, builder, source)
        for edge in (index, builder.add(index, index.type(span - 1))) if CHECKED and span else ():
            cgutils.do_boundscheck(context, builder, builder.sext(edge, cgutils.intp_t), array.nitems)
        source = array.data
    return builder.gep(source, [index])


@implements(declared.ahead)
def _ahead(_: Any, source: Any, count: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        start = element_address(context, builder, source, args[0], args[1], span=0)
        if isinstance(source, types.CPointer):
            return start
        rest = context.make_array(source)(context, builder, args[0])
        rest.data, rest.nitems = start, builder.sub(rest.nitems, args[1])
        rest.shape = cgutils.pack_array(builder, [rest.nitems])
        return rest._getvalue()

    return source(source, types.intp), generate


@implements(declared.pointer_at)
def _pointer_at(_: Any, address: Any, dtype: Any) -> Any:
    kind = types.CPointer(dtype.instance_type)
    return kind(types.intp, dtype), lambda context, builder, _, args: builder.inttoptr(
        args[0], context.get_value_type(kind)
    )


@implements(declared.prefetch)
def _prefetch(_: Any, source: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        address, word = element_address(context, builder, source, args[0], args[1], span=0), ir.IntType(32)
        address = builder.bitcast(address, cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        is_write, locality, is_data = word(0), word(2), word(1)
        builder.call(function, [address, is_write, locality, is_data])

    return types.void(source, types.intp), generate


@implements(declared.copy_bytes)
def _copy_bytes(_: Any, address: Any, target: Any, start: Any, count: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        place = element_address(context, builder, target, args[1], args[2], span=0)
        cgutils.raw_memcpy(builder, place, builder.inttoptr(args[0], place.type), args[3], 1)

    return types.void(types.intp, target, types.intp, types.intp), generate


@implements(declared.is_raised)
def _is_raised(_: Any, flag: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        address = element_address(context, builder, flag, args[0], cgutils.intp_t(0))
        return builder.icmp_unsigned("!=", builder.load_atomic(address, "monotonic", 1), ir.IntType(8)(0))

    return types.boolean(flag), generate


@implements(declared.take_number)
def _take_number(_: Any, counter: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        address = element_address(context, builder, counter, args[0], cgutils.intp_t(0))
        return builder.atomic_rmw("add", address, ir.IntType(64)(1), "monotonic")

    return types.int64(counter), generate


@implements(declared.bits_of)
def _bits_of(_: Any, number: Any) -> Any:
    return types.int64(types.float64), lambda context, builder, _, args: builder.bitcast(args[0], ir.IntType(64))


@implements(declared.float_of)
def _float_of(_: Any, bits: Any) -> Any:
    return types.float64(types.int64), lambda context, builder, _, args: builder.bitcast(args[0], ir.DoubleType())


@implements(declared.single_bits)
def _single_bits(_: Any, number: Any) -> Any:
    return types.int32(types.float32), lambda context, builder, _, args: builder.bitcast(args[0], ir.IntType(32))


@implements(declared.bit_length)
def _bit_length(_: Any, number: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, _, args: builder.sub(
        args[0].type(64), builder.ctlz(args[0], cgutils.false_bit)
    )


@implements(declared.choose)
def _choose(_: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        chosen = builder.select(*args)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return types.int64(types.boolean, types.int64, types.int64), generate


@implements(declared.rarely)
def _rarely(_: Any, condition: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        bit = args[0].type
        expect = cgutils.get_or_insert_function(builder.module, ir.FunctionType(bit, [bit, bit]), "llvm.expect.i1")
        return builder.call(expect, [args[0], bit(0)])

    return types.boolean(types.boolean), generate
