"""Helpers that are linked into a kernel as plain LLVM IR, so that only the kernel is optimised and turned into code.

Numba would do both for every function, and again in each of its callers. That doubles the time to compile. It also
optimises IR that code generation has already rewritten, which is unsound for pointers made from addresses.
"""

import functools
import gc
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import codegen, compiler
from numba.core.registry import cpu_target
from numba.core.typed_passes import NopythonRewrites
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.core.untyped_passes import InlineClosureLikes
from numba.extending import lower_builtin


class _Unoptimised(codegen.JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _LoopsAsWritten(_Unoptimised):
    """Most loops here run a few times. Unrolled or vectorised, each would end in several branches like coin tosses."""

    def add_ir_module(self, module: Any) -> None:
        hints = (
            module.add_metadata(["llvm.loop.unroll.runtime.disable"]),
            module.add_metadata(["llvm.loop.isvectorized", ir.IntType(32)(1)]),
        )
        for function in module.functions:
            passed = set()
            for block in function.blocks:
                passed.add(block)
                if passed.intersection(op for op in block.terminator.operands if isinstance(op, ir.Block)):
                    loop = ir.MDValue(module, [], name=str(len(module.metadata)))
                    loop.operands = (loop, *hints)
                    block.terminator.set_metadata("llvm.loop", loop)
        super().add_ir_module(module)


class _WholeProgram(codegen.JITCodeLibrary):
    """A kernel with its helpers. Made private, they are inlined into a lone caller, and lose the unused fields of their
    named tuples, which would otherwise be copied for every call."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == binding.Linkage.linkonce_odr:
                function.linkage = binding.Linkage.internal
        passes, builder = self._codegen._module_pass_manager(opt=2)  # 3 compiles longer, to no faster code
        passes.run(self._final_module, builder)


class _LeanCompiler(compiler.Compiler):
    """Without the passes for closures and array expressions, which code that allocates nothing does not have."""

    def define_pipelines(self) -> list[Any]:
        (pipeline,) = super().define_pipelines()
        pipeline.passes[:] = [step for step in pipeline.passes if step[0] not in (InlineClosureLikes, NopythonRewrites)]
        pipeline.finalize()
        return [pipeline]


class KernelCompiler(_LeanCompiler):
    def __init__(self, typing: Any, target: Any, _: Any, *rest: Any) -> None:
        library = _WholeProgram(target.codegen(), "kernel")
        library.enable_object_caching()
        super().__init__(typing, target, library, *rest)

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        was_collecting = gc.isenabled()
        gc.disable()  # nearly all that the compiler makes stays alive, and the collector would visit it again and again
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()


@functools.cache
def _compile(body: Callable[..., Any], arguments: tuple[Any, ...], is_wide: bool) -> Any:
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.nrt, flags.error_model, flags.boundscheck = False, "numpy", bool(config.BOUNDSCHECK)
    target = cpu_target.target_context
    library = (_Unoptimised if is_wide else _LoopsAsWritten)(target.codegen(), body.__name__)
    return _LeanCompiler(cpu_target.typing_context, target, library, arguments, None, flags, {}).compile_extra(body)


def _widened(kind: Any) -> Any:
    kind = types.unliteral(kind)
    return types.int64 if isinstance(kind, types.Integer) and kind.bitwidth < 64 else kind


def link_as(
    name: Callable[..., Any], choose_body: Callable[[tuple[Any, ...]], Callable[..., Any]], is_wide: bool = False
) -> None:
    """Let kernels call `name`, with positional arguments, and get the body that is chosen for the arguments' types."""

    class Typing(AbstractTemplate):
        key = name

        def generic(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            return (
                None
                if keywords
                else _compile(choose_body(arguments), tuple(map(_widened, arguments)), is_wide).signature
            )

    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        helper = _compile(choose_body(signature.args), signature.args, is_wide)
        context.add_linking_libs([helper.library])
        return context.call_internal(builder, helper.fndesc, signature, values)

    infer_global(name, types.Function(Typing))
    lower_builtin(name, types.VarArg(types.Any))(call)
