"""The settings of Numba that bear on kernels. Importing Numba is slow, so it is asked only if it may have any."""

import functools
import os
import sys
from typing import NamedTuple

from fastforest.jit.processors import Processor, host


class Settings(NamedTuple):
    switches: tuple[tuple[str, str], ...]  # the name and value of each one that changes code and is not at its default
    processor: Processor  # what to compile for
    cache_dir: str


def current() -> Settings:
    """The settings as they are now."""
    variables = {name for name in os.environ if name.startswith("NUMBA_")} - {"NUMBA_CACHE_DIR"}
    if variables or "numba" in sys.modules or os.path.exists(".numba_config.yaml"):
        from fastforest.jit.compiler import configuration

        return Settings(*configuration.read())
    return Settings((), host(), os.environ.get("NUMBA_CACHE_DIR", ""))


@functools.cache
def first() -> Settings:
    """The settings at the first use of a kernel. They hold for the process, since its kernels call each other."""
    return current()
