"""The compiler's options, in one place."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit
from numba.extending import overload

Compiled = Callable[..., Any]

# No fastmath, which breaks NaN. NumPy's error model spares every division a test for zero.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
# Without the runtime, code cannot allocate, and arrays pass between functions with no reference counting.
_LEAN = {**_OPTIONS, "_nrt": False}
_INNER = {**_LEAN, "no_cpython_wrapper": True}


def _cached(function: Compiled, options: dict[str, Any]) -> Compiled:
    compiled = njit(**options)(function)
    with contextlib.suppress(RuntimeError):  # no folder is writable, so each process compiles for itself
        compiled.enable_caching()
    return compiled


def kernel(function: Compiled) -> Compiled:
    """Compile a function that Python calls and that may allocate arrays."""
    return _cached(function, _OPTIONS)


def lean_kernel(function: Compiled) -> Compiled:
    """Compile a function that Python calls and that allocates nothing."""
    return _cached(function, _LEAN)


def helper(function: Compiled) -> Compiled:
    """Compile a function that only kernels call and that allocates nothing."""
    overload(function, jit_options=_INNER, strict=False)(lambda *args: function)
    return function


def piece(default: Compiled) -> Any:
    """A helper with one body for each named tuple class of its first argument, like `functools.singledispatch`.

    The body is chosen while compiling, so a fit compiles only the pieces that it uses, and the result caches.
    """
    bodies: dict[type, Compiled] = {}

    def register(*classes: type) -> Callable[[Compiled], Compiled]:
        def add(body: Compiled) -> Compiled:
            bodies.update(dict.fromkeys(classes, body))
            return body

        return add

    overload(default, jit_options=_INNER, strict=False)(lambda *args: bodies.get(args[0].instance_class, default))
    default.register = register  # type: ignore[attr-defined]
    return default


def frozen(array: Any, dtype: Any = None) -> np.ndarray:
    """A contiguous, aligned, read-only view, so that a kernel compiles once however its input arrives."""
    view = np.require(np.asarray(array, dtype), requirements="CA").view()
    view.flags.writeable = False
    return view
