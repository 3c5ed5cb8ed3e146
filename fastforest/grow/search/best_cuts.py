"""Scores a cut in each lane, and keeps each lane's best."""

from typing import Any, NamedTuple

from fastforest.grow.node import NO_SCORE, Node
from fastforest.grow.search.block import FeatureBlock
from fastforest.grow.search.restrictions import is_allowed
from fastforest.jit.decorators import helper
from fastforest.jit.lane_memory import load, store_where
from fastforest.jit.lanes import Lanes, floats, ints, lane_mask, maximum, narrowed, where
from fastforest.jit.pointers import Pointer, rarely


class Cuts(NamedTuple):
    """One cut in each lane. Keys up to `keys` go left."""

    scores: Lanes
    keys: Lanes
    left_weights: Lanes


@helper
def no_cuts() -> Cuts:
    return Cuts(floats(NO_SCORE), ints(0), floats(0.0))


@helper
def try_cuts(
    best: Cuts,
    criterion: Any,
    node: Node,
    block: FeatureBlock,
    valid: Lanes,
    keys: Lanes,
    sums: Pointer,
    weights: Lanes,
) -> Cuts:
    """Judge a cut in each lane, by the sums and the weights on its left, and keep the valid ones that are better."""
    scores = where(valid, criterion.score(node, sums, weights), NO_SCORE)
    if rarely(block.is_restricted):
        allowed = (keys >= block.lowest_cut) & is_allowed(criterion, node, block.limits, block.signs, sums, weights)
        scores = where(allowed, scores, NO_SCORE)
    is_better = scores > best.scores
    return Cuts(
        maximum(scores, best.scores), where(is_better, keys, best.keys), where(is_better, weights, best.left_weights)
    )


@helper
def narrowed_cuts(cuts: Cuts, width: Any) -> Cuts:
    return Cuts(narrowed(cuts.scores, width), narrowed(cuts.keys, width), narrowed(cuts.left_weights, width))


@helper
def keep_better(block: FeatureBlock, cuts: Cuts) -> None:
    """Make these the block's best cuts, in the active lanes where they score higher."""
    is_better = lane_mask(block.active) & (cuts.scores > load(block.best_scores, 0))
    store_where(block.best_scores, 0, is_better, cuts.scores)
    store_where(block.best_keys, 0, is_better, floats(cuts.keys))
    store_where(block.best_weights, 0, is_better, cuts.left_weights)
