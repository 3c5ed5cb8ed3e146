"""Criteria that score a cut by sums over its left side, and so can use the one fast search.

Each row adds an amount to some channels: its weight to its class, or its weighted residual to its output. A channel's
excess is its sum on the left, less what a left side of that weight would hold if the cut told nothing. A score is a
function of the excesses and the left weight that is convex, so the range of the excesses in a bucket bounds it there.

`ClassSums` and `ResidualSums` keep the sums. A criterion adds two methods to one of them:

    score(node, sums, left_weights)     the score of a cut in each lane
    may_beat(node, bucket, to_beat)     whether a cut inside the bucket could score that much
"""

from typing import ClassVar

from fastforest.grow.criteria.base import Criterion
from fastforest.grow.node import ROUNDING, Node
from fastforest.grow.search.buckets import Bucket
from fastforest.grow.search.lanes import search_lanes
from fastforest.grow.search.runs import search_runs
from fastforest.jit.lane_memory import load, store
from fastforest.jit.lanes import LANES, Lanes, floats, maximum, minimum
from fastforest.jit.pointers import Pointer
from fastforest.jit.records import Floats


class SumsCriterion(Criterion):
    """The base of `ClassSums` and `ResidualSums`.

    The `sums` that its methods take are `cells_per_bucket` vectors of `LANES` numbers, called rows of lanes. A
    channel's sum is in row `row_of(channel)`.

    `search.buckets` fills a histogram through two methods:

        begin_histogram(node)                               prepare for it, and return the number of outputs to add up
        addition(cells, places, output, position, weight)   what `add_at` adds for one row
    """

    ROWS_PER_BUCKET: ClassVar = 2  # The more a score costs, the fewer buckets pay off.
    HISTOGRAM_HOLDS_FLOATS: ClassVar = True
    CELL_WIDTH: ClassVar[int]  # the numbers that a row adds to its bucket, which lie side by side

    n_channels: int
    channel_shift: int  # the base-2 logarithm of the rows of lanes that each channel takes
    cells_per_bucket: int
    rates: Floats  # by row of the sums: the node's total over its weight
    unit: float  # An excess of 1 in the first channel raises the left side's weight times its value by this much.
    row_norm: float  # the most that a row of weight 1 can move the vector of excesses, squared

    search = search_lanes
    search_runs = search_runs

    def row_of(self, channel: int) -> int:
        return channel << self.channel_shift

    def clear(self, sums: Pointer) -> None:
        for channel in range(self.n_channels):
            store(sums, self.row_of(channel) * LANES, floats(0.0))

    def excess(self, sums: Pointer, row: int, left_weights: Lanes) -> Lanes:
        return load(sums, row * LANES) - left_weights * self.rates[row]

    def squares_score(self, node: Node, sums: Pointer, left_weights: Lanes) -> Lanes:
        """The decrease of squared error, over the node's weight. Gini impurity is that of the classes' indicators."""
        squares = floats(0.0)
        for channel in range(self.n_channels):
            excess = self.excess(sums, self.row_of(channel), left_weights)
            squares += excess * excess
        least = max(node.weight * node.weight * ROUNDING, 1e-300)
        return squares / maximum(left_weights * (node.weight - left_weights), least)

    def squares_may_beat(self, node: Node, bucket: Bucket, to_beat: Lanes) -> Lanes:
        """A cut whose lighter side weighs u scores at most squares / (u * (weight - u)), which falls as u grows.

        It also scores at most row_norm * u / (weight - u), which is below `to_beat` for every u under `too_light`.
        """
        squares = floats(0.0)
        for channel in range(self.n_channels):
            lowest, highest = self.excess_range(bucket, self.row_of(channel))  # type: ignore[attr-defined]
            farthest = maximum(highest, 0.0 - lowest)
            squares += farthest * farthest
        too_light = to_beat * node.weight / (to_beat + self.row_norm)
        lighter = maximum(minimum(bucket.weight_before, node.weight - bucket.weight_after), too_light)
        return squares >= lighter * (node.weight - lighter) * to_beat
