"""Teaches Numba the records of `jit/records.py`: their attributes, and the code that reads, writes and calls them."""

import functools
import inspect
from types import FunctionType
from typing import Annotated, Any, get_args, get_origin

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.core.imputils import lower_getattr_generic, lower_setattr_generic
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr
from numba.extending import lower_builtin, models, register_model

from fastforest.jit.compiler.linking import CHECKED, call_helper, mark_as_field, type_helper
from fastforest.jit.compiler.vectors import LanesType
from fastforest.jit.fields import Field, LanesOf

_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean, None: types.none}
_WORD = ir.IntType(64)


class RecordType(types.Type):
    """Numba's type for a pointer to a record of one class."""

    def __init__(self, instance_class: Any) -> None:
        self.instance_class = instance_class
        super().__init__(f"{instance_class.__module__}.{instance_class.__qualname__}")


def _numba_type(annotation: Any) -> Any:
    if get_origin(annotation) is Annotated:
        (kind,) = annotation.__metadata__
        if isinstance(kind, LanesOf):
            return LanesType(from_dtype(np.dtype(kind.element)))
        element = from_dtype(np.dtype(kind))
        return element[::1] if CHECKED else types.CPointer(element)
    if get_origin(annotation) is tuple:
        return types.CPointer(_numba_type(get_args(annotation)[0]))
    return _SCALARS.get(annotation) or RecordType(annotation)


def virtual_signature(cls: Any, name: str) -> Any:
    """The signature comes from the class that declares the method, so that callers and overrides agree on it."""
    declared = next(vars(base)[name] for base in reversed(cls.__mro__) if name in vars(base))
    signature = inspect.signature(declared)
    arguments = [_numba_type(parameter.annotation) for parameter in list(signature.parameters.values())[1:]]
    if any(isinstance(argument, LanesType) for argument in arguments):
        # Caller and method may be compiled for different processors, which pass vectors in different registers.
        raise TypeError(f"{cls.__name__}.{name} is virtual, so it cannot take lanes.")
    return _numba_type(signature.return_annotation)(RecordType(cls), *arguments)


@register_model(RecordType)
class _RecordModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: RecordType) -> None:
        super().__init__(manager, kind, _WORD.as_pointer())


@infer_getattr
class _Attributes(AttributeTemplate):
    key = RecordType

    def generic_resolve(self, kind: RecordType, name: str) -> Any:
        member = getattr(kind.instance_class, name, None)
        if isinstance(member, Field):
            return _numba_type(member.annotation)
        if isinstance(member, FunctionType):
            return types.BoundFunction(_method_template(name), kind)
        return None if member is None else _SCALARS.get(type(member))  # A class's number is a constant.


@functools.cache
def _method_template(name: str) -> Any:
    """Type and lower the calls of all methods of this name."""

    class Template(AbstractTemplate):
        key = f"record.{name}"

        def generic(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            cls = self.this.instance_class
            if name in cls.method_slots:
                whole = virtual_signature(cls, name)
            else:
                whole = type_helper(getattr(cls, name), (self.this, *arguments))
            return whole.replace(args=whole.args[1:], recvr=self.this)

    @lower_builtin(Template.key, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        cls = signature.args[0].instance_class
        if name not in cls.method_slots:
            return call_helper(context, builder, getattr(cls, name), signature, values)
        convention, address = context.call_conv, _load(builder, values[0], cls.method_slots[name].start, _WORD)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, address)):
            convention.return_user_exc(builder, RuntimeError, (f"{cls.__name__}.{name} has not been linked.",))
        pointer_type = convention.get_function_type(signature.return_type, signature.args).as_pointer()
        method = builder.inttoptr(address, pointer_type)
        status, result = convention.call_function(builder, method, signature.return_type, signature.args, values)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result

    return Template


def _place(builder: Any, record: Any, word: int, llvm_type: Any) -> Any:
    return builder.bitcast(builder.gep(record, [_WORD(word)]), llvm_type.as_pointer())


def _load(builder: Any, record: Any, word: int, llvm_type: Any) -> Any:
    return mark_as_field(builder.load(_place(builder, record, word, llvm_type), typ=llvm_type))


def _store(builder: Any, record: Any, word: int, value: Any) -> None:
    mark_as_field(builder.store(value, _place(builder, record, word, value.type)))


@lower_getattr_generic(RecordType)
def _get_field(context: Any, builder: Any, kind: RecordType, record: Any, name: str) -> Any:
    field = getattr(kind.instance_class, name)
    if not isinstance(field, Field):
        return context.get_constant(_SCALARS[type(field)], field)
    field_type = _numba_type(field.annotation)
    if field_type is types.boolean:
        return cgutils.is_not_null(builder, _load(builder, record, field.start, _WORD))
    if not isinstance(field_type, types.Array):
        return _load(builder, record, field.start, context.get_value_type(field_type))
    array, itemsize = context.make_array(field_type)(context, builder), _WORD(np.dtype(field.dtype).itemsize)
    data, length = _load(builder, record, field.start, array.data.type), _load(builder, record, field.start + 1, _WORD)
    context.populate_array(array, data=data, shape=[length], strides=[itemsize], itemsize=itemsize, meminfo=None)
    return array._getvalue()


@lower_setattr_generic(RecordType)
def _set_field(context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
    field, record = getattr(signature.args[0].instance_class, name), values[0]
    if not isinstance(field, Field):
        return
    field_type = _numba_type(field.annotation)
    value = context.cast(builder, values[1], signature.args[1], field_type)
    if isinstance(field_type, types.Array):
        array = context.make_array(field_type)(context, builder, value)
        _store(builder, record, field.start + 1, array.nitems)
        value = array.data
    _store(builder, record, field.start, builder.zext(value, _WORD) if field_type is types.boolean else value)
