"""Reads Numba's configuration, which comes from the environment, from a file, or from a program's assignments."""

from numba import config
from numba.core import codegen

from fastforest.jit.processors import Processor, host

# The switches that change the code of a kernel, with their defaults.
_DEFAULTS = {
    **dict.fromkeys(["BOUNDSCHECK", "DEBUGINFO_DEFAULT", "DEBUG_JIT", "DISABLE_JIT", "FULL_TRACEBACKS"], 0),
    **{"OPT": 3, "LOOP_VECTORIZE": 1, "SLP_VECTORIZE": 0},
}


def read() -> tuple[tuple[tuple[str, str], ...], Processor, str]:
    """The fields of `Settings`."""
    config.reload_config()  # Numba's compiler does this too, so it follows later changes to the environment.
    values = {name: int(getattr(config, name) or 0) for name in _DEFAULTS}
    switches = tuple((name, str(value)) for name, value in values.items() if value != _DEFAULTS[name])
    features = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
    return switches, Processor(config.CPU_NAME or host().name, features), config.CACHE_DIR
