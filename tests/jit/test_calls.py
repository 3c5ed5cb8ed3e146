"""What a kernel takes from Python, and what it gives back."""

import math
import sys
from typing import NamedTuple

import numpy as np
import pytest

from fastforest.jit.decorators import address_of, kernel


class Pair(NamedTuple):
    values: np.ndarray
    factor: float


@kernel
def weighted_sum(matrix):
    total = 0.0
    for row in range(matrix.shape[0]):
        for column in range(matrix.shape[1]):
            total += matrix[row, column] * (row + 10 * column)
    return total


@kernel
def echo(value):
    return value


@kernel
def scale_first(pair, is_allowed):
    if not is_allowed:
        raise ValueError("not allowed")
    pair.values[0] *= pair.factor


def test_every_layout_and_dtype_of_array_reaches_its_own_code():
    matrix = np.arange(24.0).reshape(4, 6)
    read_only = np.broadcast_to(matrix, matrix.shape)
    forms = [matrix, matrix.T, matrix[::-1, ::2], matrix[:1], matrix.astype("f4"), matrix.astype("i8"), read_only]
    for form in [*forms, matrix.view(np.recarray), *forms]:
        rows, columns = np.indices(form.shape)
        assert weighted_sum(form) == (form * (rows + 10 * columns)).sum()


@pytest.mark.parametrize(
    "value", [True, np.False_, -(2**63), np.int32(-7), np.uint64(2**64 - 1), 0.1, np.float32(0.1), None, (1, (2.5,))]
)
def test_a_number_comes_back_unchanged(value):
    plain = value.item() if isinstance(value, np.generic) else value
    assert echo(value) == plain and type(echo(value)) is type(plain)


@pytest.mark.parametrize(
    "value, error", [(2**63, OverflowError), ("1", TypeError), (np.zeros(1, ">f8"), TypeError), ([1], TypeError)]
)
def test_what_a_kernel_would_misread_is_refused(value, error):
    with pytest.raises(error):
        echo(value)


def test_an_error_in_a_kernel_is_raised_and_no_call_leaks_a_reference():
    pair = Pair(np.ones(1), 2.0)
    scale_first(pair, True)
    counts = [sys.getrefcount(each) for each in (pair, pair.values, pair.values.dtype)]
    for _ in range(10):
        scale_first(pair, True)
        with pytest.raises(ValueError, match="not allowed"):
            scale_first(pair, False)
    assert pair.values[0] == 2**11
    assert counts == [sys.getrefcount(each) for each in (pair, pair.values, pair.values.dtype)]


def test_a_kernel_that_needs_more_than_its_own_code_is_refused():
    large = np.zeros(1_000_000)
    with pytest.raises(RuntimeError, match="global array that is too large"):
        kernel(lambda index: large[index])(0)
    with pytest.raises(RuntimeError, match="calls numba_gamma"):
        kernel(lambda number: math.gamma(number))(1.0)


def test_an_arrays_address_is_that_of_its_first_element():
    array = np.arange(9)[3:]
    assert address_of(array) == array.ctypes.data
