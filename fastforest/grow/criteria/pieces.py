"""What the grower and the split searches ask of a criterion. Each criterion registers its own bodies."""

from typing import Any

from fastforest.grow.records import ROUNDING, Bag, Cut, Limits, Node
from fastforest.jit.decorators import piece
from fastforest.jit.lanes import Lanes, maximum
from fastforest.tree.fields import Leaves


@piece
def summarise(criterion: Any, number: int, bag: Bag, n: int) -> Node:
    """Sum up the `n` rows of a node."""
    raise NotImplementedError


@piece
def record_leaf(criterion: Any, node: Node, leaves: Leaves, leaf: int) -> None:
    """Write what a leaf predicts."""


@piece
def gain_of(criterion: Any, node: Node, cut: Cut) -> float:
    """The decrease of weight times impurity."""
    return cut.score * node.gain_scale


@piece
def pass_down(criterion: Any, number: int, left: int, feature: int) -> None:
    """Tell the children of a node what its split implies for them."""


@piece
def search_lanes(
    criterion: Any,
    node: Node,
    block: Any,
    features: Lanes,
    active: int,
    low: Lanes,
    high: Lanes,
    limits: Limits,
    best: Cut,
) -> Cut:
    """The best cut in the `active` lanes of `block.keys`, which run from `low` to `high`, if it beats `best`."""
    raise NotImplementedError


# The pieces below serve the searches in lanes. A cut's score is `finish_score` of the sum of its channels' terms. The
# default bodies are for squared error, and so for Gini, which is the squared error of the class indicators: with
# d = left - total * left_weight / weight, a cut gains weight * sum(d * d) / (left_weight * right_weight).


@piece
def channel_term(criterion: Any, left: Lanes, total: Any, share: Any, left_weight: Lanes) -> Lanes:
    """`share` is `total / weight`."""
    excess = left - left_weight * share
    return excess * excess


@piece
def finish_score(criterion: Any, terms: Lanes, left_weight: Lanes, weight: float, base: float) -> Lanes:
    return terms / maximum(left_weight * (weight - left_weight), max(weight * weight * ROUNDING, 1e-300))


@piece
def may_beat(criterion: Any, reach: Lanes, before: Lanes, after: Lanes, node: Node, score: float) -> Lanes:
    """Could a cut inside the bucket that takes the left weight from `before` to `after` beat `score`?"""
    raise NotImplementedError


@piece
def first_channel(criterion: Any, node: Node, positions: Lanes, weights: Lanes) -> Lanes:
    """What the rows at these positions, which have these weights, add to channel 0."""
    raise NotImplementedError


@piece
def score_other_channels(criterion: Any, node: Node, block: Any, row_mask: int) -> None:
    """From the sorted `block.words`, fill `block.terms` for the cut after each row, without channel 0."""


@piece
def score_buckets(criterion: Any, node: Node, block: Any, grid: Any, n_lanes: int) -> None:
    """Fill the histogram, then `block.left_weights` and `block.terms` for the cut after each bucket and, unless the
    grid is exact, `block.reaches` for `may_beat`. Afterwards `left_before` reads the running sums."""
    raise NotImplementedError


@piece
def left_before(criterion: Any, grid: Any, bucket: int, channel: int) -> int:
    """The row of lanes in `block.cells` that holds a channel's sum over the buckets before `bucket`."""
    return channel * grid.n_buckets + bucket
