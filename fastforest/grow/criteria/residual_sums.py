"""The sums of a regressor: a channel holds one output's weighted residuals about the node's mean."""

from typing import Any, ClassVar

from fastforest.grow.criteria.base import Criterion, CriterionSetup, padded
from fastforest.grow.criteria.sums import SumsCriterion
from fastforest.grow.node import Node
from fastforest.grow.search.buckets import Bucket, Carried, without_marks
from fastforest.jit.decorators import helper
from fastforest.jit.lane_memory import by_position, load, store
from fastforest.jit.lanes import (
    LANES,
    Lanes,
    floats,
    lane_numbers,
    lane_sum,
    largest,
    maximum,
    minimum,
    narrowed,
    smallest,
    unzip,
    where,
)
from fastforest.jit.pointers import Pointer, ahead, prefetch
from fastforest.jit.records import Floats, aligned_zeros

# An output has four rows of lanes in a bucket. They collect pairs of a weight and a residual: two rows for the targets
# above the mean, and two for those below. `accumulate` then writes three running sums over them: of all residuals, of
# those above 0, and of those below.
SUM, RISE, FALL = range(3)
ROWS = 4


class ResidualSums(SumsCriterion):
    """The base of the regression criteria that sums can score.

    Residuals are measured in units of the targets' range, so that no scale or shift of the targets matters. A subclass
    also defines `node_impurity(node, output, targets)` for one output, and `gain_scale(node)`.
    """

    task = "numbers"
    CELL_WIDTH = 2
    OneOutput: ClassVar[type["ResidualSums"]]

    residuals: Floats  # by position: the row's residual times its weight, output after output
    stride: int  # the distance between two outputs in `residuals`
    means: Floats  # by output: the node's mean target
    lowest: Floats  # by output: its minimum
    highest: Floats  # by output: its maximum
    drifts: Floats  # by row of the sums: the size of the residuals' total, which is zero but for rounding

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if not cls.is_variant:
            cls.add_variant("OneOutput", n_outputs=1, n_channels=1, channel_shift=2, cells_per_bucket=ROWS)

    @classmethod
    def variant_for(cls, setup: CriterionSetup) -> type[Criterion]:
        return cls.OneOutput if setup.targets.shape[1] == 1 else cls

    def __init__(self, setup: CriterionSetup) -> None:
        super().__init__(setup)
        stride, n_cells = padded(setup.n_rows), ROWS * self.n_outputs
        self.fill(
            has_sums=True,
            max_cells=n_cells,
            n_channels=self.n_outputs,
            channel_shift=2,
            cells_per_bucket=n_cells,
            rates=aligned_zeros(n_cells),
            residuals=aligned_zeros(self.n_outputs * stride),
            stride=stride,
            means=aligned_zeros(self.n_outputs),
            lowest=aligned_zeros(self.n_outputs),
            highest=aligned_zeros(self.n_outputs),
            drifts=aligned_zeros(n_cells),
        )

    def summarise(self, node: Node) -> None:
        widest = 0.0
        for output in range(self.n_outputs):
            buffer = ahead(self.residuals, output * self.stride)
            self._find_mean(node, output, self.output_targets(node, output, buffer))
            widest = max(widest, self.highest[output] - self.lowest[output])
        node.value, node.cannot_improve, self.unit = self.means[0], widest == 0, max(widest, 1e-300)
        if self.stores_nodes:
            self._store_node(node)
        if widest > 0:
            self.row_norm = 0.0
            for output in range(self.n_outputs):
                self._find_residuals(node, output)
            node.gain_scale = self.gain_scale(node) / self.n_outputs  # type: ignore[attr-defined]

    def _targets(self, node: Node, output: int) -> Pointer:
        """One output's targets. Those of the later outputs were copied to where their residuals will be."""
        return ahead(self.residuals, output * self.stride) if output else node.targets

    def _find_mean(self, node: Node, output: int, targets: Pointer) -> None:
        first = targets[0]
        if node.n == 1:
            node.weight = node.weights[0]
            self.means[output] = self.lowest[output] = self.highest[output] = first
            return
        lows = highs = floats(first)
        weight_sums = offsets = floats(0.0)
        for group in range((node.n + LANES - 1) // LANES):
            weights, values = load_rows(node, targets, group * LANES, first)
            weight_sums += weights
            offsets += weights * (values - first)
            lows, highs = minimum(lows, values), maximum(highs, values)
        node.weight, self.lowest[output], self.highest[output] = lane_sum(weight_sums), smallest(lows), largest(highs)
        # Under extreme weights, rounding could carry the mean past the minimum or maximum, as below zero for a count.
        mean = first + lane_sum(offsets) / node.weight
        self.means[output] = min(max(mean, self.lowest[output]), self.highest[output])

    def _store_node(self, node: Node) -> None:
        impurity = 0.0
        for output in range(self.n_outputs):
            self.store_number(node, output, self.means[output])
            impurity += self.node_impurity(node, output, self._targets(node, output))  # type: ignore[attr-defined]
        self.node_impurities[node.number] = impurity / self.n_outputs

    def _find_residuals(self, node: Node, output: int) -> None:
        targets, mean, per_unit, sums = self._targets(node, output), self.means[output], 1.0 / self.unit, floats(0.0)
        for group in range((node.n + LANES - 1) // LANES):
            weights, values = load_rows(node, targets, group * LANES, mean)
            residuals = (values - mean) * per_unit * weights
            store(self.residuals, output * self.stride + group * LANES, residuals)
            sums += residuals
        self.drifts[ROWS * output], self.rates[ROWS * output] = abs(lane_sum(sums)), lane_sum(sums) / node.weight
        farthest = (self.highest[output] - self.lowest[output]) * per_unit + abs(self.rates[ROWS * output])
        self.row_norm += farthest * farthest

    def has_one_response(self) -> bool:
        return self.n_outputs == 1

    def first_amount(self, node: Node, position: int) -> float:
        return self.residuals[position]

    def prefetch_row(self, node: Node, position: int) -> None:
        """Start to fetch a row's weight, and what `add_row` reads for the first output."""
        prefetch(node.weights, position)
        prefetch(self.residuals, position)

    def add_row(self, node: Node, sums: Pointer, position: int, mask: Lanes) -> None:
        """Add one row to the lanes of a mask."""
        for output in range(self.n_channels):
            at, residuals = ROWS * output * LANES, floats(self.residuals[output * self.stride + position])
            store(sums, at, load(sums, at) + where(mask, residuals, 0.0))

    def add_rows(self, node: Node, sums: Pointer, positions: Lanes, weights: Lanes, width: Any) -> None:
        """Add another row to each lane."""
        for output in range(self.n_channels):
            at, residuals = ROWS * output * LANES, ahead(self.residuals, output * self.stride)
            store(sums, at, narrowed(load(sums, at) + by_position(residuals, positions, node.n), width))

    def begin_histogram(self, node: Node) -> int:
        return self.n_channels

    def addition(self, cells: Pointer, places: Lanes, output: int, position: int, weight: float) -> Any:
        residual = self.residuals[output * self.stride + position]
        return ahead(cells, (ROWS * output + 2 * (residual < 0)) * LANES), places, (weight, residual)

    def accumulate(self, before: Pointer, cells: Pointer, carried: Carried, has_marks: bool, width: Any) -> Any:
        """Turn a bucket's cells into the sums up to its end. Returns its weight, its rows' marks and what to carry."""
        weights, carried = _accumulate_output(cells, carried, width)
        for output in range(1, self.n_channels):
            own = ahead(before, ROWS * output * LANES)
            totals = load(own, SUM * LANES), load(own, RISE * LANES), load(own, FALL * LANES)
            weights, _ = _accumulate_output(ahead(cells, ROWS * output * LANES), totals, width)
        unmarked = without_marks(weights, has_marks)
        return unmarked, weights - unmarked, carried

    def excess_range(self, bucket: Bucket, row: int) -> tuple[Lanes, Lanes]:
        """The excess is lowest if the bucket's rows below the mean come first, and highest if those above do."""
        before, drift = load(bucket.sums_before, row * LANES), self.drifts[row]
        rise = load(bucket.sums_after, (row + RISE) * LANES) - load(bucket.sums_before, (row + RISE) * LANES)
        fall = load(bucket.sums_after, (row + FALL) * LANES) - load(bucket.sums_before, (row + FALL) * LANES)
        return before + fall - drift, before + rise + drift


@helper
def _accumulate_output(cells: Pointer, before: Carried, width: Any) -> tuple[Lanes, Carried]:
    """Replace one output's cells by its three running sums. Returns the bucket's weight, and those sums."""
    weight_above, rise = unzip(load(cells, 0), load(cells, LANES))
    weight_below, fall = unzip(load(cells, 2 * LANES), load(cells, 3 * LANES))
    rise, fall = narrowed(rise, width), narrowed(fall, width)
    sums = (
        narrowed(before[SUM] + (rise + fall), width),
        narrowed(before[RISE] + rise, width),
        narrowed(before[FALL] + fall, width),
    )
    for row in range(len(sums)):
        store(cells, row * LANES, sums[row])
    return weight_above + weight_below, sums


@helper
def load_rows(node: Node, targets: Pointer, start: int, padding: float) -> tuple[Lanes, Lanes]:
    """`LANES` weights and targets. Those past the node's end are 0 and `padding`."""
    present = lane_numbers() < node.n - start
    return where(present, load(node.weights, start), 0.0), where(present, load(targets, start), padding)
