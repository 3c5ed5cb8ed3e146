"""The sums of a classifier: a channel holds the weight of one class of one output."""

from typing import ClassVar

import numpy as np

from fastforest.grow.criteria.base import Problem, padded
from fastforest.grow.criteria.sums import SumsCriterion
from fastforest.grow.node import Draft, Node
from fastforest.grow.search.block import Block
from fastforest.grow.search.cuts import Bucket
from fastforest.grow.search.sorting import by_position
from fastforest.jit.decorators import helper
from fastforest.jit.lanes import (
    LANES,
    Lanes,
    add_at,
    count_lanes,
    first_lane,
    floats,
    ints,
    lane_numbers,
    lane_sum,
    lane_union,
    load,
    store,
    where,
)
from fastforest.jit.pointers import Pointer, ahead
from fastforest.jit.records import Floats, Int32s

_FEW_CLASSES = 7  # Up to so many in a node, a pass in lanes for each is quicker than one pass row by row.


class ClassSums(SumsCriterion):
    """A node labels its classes from 0, output after output, so that absent classes and pure outputs cost nothing.

    A subclass also defines `impurity(totals, n_classes, weight)` for one output, and `scale(node)`, the `gain_scale`.
    """

    task = "classes"
    SKIPS_SECOND_CLASS: ClassVar = False  # whether the score of two classes follows from the first alone

    n_mixed: int  # the outputs that have more than one class in the node
    first_labels: Int32s  # of each of those, and then the number of labels
    labels: Int32s  # of each position, for each of those outputs
    stride: int
    totals: Floats  # of each label
    classes: Int32s  # of each label
    n_present: int  # the classes of the last output
    label_of_class: Int32s  # This holds -1 between two nodes.
    codes: Floats

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        stride, most_labels = padded(problem.n_rows), self.n_outputs * min(problem.n_classes, problem.n_rows)
        self.fill(
            has_sums=True,
            most_cells=most_labels,
            unit=-1.0,  # The first channel is the first class, and the value is the share of the second.
            rates=np.zeros(most_labels),
            first_labels=np.zeros(self.n_outputs + 1, np.int32),
            labels=np.zeros(self.n_outputs * stride, np.int32),
            stride=stride,
            totals=np.zeros(most_labels),
            classes=np.empty(most_labels, np.int32),
            label_of_class=np.full(problem.n_classes, -1, np.int32),
            codes=np.zeros(stride if self.n_outputs > 1 else 0),
        )

    def summarise(self, node: Node) -> None:
        n_labels, self.n_mixed = 0, 0
        for output in range(self.n_outputs):
            codes, labels = (
                self.output_targets(node, output, self.codes),
                ahead(self.labels, self.n_mixed * self.stride),
            )
            present = _present_classes(codes, node.n) if self.width < 32 else -1
            if count_lanes(present) <= _FEW_CLASSES:
                self._tally_by_class(node, codes, labels, n_labels, present)
            else:
                self._tally_by_row(node, codes, labels, n_labels)
            if output == 0:
                node.weight = 0.0
                for label in range(self.n_present):
                    node.weight += self.totals[label]
            if self.stores_nodes:
                self._store_output(node, output, n_labels)
            if self.n_present > 1:
                n_labels, self.n_mixed = n_labels + self.n_present, self.n_mixed + 1
                self.first_labels[self.n_mixed] = n_labels
        node.is_settled = n_labels == 0
        for label in range(n_labels):
            self.rates[label] = self.totals[label] / node.weight
        self.channel_shift = self.SKIPS_SECOND_CLASS & (n_labels == 2 * self.n_mixed)
        self.n_channels, self.cells_per_bucket = n_labels >> self.channel_shift, n_labels
        self.row_norm = (2.0 - self.channel_shift) * self.n_mixed
        node.gain_scale = self.scale(node) / self.n_outputs  # type: ignore[attr-defined]

    def _tally_by_class(self, node: Node, codes: Pointer, labels: Pointer, first: int, present: int) -> None:
        self.n_present = count_lanes(present)
        for label in range(first, first + self.n_present):
            self.classes[label] = code = first_lane(present)
            present &= present - 1
            total = floats(0.0)
            for group in range((node.n + LANES - 1) // LANES):
                at = group * LANES
                belongs = (load(codes, at) == code) & (lane_numbers() < node.n - at)
                total += where(belongs, load(node.weights, at), 0.0)
                store(labels, at, where(belongs, label, load(labels, at)))
            self.totals[label] = lane_sum(total)

    def _tally_by_row(self, node: Node, codes: Pointer, labels: Pointer, first: int) -> None:
        label_of_class, stop = self.label_of_class, first
        for i in range(node.n):
            code = int(codes[i])
            if label_of_class[code] < 0:
                label_of_class[code], self.classes[stop], self.totals[stop] = stop, code, 0.0
                stop += 1
            labels[i] = label = label_of_class[code]
            self.totals[label] += node.weights[i]
        for label in range(first, stop):
            label_of_class[self.classes[label]] = -1
        self.n_present = stop - first

    def _store_output(self, node: Node, output: int, first: int) -> None:
        shares, weight = ahead(self.node_values, (node.number * self.n_outputs + output) * self.width), 0.0
        for code in range(self.width):
            shares[code] = 0.0
        for label in range(first, first + self.n_present):
            weight += self.totals[label]
        for label in range(first, first + self.n_present):
            shares[self.classes[label]] = self.totals[label] / weight
        node.value = shares[1] if self.width > 1 else 0.0
        if not node.lower <= node.value <= node.upper:
            shares[1] = min(max(node.value, node.lower), node.upper)
            shares[0] = 1 - shares[1]
        impurity = self.impurity(ahead(self.totals, first), self.n_present, weight)  # type: ignore[attr-defined]
        earlier = self.node_impurities[node.number] if output else 0.0
        self.node_impurities[node.number] = earlier + max(impurity, 0.0) / self.n_outputs

    def record_leaf(self, node: Node, draft: Draft) -> None:
        """The class that the leaf votes for comes first: the heaviest, and of equals the first."""
        if self.stores_nodes:
            return
        classes, totals, start, winner = self.classes, self.totals, draft.start[draft.n_leaves], 0
        for label in range(self.n_present):
            draft.column[start + label], draft.value[start + label] = classes[label], totals[label]
            is_level = (totals[label] == totals[winner]) & (classes[label] < classes[winner])
            if (totals[label] > totals[winner]) | is_level:
                winner = label
        draft.column[start + winner], draft.value[start + winner] = classes[0], totals[0]
        draft.column[start], draft.value[start] = classes[winner], totals[winner]
        draft.start[draft.n_leaves + 1] = start + self.n_present

    def first_amount(self, node: Node, position: int) -> float:
        return node.weights[position] * (self.labels[position] == 0)

    def add_row(self, node: Node, sums: Pointer, position: int, mask: Lanes) -> None:
        """Add one row to the lanes of a mask."""
        weights = where(mask, floats(node.weights[position]), 0.0)
        for output in range(self.n_mixed):
            at = self.labels[output * self.stride + position] * LANES
            store(sums, at, load(sums, at) + weights)

    def add_rows(self, node: Node, sums: Pointer, positions: Lanes, weights: Lanes) -> None:
        """Add another row to each lane."""
        label = 0
        for output in range(self.n_mixed):
            labels = by_position(ahead(self.labels, output * self.stride), positions, node.n)
            while label < self.first_labels[output + 1]:
                store(sums, label * LANES, load(sums, label * LANES) + where(labels == label, weights, 0.0))
                label += 1 << self.channel_shift

    def fill_histogram(self, node: Node, block: Block, cells: Pointer, shift: Lanes, n_lanes: int) -> None:
        low, bucket_size = block.low, self.cells_per_bucket * LANES
        for output in range(self.n_mixed):
            labels = ahead(self.labels, output * self.stride)
            for i in range(node.n):
                places = ((load(block.keys, i * LANES) - low) >> shift) * bucket_size + lane_numbers()
                add_at(ahead(cells, labels[i] * LANES), places, (node.weights[i],), n_lanes)

    def accumulate(self, before: Pointer, cells: Pointer) -> Lanes:
        """Turn a bucket's cells into the sums up to its end. Returns its weight."""
        weights, n_first = floats(0.0), self.first_labels[1]
        for label in range(self.cells_per_bucket):
            inside = load(cells, label * LANES)
            if label < n_first:
                weights += inside
            store(cells, label * LANES, load(before, label * LANES) + inside)
        return weights

    def excess_range(self, bucket: Bucket, row: int) -> tuple[Lanes, Lanes]:
        """The excess is lowest if the rows of this class come last in the bucket, and highest if they come first."""
        before, after = load(bucket.sums_before, row * LANES), load(bucket.sums_after, row * LANES)
        inside, share = after - before, self.rates[row]
        return before - (bucket.weight_after - inside) * share, after - (bucket.weight_before + inside) * share


@helper
def _present_classes(codes: Pointer, n: int) -> int:
    """One bit a class, for up to 31 classes."""
    bits = ints(0)
    for group in range((n + LANES - 1) // LANES):
        bits |= ints(1) << ints(where(lane_numbers() < n - group * LANES, load(codes, group * LANES), codes[0]))
    return lane_union(bits)
