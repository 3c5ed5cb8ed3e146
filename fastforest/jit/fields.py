"""Where a field lies in a record's memory, and how Python reads and writes it."""

from typing import Annotated, Any, NamedTuple, get_origin

import numpy as np

from fastforest.jit.abi import address_of
from fastforest.jit.lanes import LANES


class LanesOf(NamedTuple):
    """Marks a field that holds a vector of `LANES` numbers, and not an array."""

    element: type


class Field:
    """Some of a record's 64-bit words. An array takes two: its address and its length."""

    def __init__(self, name: str, annotation: Any, first_free: int) -> None:
        self.name, self.annotation = name, annotation
        self.dtype = annotation.__metadata__[0] if get_origin(annotation) is Annotated else None
        if isinstance(self.dtype, LanesOf):
            self.size = LANES * np.dtype(self.dtype.element).itemsize // 8
        else:
            self.size = 1 if self.dtype is None else 2
        if isinstance(self.dtype, type):  # An array's dtype compares far more quickly with a dtype than with a class.
            self.dtype = np.dtype(self.dtype)
        self.start = -(-first_free // self.size) * self.size

    def __get__(self, record: Any, owner: Any = None) -> Any:
        if record is None:
            return self
        if self.name in record._held:
            return record._held[self.name]
        return (record._floats if self.annotation is float else record._words)[self.start]

    def __set__(self, record: Any, value: Any) -> None:
        words, start, annotation = record._words, self.start, self.annotation
        if self.dtype is not None:  # Most fields hold arrays, and a fit sets over a hundred.
            if value.dtype != self.dtype or not value.flags.c_contiguous:
                raise TypeError(f"{self.name} needs a contiguous array of {self.dtype}.")
            record._held[self.name] = value  # The record keeps alive whatever it points to.
            words[start], words[start + 1] = address_of(value), value.size
        elif annotation is int or annotation is bool:
            words[start] = int(value)
        elif annotation is float:
            record._floats[start] = value
        elif isinstance(value, tuple):
            addresses = np.array([item._address for item in value], np.int64)
            record._held[self.name], record._held[self], words[start] = value, addresses, address_of(addresses)
        else:  # The field holds a record.
            record._held[self.name], words[start] = value, value._address
