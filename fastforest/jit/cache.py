"""Kernels as files, shipped in the package or written to the cache.

Each file is complete in itself, so processes share a folder with no index and no lock. Whatever goes wrong with a file
only means that its kernel is compiled.
"""

import contextlib
import functools
import hashlib
import os
import secrets
import time
from pathlib import Path

from fastforest.jit import settings
from fastforest.jit.sources import SHIPPED

MAX_FOLDER_BYTES = 200 * 2**20  # This holds all the kernels many times over.
_ORPHAN_SECONDS = 3600  # A temporary file of this age has lost its writer.
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def folders() -> list[Path]:
    """The cache's folders. A new entry goes to the first of them that takes it."""
    if chosen := settings.first().cache_dir:
        return [Path(chosen, "fastforest")]
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or os.path.expanduser("~/.cache")
    choices = [Path(__file__).parents[1] / "__pycache__" / "kernels", Path(user_cache, "fastforest")]
    return [folder for folder in choices if folder.is_absolute()]  # "~" stays as it is for a user without a home.


def read(name: str) -> bytes | None:
    """The content of an entry, or None if no folder has it whole."""
    for folder in [SHIPPED, *folders()]:
        path = folder / f"{name}.kernel"
        try:
            stored = path.read_bytes()
        except OSError:
            continue
        checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        if checksum == _checksum(name, content):
            if folder is not SHIPPED:
                with contextlib.suppress(OSError):
                    os.utime(str(path))  # Pruning spares the entries that were used last.
            return content
    return None


def write(name: str, content: bytes) -> None:
    """Publish an entry in one step, or raise the last folder's OSError and leave nothing behind."""
    *preferred, last = folders()
    for folder in preferred:
        with contextlib.suppress(OSError):
            return _write_in(folder, name, content)
    _write_in(last, name, content)


def check_writable() -> Path:
    """The folder that new entries go to. If there is none, raise an OSError that gives the reason for each."""
    reasons = []
    for folder in folders():
        try:
            _write_in(folder, "probe", b"")
            (folder / "probe.kernel").unlink(missing_ok=True)
            return folder
        except OSError as error:
            reasons.append(f"{folder}: {error.strerror}")
    raise OSError("; ".join(reasons))


def _checksum(name: str, content: bytes) -> bytes:
    """The name is part of the sum, so that a sound file under another entry's name is refused too."""
    return hashlib.sha256(name.encode() + content).digest()


def _write_in(folder: Path, name: str, content: bytes) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    _prune_once(folder)
    # `tempfile` would make the file private, but an image is often built by one user and run by another.
    temporary = folder / f"{secrets.token_hex(16)}.partial"
    try:
        temporary.write_bytes(_checksum(name, content) + content)
        temporary.replace(folder / f"{name}.kernel")
    finally:
        temporary.unlink(missing_ok=True)


def prune(folder: Path) -> None:
    """Delete orphaned temporary files, and the least recently used entries beyond the size limit.

    Other processes may be at work here. The worst that a deletion can do to them is to make them compile again.
    """
    entries = []
    for path in folder.iterdir():
        with contextlib.suppress(OSError):
            status = path.stat()
            if path.suffix == ".kernel":
                entries.append((status.st_mtime, status.st_size, path))
            elif path.suffix == ".partial" and time.time() - status.st_mtime > _ORPHAN_SECONDS:
                path.unlink()
    total_bytes = 0
    for _, size, path in sorted(entries, reverse=True):
        total_bytes += size
        if total_bytes > MAX_FOLDER_BYTES:
            with contextlib.suppress(OSError):
                path.unlink()


_prune_once = functools.cache(prune)
