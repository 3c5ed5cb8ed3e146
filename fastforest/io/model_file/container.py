"""The layout of a model file: a fixed prefix, arrays in the narrowest types that hold them, and a JSON index."""

import json
import os
import struct
import zlib
from typing import Any, BinaryIO

import numpy as np

from fastforest.io.storage.errors import UnreadableFile, is_count, require
from fastforest.tree.checks import lies_in

MAGIC = b"\x89FFOREST"
VERSION = 3
_FIELDS = struct.Struct("<8sIQQI")  # magic, version, size of the file, start of the index, checksum of the body
_PREFIX_SIZE = _FIELDS.size + 4  # The fields have their own checksum, which tells a newer file from a damaged one.
_TYPES = {name: np.dtype("<" + name) for name in ("u1", "i1", "u2", "i2", "f2", "u4", "i4", "f4", "u8", "i8", "f8")}
_MIN_TABLE_ITEMS = 64  # With fewer items, a table of distinct values costs more in the index than it saves.


def check_version(version: int) -> None:
    require(is_count(version, 1), "its format version is not a positive number")
    if version > VERSION:
        raise UnreadableFile(
            f"is newer than this fastforest: it has format version {version}, and this release reads up to {VERSION}. "
            "Upgrade to open it"
        )


class Writer:
    """Writes arrays as they come, and then the index that refers to them."""

    def __init__(self, file: BinaryIO) -> None:
        self.file, self.checksum = file, 0
        self._shared: dict[int, tuple[np.ndarray, Any]] = {}  # Holding an array keeps its id from being used again.
        file.write(bytes(_PREFIX_SIZE))

    def put_shared(self, array: np.ndarray) -> Any:
        """`put` for an array that several parts of a model hold. It is written only the first time."""
        if id(array) not in self._shared:
            self._shared[id(array)] = array, self.put(array)
        return self._shared[id(array)][1]

    def put(self, array: np.ndarray) -> Any:
        """Write an array's numbers, flat. Returns the reference to them."""
        name, stored = _narrowest(array := array.ravel())
        if stored.itemsize >= 4 and array.dtype == np.float64 and len(array) >= _MIN_TABLE_ITEMS:
            bits = np.sort(array.view(np.int64))
            n_distinct = np.count_nonzero(bits[1:] != bits[:-1]) + 1
            if (
                n_distinct * stored.itemsize + len(array) * np.min_scalar_type(n_distinct).itemsize
                < 0.8 * stored.nbytes
            ):
                table, codes = np.unique(array.view(np.int64), return_inverse=True)
                return {"table": self.put(table.view(np.float64)), "codes": self.put(codes)}
        return [name, len(array), self._write(stored)]

    def finish(self, index: dict[str, Any]) -> None:
        start = self._write(json.dumps(index, separators=(",", ":"), allow_nan=False).encode())
        fields = _FIELDS.pack(MAGIC, VERSION, self.file.tell(), start, self.checksum)
        self.file.seek(0)
        self.file.write(fields + _checksum(fields))

    def _write(self, content: Any) -> int:
        start, self.checksum = self.file.tell(), zlib.crc32(content, self.checksum)
        self.file.write(content)
        return start


class Reader:
    """Holds a file's bytes, whose size and checksums are right, and hands out copies of its arrays."""

    def __init__(self, file: BinaryIO) -> None:
        size, start, checksum = _read_prefix(file)
        self.body = np.empty(size - _PREFIX_SIZE, np.uint8)
        n_read = file.readinto(self.body)  # type: ignore[attr-defined]
        require(n_read == len(self.body) and zlib.crc32(self.body.data) == checksum, "its checksum is wrong")
        self.end = self.unread = start - _PREFIX_SIZE
        self.index = json.loads(self.body[self.end :].tobytes().decode())
        self._shared: dict[str, np.ndarray] = {}

    def get_shared(self, reference: Any, dtype: Any) -> np.ndarray:
        """`get` for an array that several parts of a model may refer to. They then hold the same one."""
        if (key := repr((reference, dtype))) not in self._shared:
            self._shared[key] = self.get(reference, dtype)
        return self._shared[key]

    def get(self, reference: Any, dtype: Any) -> np.ndarray:
        if not isinstance(reference, dict):
            return self._view(reference, dtype).astype(dtype)
        table, codes = self._view(reference["table"], dtype).astype(dtype), self._view(reference["codes"], np.int64)
        require(lies_in(codes, 0, len(table)), "a code lies outside its table")
        return table.take(codes.astype(np.intp), mode="clip")  # This is the quickest mode.

    def _view(self, reference: Any, dtype: Any) -> np.ndarray:
        name, count, start = reference
        require(is_count(count) and is_count(start, _PREFIX_SIZE), "an array has no proper size or place")
        start, size = start - _PREFIX_SIZE, (count + 7) // 8 if name == "bit" else count * _TYPES[name].itemsize
        # All arrays together may take no more bytes than the file has, so a small file cannot claim much memory.
        self.unread -= size
        require(start + size <= self.end and self.unread >= 0, "an array is larger than the file has room for")
        content = self.body[start : start + size]
        if name == "bit":
            return np.unpackbits(content, count=count, bitorder="little")
        require(np.can_cast(_TYPES[name], dtype), "an array has the wrong type")
        return content.view(_TYPES[name])


def _read_prefix(file: BinaryIO) -> tuple[int, int, int]:
    prefix = file.read(_PREFIX_SIZE)
    if not prefix:
        raise UnreadableFile("is empty")
    if not MAGIC.startswith(prefix[: len(MAGIC)]):
        hint = ", but looks like a pickle" if prefix[0] == 0x80 else ", or its first bytes are damaged"
        raise UnreadableFile(f"is not a fastforest model file{hint}. (A node table needs a name that ends in .csv)")
    if len(prefix) < _PREFIX_SIZE:
        raise UnreadableFile(f"is cut short: it has only {len(prefix)} bytes")
    require(prefix[_FIELDS.size :] == _checksum(prefix[: _FIELDS.size]), "the checksum of its first bytes is wrong")
    _, version, size, start, checksum = _FIELDS.unpack_from(prefix)
    check_version(version)
    found = file.seek(0, os.SEEK_END)
    file.seek(_PREFIX_SIZE)
    if found < size:
        raise UnreadableFile(f"is cut short: it has {found:,} of its {size:,} bytes")
    require(found == size, f"it has {found:,} bytes, and was saved with {size:,}")
    require(_PREFIX_SIZE <= start < size, "its index lies outside it")
    return size, start, checksum


def _checksum(fields: bytes) -> bytes:
    return zlib.crc32(fields).to_bytes(4, "little")


def _narrowest(array: np.ndarray) -> tuple[str, np.ndarray]:
    """The smallest form from which the array comes back bit for bit, and its name."""
    bits = f"u{array.itemsize}"

    def survives(items: np.ndarray, dtype: Any) -> bool:
        with np.errstate(all="ignore"):
            return np.array_equal(items.astype(dtype).astype(array.dtype).view(bits), items.view(bits))

    def holds(dtype: Any) -> bool:
        return survives(array[:256], dtype) and survives(array, dtype)  # Most types fail on the first items.

    if holds(bool):
        return "bit", np.packbits(array.astype(bool), bitorder="little")
    for name, dtype in _TYPES.items():
        is_slow = name == "f2" and array.itemsize > 2  # Half floats are slow to widen.
        if not is_slow and dtype.itemsize < array.itemsize and np.can_cast(dtype, array.dtype) and holds(dtype):
            return name, array.astype(dtype)
    name = f"{array.dtype.kind}{array.itemsize}"
    return name, np.ascontiguousarray(array, _TYPES[name])
