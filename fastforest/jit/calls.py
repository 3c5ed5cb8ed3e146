"""Calls from Python into a kernel's entry point, which `compiler/entry_point.py` writes.

An entry point is a function of Python's C API. It checks the types of its arguments, and answers `NotImplemented` to
others than it was compiled for.
"""

import ctypes
import functools
import pickle
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fastforest.jit import loader
from fastforest.jit.abi import CONSTANTS, KernelError
from fastforest.jit.signatures import Kernel, type_of


class _MethodDefinition(ctypes.Structure):
    """Python's `PyMethodDef`."""

    _fields_ = [("name", ctypes.c_char_p), ("code", ctypes.c_void_p), ("flags", ctypes.c_int), ("doc", ctypes.c_char_p)]


_METH_VARARGS = 1
_new_builtin = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)


@functools.cache
def _definition(address: int) -> _MethodDefinition:
    """Python reads this for as long as a function that was made from it lives."""
    return loader.never_freed(_MethodDefinition(b"kernel", address, _METH_VARARGS, None))


def _expected(value: Any) -> Iterator[Any]:
    """The classes and dtypes that an entry point compares a value with, in the order in which it reads them."""
    yield type(value)
    if isinstance(value, np.ndarray):
        yield value.dtype
    elif isinstance(value, tuple):
        for item in value:
            yield from _expected(item)


def dispatcher(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that calls the code of `function` for its arguments' types, which it loads or compiles at need."""
    entry_points: list[Callable[..., Any]] = []

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        try:
            for entry_point in entry_points:
                if (result := entry_point(*arguments)) is not NotImplemented:
                    return result
            definition = _definition(loader.address(Kernel(call, tuple(map(type_of, arguments)))))
            constants = (*CONSTANTS.values(), *_expected(arguments))
            entry_points.append(entry_point := _new_builtin(ctypes.addressof(definition), constants, None))
            return entry_point(*arguments)
        except KernelError as error:
            kind, details, _ = pickle.loads(error.args[0])
            raise kind(*details) from None

    return call
