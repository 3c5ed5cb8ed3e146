"""The scratch space of the search: a node's keys for `LANES` features at a time, and the best cut of each."""

import math

import numpy as np

from fastforest.grow.node import HIGHEST_KEY, GrowthLimits
from fastforest.grow.search.sorting import SortBuffer
from fastforest.grow.search.sorting_network import NETWORK_ROWS, SortingNetworks
from fastforest.jit.decorators import helper
from fastforest.jit.lane_memory import by_position, fenced, load, load_lane, reorder, store
from fastforest.jit.lanes import ALL_LANES, HALF_LANES, LANES, Lanes, ints, lane_numbers, maximum, minimum, where
from fastforest.jit.pointers import Pointer
from fastforest.jit.records import FloatLanes, Floats, Int32s, IntLanes, Record, aligned_empty, aligned_zeros
from fastforest.jit.row_vectors import RowVector, for_each_row, halves, load_vector, vector_lanes

CACHED_BUCKETS = 1024  # A histogram of so many buckets stays in a core's own cache.
CELLS_PER_BUCKET = 8  # A criterion that needs more gets fewer buckets.
HALF = LANES // 2


@helper
def max_buckets(n: int) -> int:
    """The most buckets for a node of `n` rows.

    In a column of noise, the sums on the left of a cut stray by about the square root of `n`. If a bucket held more
    rows than that, its bound would rule nothing out, and nearly all rows would have to be sorted.
    """
    return max(int(8 * math.sqrt(n)), CACHED_BUCKETS)


def feature_table(entries: np.ndarray) -> np.ndarray:
    """One entry for each feature, with the spare ones that `FeatureBlock.by_feature` reads past."""
    return np.concatenate([entries, np.zeros(2 * LANES, entries.dtype)])


class FeatureBlock(Record):
    """Up to `LANES` drawn features of one node, one in each lane of a vector, with the buffers to search them.

    Every kind of split comes down to integer keys. Key 0 stands for a missing value. An array holds "rows of lanes" if
    its element `i * LANES + lane` belongs to item i.
    """

    limits: GrowthLimits
    n_features: int
    features: IntLanes  # the feature in each lane
    keys: Int32s  # element `position * stride + lane`
    stride: int  # `LANES`, or `HALF` where a vector holds two rows. The other lanes are then undefined.
    may_halve: bool  # whether the keys come from a reader that heeds `stride`
    n_keys: int  # Only so many `keys` are used, unless a node needs more even for `HALF` the lanes.
    low: IntLanes  # the lowest key of each lane
    high: IntLanes  # the highest key of each lane
    active: int  # a bit for each lane that is to be searched
    lowest_cut: IntLanes  # Cuts after a lower key are skipped, if `is_restricted`.
    is_restricted: bool  # whether anything but the number of rows can forbid a cut
    signs: FloatLanes  # the monotonic constraints
    discounts: FloatLanes  # A lane's score times this is its adjusted gain, by which features are compared.
    thresholds: FloatLanes  # the thresholds of random cuts; NaN in the other lanes
    to_beat: float  # the adjusted gain of the best split in this node's earlier blocks
    needs_score_bound: bool  # whether more blocks will follow, which a small node may skip if it knows `score_bound`
    score_bound: float  # No way of dividing the node's rows in two scores more than this.

    # These hold the best cut of each lane. A sparse search has an entry for each drawn feature after those.
    best_scores: Floats
    best_keys: Floats
    best_weights: Floats  # the weight on the left of the cut
    adjusted_gains: Floats

    words: Int32s  # rows of lanes: keys packed with their positions, to be sorted. A histogram marks buckets here.
    listed: Int32s  # the buckets that are to be looked at
    promising: Int32s  # for one lane: a bit for each bucket that could hold a better cut
    sums: Floats  # rows of lanes: the criterion's sums on the left of a cut
    cells: Floats  # rows of lanes: the histogram
    n_cells: int  # the rows of lanes in `cells` that any node may use; one with more than `CACHED_BUCKETS` has more
    left_weights: Floats  # rows of lanes: the weight before each bucket
    left_rows: Floats  # rows of lanes: the number of rows before each bucket
    column: SortBuffer
    networks: SortingNetworks

    # Cuts from a sorted run of rows wait here until there is one for each lane: see `search.runs`.
    n_staged: int
    staged_slots: Int32s  # the index in `best_scores` that each staged cut competes for
    staged_keys: Floats
    staged_weights: Floats
    staged_signs: Floats

    def __init__(self, limits: GrowthLimits, shape: tuple[int, int], max_cells: int, n_slots: int, n_keys: int) -> None:
        """`max_cells` is the criterion's need for one bucket, and `n_slots` the columns of a sparse search."""
        n_rows, n_features = shape
        n_cuts = max(max_buckets(n_rows), NETWORK_ROWS) + LANES
        n_cells = max(CELLS_PER_BUCKET * CACHED_BUCKETS, 5 * max_cells)
        best_scores, best_keys, best_weights, adjusted_gains = aligned_zeros(4 * (n_slots + 2 * LANES)).reshape(4, -1)
        staged_keys, staged_weights, staged_signs = aligned_zeros(3 * LANES).reshape(3, -1)
        super().__init__(
            limits=limits,
            n_features=n_features,
            keys=aligned_empty(max(n_keys, HALF * n_rows) + LANES * LANES & -2, np.int32),  # `partition` reuses these.
            stride=LANES,
            n_keys=n_keys,
            best_scores=best_scores,
            best_keys=best_keys,
            best_weights=best_weights,
            adjusted_gains=adjusted_gains,
            words=aligned_empty(n_cuts * LANES, np.int32),
            listed=aligned_zeros(n_cuts, np.int32),
            promising=aligned_zeros(n_cuts // 32 + 2 * LANES, np.int32),
            sums=aligned_zeros(max_cells * LANES),
            cells=aligned_empty(max(n_cells, CELLS_PER_BUCKET * max_buckets(n_rows)) * LANES),
            n_cells=n_cells,
            left_weights=aligned_empty(n_cuts * LANES),
            left_rows=aligned_empty(n_cuts * LANES),
            column=SortBuffer(n_rows),
            networks=SortingNetworks(),
            staged_slots=aligned_zeros(LANES, np.int32),
            staged_keys=staged_keys,
            staged_weights=staged_weights,
            staged_signs=staged_signs,
        )

    def by_feature(self, table: Pointer) -> Lanes:
        """Each lane's entry in a `feature_table`. A lane without a feature gets the first."""
        return by_position(table, maximum(self.features, 0), self.n_features)

    def uses_half(self) -> bool:
        """Whether only the first half of the lanes is active, as it mostly is for a classifier of under 25 columns."""
        return self.active >> HALF == 0

    def fit_lanes(self, n: int, wanted: int) -> int:
        """Set `stride` for a node of `n` rows and so many features, and return it.

        With half the lanes, the keys take half the cache. The few largest nodes have no room for more.
        """
        is_halved = self.may_halve & (n > NETWORK_ROWS) & ((wanted <= HALF) | (n * LANES > self.n_keys))
        self.stride = HALF if is_halved else LANES
        return self.stride

    def set_range(self, low: RowVector, high: RowVector) -> None:
        """Set `low` and `high` from the minimum and maximum of all vectors of keys."""
        low, high, other_row = minimum(*halves(low)), maximum(*halves(high)), lane_numbers() ^ self.stride
        self.low, self.high = minimum(low, reorder(low, other_row)), maximum(high, reorder(high, other_row))

    def repeat_last_row(self, n: int) -> None:
        """Fill up the last row vector of `n` rows with copies of the last row, so that a pass can take it whole."""
        stride = self.stride
        store(self.keys, n * stride, for_each_row(load(self.keys, (n - 1) * stride), stride))

    def lane_keys(self, lane: int, start: int) -> Lanes:
        """One lane's keys, for `LANES` positions from `start` on."""
        if self.stride == LANES:
            return load_lane(self.keys, start * LANES + lane, ALL_LANES)
        return load_lane(self.keys, start * HALF + lane, HALF_LANES)

    def find_range(self, n: int) -> None:
        """Set `low` and `high` from the keys."""
        self.repeat_last_row(n)
        low = high = load_vector(self.keys, 0)
        for at in range(0, n * self.stride, vector_lanes()):
            keys = load_vector(self.keys, at)
            low, high = minimum(low, keys), maximum(high, keys)
        self.set_range(low, high)

    def replace_key(self, n: int, old: Lanes, new: Lanes) -> None:
        """Replace one key in each lane, and set `low` again."""
        self.repeat_last_row(n)
        olds, news = for_each_row(old, self.stride), for_each_row(new, self.stride)
        low, high = for_each_row(ints(HIGHEST_KEY), LANES), self.high
        for at in range(0, n * self.stride, vector_lanes()):
            keys = load_vector(self.keys, at)
            keys = where(keys == olds, news, keys)
            store(self.keys, at, fenced(keys))
            low = minimum(low, keys)
        self.set_range(low, low)
        self.high = high
