"""Adds up a node's rows in the buckets of a histogram, which `search.histogram` then searches."""

from typing import Any, NamedTuple

from fastforest.grow.node import Node
from fastforest.grow.search.block import FeatureBlock
from fastforest.jit.decorators import helper
from fastforest.jit.lane_memory import add_at, chosen_first, counted, gather_near, load, reorder, store
from fastforest.jit.lanes import (
    LANES,
    Lanes,
    count_lanes,
    floats,
    ints,
    minimum,
    narrowed,
    where,
)
from fastforest.jit.pointers import Pointer, ahead

ROWS_PER_COPIED_CELL = 4  # With more rows than this, a second copy of the histogram pays for itself.
ROW_MARK = 2.0**-26  # With so many bits for the rows and as many for the weight, a float64 holds both exactly.

# The first few running sums pass from bucket to bucket in registers, since each would wait long for its own store.
Carried = tuple[Lanes, Lanes, Lanes]


class BucketGrid(NamedTuple):
    """A key's bucket is `(key - block.low) >> shift`."""

    lanes: int  # a bit for each lane that has buckets
    shift: Lanes  # the base-2 logarithm of the keys in a bucket
    last: Lanes  # the bucket of the highest key
    n_buckets: int


class Bucket(NamedTuple):
    """The sums and the weights on the left of the two edges of a bucket, or of a run of buckets."""

    sums_before: Pointer
    sums_after: Pointer
    weight_before: Lanes
    weight_after: Lanes


@helper
def sums_before(criterion: Any, block: FeatureBlock, bucket: int) -> Pointer:
    """The histogram starts with an empty bucket, so that the first has sums before it too."""
    return ahead(block.cells, bucket * criterion.cells_per_bucket * LANES)


@helper
def without_marks(weights: Lanes, has_marks: bool) -> Lanes:
    """A histogram's weights without the `ROW_MARK`s of their rows. Adding 2 ** 52 rounds to a whole number."""
    rounder = 2.0**52 * has_marks
    return (weights + rounder) - rounder


@helper
def fill_buckets(criterion: Any, node: Node, block: FeatureBlock, grid: BucketGrid) -> bool:
    """Add each row to its bucket in each lane. Returns whether the weights have marks.

    `min_samples_leaf` needs the rows of each bucket too. Whole weights, as of a bootstrap, leave room to count them in
    the same sums: each row adds `ROW_MARK` to its weight, and the fraction of a sum then tells its rows.
    """
    needs_rows = block.limits.min_leaf_rows > 1
    has_marks = needs_rows & (block.limits.weight_bits > 0) & (node.weight < 0.5 / ROW_MARK)
    # Every other row is added to a second copy, since a sum of floats must wait for the last one in the same cell.
    n_rows = (grid.n_buckets + 1) * criterion.cells_per_bucket
    n_copied = n_rows * ((node.n > ROWS_PER_COPIED_CELL * n_rows) & (2 * n_rows <= block.n_cells))
    n_copied *= criterion.HISTOGRAM_HOLDS_FLOATS
    for row in range(n_rows + n_copied):
        store(block.cells, row * LANES, floats(0.0))
    for output in range(criterion.begin_histogram(node)):
        _add_rows(criterion, node, block, grid, output, ROW_MARK * has_marks, n_copied * LANES)
    for row in range(n_copied):
        store(block.cells, row * LANES, load(block.cells, row * LANES) + load(block.cells, (n_copied + row) * LANES))
    if needs_rows & (not has_marks):
        _count_rows(node, block, grid)
    return has_marks


class _Places(NamedTuple):
    """How a row's keys become cells. The lanes that have buckets come first here, so that the others cost nothing."""

    lanes: Lanes  # the block's lane for each of these
    low: Lanes
    shift: Lanes
    per_bucket: int
    in_bucket: Lanes


@helper
def _places_of(block: FeatureBlock, position: int, places: _Places) -> Lanes:
    keys = gather_near(block.keys, position * block.stride, places.lanes)
    return (keys - places.low >> places.shift) * places.per_bucket + places.in_bucket


@helper
def _add_rows(
    criterion: Any, node: Node, block: FeatureBlock, grid: BucketGrid, output: int, mark: float, second_copy: int
) -> None:
    """Fill the cells of one output. Every other row is added `second_copy` cells further on."""
    lanes, n_lanes, cells = chosen_first(grid.lanes), count_lanes(grid.lanes), sums_before(criterion, block, 1)
    low, shift, weights = reorder(block.low, lanes), reorder(grid.shift, lanes), node.weights
    places = _Places(lanes, low, shift, criterion.cells_per_bucket * LANES, lanes * criterion.CELL_WIDTH)
    even, odd = _places_of(block, 0, places), _places_of(block, 1, places)
    for pair in range(node.n // 2):
        i = 2 * pair
        first = criterion.addition(cells, even, output, i, weights[i] + mark)
        second = criterion.addition(ahead(cells, second_copy), odd, output, i + 1, weights[i + 1] + mark)
        # `add_at` says why the next places are read so early.
        even, odd = _places_of(block, i + 2, places), _places_of(block, i + 3, places)
        add_at(n_lanes, (first, second))
    if node.n % 2:
        add_at(n_lanes, (criterion.addition(cells, even, output, node.n - 1, weights[node.n - 1] + mark),))


@helper
def _count_rows(node: Node, block: FeatureBlock, grid: BucketGrid) -> None:
    """Put the number of rows in each bucket into `block.left_rows`, from its second row of lanes on.

    They are counted as integers, since many rows of one bucket in a run would each wait for a sum of floats.
    """
    for bucket in range(grid.n_buckets + 1):
        store(block.left_rows, bucket * LANES, floats(0.0))
    lanes = chosen_first(grid.lanes)
    places = _Places(lanes, reorder(block.low, lanes), reorder(grid.shift, lanes), LANES, lanes + LANES)
    for i in range(node.n):
        add_at(count_lanes(grid.lanes), ((block.left_rows, _places_of(block, i, places), (1,)),))


@helper
def accumulate_buckets(
    criterion: Any, node: Node, block: FeatureBlock, grid: BucketGrid, has_marks: bool, width: Any
) -> tuple[Lanes, Lanes]:
    """Turn the histogram into running sums.

    Returns the range of the buckets after which a cut leaves enough rows on both sides: the first, and the one past
    the last.
    """
    left_weights = left_rows = n_too_low = n_not_too_high = floats(0.0)
    least, most = float(block.limits.min_leaf_rows), float(node.n - block.limits.min_leaf_rows)
    store(block.left_weights, 0, left_weights)
    store(block.left_rows, 0, left_rows)
    carried = left_weights, left_weights, left_weights
    for bucket in range(grid.n_buckets):
        sums, at = sums_before(criterion, block, bucket + 1), (bucket + 1) * LANES
        before = sums_before(criterion, block, bucket)
        weights, marks, carried = criterion.accumulate(before, sums, carried, has_marks, width)
        left_weights = narrowed(left_weights + weights, width)
        store(block.left_weights, at, left_weights)
        if least > 1:
            n_rows = marks * (1 / ROW_MARK) if has_marks else counted(load(block.left_rows, at))
            left_rows = narrowed(left_rows + n_rows, width)
            store(block.left_rows, at, left_rows)
            n_too_low = narrowed(n_too_low + where(left_rows < least, floats(1.0), 0.0), width)
            n_not_too_high = narrowed(n_not_too_high + where(left_rows <= most, floats(1.0), 0.0), width)
    return ints(n_too_low), minimum(ints(n_not_too_high), grid.last) if least > 1 else grid.last
