"""Keeps the best cut of each lane, while a scan offers one after another.

If a criterion's score is dear and it has a cheap `upper_bound`, the scan only lists its cuts with their bounds. Then
the step with the highest bound is scored, and after it the few others whose bounds still reach the best score.
"""

from typing import Any, NamedTuple

from fastforest.grow.node import NO_SCORE, Node
from fastforest.grow.search.block import BOUND, KEY, N_LISTED_FIELDS, SUM, WEIGHT, Block
from fastforest.grow.search.restrictions import is_allowed
from fastforest.jit.decorators import helper
from fastforest.jit.lanes import (
    LANES,
    Lanes,
    first_lane,
    floats,
    ints,
    lane_bits,
    lane_mask,
    largest,
    load,
    maximum,
    pick,
    store,
    where,
)
from fastforest.jit.pointers import Pointer, ahead

_MARGIN = 1 + 2.0**-30  # A bound can be tight, so it is raised by more than its own rounding.


class Cuts(NamedTuple):
    """One cut in each lane. Keys up to `keys` go left. Of listed cuts, these are the highest bound and its step."""

    scores: Lanes
    keys: Lanes
    left_weights: Lanes


@helper
def no_cuts() -> Cuts:
    return Cuts(floats(NO_SCORE), ints(0), floats(0.0))


@helper
def allow(valid: Lanes, criterion: Any, node: Node, block: Block, keys: Lanes, sums: Pointer, weights: Lanes) -> Lanes:
    """Those of the valid cuts that no restriction forbids."""
    if block.is_restricted:
        valid &= (keys >= block.lowest_cut) & is_allowed(criterion, node, block.limits, block.signs, sums, weights)
    return valid


@helper
def offer(
    best: Cuts, criterion: Any, node: Node, block: Block, valid: Lanes, keys: Lanes, sums: Pointer, weights: Lanes
) -> Cuts:
    """Judge a cut in each lane, by the sums and the weights on its left, and keep the valid ones that are better."""
    valid = allow(valid, criterion, node, block, keys, sums, weights)
    if criterion.lists_cuts():
        step, listed = block.n_listed, _listed(block, block.n_listed)
        bounds = where(valid, criterion.upper_bound(node, sums, weights) * _MARGIN, NO_SCORE)
        store(listed, BOUND * LANES, bounds)
        store(listed, SUM * LANES, load(sums, 0))
        store(listed, WEIGHT * LANES, weights)
        store(listed, KEY * LANES, floats(keys))
        block.n_listed = step + 1
        return Cuts(maximum(bounds, best.scores), where(bounds > best.scores, step, best.keys), weights)
    scores = where(valid, criterion.score(node, sums, weights), NO_SCORE)
    is_better = scores > best.scores
    return Cuts(
        maximum(scores, best.scores), where(is_better, keys, best.keys), where(is_better, weights, best.left_weights)
    )


@helper
def keep_best(best: Cuts, criterion: Any, node: Node, block: Block) -> None:
    """End a scan, with what its last offer returned."""
    if not criterion.lists_cuts():
        keep_better(block, best)
        return
    worths = where(lane_mask(block.active), best.scores, NO_SCORE)
    step, to_beat, n_seen = pick(best.keys, first_lane(lane_bits(worths >= largest(worths)))) + 0, block.to_beat, 0
    while n_seen <= block.n_listed and block.n_listed:
        listed = _listed(block, step)
        bounds, weights = load(listed, BOUND * LANES), load(listed, WEIGHT * LANES)
        is_contender = lane_mask(block.active) & (bounds > NO_SCORE) & (bounds * block.discounts >= to_beat)
        if lane_bits(is_contender):
            scores = where(is_contender, criterion.score(node, ahead(listed, SUM * LANES), weights), NO_SCORE)
            keep_better(block, Cuts(scores, ints(load(listed, KEY * LANES)), weights))
            to_beat = max(to_beat, largest(where(is_contender, scores * block.discounts, NO_SCORE)))
            store(listed, BOUND * LANES, floats(NO_SCORE))
        step, n_seen = n_seen, n_seen + 1
    block.n_listed = 0


@helper
def keep_better(block: Block, cuts: Cuts) -> None:
    """Put these scored cuts in `block.best_scores` and its fellows, in the lanes where they are better."""
    is_better = lane_mask(block.active) & (cuts.scores > load(block.best_scores, 0))
    store(block.best_scores, 0, where(is_better, cuts.scores, load(block.best_scores, 0)))
    store(block.best_keys, 0, where(is_better, floats(cuts.keys), load(block.best_keys, 0)))
    store(block.best_weights, 0, where(is_better, cuts.left_weights, load(block.best_weights, 0)))


@helper
def _listed(block: Block, step: int) -> Pointer:
    return ahead(block.listed, step * N_LISTED_FIELDS * LANES)
