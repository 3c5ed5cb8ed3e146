"""Upper bounds on the squared error that each feature's best cut can remove from a large node, from coarse histograms.

The buckets are the same in every node, so the larger child's histogram is its parent's less the smaller child's. The
sums are integers, so that gives the very bits that adding up its rows would. For that, each target is rounded to a
*grade*, which is a whole number of steps above the tree's lowest target.

The bounds are on the square root of the gain, in steps. That is a norm of the targets, so errors simply add to it.
"""

import math
from typing import Self

import numpy as np

from fastforest.data.ranks.table import Ranks
from fastforest.grow.node import Node
from fastforest.grow.search.block import FeatureBlock, feature_table
from fastforest.grow.search.key_readers import RankTableReader
from fastforest.jit.decorators import helper, wide_helper
from fastforest.jit.lane_memory import add_at, load, store
from fastforest.jit.lanes import (
    LANES,
    Lanes,
    floats,
    lane_bits,
    lane_numbers,
    largest,
    maximum,
    minimum,
    pick,
    smallest,
    square_root,
    unzip,
    where,
)
from fastforest.jit.pointers import Pointer, ahead, bit_length
from fastforest.jit.records import Floats, Int32s, Int64s, Record, aligned_empty, aligned_zeros

BUCKET_BITS = 6
N_BUCKETS = 1 + (1 << BUCKET_BITS)  # The first is for missing values.
# A cell is two integers. One has its rows' weight in the high bits and their sum in the low; the other, their squares.
BUCKET_SIZE = 2 * LANES
GROUP_SIZE = N_BUCKETS * BUCKET_SIZE  # the histogram of `LANES` features
MAX_DEPTH = 40  # A histogram is kept for each depth of the path to the current node.
_MIN_GRADE_BITS, _MAX_GRADE_BITS = 8, 20  # Fewer would give useless bounds, and more would round the squares too much.
_SAMPLED_ONE_IN = 16
_BATCH_ROWS = 256  # So many rows stay in the first-level cache while all their features are read.


class GainBounds(Record):
    """Bounds the gains of the nodes of a tree that grows depth first, and that has whole weights and one output."""

    reader: RankTableReader
    n_features: int
    n_groups: int
    shifts: Int32s  # by feature: the base-2 logarithm of the keys in a bucket
    n_levels: Int32s
    lowest_keys: Int32s

    # These are the arrays of the workspace, since a node may have to add up the rows of its sibling.
    rows: Int32s
    weights: Floats
    targets: Floats
    batch: Node
    amounts: Int64s  # for each row of the batch: what it adds to a cell

    # These are set for each tree.
    lowest_target: float
    steps_per_unit: float
    sum_bits: int

    # These describe the last node of each depth. Its size is 0 if it is no child of the last node above it.
    histograms: Int64s
    starts: Int64s
    sizes: Int64s

    bounds: Floats  # by feature
    reached: float  # Some cut between two buckets gains this much, though a limit on the leaves may forbid it.

    def __init__(self, reader: RankTableReader, ranks: Ranks, n_levels: np.ndarray, max_depth: int) -> None:
        n_groups = -(-len(n_levels) // LANES)
        shifts = np.maximum(np.frexp(np.maximum(ranks.highest - 1, 0))[1] - BUCKET_BITS, 0)
        super().__init__(
            reader=reader,
            n_features=len(n_levels),
            n_groups=n_groups,
            shifts=feature_table(shifts.astype(np.int32)),
            n_levels=feature_table(n_levels),
            lowest_keys=feature_table(ranks.rank_offsets),
            batch=Node(),
            amounts=aligned_zeros(2 * _BATCH_ROWS + 2, np.int64),
            histograms=aligned_empty(min(max_depth, MAX_DEPTH) * n_groups * GROUP_SIZE, np.int64),
            starts=aligned_zeros(MAX_DEPTH + 1, np.int64),
            sizes=aligned_zeros(MAX_DEPTH + 1, np.int64),
            bounds=aligned_zeros(n_groups * LANES),
        )

    def take_over(self, other: Self) -> None:
        """Prepare for nodes of another thread's tree, whose ancestors have no histograms here."""
        self.fill(lowest_target=other.lowest_target, steps_per_unit=other.steps_per_unit, sum_bits=other.sum_bits)
        self.sizes[:] = 0

    def begin_tree(self, root: Node) -> bool:
        """Choose the grades. Returns whether the tree's weight and targets allow any."""
        lowest, highest = floats(math.inf), floats(-math.inf)
        for group in range((root.n + LANES - 1) // LANES):
            is_row = lane_numbers() < root.n - group * LANES
            targets = where(is_row, load(root.targets, group * LANES), root.targets[0])
            lowest, highest = minimum(lowest, targets), maximum(highest, targets)
        span, weight_bits = largest(highest) - smallest(lowest), bit_length(int(min(root.weight, 2.0**40)))
        grade_bits = min(63 - 2 * weight_bits, (63 - weight_bits) // 2, _MAX_GRADE_BITS)
        if (grade_bits < _MIN_GRADE_BITS) | (not 1e-100 < span < 1e100):
            return False
        self.lowest_target, self.steps_per_unit = smallest(lowest), ((1 << grade_bits) - 1) / span
        self.sum_bits = grade_bits + weight_bits
        return True

    def in_steps(self, gain: float) -> float:
        """A decrease of weight times impurity, in the unit of `bounds`."""
        return math.sqrt(max(gain, 0.0)) * self.steps_per_unit

    def bound_features(self, node: Node, block: FeatureBlock) -> None:
        """Set `bounds` and `reached`. All of the node's ancestors that grew on this thread must have had this done."""
        depth, size = node.depth, self.n_groups * GROUP_SIZE
        cells, n_parent = ahead(self.histograms, depth * size), self.sizes[depth - 1] if depth else 0
        knows_sibling = (n_parent > 0) & (self.sizes[depth] > 0)
        subtracts = knows_sibling | (0 < n_parent < 2 * node.n)
        if not knows_sibling:
            start, n = node.start, node.n
            if subtracts:
                start, n = self.starts[depth - 1] + n * (start == self.starts[depth - 1]), n_parent - n
            self._add_rows(block, cells, start, n, _BATCH_ROWS)
        for at in range(0, size * subtracts, LANES):
            store(cells, at, load(self.histograms, (depth - 1) * size + at) - load(cells, at))
        self.starts[depth], self.sizes[depth], self.sizes[depth + 1] = node.start, node.n, 0
        self._set_bounds(cells)

    def estimate_bounds(self, root: Node, block: FeatureBlock) -> None:
        """`bound_features` for a sample of the root's rows, which shows at little cost whether bounds would pay."""
        self._add_rows(block, self.histograms, 0, root.n, _SAMPLED_ONE_IN * _BATCH_ROWS)
        self._set_bounds(self.histograms)

    def _set_bounds(self, cells: Pointer) -> None:
        self.reached = 0.0
        for group in range(self.n_groups):
            bounds, reached = self._bound_group(ahead(cells, group * GROUP_SIZE), group * LANES)
            store(self.bounds, group * LANES, bounds)
            self.reached = max(self.reached, largest(reached))

    def _add_rows(self, block: FeatureBlock, cells: Pointer, start: int, n: int, step: int) -> None:
        """Make `cells` the histogram of the `n` rows from position `start` on. A batch starts at every `step` rows."""
        for at in range(self.n_groups * GROUP_SIZE):
            cells[at] = 0
        batch, stop, block.stride = self.batch, start + n, LANES
        for first in range(start, stop, step):
            batch.rows, batch.n = ahead(self.rows, first), min(_BATCH_ROWS, stop - first)
            _find_amounts(self, ahead(self.weights, first), ahead(self.targets, first), batch.n)
            n_later = (stop - first - step) * (n > self.reader.cached_rows)
            for group in range(self.n_groups):
                n_lanes, shifts = min(LANES, self.n_features - group * LANES), load(self.shifts, group * LANES)
                block.features = minimum(lane_numbers(), n_lanes - 1) + group * LANES
                self.reader.read_keys(batch, block, n_lanes)
                self._add_batch(ahead(cells, group * GROUP_SIZE), block.keys, shifts, n_lanes, step, n_later)
                n_later = 0

    def _add_batch(self, cells: Pointer, keys: Pointer, shifts: Lanes, n_lanes: int, step: int, n_later: int) -> None:
        """Add up the batch, and meanwhile fetch the ranks of up to `n_later` rows of the next."""
        coming, after, amounts = _cells_of(keys, 0, shifts), _cells_of(keys, 1, shifts), self.amounts
        for i in range(self.batch.n):  # `add_at` says why the keys are read two rows ahead.
            if i < n_later:
                self.reader.prefetch_row(self.batch.rows[i + step])
            places, coming, after = coming, after, _cells_of(keys, i + 2, shifts)
            add_at(n_lanes, ((cells, places, (amounts[2 * i], amounts[2 * i + 1])),))

    def _bound_group(self, cells: Pointer, first: int) -> tuple[Lanes, Lanes]:
        """The bounds of `LANES` features, and the gains of their best cuts between two buckets."""
        is_coarse, has_levels = load(self.shifts, first) > 0, load(self.n_levels, first) > 0
        is_incomplete = (load(self.lowest_keys, first) == 0) & (lane_numbers() < self.n_features - first)
        total = load(cells, 0) & 0
        for at in range(0, GROUP_SIZE, BUCKET_SIZE):
            total += unzip(load(cells, at), load(cells, at + LANES))[0]
        weight = float(pick(total, 0) >> self.sum_bits)
        mean, bounds, reached = floats(total & (1 << self.sum_bits) - 1) / weight, floats(0.0), floats(0.0)
        for first_bucket in range(1 + (lane_bits(is_incomplete) != 0)):  # Missing values go left, and then right.
            inside, between = self._bound_cuts(cells, first_bucket, weight, mean)
            bounds, reached = maximum(bounds, where(is_coarse, inside, between)), maximum(reached, between)
        if lane_bits(has_levels):
            bounds = where(has_levels, where(is_coarse, math.inf, self._bound_subsets(cells, mean)), bounds)
        # No grade is further than half a step from its target, and the other half is for the rounding of floats.
        error = math.sqrt(weight)
        return bounds + error, where(has_levels, 0.0, reached) - error

    def _bound_cuts(self, cells: Pointer, first_bucket: int, weight: float, mean: Lanes) -> tuple[Lanes, Lanes]:
        """The bound of all cuts, and the gain of the best between two buckets. Earlier buckets go right.

        If all of a bucket's rows had its mean, no cut inside it would beat both of its edges. Their spread adds at most
        itself to that, and less if the bucket is light beside both sides of the cut.
        """
        left_weight = excess = gain = product = inside = between = floats(0.0)
        for bucket in range(first_bucket, N_BUCKETS):
            weights, sums, squares = self._read_bucket(cells, bucket)
            left_weight, excess = left_weight + weights, excess + (sums - weights * mean)
            gain_before, product_before, product = gain, product, left_weight * (weight - left_weight)
            gain = square_root(excess * excess * weight / maximum(product, 1.0))
            divisor = maximum(maximum(weights * weight, 4.0 * minimum(product_before, product)), 1.0)
            spread = square_root(maximum(weights * squares - sums * sums, 0.0) * weight / divisor)
            inside, between = maximum(inside, maximum(gain_before, gain) + spread), maximum(between, gain)
        return inside, between

    def _bound_subsets(self, cells: Pointer, mean: Lanes) -> Lanes:
        """No division of the buckets in two gains more than setting all of them apart."""
        gain = floats(0.0)
        for bucket in range(N_BUCKETS):
            weights, sums, _ = self._read_bucket(cells, bucket)
            excess = sums - weights * mean
            gain += excess * excess / maximum(weights, 1.0)
        return square_root(gain)

    def _read_bucket(self, cells: Pointer, bucket: int) -> tuple[Lanes, Lanes, Lanes]:
        """Its weight, and the weighted sums of its grades and of their squares."""
        packed, squares = unzip(load(cells, bucket * BUCKET_SIZE), load(cells, bucket * BUCKET_SIZE + LANES))
        return floats(packed >> self.sum_bits), floats(packed & (1 << self.sum_bits) - 1), floats(squares)


@helper
def _cells_of(keys: Pointer, position: int, shifts: Lanes) -> Lanes:
    """Rounding up leaves the first bucket to key 0."""
    return (load(keys, position * LANES) + ((1 << shifts) - 1) >> shifts) * BUCKET_SIZE + lane_numbers() * 2


@wide_helper
def _find_amounts(gains: GainBounds, weights: Pointer, targets: Pointer, n: int) -> None:
    amounts = gains.amounts
    for i in range(n):
        grade = np.int64(np.int32((targets[i] - gains.lowest_target) * gains.steps_per_unit + 0.5))
        weight = np.int64(np.int32(weights[i]))
        amounts[2 * i], amounts[2 * i + 1] = (weight << gains.sum_bits) + weight * grade, weight * grade * grade
