"""The sums of a classifier: a channel holds the weight of one class of one output."""

from typing import Any, ClassVar

import numpy as np

from fastforest.grow.criteria.base import CriterionSetup, padded
from fastforest.grow.criteria.multilabel import MultilabelTally
from fastforest.grow.criteria.sums import SumsCriterion
from fastforest.grow.growing_tree import GrowingTree
from fastforest.grow.node import Node
from fastforest.grow.search.buckets import Bucket, Carried, without_marks
from fastforest.jit.decorators import helper
from fastforest.jit.lane_memory import by_position, counted, load, store, store_where
from fastforest.jit.lanes import (
    LANES,
    Lanes,
    first_lane,
    floats,
    ints,
    lane_bits,
    lane_numbers,
    lane_sum,
    lane_union,
    narrowed,
    pick,
    scale_near,
    where,
)
from fastforest.jit.pointers import Pointer, ahead, prefetch
from fastforest.jit.records import Floats, Int32s, aligned_zeros

_FEW_CLASSES = 3  # Up to so many in a node, a pass for each is quicker than one pass for all.


class ClassSums(SumsCriterion):
    """The base of the criteria for classes.

    A node numbers the classes that it holds from 0, output after output. These numbers are *labels*, and with them
    absent classes and pure outputs cost nothing.

    A subclass also defines `impurity(totals, n_classes, weight)` for one output, and `gain_scale(node)`.
    """

    task = "classes"
    HISTOGRAM_HOLDS_FLOATS, CELL_WIDTH = False, 1
    SKIPS_SECOND_CLASS: ClassVar = False  # whether the score of two classes follows from the first alone

    n_mixed: int  # the number of mixed outputs: those that have more than one class in the node
    first_labels: Int32s  # the first label of each mixed output, and then the number of labels
    labels: Int32s  # the label of each position, for one mixed output after another
    stride: int  # the distance between two outputs in `labels`
    totals: Floats  # by label: its weight in the node
    lane_totals: Floats  # `LANES` partial sums for each label, so that successive rows need not wait for each other
    classes: Int32s  # by label: its class code
    n_present: int  # the number of classes in the output that was tallied last
    label_of_class: Int32s  # by class code: its label less the output's first, while a node is tallied
    is_listed: Int32s  # by class code; all zero between two nodes
    codes: Floats  # a buffer for the class codes of an output other than the first
    weight_unit: float  # A histogram counts weight in whole multiples of this.
    units_per_weight: float
    is_multilabel: bool  # whether there are several outputs, of two classes each
    multilabel: MultilabelTally

    def __init__(self, setup: CriterionSetup) -> None:
        super().__init__(setup)
        stride, max_labels = padded(setup.n_rows), self.n_outputs * min(setup.n_classes, setup.n_rows + 1)
        self.fill(
            has_sums=True,
            max_cells=max_labels,
            unit=-1.0,  # The first channel is the first class, and the value is the second's probability.
            rates=aligned_zeros(max_labels),
            first_labels=aligned_zeros(self.n_outputs + 1, np.int32),
            labels=aligned_zeros(self.n_outputs * stride, np.int32),
            stride=stride,
            totals=aligned_zeros(max_labels),
            lane_totals=aligned_zeros(max_labels // self.n_outputs * LANES),
            classes=aligned_zeros(max_labels + 1, np.int32),
            label_of_class=aligned_zeros(setup.n_classes + 2 * LANES, np.int32),
            is_listed=aligned_zeros(setup.n_classes, np.int32),
            codes=np.zeros(stride if self.n_outputs > 1 else 0),
        )
        if self.n_outputs > 1 and setup.n_classes == 2:
            self.fill(is_multilabel=True, multilabel=MultilabelTally(setup.targets, stride))

    def summarise(self, node: Node) -> None:
        n_labels, n_mixed = self._tally_multilabel(node) if self.is_multilabel else self._tally_outputs(node)
        node.cannot_improve = n_labels == 0
        if node.cannot_improve:
            return
        for label in range(n_labels):
            self.rates[label] = self.totals[label] / node.weight
        self.n_mixed, self.channel_shift = n_mixed, self.SKIPS_SECOND_CLASS & (n_labels == 2 * n_mixed)
        self.n_channels, self.cells_per_bucket = n_labels >> self.channel_shift, n_labels
        self.row_norm = (2.0 - self.channel_shift) * n_mixed
        node.gain_scale = self.gain_scale(node) / self.n_outputs  # type: ignore[attr-defined]

    def _tally_multilabel(self, node: Node) -> tuple[int, int]:
        """What `_tally_outputs` does, for `LANES` outputs at a time."""
        multilabel, n_mixed, impurity = self.multilabel, 0, 0.0
        for group in range((self.n_outputs + LANES - 1) // LANES):
            multilabel.tally(node, group)
            zeros, ones = load(multilabel.zeros, 0), load(multilabel.ones, 0)
            node.weight, mixed = multilabel.zeros[0] + multilabel.ones[0], lane_bits((zeros > 0.0) & (ones > 0.0))
            while mixed:
                lane, first = first_lane(mixed), 2 * n_mixed
                self.totals[first], self.totals[first + 1] = multilabel.zeros[lane], multilabel.ones[lane]
                multilabel.write_labels(node.n, lane, first, ahead(self.labels, n_mixed * self.stride))
                impurity += max(self.impurity(ahead(self.totals, first), 2, node.weight), 0.0)  # type: ignore[attr-defined]
                mixed, n_mixed = mixed & mixed - 1, n_mixed + 1
                self.first_labels[n_mixed] = 2 * n_mixed
            store(multilabel.zeros, 0, zeros / (zeros + ones))
            store(multilabel.ones, 0, ones / (zeros + ones))
            probabilities = ahead(self.node_values, 2 * (node.number * self.n_outputs + group * LANES))
            for lane in range(min(LANES, self.n_outputs - group * LANES)):
                probabilities[2 * lane], probabilities[2 * lane + 1] = multilabel.zeros[lane], multilabel.ones[lane]
        self.node_impurities[node.number] = impurity / self.n_outputs
        return 2 * n_mixed, n_mixed

    def _tally_outputs(self, node: Node) -> tuple[int, int]:
        """Label the classes and add up their weights. Returns the numbers of labels and of mixed outputs."""
        n_labels = n_mixed = 0
        for output in range(self.n_outputs):
            self._tally(node, self.output_targets(node, output, self.codes), n_mixed, n_labels)
            if output == 0:
                node.weight = 0.0
                for label in range(self.n_present):
                    node.weight += self.totals[label]
            if self.stores_nodes:
                self._store_output(node, output, n_labels)
            if self.n_present > 1:
                n_labels, n_mixed = n_labels + self.n_present, n_mixed + 1
                self.first_labels[n_mixed] = n_labels
        return n_labels, n_mixed

    def _tally(self, node: Node, codes: Pointer, n_mixed: int, first: int) -> None:
        """Label the classes of one output from `first` on, and add up their weights."""
        labels = ahead(self.labels, n_mixed * self.stride)
        if self.width == 2:
            self._tally_two(node, codes, labels, first)
            return
        self._list_classes(codes, node.n, ahead(self.classes, first))
        if (self.n_present <= _FEW_CLASSES) | (node.n <= LANES):
            self._tally_by_class(node, codes, labels, first)
        else:
            self._tally_together(node, codes, labels, first)

    def _list_classes(self, codes: Pointer, n: int, classes: Pointer) -> None:
        """List the distinct codes in `classes`, and set `n_present`."""
        n_present, is_listed = 0, self.is_listed
        if self.width < 32:
            present = _present_classes(codes, n)
            while present:
                classes[n_present], n_present, present = first_lane(present), n_present + 1, present & present - 1
        else:
            for i in range(n):
                classes[n_present] = code = int(codes[i])
                n_present, is_listed[code] = n_present + 1 - is_listed[code], 1
            for number in range(n_present):
                is_listed[classes[number]] = 0
        self.n_present = n_present

    def _tally_two(self, node: Node, codes: Pointer, labels: Pointer, first: int) -> None:
        """`_tally` for two classes, in one vector pass."""
        zeros = ones = floats(0.0)
        for group in range((node.n + LANES - 1) // LANES):
            at = group * LANES
            weights, is_one = where(lane_numbers() < node.n - at, load(node.weights, at), 0.0), load(codes, at) > 0.0
            zeros, ones = zeros + where(is_one, 0.0, weights), ones + where(is_one, weights, 0.0)
            store(labels, at, where(is_one, ints(first + 1), first))
        zero_total, one_total = lane_sum(zeros), lane_sum(ones)
        self.n_present = (zero_total > 0) + (one_total > 0)
        self.classes[first], self.totals[first] = zero_total == 0, zero_total if zero_total > 0 else one_total
        self.classes[first + 1], self.totals[first + 1] = 1, one_total

    def _tally_by_class(self, node: Node, codes: Pointer, labels: Pointer, first: int) -> None:
        """`_tally` for a few classes or rows, in a vector pass for each class."""
        for label in range(first, first + self.n_present):
            code = self.classes[label]
            total = floats(0.0)
            for group in range((node.n + LANES - 1) // LANES):
                at = group * LANES
                belongs = (load(codes, at) == code) & (lane_numbers() < node.n - at)
                total += where(belongs, load(node.weights, at), 0.0)
                store_where(labels, at, belongs, label)
            self.totals[label] = lane_sum(total)

    def _tally_together(self, node: Node, codes: Pointer, labels: Pointer, first: int) -> None:
        """`_tally` for many classes, in one pass."""
        for number in range(self.n_present):
            self.label_of_class[self.classes[first + number]] = number
            store(self.lane_totals, number * LANES, floats(0.0))
        for group in range((node.n + LANES - 1) // LANES):
            at = group * LANES
            is_row = lane_numbers() < node.n - at
            numbers = by_position(self.label_of_class, ints(where(is_row, load(codes, at), codes[0])), self.width)
            store(labels, at, numbers + first)
            places, weights = numbers * LANES + lane_numbers(), where(is_row, load(node.weights, at), 0.0)
            for lane in range(LANES):
                self.lane_totals[pick(places, lane)] += pick(weights, lane)
        for number in range(self.n_present):
            self.totals[first + number] = lane_sum(load(self.lane_totals, number * LANES))

    def _store_output(self, node: Node, output: int, first: int) -> None:
        """Store the node's probabilities for one output, within its monotonic bounds, and add to its impurity."""
        probabilities, weight = ahead(self.node_values, (node.number * self.n_outputs + output) * self.width), 0.0
        for code in range(self.width):
            probabilities[code] = 0.0
        for label in range(first, first + self.n_present):
            weight += self.totals[label]
        for label in range(first, first + self.n_present):
            probabilities[self.classes[label]] = self.totals[label] / weight
        node.value = probabilities[1] if self.width > 1 else 0.0
        if not node.lower <= node.value <= node.upper:
            probabilities[1] = min(max(node.value, node.lower), node.upper)
            probabilities[0] = 1 - probabilities[1]
        impurity = self.impurity(ahead(self.totals, first), self.n_present, weight)  # type: ignore[attr-defined]
        earlier = self.node_impurities[node.number] if output else 0.0
        self.node_impurities[node.number] = earlier + max(impurity, 0.0) / self.n_outputs

    def record_leaf(self, node: Node, tree: GrowingTree) -> None:
        """Write the leaf's class weights.

        The class that the leaf votes for comes first: the heaviest, and of equals the lowest.
        """
        if self.stores_nodes:
            return
        classes, totals, start, winner = self.classes, self.totals, tree.start[tree.n_leaves], 0
        for label in range(self.n_present):
            tree.column[start + label], tree.value[start + label] = classes[label], totals[label]
            is_level = (totals[label] == totals[winner]) & (classes[label] < classes[winner])
            if (totals[label] > totals[winner]) | is_level:
                winner = label
        tree.column[start + winner], tree.value[start + winner] = classes[0], totals[0]
        tree.column[start], tree.value[start] = classes[winner], totals[winner]
        tree.start[tree.n_leaves + 1] = start + self.n_present

    def has_one_response(self) -> bool:
        """Whether one number describes each row's target, as it does for two classes."""
        return (self.n_outputs == 1) & (self.cells_per_bucket == 2)

    def first_amount(self, node: Node, position: int) -> float:
        """What one row adds to the first channel, if that is the only one."""
        return node.weights[position] * (1 - self.labels[position])

    def prefetch_row(self, node: Node, position: int) -> None:
        """Start to fetch what `add_row` reads for the first output."""
        prefetch(node.weights, position)
        prefetch(self.labels, position)

    def add_row(self, node: Node, sums: Pointer, position: int, mask: Lanes) -> None:
        """Add one row to the lanes of a mask."""
        weights = where(mask, floats(node.weights[position]), 0.0)
        for output in range(self.n_mixed):
            at = self.labels[output * self.stride + position] * LANES
            store(sums, at, load(sums, at) + weights)

    def add_rows(self, node: Node, sums: Pointer, positions: Lanes, weights: Lanes, width: Any) -> None:
        """Add another row to each lane."""
        label = 0
        for output in range(self.n_mixed):
            labels = by_position(ahead(self.labels, output * self.stride), positions, node.n)
            while label < self._labels_up_to(output):
                total = load(sums, label * LANES) + where(labels == label, weights, 0.0)
                store(sums, label * LANES, narrowed(total, width))
                label += 1 << self.channel_shift

    def _labels_up_to(self, output: int) -> int:
        return 2 * output + 2 if self.width == 2 else self.first_labels[output + 1]

    def begin_histogram(self, node: Node) -> int:
        """Weights are added as integers, for speed. Their unit is finer than the rounding of the node's weight."""
        weight = max(node.weight, 1e-280)
        _, n_units = scale_near(floats(2.0**61), floats(weight))
        self.units_per_weight = pick(n_units, 0) / weight  # This is a power of two, so whole weights stay exact.
        self.weight_unit = 1 / self.units_per_weight
        return self.n_mixed

    def addition(self, cells: Pointer, places: Lanes, output: int, position: int, weight: float) -> Any:
        label = self.labels[output * self.stride + position]
        return ahead(cells, label * LANES), places, (int(weight * self.units_per_weight),)

    def accumulate(self, before: Pointer, cells: Pointer, carried: Carried, has_marks: bool, width: Any) -> Any:
        """Turn a bucket's cells into the sums up to its end. Returns its weight, its rows' marks and what to carry."""
        zeros, n_first = floats(0.0), self._labels_up_to(0)
        first, weights, marked = self._add_cell(cells, 0, carried[0], zeros, zeros, has_marks, width)
        second, weights, marked = self._add_cell(cells, 1, carried[1], weights, marked, has_marks, width)
        for label in range(2, self.cells_per_bucket):
            added = self._add_cell(cells, label, load(before, label * LANES), weights, marked, has_marks, width)
            if label < n_first:
                _, weights, marked = added
        return weights, marked - weights, (first, second, zeros)

    def _add_cell(
        self, cells: Pointer, label: int, total: Lanes, weights: Lanes, marked: Lanes, has_marks: bool, width: Any
    ) -> tuple[Lanes, Lanes, Lanes]:
        """Add a cell to its label's total, which replaces it, and to the bucket's weight without and with marks."""
        found = counted(load(cells, label * LANES)) * self.weight_unit
        inside = without_marks(found, has_marks)
        total = narrowed(total + inside, width)
        store(cells, label * LANES, total)
        return total, narrowed(weights + inside, width), narrowed(marked + found, width)

    def excess_range(self, bucket: Bucket, row: int) -> tuple[Lanes, Lanes]:
        """The excess is lowest if the rows of this class come last in the bucket, and highest if they come first."""
        before, after = load(bucket.sums_before, row * LANES), load(bucket.sums_after, row * LANES)
        inside, probability = after - before, self.rates[row]
        return before - (bucket.weight_after - inside) * probability, after - (
            bucket.weight_before + inside
        ) * probability


@helper
def _present_classes(codes: Pointer, n: int) -> int:
    """A bit for each class among the codes, for up to 31 classes."""
    bits = ints(0)
    for group in range((n + LANES - 1) // LANES):
        bits |= ints(1) << ints(where(lane_numbers() < n - group * LANES, load(codes, group * LANES), codes[0]))
    return lane_union(bits)
