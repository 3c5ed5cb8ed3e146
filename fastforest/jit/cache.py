"""A cache of compiled kernels, in which an entry is named by a hash of everything that shaped its code.

Numba's own cache watches one source file, ignores most flags, and has an index that an interrupted or concurrent
write leaves pointing at other code. Here, whatever goes wrong with an entry only means that the kernel is compiled.
"""

import hashlib
import itertools
import pickle
import secrets
import sys
from collections.abc import Iterator
from typing import Any

import llvmlite
import numba
import numpy as np
from numba import config, types
from numba.core import bytecode, caching, compiler, serialize, sigutils

from fastforest.jit import entries, sources
from fastforest.jit.processors import levels_within

# The settings of Numba that change the code it generates. Not every release has all of them.
_SWITCHES = (
    *("BOUNDSCHECK", "OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "LLVM_REFPRUNE_PASS", "LLVM_REFPRUNE_FLAGS"),
    *("DEBUGINFO_DEFAULT", "EXTEND_VARIABLE_LIFETIMES", "DEBUG_JIT", "DEBUG_NRT", "NRT_STATS", "FULL_TRACEBACKS"),
    *("ENABLE_PROFILING", "JIT_COVERAGE", "USING_SVML", "USE_LEGACY_TYPE_SYSTEM"),
)
_VERSIONS = (sys.version_info, getattr(sys, "abiflags", ""), numba.__version__, llvmlite.__version__, np.__version__)


def _settings() -> tuple[str, Any]:
    """Numba's switches, and the processor that it is told to compile for."""
    config.reload_config()  # The compiler does this too, so it sees later changes to the environment.
    return repr([getattr(config, name, None) for name in _SWITCHES]), (config.CPU_NAME, config.CPU_FEATURES)


_SETTINGS_AT_IMPORT = _settings()


class KernelCache(caching.NullCache):
    """What a Numba dispatcher asks before it compiles a signature, and tells afterwards."""

    def __init__(self, function: Any, options: dict[str, Any], needs_runtime: bool) -> None:
        self._function, self._options, self._needs_runtime = function, options, needs_runtime
        sources.record(function.__module__)

    def load_overload(self, signature: Any, target: Any) -> Any:
        # Numba takes 0.3 s to load its runtime and its library of functions, which lean code never calls.
        if self._needs_runtime:
            target.refresh()
        triple, cpu, features = target.codegen().magic_tuple()
        for processor in [(cpu, features), *levels_within(features)]:
            try:
                if compiled := self._load(signature, target, (triple, *processor)):
                    return compiled
            except Exception:  # Unpickling can raise anything.
                continue
        _make_new_symbols_unique()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            if compiled.library.has_dynamic_globals:
                raise ValueError("its code holds an address that is valid in this process only")
            name = self._entry_name(signature, compiled.codegen.magic_tuple())
            # The annotation is a listing of the source with its types, which is slow to print and never read.
            entries.write(name, serialize.dumps(compiled._replace(type_annotation=None)._reduce()))
        except Exception as error:  # The kernel works in this process, whatever kept it from being stored.
            entries.unstored.append(f"{self._function.__name__}: {error}")

    def _load(self, signature: Any, target: Any, processor: tuple[str, ...]) -> Any:
        content = entries.read(self._entry_name(signature, processor))
        if content is None:
            return None
        compiled = compiler.CompileResult._rebuild(target, *pickle.loads(content))
        arguments, _ = sigutils.normalize_signature(signature)
        # A class that cannot be imported by name is unpickled as a copy, which is another type to Numba.
        return compiled if compiled.signature.args == tuple(arguments) else None

    def _entry_name(self, signature: Any, processor: tuple[str, ...]) -> str:
        function = self._function
        if function.__closure__:
            raise ValueError("it depends on the variables of an enclosing function")
        if _settings() != _SETTINGS_AT_IMPORT:
            raise ValueError("Numba's settings have changed since the import, so its helpers may follow either")
        arguments, result = sigutils.normalize_signature(signature)
        classes = list(_classes_in([*arguments, result]))
        modules = {function.__module__, *(base.__module__ for kind in classes for base in kind.__mro__)}
        facts = (
            (function.__module__, function.__qualname__, sources.describe_code(function.__code__)),
            [str(kind) for kind in (*arguments, result)],
            [(kind.__module__, kind.__qualname__, getattr(kind, "_fields", None)) for kind in classes],
            sources.fingerprint(modules),
            (self._options, _SETTINGS_AT_IMPORT[0], processor, _VERSIONS),
        )
        return f"{function.__name__.strip('<>')}-{hashlib.sha256(repr(facts).encode()).hexdigest()[:40]}"


def _classes_in(kinds: Any) -> Iterator[type]:
    """The Python classes behind these Numba types, and behind the members of those that are tuples."""
    for kind in kinds:
        if hasattr(kind, "instance_class"):
            yield kind.instance_class
        if isinstance(kind, types.BaseTuple):
            yield from _classes_in(kind)


def _make_new_symbols_unique() -> None:
    """Move the counter that Numba puts in the name of every function and environment to a random place.

    It starts at 1 in each process, and LLVM finds code by name. So two entries from different processes could give one
    name to different code, and a process that loaded both would run the wrong one. A fork copies the counter, which is
    why it moves before every compilation.
    """
    bytecode.FunctionIdentity._unique_ids = itertools.count(secrets.randbits(62))
