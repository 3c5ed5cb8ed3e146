"""Parameters, labels and fitted attributes as JSON, from a closed list of types, so that reading runs no code."""

import datetime as dt
import math
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any, Protocol

import numpy as np

from fastforest.io.storage.errors import is_count, require
from fastforest.tree.checks import lies_in

_DTYPE = re.compile(r"b1|[iu][1248]|f[248]|O|[US][1-9]\d{0,7}|[Mm]8\[([1-9]\d{0,8})?(Y|M|W|D|h|m|[munpfa]?s)\]")
_UNITS = {"U": "u4", "S": "u1", "M": "i8", "m": "i8"}  # the numbers that such arrays are made of
_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}
_MT19937_KEY_LENGTH = 624
# By tag: the type, and the ways to and from JSON. `datetime` comes before `date`, its base.
_SCALARS: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "float": (float, repr, float),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (Decimal, str, Decimal),
    "range": (range, lambda each: [each.start, each.stop, each.step], lambda parts: range(*parts)),
    "datetime": (dt.datetime, dt.datetime.isoformat, dt.datetime.fromisoformat),
    "date": (dt.date, dt.date.isoformat, dt.date.fromisoformat),
    "time": (dt.time, dt.time.isoformat, dt.time.fromisoformat),
    "timedelta": (dt.timedelta, lambda each: [each.days, each.seconds, each.microseconds], lambda p: dt.timedelta(*p)),
}


class ArraySink(Protocol):
    """Stores an array, and returns a reference to it that JSON can hold."""

    def put(self, array: np.ndarray) -> Any: ...


class ArraySource(Protocol):
    """Gives back the array of such a reference."""

    def get(self, reference: Any, dtype: Any) -> np.ndarray: ...


class InlineArrays:
    """Keeps an array's numbers in the JSON itself, where there is no other place for them."""

    def put(self, array: np.ndarray) -> Any:
        return encode(array.ravel().tolist(), self)

    def get(self, reference: Any, dtype: Any) -> np.ndarray:
        return np.fromiter(decode(reference, self), dtype)


class UnsavableType(TypeError):
    """A value of a type that files do not hold. The message is the name of the type."""


def encode(value: Any, sink: ArraySink) -> Any:
    """JSON's own types stand for themselves, and any other becomes `{tag: content}`."""
    kind = type(value)
    if value is None or kind in (bool, int, str) or kind is float and math.isfinite(value):
        return value
    if kind is list:
        return [encode(item, sink) for item in value]
    if kind in _COLLECTIONS.values():
        return {kind.__name__: [encode(item, sink) for item in value]}
    if isinstance(value, Mapping):
        return {"dict": [[encode(key, sink), encode(item, sink)] for key, item in value.items()]}
    if isinstance(value, np.generic):
        return {"scalar": _encode_array(np.asarray(value), sink)}
    if hasattr(kind, "__array__"):
        return {"array": _encode_array(np.asarray(value), sink)}
    if kind is np.random.RandomState and (state := value.get_state(legacy=False))["bit_generator"] == "MT19937":
        twister = state["state"]
        return {"random": [sink.put(twister["key"]), twister["pos"], state["has_gauss"], state["gauss"]]}
    for tag, (base, write, read) in _SCALARS.items():
        # pandas has subclasses of these two, which are kept unless they have nanoseconds.
        is_subclass = base in (dt.datetime, dt.timedelta) and isinstance(value, base)
        if kind is base or is_subclass and read(write(value)) == value:
            return {tag: write(value)}
    raise UnsavableType(kind.__name__)


def decode(form: Any, source: ArraySource) -> Any:
    if isinstance(form, list):
        return [decode(item, source) for item in form]
    if not isinstance(form, dict):
        return form
    ((tag, content),) = form.items()
    if tag in _COLLECTIONS:
        return _COLLECTIONS[tag](decode(content, source))
    if tag == "dict":
        return {decode(key, source): decode(item, source) for key, item in content}
    if tag in ("array", "scalar"):
        array = _decode_array(content, source)
        return array if tag == "array" else array[()]
    if tag == "random":
        return _decode_random_state(content, source)
    return _SCALARS[tag][2](content)


def _encode_array(array: np.ndarray, sink: ArraySink) -> list:
    array = array.astype(object if array.dtype.kind == "T" else array.dtype.newbyteorder("="), copy=False)
    name, flat = array.dtype.str[1:], array.ravel()
    if not _DTYPE.fullmatch(name):
        raise UnsavableType(str(array.dtype))
    items = encode(flat.tolist(), sink) if name == "O" else sink.put(flat.view(_UNITS.get(name[0], name)))
    return [name, list(array.shape), items]


def _decode_array(content: list, source: ArraySource) -> np.ndarray:
    name, shape, items = content
    require(_DTYPE.fullmatch(name) and all(map(is_count, shape)), "an array has an unknown type or shape")
    if name == "O":
        return np.fromiter(decode(items, source), object).reshape(shape)
    units = source.get(items, _UNITS.get(name[0], name))
    require(name[0] != "U" or lies_in(units, 0, 0x110000), "a text is not Unicode")
    return units.view(name).reshape(shape)


def _decode_random_state(content: list, source: ArraySource) -> np.random.RandomState:
    key, position, has_gauss, gauss = source.get(content[0], np.uint32), *content[1:]
    # NumPy trusts the position, and would draw for ever from a key of zeros.
    require(
        len(key) == _MT19937_KEY_LENGTH and key[1:].any() and is_count(position, 0, len(key)), "a random state is wrong"
    )
    random = np.random.RandomState(0)
    random.set_state(("MT19937", key, position, has_gauss, gauss))
    return random
