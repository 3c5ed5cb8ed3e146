"""Helpers that are linked into a kernel as plain LLVM IR, so that only the kernel is optimised and turned into code.

Numba would do both for every function, and again in each of its callers. That doubles the time to compile. It also
optimises IR that code generation has already rewritten, which is unsound for pointers made from addresses.
"""

import functools
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import codegen, compiler
from numba.core.compiler_machinery import register_pass
from numba.core.registry import cpu_target
from numba.core.typed_passes import NopythonRewrites, NopythonTypeInference
from numba.core.typing.templates import AbstractTemplate, infer_global, make_intrinsic_template
from numba.core.untyped_passes import InlineClosureLikes
from numba.extending import lower_builtin

from fastforest.jit import settings

CHECKED = "BOUNDSCHECK" in dict(settings.first().switches)


def _alias_tag(module: Any, name: str) -> Any:
    """LLVM assumes that two accesses with different tags never touch the same memory."""
    kind = module.add_metadata([name, module.add_metadata(["fastforest"]), ir.IntType(64)(0)])
    return module.add_metadata([kind, kind, ir.IntType(64)(0)])


def mark_as_field(access: Any) -> Any:
    """Mark a load or a store as that of a record's field, which can stay in a register while arrays are written."""
    access.set_metadata("tbaa", _alias_tag(access.module, "field"))
    return access


def _mark_other_stores(module: Any) -> None:
    tag = _alias_tag(module, "element")
    for function in module.functions:
        for block in function.blocks:
            for instruction in block.instructions:
                if instruction.opname == "store" and "tbaa" not in instruction.metadata:
                    instruction.set_metadata("tbaa", tag)


def _hint_at_loops(module: Any, are_short: bool) -> None:
    """Most loops run a few times. Unrolled or vectorised, each would end in several unpredictable branches.

    A long loop gets a hint that says nothing, since once inlined it could otherwise take over those of a short one.
    """
    hints = [module.add_metadata(["llvm.loop.unroll.runtime.disable" if are_short else "llvm.loop.mustprogress"])]
    if are_short:
        hints.append(module.add_metadata(["llvm.loop.isvectorized", ir.IntType(32)(1)]))
    for function in module.functions:
        passed = set()
        for block in function.blocks:
            passed.add(block)
            if passed.intersection(op for op in block.terminator.operands if isinstance(op, ir.Block)):
                loop = ir.MDValue(module, [], name=str(len(module.metadata)))
                loop.operands = (loop, *hints)
                block.terminator.set_metadata("llvm.loop", loop)


class _Library(codegen.JITCodeLibrary):
    """LLVM IR with our hints, which is optimised and becomes machine code only as a part of a whole kernel."""

    has_short_loops = False

    def add_ir_module(self, module: Any) -> None:
        _mark_other_stores(module)
        _hint_at_loops(module, self.has_short_loops)
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _TypingOfViews(NopythonTypeInference):
    """Lets a helper return a view of an array, which is what a pointer is under bounds checks.

    Numba refuses that in code that counts no references. It is safe here, because records keep their arrays alive.
    """

    _name = "fastforest_typing_of_views"

    def run_pass(self, state: Any) -> bool:
        target, state.targetctx = state.targetctx, state.targetctx.subtarget(enable_nrt=True)
        try:
            return super().run_pass(state)
        finally:
            state.targetctx = target


_TYPING = register_pass(True, False)(_TypingOfViews) if CHECKED else NopythonTypeInference


class _LeanCompiler(compiler.Compiler):
    """Without the passes for closures and array expressions, which code that allocates nothing does not have."""

    def define_pipelines(self) -> list[Any]:
        (pipeline,) = super().define_pipelines()
        pipeline.passes[:] = [
            (_TYPING if step is NopythonTypeInference else step, description)
            for step, description in pipeline.passes
            if step not in (InlineClosureLikes, NopythonRewrites)
        ]
        pipeline.finalize()
        return [pipeline]


def compile_to_ir(body: Callable[..., Any], arguments: tuple[Any, ...], is_wide: bool, result: Any = None) -> Any:
    """Numba's result of compiling a function, whose `library` holds LLVM IR that is not yet optimised.

    Without Numba's runtime, code cannot allocate, and arrays pass between functions with no reference counting.
    NumPy's error model divides without a test for zero. fastmath stays off: it assumes that there is no NaN, and would
    let the bits differ between processors.
    """
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.nrt, flags.error_model, flags.boundscheck = False, "numpy", CHECKED
    # LLVM would not inline a helper that has several callers, and a loop with a call keeps all its vectors in memory.
    flags.forceinline = True
    target = cpu_target.target_context
    library = _Library(target.codegen(), body.__name__)
    library.has_short_loops = not is_wide
    return _LeanCompiler(cpu_target.typing_context, target, library, arguments, result, flags, {}).compile_extra(body)


_compile_helper = functools.cache(compile_to_ir)


def _widened(kind: Any) -> Any:
    kind = types.unliteral(kind)
    return types.int64 if isinstance(kind, types.Integer) and kind.bitwidth < 64 else kind


def type_helper(body: Callable[..., Any], arguments: tuple[Any, ...], is_wide: bool = False) -> Any:
    """The signature of a call with these arguments. Integers are widened, so that a helper is compiled only once."""
    return _compile_helper(body, tuple(map(_widened, arguments)), is_wide).signature


def call_helper(
    context: Any, builder: Any, body: Callable[..., Any], signature: Any, values: Any, is_wide: bool = False
) -> Any:
    """Emit a call with the signature that `type_helper` gave, and link the helper in."""
    helper = _compile_helper(body, signature.args, is_wide)
    context.add_linking_libs([helper.library])
    return context.call_internal(builder, helper.fndesc, signature, values)


def link_helper(body: Callable[..., Any], is_wide: bool) -> None:
    """Let kernels call a function, with positional arguments."""

    class Typing(AbstractTemplate):
        key = body

        def generic(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            return None if keywords else type_helper(body, arguments, is_wide)

    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return call_helper(context, builder, body, signature, values, is_wide)

    infer_global(body, types.Function(Typing))
    lower_builtin(body, types.VarArg(types.Any))(call)


def implements(declared: Callable[..., Any]) -> Callable[[Callable[..., Any]], None]:
    """Like `numba.extending.intrinsic`, for a function that was declared without importing Numba."""

    def register(definition: Callable[..., Any]) -> None:
        template = make_intrinsic_template(declared, definition, declared.__name__, kwargs={})
        infer_global(declared, types.Function(template))

    return register
