"""What forbids a cut, whatever its score: the size of a leaf, and monotonic constraints."""

from typing import Any

from fastforest.grow.node import GrowthLimits, Node
from fastforest.jit.decorators import helper
from fastforest.jit.lanes import Lanes, maximum, minimum, where
from fastforest.jit.pointers import Pointer

_SLACK = 2.0**-40  # A side's value may lie exactly on a bound, and must not be refused for its rounding.


@helper
def has_enough_rows(left: Any, total: Any, least: Any) -> Any:
    """Whether both sides of a cut have at least `least` rows."""
    return (left >= least) & (total - left >= least)


@helper
def is_allowed(
    criterion: Any, node: Node, limits: GrowthLimits, signs: Lanes, sums: Pointer, left_weights: Lanes
) -> Lanes:
    """Whether the cut in each lane leaves both sides enough weight, and keeps the monotonic constraints."""
    allowed = _may_weigh_enough(node, limits, left_weights, left_weights)
    if limits.is_constrained:
        excess = criterion.excess(sums, 0, left_weights)
        allowed &= _may_keep_order(criterion, node, signs, excess, excess, left_weights, node.weight - left_weights)
    return allowed


@helper
def may_be_allowed(criterion: Any, node: Node, limits: GrowthLimits, signs: Lanes, bucket: Any) -> Lanes:
    """Whether any cut inside a bucket could be allowed."""
    allowed = _may_weigh_enough(node, limits, bucket.weight_before, bucket.weight_after)
    if limits.is_constrained:
        lowest, highest = criterion.excess_range(bucket, 0)
        most_right = node.weight - bucket.weight_before
        allowed &= _may_keep_order(criterion, node, signs, lowest, highest, bucket.weight_after, most_right)
    return allowed


@helper
def _may_weigh_enough(node: Node, limits: GrowthLimits, least_left: Lanes, most_left: Lanes) -> Lanes:
    least = limits.min_leaf_weight if limits.min_leaf_weight > 0 else -node.weight
    return (most_left >= least) & (node.weight - least_left >= least)


@helper
def _may_keep_order(
    criterion: Any, node: Node, signs: Lanes, lowest: Lanes, highest: Lanes, left_weights: Lanes, right_weights: Lanes
) -> Lanes:
    """Whether an excess from `lowest` to `highest` can keep both sides in order and within the node's bounds.

    The left side predicts `unit * excess / left_weight` more than the node, and the right side
    `unit * excess / right_weight` less.
    """
    unit = abs(criterion.unit)
    margin_below, margin_above = (node.value - node.lower) / unit + _SLACK, (node.upper - node.value) / unit + _SLACK
    if criterion.unit < 0:
        lowest, highest = 0.0 - highest, 0.0 - lowest
    least = where(signs < 0, 0.0, 0.0 - minimum(left_weights * margin_below, right_weights * margin_above))
    most = where(signs > 0, 0.0, minimum(left_weights * margin_above, right_weights * margin_below))
    return (signs == 0) | (maximum(lowest, least) <= minimum(highest, most))
