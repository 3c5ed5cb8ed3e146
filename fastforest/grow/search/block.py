"""The scratch space of the search: a node's keys for `LANES` features at a time, and the best cut of each."""

import numpy as np

from fastforest.grow.node import HIGHEST_KEY, Limits
from fastforest.grow.search.network import NETWORK_ROWS, Networks
from fastforest.grow.search.sorting import Column
from fastforest.jit.lane_memory import by_position, gather, load, store
from fastforest.jit.lanes import LANES, Lanes, ints, lane_numbers, maximum, minimum, where
from fastforest.jit.pointers import Pointer, ahead
from fastforest.jit.records import FloatLanes, Floats, Int32s, IntLanes, Record, aligned_zeros

MAX_BUCKETS = 1024


def feature_table(entries: np.ndarray) -> np.ndarray:
    """One entry for each feature, with the spare ones that `Block.by_feature` reads past."""
    return np.concatenate([entries, np.zeros(2 * LANES, entries.dtype)])


class Block(Record):
    """Every kind of split comes down to integer keys, one lane a feature. Key 0 stands for a missing value.

    "Rows of lanes" means that element `i * LANES + lane` belongs to item i.
    """

    limits: Limits
    n_features: int
    features: IntLanes
    keys: Int32s  # element `position * stride + lane`
    stride: int  # This is `LANES`, but for the few nodes so large that only some lanes fit. The others hold rubbish.
    n_keys: int
    low: IntLanes  # the lowest key of each lane
    high: IntLanes
    active: int  # a bit for each lane that is to be searched
    lowest_cut: IntLanes  # Cuts after a lower key are skipped, if `is_restricted`.
    is_restricted: bool  # whether anything but the number of rows can forbid a cut
    signs: FloatLanes  # the monotonic constraints
    discounts: FloatLanes  # A lane's score times this is its merit beside other features.
    thresholds: FloatLanes  # of random cuts; NaN for the others
    has_values: bool  # whether random cuts have left `values` in place of keys, to be compared with `thresholds`
    values: Floats  # lane after lane, each filled up with NaN to a whole number of groups of `LANES`
    to_beat: float  # the merit of the best split in earlier blocks
    wants_ceiling: bool  # whether more blocks will follow, which a small node may be able to skip
    ceiling: float  # No way of dividing the node's rows in two scores more than this.

    # These hold the best cut of each lane. A sparse search has an entry for each drawn feature after those.
    best_scores: Floats
    best_keys: Floats
    best_weights: Floats  # on the left
    merits: Floats

    words: Int32s  # rows of lanes: keys with their positions, to be sorted. A histogram marks buckets here.
    promising: Int32s  # a bit for each bucket of one lane
    sums: Floats  # rows of lanes: the criterion's sums on the left of a cut
    cells: Floats  # rows of lanes: the histogram
    n_cells: int
    left_weights: Floats  # rows of lanes, by bucket
    left_rows: Floats
    column: Column
    networks: Networks

    # Cuts from a sorted run of rows wait here until there is one for each lane: see `search.runs`.
    n_staged: int
    staged_owners: Int32s
    staged_keys: Floats
    staged_weights: Floats
    staged_signs: Floats

    def __init__(self, limits: Limits, shape: tuple[int, int], most_cells: int, n_owners: int, n_keys: int) -> None:
        """`most_cells` is the most that the criterion needs for one bucket."""
        n_cuts, n_cells = max(MAX_BUCKETS, NETWORK_ROWS) + LANES, max(8 * MAX_BUCKETS, 5 * most_cells)
        n_rows, n_features = shape
        best_scores, best_keys, best_weights, merits = aligned_zeros(4 * (n_owners + 2 * LANES)).reshape(4, -1)
        staged_keys, staged_weights, staged_signs = aligned_zeros(3 * LANES).reshape(3, -1)
        super().__init__(
            limits=limits,
            n_features=n_features,
            keys=aligned_zeros(max(n_keys, 4 * n_rows) + LANES * LANES & -2, np.int32),  # `partition` borrows these.
            stride=LANES,
            n_keys=n_keys,
            best_scores=best_scores,
            best_keys=best_keys,
            best_weights=best_weights,
            merits=merits,
            words=aligned_zeros(n_cuts * LANES, np.int32),
            promising=aligned_zeros(MAX_BUCKETS // 32 + 2 * LANES, np.int32),
            sums=aligned_zeros(most_cells * LANES),
            cells=aligned_zeros(n_cells * LANES),
            n_cells=n_cells,
            left_weights=aligned_zeros(n_cuts * LANES),
            left_rows=aligned_zeros(n_cuts * LANES),
            column=Column(n_rows),
            networks=Networks(),
            staged_owners=aligned_zeros(LANES, np.int32),
            staged_keys=staged_keys,
            staged_weights=staged_weights,
            staged_signs=staged_signs,
        )

    def by_feature(self, table: Pointer) -> Lanes:
        """Each lane's entry in a `feature_table`. A lane without a feature gets the first."""
        return by_position(table, maximum(self.features, 0), self.n_features)

    def fit_lanes(self, n: int) -> int:
        """Set `stride` to the lanes that there is room for in a node of `n` rows, and return it."""
        self.stride = LANES if n * LANES <= self.n_keys else self.n_keys // n
        return self.stride

    def lane_keys(self, lane: int, start: int) -> Lanes:
        """One lane's keys, for `LANES` positions from `start` on."""
        if self.stride == LANES:  # A constant stride saves half of the instructions.
            return gather(ahead(self.keys, start * LANES + lane), lane_numbers() * LANES)
        return gather(ahead(self.keys, start * self.stride + lane), lane_numbers() * self.stride)

    def values_of(self, lane: int, n: int) -> Pointer:
        return ahead(self.values, lane * (n + LANES - 1 & -LANES))

    def find_range(self, n: int) -> None:
        """Set `low` and `high` from the keys."""
        low, high = ints(HIGHEST_KEY), ints(0)
        for i in range(n):
            keys = load(self.keys, i * self.stride)
            low, high = minimum(low, keys), maximum(high, keys)
        self.low, self.high = low, high

    def replace_key(self, n: int, old: Lanes, new: Lanes) -> None:
        """Replace one key in each lane, and set `low` again."""
        low, old = ints(HIGHEST_KEY), where(lane_numbers() < self.stride, old, -1)
        for i in range(n):
            keys = load(self.keys, i * self.stride)
            keys = where(keys == old, new, keys)
            store(self.keys, i * self.stride, keys)
            low = minimum(low, keys)
        self.low = low
