"""Plugs every kind of split but the plain numeric cut into the grower. Each of them comes down to new keys."""

from typing import Any, NamedTuple

from fastforest.data.rank_table import RankTable
from fastforest.grow.records import Node, Split
from fastforest.grow.search.features import key_range
from fastforest.grow.splits.levels import (
    Levels,
    keep_order,
    key_by_position,
    make_tree_orders,
    position_at,
    record_order,
)
from fastforest.grow.splits.oblique import keep_terms, key_by_projection, lanes_to_learn, record_terms, tested_at
from fastforest.grow.splits.pieces import begin_tree, between, is_full, keep_lane, learned_lanes, record_test, rekey
from fastforest.grow.splits.random_cuts import RandomCuts, key_by_side
from fastforest.jit.lanes import LANES, Lanes, pick
from fastforest.jit.pointers import Pointer
from fastforest.tree.fields import Tests

POSITIONS, TERMS = range(2)


class MixedKinds(NamedTuple):
    levels: Levels
    oblique: Any
    is_random: bool
    cuts: RandomCuts
    used: Pointer  # level positions and oblique terms in the tree so far
    room: Pointer  # the most that may be used with a place left for one more split


@begin_tree.register(MixedKinds)
def _begin_tree(kinds: MixedKinds, table: RankTable, root: Node, work: Any) -> None:
    kinds.used[POSITIONS] = kinds.used[TERMS] = 0
    make_tree_orders(kinds.levels, table, root, work)


@is_full.register(MixedKinds)
def _is_full(kinds: MixedKinds) -> bool:
    return (kinds.used[POSITIONS] > kinds.room[POSITIONS]) | (kinds.used[TERMS] > kinds.room[TERMS])


@learned_lanes.register(MixedKinds)
def _learned_lanes(kinds: MixedKinds) -> int:
    return lanes_to_learn(kinds.oblique)


@rekey.register(MixedKinds)
def _rekey(
    kinds: MixedKinds, table: RankTable, node: Node, work: Any, features: Lanes, active: int, low: Lanes, high: Lanes
) -> Any:
    ordered = 0
    for lane in range(LANES):
        feature = pick(features, lane)
        if active >> lane & 1 and feature >= 0 and kinds.levels.counts[feature]:
            key_by_position(kinds.levels, node, work, lane, feature)
            ordered |= 1 << lane
    key_by_projection(kinds.oblique, table, node, work, features, active & ~ordered)
    if kinds.is_random:
        key_by_side(kinds.cuts, table, node, work, features, active, ordered)
    return key_range(work.block.keys, node.n)


@keep_lane.register(MixedKinds)
def _keep_lane(kinds: MixedKinds, lane: int, feature: int) -> int:
    kinds.cuts.thresholds[LANES] = kinds.cuts.thresholds[lane]
    if feature >= 0 and kinds.levels.counts[feature]:
        keep_order(kinds.levels, lane)
    return keep_terms(kinds.oblique, lane, feature)


@record_test.register(MixedKinds)
def _record_test(
    kinds: MixedKinds, table: RankTable, split: Split, below_row: int, above_row: int, tests: Tests, test: int
) -> float:
    feature = split.feature
    kinds.used[TERMS] = record_terms(kinds.oblique, tests, test)
    if kinds.levels.counts[feature]:
        kinds.used[POSITIONS] = record_order(kinds.levels, feature, tests, test, kinds.used[POSITIONS])
        below = position_at(table, below_row, feature, tests, test)
        above = position_at(table, above_row, feature, tests, test)
    else:
        tests.level_start[test] = -1
        below = tested_at(kinds.oblique, table, below_row, feature)
        above = tested_at(kinds.oblique, table, above_row, feature)
    return kinds.cuts.thresholds[LANES] if kinds.is_random and above == above else between(below, above, 0.5)
