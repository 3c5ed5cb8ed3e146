"""The moves of lanes that differ from one processor to the next, against NumPy's."""

import numpy as np
import pytest

from fastforest.jit.decorators import kernel
from fastforest.jit.lane_memory import (
    gather_near,
    load,
    load_columns,
    load_lane,
    reorder,
    store,
    store_apart,
    store_where,
)
from fastforest.jit.lanes import ALL_LANES, HALF_LANES, LANES, narrowed
from fastforest.jit.pointers import ahead, bare
from fastforest.jit.row_vectors import can_gather_bytes, gather_bytes, vector_lanes

SIZE = 256 * LANES


@pytest.fixture(params=[np.int32, np.float64])
def dtype(request):
    return request.param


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


@kernel
def part_groups(values, chosen, others):
    for bits in range(256):
        start = bits * LANES
        store_apart(load(values, start), bits, ahead(bare(chosen), start), ahead(bare(others), start))


def test_lanes_are_stored_apart_in_their_order(dtype):
    values, (chosen, others) = random_bits(dtype, 0), np.empty((2, SIZE), dtype)
    part_groups(values, chosen, others)
    for bits, groups in enumerate(zip(*(each.reshape(-1, LANES) for each in (values, chosen, others)), strict=True)):
        is_chosen = bits >> np.arange(LANES) & 1 == 1
        for wanted, found in ((groups[0][is_chosen], groups[1]), (groups[0][~is_chosen], groups[2])):
            assert found[: len(wanted)].tobytes() == wanted.tobytes()


@kernel
def copy_lanes(values, lane, found):
    store(found, 0, narrowed(load_lane(values, lane, ALL_LANES), ALL_LANES))
    store(found, LANES, narrowed(load_lane(values, lane, ALL_LANES), HALF_LANES))
    store(found, 2 * LANES, load_lane(values, lane, HALF_LANES))


@pytest.mark.parametrize("lane", range(LANES))
def test_one_lane_is_loaded_from_successive_rows_and_narrowed(lane):
    values, found = np.arange(1, 73, dtype=np.int32), np.empty((3, LANES), np.int32)
    copy_lanes(values, lane, found.ravel())
    whole = values[lane::LANES][:LANES].tolist()
    assert found.tolist() == [whole, [*whole[:4], 0, 0, 0, 0], values[lane::4][:LANES].tolist()]


@kernel
def copy_columns(values, starts, found):
    for number, column in enumerate(load_columns(values, load(starts, 0))):
        store(found, number * LANES, column)


def test_columns_are_loaded_from_rows_anywhere():
    values, starts = random_bits(np.int32, 0), np.random.default_rng(0).integers(SIZE - LANES, size=LANES, dtype="i4")
    copy_columns(values, starts, found := np.empty(LANES * LANES, np.int32))
    assert found.tolist() == values[starts + np.arange(LANES)[:, None]].ravel().tolist()


@kernel
def gather_words(source, rows, start, subscripts, whole, halved):
    store(whole, 0, gather_bytes(source, rows, start, load(subscripts, 0), ALL_LANES))
    store(halved, 0, gather_bytes(source, rows, start, load(subscripts, 0), HALF_LANES))
    return vector_lanes() * can_gather_bytes()


@pytest.mark.parametrize("start", [0, 5, 16, 80])
def test_words_are_gathered_from_sixteen_bytes_of_each_row_with_zeros_around_them(start):
    source, windows = np.random.default_rng(0).integers(1, 256, 512, np.uint8), np.zeros((4, 128), np.uint8)
    rows, found = (7, 300, 0, 101), np.empty((2, 2 * LANES), np.int32)
    windows[:, start : start + 16] = [source[row + start : row + start + 16] for row in rows]
    for subscripts in np.arange(96, dtype=np.int32).reshape(-1, LANES):
        if not (n_lanes := gather_words(source, rows, start, subscripts, *found)):
            pytest.skip("this processor cannot shuffle bytes")
        for vector, stride in zip(found, (LANES, LANES // 2), strict=True):
            expected = windows[: n_lanes // stride, subscripts[:stride, None] + np.arange(4)]
            assert vector[:n_lanes].tobytes() == expected.tobytes()
