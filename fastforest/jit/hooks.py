"""Every internal of Numba and llvmlite that we import, override, call or set, checked before any of them is used.

A row gives a module or a class, and then its attributes. A row that gives a function, as in `Class.method()`, lists
names that the function's code must use: attributes that it sets on the instance, or overrides of ours that it calls.
"""

import pkgutil
import warnings
from collections.abc import Iterator

import llvmlite
import numba

WORKING_VERSIONS = "Numba 0.62 to 0.68"

# Without one of these, no kernel compiles.
ESSENTIAL = {
    "llvmlite.binding:Linkage": "internal linkonce_odr",
    "llvmlite.ir:": "Block MDValue",
    "llvmlite.ir:Instruction": "set_metadata",
    "llvmlite.ir:Instruction.__init__()": "metadata operands opname",
    "llvmlite.ir:Module.__init__()": "metadata",
    "numba.core.base:BaseContext": (
        "add_linking_libs call_internal cast enable_nrt get_constant get_value_type make_array make_tuple "
        "populate_array subtarget"
    ),
    "numba.core.callconv:CPUCallConv": "call_function get_function_type return_status_propagate return_user_exc",
    "numba.core.cgutils:": (
        "alloca_once_value do_boundscheck false_bit get_or_insert_function if_unlikely intp_t is_not_null is_null "
        "pack_array raw_memcpy unpack_tuple voidptr_t"
    ),
    "numba.core.cgutils:_StructProxy": "_getvalue",
    "numba.core.codegen:": "JITCodeLibrary",
    "numba.core.codegen:CodeLibrary.__init__()": "_codegen",
    "numba.core.codegen:CodeLibrary._raise_if_finalized()": "_finalized",
    "numba.core.codegen:CPUCodegen": "_module_pass_manager magic_tuple",
    "numba.core.codegen:CPUCodegen.__init__()": "_data_layout",
    "numba.core.codegen:CPUCodeLibrary.__init__()": "_final_module",
    "numba.core.codegen:CPUCodeLibrary.add_llvm_module()": "_optimize_functions",
    "numba.core.codegen:CPUCodeLibrary.finalize()": "_finalize_final_module _optimize_final_module",
    "numba.core.codegen:JITCodeLibrary": "add_ir_module enable_object_caching get_pointer_to_function",
    "numba.core.compiler:": "CompileResult Compiler Flags",
    "numba.core.compiler:Compiler": "compile_extra define_pipelines",
    "numba.core.compiler:CompilerBase.__init__()": "library state",
    "numba.core.compiler:CompileResult": "fndesc library signature",
    "numba.core.compiler:Flags": "boundscheck error_model no_cfunc_wrapper no_compile no_cpython_wrapper nrt",
    "numba.core.compiler_machinery:": "register_pass",
    "numba.core.compiler_machinery:CompilerPass.name()": "_name",
    "numba.core.compiler_machinery:PassManager": "finalize",
    "numba.core.compiler_machinery:PassManager.__init__()": "passes",
    "numba.core.config:": "BOUNDSCHECK DISABLE_JIT",
    "numba.core.cpu:CPUContext": "call_conv codegen",
    "numba.core.cpu:CPUTargetOptions": "_nrt no_cfunc_wrapper",
    "numba.core.dispatcher:_DispatcherBase.__init__()": "overloads",
    "numba.core.dispatcher:Dispatcher": "compile",
    "numba.core.funcdesc:FunctionDescriptor": "llvm_func_name",
    "numba.core.imputils:": "lower_getattr_generic lower_setattr_generic",
    "numba.core.pythonapi:PythonAPI": "decref long_as_voidptr object_getattr_string",
    "numba.core.registry:": "cpu_target",
    "numba.core.registry:CPUTarget": "target_context typing_context",
    "numba.core.typed_passes:": "NopythonRewrites NopythonTypeInference",
    "numba.core.typed_passes:NopythonTypeInference.run_pass()": "targetctx",
    "numba.core.typing.templates:": "AbstractTemplate AttributeTemplate infer_getattr infer_global",
    "numba.core.untyped_passes:": "InlineClosureLikes",
}
# Without one of these, every process compiles for itself.
FOR_THE_CACHE = {
    "numba.core.base:BaseContext": "refresh",
    "numba.core.bytecode:": "FunctionIdentity",
    "numba.core.bytecode:FunctionIdentity.from_function()": "_unique_ids",
    "numba.core.caching:": "NullCache",
    "numba.core.codegen:CodeLibrary": "has_dynamic_globals",
    "numba.core.compiler:CompileResult": "_rebuild _reduce _replace codegen type_annotation",
    "numba.core.config:": "CACHE_DIR CPU_FEATURES CPU_NAME reload_config",
    "numba.core.dispatcher:Dispatcher.compile()": "_cache load_overload save_overload",
    "numba.core.serialize:": "dumps",
    "numba.core.sigutils:": "normalize_signature",
}
# Without this, NumPy gives an array's address, more slowly.
FOR_ADDRESSES = {"numba.mviewbuf:": "memoryview_get_buffer"}


def _missing(table: dict[str, str]) -> Iterator[str]:
    for path, names in table.items():
        try:
            owner = pkgutil.resolve_name(path.removesuffix("()"))
            present = owner.__code__.co_names if path.endswith("()") else dir(owner)
        except (ImportError, AttributeError):
            present = ()
        yield from (f"{name} in {path.rstrip(':')}" for name in names.split() if name not in present)


def _check() -> tuple[bool, bool]:
    """Whether the cache and the quick addresses can be used."""
    installed = f"Numba {numba.__version__} with llvmlite {llvmlite.__version__}"
    if essential := list(_missing(ESSENTIAL)):
        raise ImportError(
            f"fastforest cannot compile on {installed}, which lacks {', '.join(essential)}. "
            f"It works with {WORKING_VERSIONS}."
        )
    for_cache, for_addresses = list(_missing(FOR_THE_CACHE)), list(_missing(FOR_ADDRESSES))
    if for_cache or for_addresses:
        loss = "compiles again in every process" if for_cache else "is a little slower"
        warnings.warn(
            f"{installed} lacks {', '.join(for_cache + for_addresses)}, so fastforest {loss}. "
            f"It works in full with {WORKING_VERSIONS}.",
            RuntimeWarning,
            stacklevel=2,
        )
    return not for_cache, not for_addresses


CAN_CACHE, HAS_QUICK_ADDRESSES = _check()
