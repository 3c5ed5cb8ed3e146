"""Replacing a file in one step."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` only once it is whole and on the disk. A link's target is replaced."""
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: the folder {target.parent} does not exist.")
    if target.is_dir():
        raise IsADirectoryError(f"Cannot save to {path}, which is a folder: add a file's name.")
    if target.exists() and not target.is_file():
        raise ValueError(f"Cannot save to {path}, which is not a regular file.")
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(f"Cannot save to {path}, which is read-only.")
    temporary = target.with_name(f".fastforest-{secrets.token_hex(8)}.tmp")
    try:
        with temporary.open("xb") as file:
            if target.exists():
                _copy_owner(target, file)
                shutil.copymode(target, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)


def _copy_owner(target: Path, file: BinaryIO) -> None:
    """Give the new file the old one's group and owner, as far as the system lets this user do so."""
    if hasattr(os, "fchown"):  # Windows has none.
        old = target.stat()
        for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
            with suppress(OSError):
                os.fchown(file.fileno(), owner, group)
