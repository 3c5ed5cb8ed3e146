"""The moves of lanes that differ from one processor to the next, against NumPy's."""

import numpy as np
import pytest

from fastforest.jit.decorators import kernel
from fastforest.jit.lane_memory import gather_near, load, reorder, store, store_where
from fastforest.jit.lanes import LANES
from fastforest.jit.pointers import bare

pytestmark = pytest.mark.parametrize("dtype", [np.int32, np.float64])
SIZE = 256 * LANES


def random_bits(dtype, seed):
    """Some of these are NaN when they are read as floats, and must keep their bits too."""
    values = np.frombuffer(np.random.default_rng(seed).bytes(SIZE * np.dtype(dtype).itemsize), dtype).copy()
    values.view(np.int32)[::7] |= 0x7FF00000
    return values


@kernel
def reorder_groups(values, subscripts, from_registers, from_memory):
    for start in range(0, len(values), LANES):
        store(from_registers, start, reorder(load(values, start), load(subscripts, start)))
        store(from_memory, start, gather_near(values, start, load(subscripts, start)))


@kernel
def store_chosen(target, chosen, values):
    for start in range(0, len(values), LANES):
        store_where(bare(target), start, load(chosen, start) != 0, load(values, start))


def test_lanes_are_reordered_by_their_subscripts_modulo_the_lanes(dtype):
    values, subscripts = random_bits(dtype, 0), np.random.default_rng(1).integers(-40, 40, SIZE, np.int32)
    from_registers, from_memory = np.empty((2, SIZE), dtype)
    reorder_groups(values, subscripts, from_registers, from_memory)
    expected = values[np.arange(SIZE) // LANES * LANES + subscripts % LANES]
    assert from_registers.tobytes() == from_memory.tobytes() == expected.tobytes()


def test_only_the_lanes_of_the_mask_are_stored(dtype):
    target, values = random_bits(dtype, 0), random_bits(dtype, 1)
    chosen = np.unpackbits(np.arange(256, dtype=np.uint8)).astype(np.int32)
    expected = np.where(chosen, values, target)
    store_chosen(target, chosen, values)
    assert target.tobytes() == expected.tobytes()
