"""All that compiled code knows of Python and NumPy. None of it changes from one of their versions to the next."""

import ctypes

import numpy as np

# All that an entry point calls in Python. Each function is a part of the stable ABI.
PYTHON_API = (
    *("PyBool_FromLong", "PyBytes_FromStringAndSize", "PyErr_Occurred", "PyErr_SetObject", "PyEval_RestoreThread"),
    *("PyEval_SaveThread", "PyFloat_AsDouble", "PyFloat_FromDouble", "PyLong_FromLongLong", "PyLong_AsLongLong"),
    *("PyLong_AsUnsignedLongLongMask", "PyLong_FromUnsignedLongLong", "PyObject_GetAttr", "PyObject_IsTrue"),
    *("PyObject_RichCompareBool", "PyTuple_GetItem", "PyTuple_New", "PyTuple_SetItem", "PyTuple_Size"),
    *("Py_DecRef", "Py_IncRef"),
)


class KernelError(Exception):
    """Carries the exception that a kernel raised, pickled as Numba left it in the code."""


# An entry point is given these objects, followed by the classes and dtypes that its arguments must have.
CONSTANTS = {"other types": NotImplemented, "none": None, "address attribute": "_address", "error": KernelError}


class ArrayFields(ctypes.Structure):
    """NumPy's `PyArrayObject`."""

    _fields_ = [
        ("header", ctypes.c_byte * object.__basicsize__),
        ("data", ctypes.c_void_p),
        ("ndim", ctypes.c_int),
        *[(name, ctypes.c_void_p) for name in ("shape", "strides", "base", "dtype")],
        ("flags", ctypes.c_int),
    ]


_word_at, _DATA_OFFSET = ctypes.c_size_t.from_address, ArrayFields.data.offset


def address_of(array: np.ndarray) -> int:
    """`array.ctypes.data`, in a tenth of the time."""
    return _word_at(id(array) + _DATA_OFFSET).value
