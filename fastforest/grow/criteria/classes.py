"""Gini impurity and entropy of one output. A channel sums the weight of one of the classes that the node holds."""

from typing import Any, NamedTuple

import numpy as np

from fastforest.grow.criteria.pieces import (
    channel_term,
    finish_score,
    first_channel,
    may_beat,
    record_leaf,
    score_buckets,
    score_other_channels,
    summarise,
)
from fastforest.grow.criteria.squared_error import squares_may_beat
from fastforest.grow.records import Bag, Node
from fastforest.grow.search.block import Block, Grid
from fastforest.grow.search.sorting import by_position
from fastforest.jit.decorators import helper, piece
from fastforest.jit.lanes import (
    LANES,
    Lanes,
    add_at,
    count_lanes,
    first_lane,
    floats,
    gather,
    ints,
    lane_numbers,
    lane_sum,
    lane_union,
    load,
    maximum,
    store,
    where,
)
from fastforest.jit.pointers import Pointer
from fastforest.tree.fields import Leaves

_FEW_CLASSES = 7  # up to so many in a node, a pass in lanes for each is quicker than one pass row by row


class Tally(NamedTuple):
    """A node's classes, labelled from 0, so that absent classes cost nothing."""

    labels: Pointer  # of each row
    totals: Pointer  # of each label
    classes: Pointer  # of each label
    label_of_class: Pointer  # -1 between nodes
    n_classes: int


class Gini(NamedTuple):
    tally: Tally


class Entropy(NamedTuple):
    """For whole weights only, since it looks logarithms up."""

    tally: Tally
    x_log_x: Pointer  # for 0 to the total weight, in bits


def new_tally(n_rows: int, n_classes: int) -> Tally:
    return Tally(
        np.zeros(n_rows + 2 * LANES, np.int32),
        np.zeros(n_classes + LANES),
        np.empty(n_classes, np.int32),
        np.full(n_classes, -1, np.int32),
        n_classes,
    )


@piece
def _scale(criterion: Any, weight: float, n_labels: int) -> tuple[int, float, float]:
    """The node's `n_channels`, `base` and `gain_scale`. For Gini, the second of two classes mirrors the first."""
    return (1, 0.0, 2 * weight) if n_labels == 2 else (n_labels, 0.0, weight)


@helper
def _present_classes(bag: Bag, n: int) -> int:
    """One bit a class, for up to 31 classes."""
    bits = ints(0)
    for group in range((n + LANES - 1) // LANES):
        codes = ints(where(lane_numbers() < n - group * LANES, load(bag.targets, group * LANES), bag.targets[0]))
        bits |= ints(1) << codes
    return lane_union(bits)


@helper
def _tally_by_class(tally: Tally, bag: Bag, n: int, present: int) -> None:
    for label in range(count_lanes(present)):
        tally.classes[label] = code = first_lane(present)
        present &= present - 1
        total = floats(0.0)
        for group in range((n + LANES - 1) // LANES):
            at = group * LANES
            belongs = (load(bag.targets, at) == code) & (lane_numbers() < n - at)
            total += where(belongs, load(bag.weights, at), 0.0)
            store(tally.labels, at, where(belongs, label, load(tally.labels, at)))
        tally.totals[label] = lane_sum(total)


@helper
def _tally_by_row(tally: Tally, bag: Bag, n: int) -> int:
    labels, totals, classes, label_of_class, _ = tally
    n_labels = 0
    for i in range(n):
        code = int(bag.targets[i])
        if label_of_class[code] < 0:
            label_of_class[code], classes[n_labels], totals[n_labels] = n_labels, code, 0.0
            n_labels += 1
        labels[i] = label = label_of_class[code]
        totals[label] += bag.weights[i]
    for label in range(n_labels):
        label_of_class[classes[label]] = -1
    return n_labels


@summarise.register(Gini, Entropy)
def _summarise(criterion: Any, number: int, bag: Bag, n: int) -> Node:
    labels, totals, _, _, n_classes = criterion.tally
    present = _present_classes(bag, n) if n_classes < 32 else -1
    n_labels = count_lanes(present)
    if n_labels <= _FEW_CLASSES:
        _tally_by_class(criterion.tally, bag, n, present)
    else:
        n_labels = _tally_by_row(criterion.tally, bag, n)
    weight = 0.0
    for label in range(n_labels):
        weight += totals[label]
    n_channels, base, scale = _scale(criterion, weight, n_labels)
    return Node(
        number, bag, n, weight, n_labels == 1, labels, bag.weights, totals, n_labels, n_channels, base, scale, 0.0
    )


@record_leaf.register(Gini, Entropy)
def _record_leaf(criterion: Any, node: Node, leaves: Leaves, leaf: int) -> None:
    classes, totals, start = criterion.tally.classes, node.totals, leaves.start[leaf]
    winner = 0
    for label in range(node.n_labels):
        leaves.column[start + label], leaves.value[start + label] = classes[label], totals[label]
        if (totals[label] > totals[winner]) | (totals[label] == totals[winner]) & (classes[label] < classes[winner]):
            winner = label
    leaves.column[start + winner], leaves.value[start + winner] = classes[0], totals[0]
    leaves.column[start], leaves.value[start] = classes[winner], totals[winner]
    leaves.start[leaf + 1] = start + node.n_labels


@first_channel.register(Gini, Entropy)
def _first_channel(criterion: Any, node: Node, positions: Lanes, weights: Lanes) -> Lanes:
    return where(by_position(node.labels, positions, node.n) == 0, weights, 0.0)


@score_other_channels.register(Gini, Entropy)
def _score_other_channels(criterion: Any, node: Node, block: Block, row_mask: int) -> None:
    # `spare` holds the sorted weights. The sorted labels go behind the words, in the same array.
    left_weight, labels_at = floats(0.0), node.n * LANES
    for i in range(node.n - 1):
        positions = load(block.words, i * LANES) & row_mask
        weights = by_position(node.amounts, positions, node.n)
        left_weight += weights
        store(block.spare, i * LANES, weights)
        store(block.words, labels_at + i * LANES, by_position(node.labels, positions, node.n))
        store(block.left_weights, i * LANES, left_weight)
        store(block.terms, i * LANES, floats(0.0))
    for label in range(1, node.n_channels):
        left, total = floats(0.0), node.totals[label]
        for i in range(node.n - 1):
            left += where(load(block.words, labels_at + i * LANES) == label, load(block.spare, i * LANES), 0.0)
            term = channel_term(criterion, left, total, total / node.weight, load(block.left_weights, i * LANES))
            store(block.terms, i * LANES, load(block.terms, i * LANES) + term)


@piece
def _bucket_trait(criterion: Any, before: Lanes, after: Lanes, weight: float) -> Lanes:
    """What `_channel_reach` needs to know of a bucket. For Gini, its weight."""
    return after - before


@piece
def _channel_reach(
    criterion: Any, left: Lanes, inside: Lanes, total: float, share: float, left_weight: Lanes, trait: Lanes
) -> Lanes:
    """A channel's part of a bucket's reach, from the sums at the bucket's end.

    Going back from there, Gini's d is highest without the other classes' rows and lowest without this class's.
    """
    excess = left - left_weight * share
    farthest = maximum(excess + (trait - inside) * share, inside * (1.0 - share) - excess)
    return farthest * farthest


@score_buckets.register(Gini, Entropy)
def _score_buckets(criterion: Any, node: Node, block: Block, grid: Grid, n_lanes: int) -> None:
    cells, plane = block.cells, grid.n_buckets * LANES  # one plane of buckets a label
    for row in range(node.n_labels * grid.n_buckets):
        store(cells, row * LANES, floats(0.0))
    for i in range(node.n):
        bucket = (load(block.keys, i * LANES) - grid.low) >> grid.shift
        add_at(cells, bucket * LANES + lane_numbers() + node.labels[i] * plane, (node.amounts[i],), n_lanes)

    left_weight = floats(0.0)
    for bucket in range(grid.n_buckets):
        inside = floats(0.0)
        for label in range(node.n_labels):
            inside += load(cells, label * plane + bucket * LANES)
        store(block.spare, bucket * LANES, _bucket_trait(criterion, left_weight, left_weight + inside, node.weight))
        left_weight += inside
        store(block.left_weights, bucket * LANES, left_weight)
        store(block.terms, bucket * LANES, floats(0.0))
        store(block.reaches, bucket * LANES, floats(0.0))
    for label in range(node.n_channels):
        left, total = floats(0.0), node.totals[label]
        share = total / node.weight
        for bucket in range(grid.n_buckets):
            at = bucket * LANES
            inside, left_weight = load(cells, label * plane + at), load(block.left_weights, at)
            store(cells, label * plane + at, left)
            left += inside
            store(block.terms, at, load(block.terms, at) + channel_term(criterion, left, total, share, left_weight))
            if not grid.is_exact:
                reach = _channel_reach(criterion, left, inside, total, share, left_weight, load(block.spare, at))
                store(block.reaches, at, load(block.reaches, at) + reach)


@may_beat.register(Gini)
def _gini_may_beat(criterion: Gini, reach: Lanes, before: Lanes, after: Lanes, node: Node, score: float) -> Lanes:
    return squares_may_beat(reach, before, after, node.weight, score, min(node.n_channels, 2.0))


# With f(x) = x log x and sides(x, total) = f(x) + f(total - x), which is convex, a cut's gain in entropy is
#     sum of sides(left, total) over the classes  -  sides(left_weight, weight)  +  base.
# Inside a bucket each class's term lies under its chord, and the second term under the line through two neighbouring
# whole weights at the bucket's middle. The sum of those lines is highest at a corner, class by class.


@helper
def _sides(table: Pointer, left: Lanes, total: Any) -> Lanes:
    return gather(table, ints(left)) + gather(table, ints(total - left))


@_scale.register(Entropy)
def _entropy_scale(criterion: Entropy, weight: float, n_labels: int) -> tuple[int, float, float]:
    base = criterion.x_log_x[int(weight)]
    for label in range(n_labels):
        base -= criterion.x_log_x[int(criterion.tally.totals[label])]
    return n_labels, base, 1.0


@channel_term.register(Entropy)
def _entropy_term(criterion: Entropy, left: Lanes, total: Any, share: Any, left_weight: Any) -> Lanes:
    return _sides(criterion.x_log_x, left, total)


@finish_score.register(Entropy)
def _entropy_score(criterion: Entropy, terms: Lanes, left_weight: Lanes, weight: float, base: float) -> Lanes:
    return terms - _sides(criterion.x_log_x, left_weight, weight) + base


@helper
def _middle(before: Lanes, after: Lanes) -> Lanes:
    """A whole weight near the middle of a bucket, and at least 1."""
    return maximum(floats(ints((before + after) * 0.5)), 1.0)


@_bucket_trait.register(Entropy)
def _entropy_slope(criterion: Entropy, before: Lanes, after: Lanes, weight: float) -> Lanes:
    middle = _middle(before, after)
    return _sides(criterion.x_log_x, middle - 1.0, weight) - _sides(criterion.x_log_x, middle, weight)


@_channel_reach.register(Entropy)
def _entropy_reach(
    criterion: Entropy, left: Lanes, inside: Lanes, total: float, share: float, left_weight: Lanes, slope: Lanes
) -> Lanes:
    table = criterion.x_log_x
    return maximum(_sides(table, left - inside, total), _sides(table, left, total) + slope * inside)


@may_beat.register(Entropy)
def _entropy_may_beat(criterion: Entropy, reach: Lanes, before: Lanes, after: Lanes, node: Node, score: float) -> Lanes:
    middle = _middle(before, after)
    at_middle = _sides(criterion.x_log_x, middle, node.weight)
    slope = _sides(criterion.x_log_x, middle - 1.0, node.weight) - at_middle
    return reach - at_middle + slope * (before - middle) + node.base >= score
