"""Builds one thread's workspace from a recipe, runs `loop.grow_seeds` in it, and makes `Tree`s of what it grew."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fastforest.data.training import Training
from fastforest.grow.criteria import CRITERIA
from fastforest.grow.criteria.base import Problem
from fastforest.grow.frontier import Frontier
from fastforest.grow.growing_tree import Draft
from fastforest.grow.loop import CANCELLED, GROWN, NEEDS_FACTORS, PAUSED, SHELF_FULL, grow_seeds
from fastforest.grow.matrix import Matrix
from fastforest.grow.node import Limits, Node
from fastforest.grow.recipe import Recipe
from fastforest.grow.shelf import MOST_TREES, Shelf
from fastforest.grow.splitters import new_splitter
from fastforest.grow.workspace import SeedQueue, Workspace
from fastforest.jit.decorators import frozen
from fastforest.jit.lanes import LANES
from fastforest.jit.records import aligned_zeros
from fastforest.tree.bundle import Bundled
from fastforest.tree.compact import Compact
from fastforest.tree.pruning import cost_complexity_prune
from fastforest.tree.tree import Tree


class Cancelled(Exception):
    """The flag was raised while a tree grew."""


class Grower:
    """Grows tree after tree in the same workspace, so it serves one thread.

    The workspace is sized for the largest possible tree, but the system backs only the pages that are written.
    `samples` is an `estimators.sampling.Sampling`.
    """

    def __init__(
        self, training: Training, recipe: Recipe, samples: Any, cancelled: np.ndarray, most_trees: int = MOST_TREES
    ) -> None:
        self.training, self.recipe = training, recipe
        # Scores multiply weights together, so extreme ones are scaled by a power of two, which is exact.
        factors = samples.factors
        exponent = 0 if factors is None else math.frexp(factors.max())[1]
        self.exponent = exponent if abs(exponent) > 64 else 0
        self.factors = np.ldexp(factors, -self.exponent) if self.exponent else factors
        n_rows = training.n_rows
        if samples.groups is None and samples.n_draws:
            n_rows = min(n_rows, samples.n_draws)
        self.work = work = _new_workspace(training, recipe, n_rows, cancelled)
        work.shelf = Shelf(work.draft, work.criterion, 1 if recipe.max_leaves else most_trees)
        # A tree's counts are read before its first search, so they can borrow the memory of the keys.
        counts = work.splitter.block.keys[: training.n_rows]
        if len(counts) < training.n_rows:
            counts = np.empty(training.n_rows, np.int32)
        work.sampler = samples.sampler(counts)
        if self.factors is not None:
            work.fill(has_factors=True, factors=frozen(self.factors, np.float64))
        if recipe.balances_classes:
            work.waits_for_factors, self.class_codes = True, training.targets.T.astype(np.intp)

    def grow(self, queue: SeedQueue) -> Iterator[dict[int, Tree]]:
        """Grow trees until the queue is empty, and give them by seed, up to `most_trees` at a time."""
        for shelved in self.run(queue):
            yield {seed: self.finish(grown) for seed, grown in shelved.items()}

    def run(self, queue: SeedQueue, share: Callable[[], None] = lambda: None) -> Iterator[dict[int, Bundled]]:
        """`grow`, without pruning. Nodes that were handed over come first, and `share` is called while help waits."""
        work, shelf, outcome = self.work, self.work.shelf, SHELF_FULL
        work.queue = queue
        while outcome != GROWN:
            shelf.make_room(queue.n_left() + 1)
            while (outcome := grow_seeds(work)) not in (GROWN, SHELF_FULL):
                if outcome == CANCELLED:
                    raise Cancelled
                if outcome == PAUSED:
                    share()
                elif outcome == NEEDS_FACTORS:
                    work.fill(has_factors=True, factors=self._balancing_factors(work.sampler.counts))
                else:
                    self._enlarge()
            if shelved := shelf.take():
                yield shelved

    def finish(self, grown: Compact | Bundled) -> Tree:
        """A grown tree, after pruning. Under `max_leaves` it must be the last one."""
        tree = Tree._from_compact(grown, self.training.n_levels, self.training.n_classes)
        if self.exponent:
            for weights in tree.leaf_model.weight_arrays(tree._two_way().leaves):
                np.ldexp(weights, self.exponent, out=weights)
        if self.recipe.max_leaves and tree.node_count > 1:
            tree = tree.collapse(self.work.frontier.gains[np.maximum(tree._two_way().child, 0) >> 1] >= 0)
        return cost_complexity_prune(tree, self.recipe.ccp_alpha)

    def _enlarge(self) -> None:
        """How much room a tree needs for its draws, orders of levels and oblique terms is not known beforehand."""
        work = self.work
        if work.draft.has_room():
            work.splitter.draws.enlarge()
        else:
            for kind in work.splitter.kinds:
                kind.make_room(work.draft)
            work.shelf.find_sources()

    def _balancing_factors(self, counts: np.ndarray) -> np.ndarray:
        factors = 1.0 if self.factors is None else self.factors
        for codes in self.class_codes:
            totals = np.bincount(codes, counts)
            factors = factors * (totals.sum() / (np.count_nonzero(totals) * np.maximum(totals, 1))).take(codes)
        return np.asarray(factors)


def _new_workspace(training: Training, recipe: Recipe, n_rows: int, cancelled: np.ndarray) -> Workspace:
    """`n_rows` is the most distinct rows that a tree can have."""
    n_leaves = min(n_rows, 2 * (recipe.max_leaves or n_rows), 1 << min(recipe.max_depth, 31))
    is_constrained = recipe.signs is not None
    limits = Limits(
        max_depth=recipe.max_depth,
        min_split_rows=recipe.min_split_rows,
        min_leaf_rows=recipe.min_leaf_rows,
        max_features=min(recipe.max_features, training.n_features),
        uses_each_feature_once=not recipe.reuse_features,
        is_constrained=is_constrained,
        signs=frozen(recipe.signs if is_constrained else [], np.float64),
        cancelled=cancelled,
    )
    problem = Problem(
        targets=frozen(training.targets),
        n_classes=0 if training.n_classes is None else int(training.n_classes.max()),
        n_rows=n_rows,
        n_nodes=2 * n_leaves,
        is_constrained=is_constrained,
    )
    criterion, draft = CRITERIA[recipe.criterion].variant_for(problem)(problem), Draft(n_rows, n_leaves)
    matrix = Matrix(training.matrix.data[:, None] if training.is_sparse else training.matrix)
    splitter = new_splitter(training, recipe, problem, criterion, limits, matrix)
    for kind in splitter.kinds:
        kind.make_room(draft)
    parts_pairs = not criterion.stores_nodes and _are_all_cuts_equal(training, recipe)
    if parts_pairs:
        splitter.link("part_pair")
    lower, upper = np.empty((2, problem.n_nodes if is_constrained else 1))
    lower[0], upper[0], room = -np.inf, np.inf, n_rows + 2 * LANES
    return Workspace(
        limits=limits,
        criterion=criterion,
        splitter=splitter,
        frontier=Frontier(n_leaves, recipe.max_leaves),
        node=Node(random=aligned_zeros(1, np.uint64), lower=-np.inf, upper=np.inf),
        draft=draft,
        matrix=matrix,
        help_waits=aligned_zeros(1, np.uint8),
        table_targets=frozen(training.targets[:, 0]),
        min_leaf_share=recipe.min_leaf_share,
        min_impurity_decrease=recipe.min_impurity_decrease,
        parts_pairs=parts_pairs,
        rows=aligned_zeros(room, np.int32),
        weights=aligned_zeros(room),
        targets=aligned_zeros(room),
        spare=splitter.block.keys.view(np.float64),
        lower=lower,
        upper=upper,
    )


def _are_all_cuts_equal(training: Training, recipe: Recipe) -> bool:
    """Whether the splits of two rows are all midpoints, all allowed, and chosen by their gain alone."""
    is_plain = not (training.is_sparse or training.n_levels.any() or recipe.oblique or recipe.is_random)
    is_limited = recipe.min_leaf_share or recipe.min_impurity_decrease or recipe.max_leaves
    return is_plain and not is_limited and recipe.min_leaf_rows == 1 and recipe.min_split_rows <= 2
