"""Writes the function through which Python calls a kernel: `PyObject *entry(PyObject *constants, PyObject *args)`.

Numba's own wrapper needs its runtime and one version of Python. This one needs neither: see `jit/abi.py`.
"""

import itertools
from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils

from fastforest.jit.abi import CONSTANTS, ArrayFields
from fastforest.jit.compiler.records import RecordType
from fastforest.jit.signatures import Array, Instance, Number, Tuple

_OBJECT, _WORD, _INT, _VOID = cgutils.voidptr_t, ir.IntType(64), ir.IntType(32), ir.VoidType()
_C_CONTIGUOUS, _F_CONTIGUOUS, _WRITEABLE = 1, 2, 0x400  # NumPy's flags
_PY_EQ = 2
_TYPE_OFFSET = object.__basicsize__ - 8  # An object's class is the last word of its header.


def numba_type(kind: Any) -> Any:
    """Numba's type for one of those in `jit/signatures.py`."""
    match kind:
        case Array(dtype, ndim, layout, is_writeable):
            return types.Array(from_dtype(dtype), ndim, layout, readonly=not is_writeable)
        case Tuple(cls, items):
            return types.BaseTuple.from_types(list(map(numba_type, items)), cls)
        case Number(name):
            return from_dtype(np.dtype(name))
        case Instance(cls):
            return RecordType(cls)
    return types.none


class EntryPoint:
    """A module of LLVM IR whose one function checks and unpacks the arguments, and calls a kernel without the GIL."""

    def __init__(self, context: Any, compiled: Any, kinds: tuple[Any, ...], name: str) -> None:
        self.context, self.module = context, context.create_module("entry")
        function = ir.Function(self.module, ir.FunctionType(_OBJECT, [_OBJECT, _OBJECT]), name)
        self.constants, arguments = function.args
        self.builder = builder = ir.IRBuilder(function.append_basic_block())
        self.expected_places = itertools.count(len(CONSTANTS))
        self.refusal = function.append_basic_block()
        with builder.goto_block(self.refusal):
            builder.ret(self._new_reference("other types"))
        values = cgutils.unpack_tuple(builder, self._unbox(Tuple(tuple, kinds), arguments))

        convention, signature = context.call_conv, (compiled.signature.return_type, compiled.signature.args)
        kernel = ir.Function(self.module, convention.get_function_type(*signature), compiled.fndesc.llvm_func_name)
        thread = self._call("PyEval_SaveThread", _OBJECT)
        status, result = convention.call_function(builder, kernel, *signature, values, attrs=("noinline",))
        self._call("PyEval_RestoreThread", _VOID, thread)
        with cgutils.if_unlikely(builder, status.is_error):
            start, size = (builder.extract_value(builder.load(status.excinfoptr), field) for field in (0, 1))
            pickled = self._call("PyBytes_FromStringAndSize", _OBJECT, start, builder.sext(size, _WORD))
            self._call("PyErr_SetObject", _VOID, self._constant("error"), pickled)
            self._call("Py_DecRef", _VOID, pickled)
            builder.ret(_OBJECT(None))
        builder.ret(self._box(signature[0], result))

    def _call(self, name: str, result: Any, *arguments: Any) -> Any:
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.builder.call(cgutils.get_or_insert_function(self.module, kind, name), arguments)

    def _call_or_raise(self, name: str, result: Any, *arguments: Any) -> Any:
        value = self._call(name, result, *arguments)
        has_failed = cgutils.is_not_null(self.builder, self._call("PyErr_Occurred", _OBJECT))
        with cgutils.if_unlikely(self.builder, has_failed):
            self.builder.ret(_OBJECT(None))
        return value

    def _item(self, items: Any, place: int) -> Any:
        return self._call("PyTuple_GetItem", _OBJECT, items, _WORD(place))

    def _constant(self, name: str) -> Any:
        return self._item(self.constants, list(CONSTANTS).index(name))

    def _new_reference(self, name: str) -> Any:
        self._call("Py_IncRef", _VOID, value := self._constant(name))
        return value

    def _next_expected(self) -> Any:
        return self._item(self.constants, next(self.expected_places))

    def _load(self, source: Any, offset: int, kind: Any) -> Any:
        return self.builder.load(self.builder.bitcast(self.builder.gep(source, [_WORD(offset)]), kind.as_pointer()))

    def _require(self, found: Any, wanted: Any) -> None:
        rest = self.builder.append_basic_block()
        self.builder.cbranch(self.builder.icmp_unsigned("==", found, wanted), rest, self.refusal)
        self.builder.position_at_end(rest)

    def _unbox(self, kind: Any, source: Any) -> Any:
        context, builder, typed = self.context, self.builder, numba_type(kind)
        self._require(self._load(source, _TYPE_OFFSET, _OBJECT), self._next_expected())
        match kind:
            case Array():
                return self._unbox_array(typed, source)
            case Tuple(_, items):
                self._require(self._call("PyTuple_Size", _WORD, source), _WORD(len(items)))
                values = [self._unbox(item, self._item(source, place)) for place, item in enumerate(items)]
                return context.make_tuple(builder, typed, values)
            case Instance():
                number = self._call_or_raise("PyObject_GetAttr", _OBJECT, source, self._constant("address attribute"))
                address = self._call("PyLong_AsLongLong", _WORD, number)
                self._call("Py_DecRef", _VOID, number)
                return builder.inttoptr(address, context.get_value_type(typed))
            case Number("bool"):
                return cgutils.is_not_null(builder, self._call("PyObject_IsTrue", _INT, source))
            case Number("float64" | "float32"):
                number = self._call("PyFloat_AsDouble", ir.DoubleType(), source)
                return context.cast(builder, number, types.float64, typed)
            case Number():
                name = "PyLong_AsLongLong" if typed.signed else "PyLong_AsUnsignedLongLongMask"
                return self._call_or_raise(name, _WORD, source)
        return context.get_dummy_value()

    def _unbox_array(self, typed: Any, source: Any) -> Any:
        context, builder = self.context, self.builder

        def field(name: str, kind: Any = _OBJECT) -> Any:
            return self._load(source, getattr(ArrayFields, name).offset, kind)

        # An array that is contiguous in both orders counts as "C".
        mask = _C_CONTIGUOUS | _WRITEABLE | _F_CONTIGUOUS * (typed.layout != "C")
        flags = {"C": _C_CONTIGUOUS, "F": _F_CONTIGUOUS, "A": 0}[typed.layout] | _WRITEABLE * typed.mutable
        self._require(field("ndim", _INT), _INT(typed.ndim))
        self._require(builder.and_(field("flags", _INT), _INT(mask)), _INT(flags))
        is_equal = self._call("PyObject_RichCompareBool", _INT, field("dtype"), self._next_expected(), _INT(_PY_EQ))
        self._require(is_equal, _INT(1))
        shape, strides = (
            [self._load(field(name), 8 * axis, _WORD) for axis in range(typed.ndim)] for name in ("shape", "strides")
        )
        array = context.make_array(typed)(context, builder)
        itemsize = _WORD(context.get_abi_sizeof(context.get_data_type(typed.dtype)))
        data = field("data", array.data.type)
        context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=itemsize, meminfo=None)
        return array._getvalue()

    def _box(self, typed: Any, value: Any) -> Any:
        context, builder, typed = self.context, self.builder, types.unliteral(typed)
        if typed == types.none:
            return self._new_reference("none")
        if isinstance(typed, types.BaseTuple):
            result = self._call_or_raise("PyTuple_New", _OBJECT, _WORD(len(typed)))
            for place, item in enumerate(typed):
                boxed = self._box(item, builder.extract_value(value, place))
                self._call("PyTuple_SetItem", _INT, result, _WORD(place), boxed)
            return result
        if isinstance(typed, types.Float):
            return self._call("PyFloat_FromDouble", _OBJECT, context.cast(builder, value, typed, types.float64))
        if typed == types.boolean:
            return self._call("PyBool_FromLong", _OBJECT, builder.zext(value, _WORD))
        if not isinstance(typed, types.Integer):
            raise TypeError(f"A kernel can return only numbers, and not {typed}.")
        name = "PyLong_FromLongLong" if typed.signed else "PyLong_FromUnsignedLongLong"
        return self._call(name, _OBJECT, context.cast(builder, value, typed, types.int64))
