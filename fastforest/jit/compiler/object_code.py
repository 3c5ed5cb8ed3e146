"""Compiles a kernel and its helpers to one object file with one symbol, which needs nothing of Numba to run."""

import functools
import gc
import inspect
from typing import Any

from llvmlite import binding, ir
from numba import config
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from fastforest.jit import settings
from fastforest.jit.abi import PYTHON_API
from fastforest.jit.compiler import lanes as lanes  # Importing these three teaches Numba their operations.
from fastforest.jit.compiler import row_vectors as row_vectors
from fastforest.jit.compiler import strips as strips
from fastforest.jit.compiler.entry_point import EntryPoint, numba_type
from fastforest.jit.compiler.lane_memory import implement_sorter
from fastforest.jit.compiler.linking import compile_to_ir, link_helper
from fastforest.jit.compiler.records import virtual_signature
from fastforest.jit.helpers import new_helpers
from fastforest.jit.lane_memory import new_sorters
from fastforest.jit.signatures import Kernel

# LLVM ends the process if it cannot find a symbol, so code may use only those that every Python process has.
_C_LIBRARY = ("memcpy", "memmove", "memset", "printf", "exp", "expm1", "log", "log1p", "log2", "sqrt")
_ALLOWED_SYMBOLS = {*PYTHON_API, *_C_LIBRARY}


@global_compiler_lock
def compile_kernel(kernel: Kernel, symbol: str) -> bytes:
    """An object file in which `symbol` is the kernel's entry point or, for a virtual method, the method itself."""
    was_collecting = gc.isenabled()
    gc.disable()  # Nearly all that the compiler makes stays alive, so the collector would visit it again and again.
    try:
        while new_helpers:
            link_helper(*new_helpers.pop())
        while new_sorters:
            implement_sorter(*new_sorters.pop())
        module = _method_module(kernel, symbol) if kernel.method else _entry_point_module(kernel, symbol)
        _check_no_addresses(module, kernel)
        _optimise(module, symbol)
        _check_symbols(module, kernel)
        return _target_machine().emit_object(module)
    finally:
        if was_collecting:
            gc.enable()


def _whole_module(compiled: Any) -> Any:
    compiled.library.finalize()  # This links the helpers in.
    return compiled.library._final_module


def _method_module(kernel: Kernel, symbol: str) -> Any:
    signature = virtual_signature(kernel.arguments[0].cls, str(kernel.method))
    _check_calling_convention(signature)
    compiled = compile_to_ir(kernel.function, signature.args, False, signature.return_type)
    module = _whole_module(compiled)
    module.get_function(compiled.fndesc.llvm_func_name).name = symbol
    return module


def _entry_point_module(kernel: Kernel, symbol: str) -> Any:
    compiled = compile_to_ir(inspect.unwrap(kernel.function), tuple(map(numba_type, kernel.arguments)), True)
    _check_calling_convention(compiled.signature)
    module = _whole_module(compiled)
    entry_point = EntryPoint(cpu_target.target_context, compiled, kernel.arguments, symbol)
    module.link_in(binding.parse_assembly(str(entry_point.module)))
    return module


def _check_calling_convention(signature: Any) -> None:
    """Kernels that different versions of Numba compiled call each other, so all must use this convention.

    A function returns a status. It takes a place for its result, a place for the address of an error, and then its
    arguments. An error begins with the address and the size of a pickled exception.
    """
    found = cpu_target.target_context.call_conv.get_function_type(signature.return_type, signature.args)
    result, error = found.args[:2]
    is_same = found.return_type == ir.IntType(32) and result.is_pointer
    if not is_same or error.pointee.pointee.elements[:2] != (cgutils.voidptr_t, ir.IntType(32)):
        raise RuntimeError("This version of Numba calls functions in another way than fastforest's kernels do.")


@functools.cache
def _target_machine() -> Any:
    name, features = settings.first().processor
    target = binding.Target.from_triple(binding.get_process_triple())
    relocation = {"x86": "static", "ppc": "pic"}.get(target.name[:3], "default")  # This is what LLVM's loader needs.
    return target.create_target_machine(name, features, int(config.OPT), relocation, "jitdefault", jit=True)


def _optimise(module: Any, symbol: str) -> None:
    # LLVM inlines private functions and drops their unused arguments, and private names never clash between files.
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != symbol:
            value.linkage = binding.Linkage.internal
    module.verify()
    options = binding.create_pipeline_tuning_options(speed_level=2)  # Level 3 compiles longer, to no faster code.
    options.loop_vectorization, options.slp_vectorization = bool(config.LOOP_VECTORIZE), bool(config.SLP_VECTORIZE)
    builder = binding.create_pass_builder(_target_machine(), options)
    builder.getModulePassManager().run(module, builder)


def _check_symbols(module: Any, kernel: Kernel) -> None:
    values = [*module.functions, *module.global_variables]
    needed = {value.name for value in values if value.is_declaration and not value.name.startswith("llvm.")}
    if unknown := sorted(needed - _ALLOWED_SYMBOLS):
        raise RuntimeError(f"{kernel} calls {', '.join(unknown)}, which a process may not have.")


def _check_no_addresses(module: Any, kernel: Kernel) -> None:
    """Numba refers to a large global array by its address, which is valid in this process only."""
    if any(value.name.startswith("numba.dynamic.globals") for value in module.global_variables):
        raise RuntimeError(f"{kernel} reads a global array that is too large to be a part of its code.")
