"""Grows trees on one thread: builds a workspace, runs `grow.loop` in it, and makes a `Tree` of each result."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fastforest.data.training import TrainingSet
from fastforest.grow.collector import MAX_BUNDLE_TREES, TreeCollector
from fastforest.grow.criteria import CRITERIA
from fastforest.grow.criteria.base import CriterionSetup
from fastforest.grow.frontier import Frontier
from fastforest.grow.growing_tree import GrowingTree
from fastforest.grow.loop import BUNDLE_FULL, CANCELLED, GROWN, NEEDS_FACTORS, PAUSED, grow_seeds
from fastforest.grow.matrix import MatrixView
from fastforest.grow.node import GrowthLimits, Node
from fastforest.grow.parameters import GrowthParameters
from fastforest.grow.search.screening import ScreeningSplitter
from fastforest.grow.splitter_factory import new_splitter
from fastforest.grow.workspace import SeedQueue, Workspace
from fastforest.jit.decorators import frozen
from fastforest.jit.lanes import LANES
from fastforest.jit.records import aligned_zeros
from fastforest.tree.bundle import BundledTree
from fastforest.tree.compact import CompactTree
from fastforest.tree.pruning import cost_complexity_prune
from fastforest.tree.tree import Tree


class Cancelled(Exception):
    """The fit's stop flag was raised while a tree grew."""


class Grower:
    """Grows tree after tree in the same workspace, so it serves one thread.

    The workspace is sized for the largest possible tree, but the system backs only the pages that are written.
    `samples` is a `forest.sampling.Sampling`.
    """

    def __init__(
        self,
        training: TrainingSet,
        parameters: GrowthParameters,
        samples: Any,
        cancelled: np.ndarray,
        max_trees: int = MAX_BUNDLE_TREES,
    ) -> None:
        self.training, self.parameters = training, parameters
        # Scores multiply weights together, so extreme ones are scaled by a power of two, which is exact.
        factors = samples.factors
        exponent = 0 if factors is None else math.frexp(factors.max())[1]
        self.exponent = exponent if abs(exponent) > 64 else 0
        self.factors = np.ldexp(factors, -self.exponent) if self.exponent else factors
        n_rows = training.n_rows
        if samples.groups is None and samples.n_draws:
            n_rows = min(n_rows, samples.n_draws)
        self.work = work = _new_workspace(training, parameters, n_rows, cancelled)
        work.collector = TreeCollector(work.tree, work.criterion, 1 if parameters.max_leaves else max_trees)
        # A tree's counts are read before its first search, so they can reuse the memory of the keys.
        counts = work.splitter.block.keys[: training.n_rows]
        if len(counts) < training.n_rows:
            counts = np.empty(training.n_rows, np.int32)
        work.sampler = samples.sampler(counts)
        if parameters.cut_rules:
            parameters.cut_rules.attach(work.splitter, work.sampler)
        if self.factors is not None:
            work.fill(has_factors=True, factors=frozen(self.factors, np.float64))
        if parameters.balances_classes:
            work.waits_for_factors, self.class_codes = True, training.targets.T.astype(np.intp)
        elif parameters.relabelling is not None:
            work.fill(relabels=True, relabeller=parameters.relabelling.relabeller(n_rows))

    def grow(self, queue: SeedQueue) -> Iterator[dict[int, Tree]]:
        """Grow trees until the queue is empty, and give them by seed, up to `max_trees` at a time."""
        for collected in self.run(queue):
            yield {seed: self.finish(grown) for seed, grown in collected.items()}

    def run(
        self, queue: SeedQueue, hand_over_nodes: Callable[[], None] = lambda: None
    ) -> Iterator[dict[int, BundledTree]]:
        """`grow`, without pruning.

        Nodes that another thread handed over grow first. `hand_over_nodes` is called between two nodes whenever a
        thread is idle.
        """
        work, collector, outcome = self.work, self.work.collector, BUNDLE_FULL
        work.queue = queue
        while outcome != GROWN:
            collector.ensure_capacity(queue.n_left() + 1)
            while (outcome := grow_seeds(work)) not in (GROWN, BUNDLE_FULL):
                if outcome == CANCELLED:
                    raise Cancelled
                if outcome == PAUSED:
                    hand_over_nodes()
                elif outcome == NEEDS_FACTORS:
                    work.fill(has_factors=True, factors=self._balancing_factors(work.sampler.counts))
                else:
                    self._enlarge()
            if collected := collector.take():
                yield collected

    def finish(self, grown: CompactTree | BundledTree) -> Tree:
        """Make a `Tree` of a grown one, and prune it. Under `max_leaves` it must be the tree that grew last."""
        tree = Tree.from_compact(grown, self.training.n_levels, self.training.n_classes)
        if self.exponent:
            for weights in tree.leaf_model.weight_arrays(tree.to_compact().leaves):
                np.ldexp(weights, self.exponent, out=weights)
        if self.parameters.max_leaves and tree.node_count > 1:
            tree = tree.collapse(self.work.frontier.gains[np.maximum(tree.to_compact().child, 0) >> 1] >= 0)
        return cost_complexity_prune(tree, self.parameters.ccp_alpha) if self.parameters.ccp_alpha else tree

    def _enlarge(self) -> None:
        """Enlarge what ran out: the log of the feature draws, or the arrays of level orders and oblique terms."""
        work = self.work
        if work.tree.has_capacity():
            work.splitter.draws.enlarge()
        else:
            for kind in work.splitter.kinds:
                kind.ensure_capacity(work.tree)
            work.collector.find_sources()

    def _balancing_factors(self, counts: np.ndarray) -> np.ndarray:
        """The rows' weight factors under `class_weight="balanced_subsample"`, for a sample with these counts."""
        factors = 1.0 if self.factors is None else self.factors
        for codes in self.class_codes:
            totals = np.bincount(codes, counts)
            factors = factors * (totals.sum() / (np.count_nonzero(totals) * np.maximum(totals, 1))).take(codes)
        return np.asarray(factors)


def _new_workspace(
    training: TrainingSet, parameters: GrowthParameters, n_rows: int, cancelled: np.ndarray
) -> Workspace:
    """Allocate all that one thread needs. `n_rows` is the largest number of distinct rows that a sample can have."""
    n_leaves = min(n_rows, 2 * (parameters.max_leaves or n_rows), 1 << min(parameters.max_depth, 31))
    if rules := parameters.cut_rules:
        n_leaves *= rules.leaves_per_row
    is_constrained = parameters.signs is not None
    limits = GrowthLimits(
        max_depth=parameters.max_depth,
        min_split_rows=parameters.min_split_rows,
        min_leaf_rows=parameters.min_leaf_rows,
        max_features=min(parameters.max_features, training.n_features),
        uses_each_feature_once=not parameters.reuse_features,
        is_constrained=is_constrained,
        signs=frozen(parameters.signs if is_constrained else [], np.float64),
        cancelled=cancelled,
    )
    setup = CriterionSetup(
        targets=frozen(training.targets),
        n_classes=0 if training.n_classes is None else int(training.n_classes.max()),
        n_rows=n_rows,
        n_nodes=2 * n_leaves,
        is_constrained=is_constrained,
    )
    tree = GrowingTree(max(n_rows, n_leaves), n_leaves)
    matrix = MatrixView(training.matrix.data[:, None] if training.is_sparse else training.matrix)
    if rules:
        criterion, splitter = rules.new_search(training, setup, limits, tree)
    else:
        criterion = CRITERIA[parameters.criterion].variant_for(setup)(setup)
        splitter = new_splitter(training, parameters, setup, criterion, limits, matrix)
    for kind in splitter.kinds:
        kind.ensure_capacity(tree)
    splits_pairs = not (rules or criterion.stores_nodes) and _are_all_cuts_equal(training, parameters)
    if splits_pairs:
        splitter.link("split_pair")
    lower, upper = np.empty((2, setup.n_nodes if is_constrained else 1))
    lower[0], upper[0], length = -np.inf, np.inf, n_rows + 2 * LANES
    sample = {
        "rows": aligned_zeros(length, np.int32),
        "weights": aligned_zeros(length),
        "targets": aligned_zeros(length),
    }
    if isinstance(splitter, ScreeningSplitter):
        splitter.gains.fill(**sample)
    return Workspace(
        limits=limits,
        criterion=criterion,
        splitter=splitter,
        frontier=Frontier(n_leaves, parameters.max_leaves),
        node=Node(random=aligned_zeros(1, np.uint64), lower=-np.inf, upper=np.inf),
        tree=tree,
        matrix=matrix,
        has_idle_thread=aligned_zeros(1, np.uint8),
        table_targets=frozen(training.targets[:, 0]),
        min_leaf_weight_fraction=parameters.min_leaf_weight_fraction,
        min_impurity_decrease=parameters.min_impurity_decrease,
        splits_pairs=splits_pairs,
        moves_only_rows=bool(rules and not rules.has_weights),
        spare=splitter.block.keys.view(np.float64),
        lower=lower,
        upper=upper,
        **sample,
    )


def _are_all_cuts_equal(training: TrainingSet, parameters: GrowthParameters) -> bool:
    """Whether every way to separate two rows is allowed and equally good, so that a pair needs no scoring."""
    # Only in a random forest do two rows' levels need nothing but the tree's order.
    searches_levels = training.n_levels.any() and (parameters.is_random or not parameters.in_forest)
    is_plain = not (training.is_sparse or searches_levels or parameters.oblique or parameters.relabelling)
    is_limited = parameters.min_leaf_weight_fraction or parameters.min_impurity_decrease or parameters.max_leaves
    return is_plain and not is_limited and parameters.min_leaf_rows == 1 and parameters.min_split_rows <= 2
