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
        self.start = -(-first_free // self.size) * self.size

    def __get__(self, record: Any, owner: Any = None) -> Any:
        if record is None:
            return self
        if self.name in record._held:
            return record._held[self.name]
        return (record._floats if self.annotation is float else record._words)[self.start]

    def __set__(self, record: Any, value: Any) -> None:
        words, start = record._words, self.start
        if self.annotation is float:
            record._floats[start] = value
        elif self.annotation is int or self.annotation is bool:
            words[start] = int(value)
        else:
            record._held[self.name] = value  # The record keeps alive whatever it points to.
            if isinstance(self.annotation, type):  # The field holds a record.
                words[start] = value._address
            elif isinstance(value, tuple):
                record._held[self] = addresses = np.array([item._address for item in value], np.int64)
                words[start] = address_of(addresses)
            elif value.dtype == self.dtype and value.flags.c_contiguous:
                words[start], words[start + 1] = address_of(value), value.size
            else:
                raise TypeError(f"{self.name} needs a contiguous array of {np.dtype(self.dtype)}.")
