"""Refuses a result that the machine cannot hold, before it is allocated."""

import os
from contextlib import suppress
from pathlib import Path

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def check_memory(n_bytes: int, subject: str, advice: str) -> None:
    """Raise if a result would take over half of the memory, which leaves too little to do anything with it.

    Linux and macOS grant such an array, and kill the process while it is filled. Windows refuses it by itself.
    """
    if not hasattr(os, "sysconf"):
        return
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with suppress(OSError, ValueError):  # Without a limit, the file is missing or says "max".
        total = min(total, int(_CONTAINER_LIMIT.read_text(encoding="ascii")))
    if 2 * n_bytes > total:
        raise ValueError(
            f"{subject} would take {n_bytes / 1e9:,.1f} GB, and the limit is half of the {total / 1e9:,.1f} GB of "
            f"memory here. {advice}"
        )
