"""Chooses the pieces that the `grow` kernel is built from, gives it room, and turns what it writes into a `Tree`."""

import math
from typing import Any

import numpy as np
from scipy.special import xlogy

from fastforest.data.training import Pattern, Training
from fastforest.estimators.sampling import NO_WEIGHTS, Sampling
from fastforest.grow.criteria.classes import Entropy, Gini, new_tally
from fastforest.grow.criteria.general import General, new_general
from fastforest.grow.criteria.squared_error import new_squared_error
from fastforest.grow.frontier import FIELDS, BestFirst, DepthFirst
from fastforest.grow.loop import Growth, Parts, Work, grow
from fastforest.grow.recipe import Recipe
from fastforest.grow.records import Bag, Limits
from fastforest.grow.sampling import fill_bag
from fastforest.grow.search.block import new_block
from fastforest.grow.search.features import UnrankedTable
from fastforest.grow.search.sorting import new_column
from fastforest.grow.search.sparse import SparseTable
from fastforest.grow.splits.kinds import choose_kinds, copy_tests, with_more_room
from fastforest.grow.splits.paths import Paths
from fastforest.jit.decorators import Compiled, entry_point, frozen
from fastforest.jit.lanes import LANES
from fastforest.jit.pointers import Strided
from fastforest.tree.compact import NO_LEAVES, NO_TESTS, Compact
from fastforest.tree.fields import Leaves, Tests
from fastforest.tree.pruning import cost_complexity_prune
from fastforest.tree.tree import Tree

_GROWTH_STREAM = 1 << 31  # sets the draws of features apart from those of the bootstrap
_LOG_TABLE = 1 << 20  # whole weights may add up to this, or to four times the rows, and still look their logarithms up
_kernels: dict[tuple[type, ...], Compiled] = {}


class Cancelled(Exception):
    """The flag was raised while a tree grew."""


def _kernel_for(parts: Parts) -> Compiled:
    """The classes of the pieces settle every type, which spares Numba a look at each array for each tree."""
    pieces = tuple(map(type, (*parts[:4], getattr(parts.kinds, "oblique", None))))
    if pieces not in _kernels:
        _kernels[pieces] = entry_point(grow, parts, Limits(0, 0, 0, 0.0, 0.0, 0, False), 0)
    return _kernels[pieces]


class Grower:
    """Grows tree after tree in the same scratch space, so it serves one thread.

    The space is sized for the largest possible tree, but the system backs only the pages that are written.
    """

    def __init__(self, training: Training, recipe: Recipe, sampling: Sampling, cancelled: np.ndarray) -> None:
        self.training, self.recipe, self.sampling = training, recipe, sampling
        self.targets = frozen(training.targets[:, 0])
        self.n_classes = 0 if training.n_classes is None else int(training.n_classes.max())
        # Scores multiply weights together, so extreme ones are scaled by a power of two, which is exact.
        factors = sampling.factors
        exponent = 0 if factors is None else math.frexp(factors.max())[1]
        self.exponent = exponent if abs(exponent) > 64 else 0
        self.factors = NO_WEIGHTS if factors is None else frozen(np.ldexp(factors, -self.exponent))

        n_rows = (
            training.n_rows
            if sampling.groups is not None
            else min(training.n_rows, sampling.n_draws or training.n_rows)
        )
        n_leaves = min(n_rows, 2 * (recipe.max_leaves or n_rows), 1 << min(recipe.max_depth, 31))
        self.features = np.arange(training.n_features, dtype=np.int32)
        tests = Tests(np.empty(n_leaves, np.int32), np.empty(n_leaves), np.empty(n_leaves, bool), *NO_TESTS[3:])
        work = Work(
            bag=Bag(np.zeros(2 * (n_rows + LANES), np.int32), *np.zeros((2, 2 * (n_rows + LANES)))),
            capacity=n_rows,
            keys=np.empty(n_rows, np.int32),
            order=np.zeros(training.n_features + LANES, np.int32),
            stack=np.empty(FIELDS * (n_leaves + 2), np.int64),
            paths=Paths(not recipe.reuse_features, np.empty(n_leaves, np.int32), tests.feature),
            block=new_block(n_rows, self.n_classes, cancelled),
            random=np.zeros(1, np.uint64),
        )
        leaves = Leaves(
            np.empty(n_leaves, np.int32),
            np.empty(n_leaves),
            np.empty(n_leaves),
            np.zeros(n_leaves + 1, np.int32),
            np.empty(n_rows, np.int32),
            np.empty(n_rows),
        )
        kinds = choose_kinds(training, recipe, n_rows, self.n_classes)
        tree = Growth(np.empty(2 * n_leaves, np.int32), with_more_room(kinds, tests), leaves)
        criterion = self._criterion(n_rows, 2 * n_leaves)
        self.parts = Parts(self._table(), kinds, criterion, self._frontier(n_leaves), work, tree)
        self.kernel = _kernel_for(self.parts)

    def grow(self, seed: int) -> Tree:
        recipe, work, frontier = self.recipe, self.parts.work, self.parts.frontier
        counts = self.sampling.counts(seed)
        factors = self._balancing_factors(counts) if recipe.balances_classes else self.factors
        n_rows, weight = fill_bag(counts, factors, self.targets, work.bag)
        limits = Limits(
            recipe.max_depth,
            recipe.min_split_rows,
            recipe.min_leaf_rows,
            recipe.min_leaf_share * weight,
            recipe.min_impurity_decrease * weight * (1 - 1e-12),  # a gain that equals the limit may round below it
            min(recipe.max_features, self.training.n_features),
            recipe.signs is not None,
        )
        work.random[0] = seed << 32 | _GROWTH_STREAM
        work.order[:-LANES] = self.features
        if recipe.max_leaves:
            frontier.counts[:] = 0, recipe.max_leaves - 1, 0
        n_splits = self.kernel(self.parts, limits, n_rows)
        if n_splits < 0 and work.block.cancelled[0]:
            raise Cancelled
        if n_splits < 0:
            tests = with_more_room(self.parts.kinds, self.parts.tree.tests)
            self.parts = self.parts._replace(tree=self.parts.tree._replace(tests=tests))
            return self.grow(seed)

        compact = self._copy_out(n_splits)
        tree = Tree._from_compact(compact, self.training.n_levels, self.training.n_classes)
        if recipe.max_leaves and n_splits:
            tree = tree._collapse(frontier.gains[np.maximum(compact.child, 0) >> 1] >= 0)
        return cost_complexity_prune(tree, recipe.ccp_alpha)

    def _table(self) -> Any:
        training, ranks, by_row = self.training, self.training.ranks, self.training.by_row
        if ranks is not None:
            return ranks.table(training.matrix)
        if by_row is None:
            return UnrankedTable(training.n_features, Strided.of(training.matrix), new_column(training.n_rows))
        by_column = Pattern.of(training.matrix)
        return SparseTable(
            by_column.starts,
            by_column.indices,
            Strided.of(training.matrix.data[:, None]),
            frozen(by_row.starts),
            frozen(by_row.indices),
            training.n_features,
            position_of=np.zeros(training.n_rows, np.int32),
            candidates=np.empty(training.n_features + 1, np.int32),
            is_listed=np.zeros(training.n_features, bool),
        )

    def _criterion(self, n_rows: int, n_nodes: int) -> Any:
        training, recipe = self.training, self.recipe
        if not training.is_sparse and training.targets.shape[1] == 1 and recipe.signs is None:
            if recipe.measure == "squared_error":
                return new_squared_error(n_rows)
            if recipe.measure == "gini":
                return Gini(new_tally(n_rows, self.n_classes))
            if recipe.measure == "entropy" and (total := self._whole_weight()) <= max(_LOG_TABLE, 4 * training.n_rows):
                weights = np.arange(total + 1.0)
                return Entropy(new_tally(n_rows, self.n_classes), xlogy(weights, weights) / math.log(2))
        signs = frozen(np.zeros(training.n_features, np.int8) if recipe.signs is None else recipe.signs)
        return new_general(recipe.measure, frozen(training.targets), self.n_classes, signs, n_rows, n_nodes)

    def _whole_weight(self) -> float:
        """The most that a tree's rows can weigh, if all their weights are whole numbers; else infinity."""
        sampling, factors = self.sampling, self.factors
        if self.recipe.balances_classes or (factors != np.floor(factors)).any():
            return math.inf
        if sampling.n_draws is None:
            return float(factors.sum()) if len(factors) else sampling.n_rows
        if sampling.groups is None:
            return sampling.n_draws
        return sampling.n_draws * float(np.bincount(sampling.groups, factors if len(factors) else None).max())

    def _frontier(self, n_leaves: int) -> Any:
        if not self.recipe.max_leaves:
            return DepthFirst()
        return BestFirst(
            np.zeros(3, np.int64),
            np.empty(n_leaves),
            np.empty(n_leaves, np.int64),
            np.empty(2 * FIELDS * n_leaves, np.int64),
        )

    def _balancing_factors(self, counts: np.ndarray) -> np.ndarray:
        factors = self.factors.copy() if len(self.factors) else np.ones(len(counts))
        for codes in self.training.targets.T.astype(np.intp):
            totals = np.bincount(codes, counts)
            factors *= (totals.sum() / (np.count_nonzero(totals) * np.maximum(totals, 1)))[codes]
        return frozen(factors)

    def _copy_out(self, n_splits: int) -> Compact:
        criterion, (child, tests, leaves) = self.parts.criterion, self.parts.tree
        n_nodes, n_leaves = 2 * n_splits + 1, n_splits + 1
        child = child[:n_nodes].copy()
        tests = copy_tests(self.parts.kinds, tests, n_splits)
        n_samples, weight = leaves.n_samples[:n_leaves].copy(), self._unscaled(leaves.weight[:n_leaves])
        if isinstance(criterion, General):
            shape = n_nodes, criterion.n_outputs, criterion.width if self.n_classes else 1
            value = criterion.value[: math.prod(shape)].reshape(shape)[:, :, : self.n_classes or 1].copy()
            leaves = NO_LEAVES._replace(n_samples=n_samples, weight=weight)
            return Compact(child, tests, leaves, "stored", value, criterion.impurity[:n_nodes].copy())
        if self.n_classes:
            start, n_entries = leaves.start[: n_leaves + 1].copy(), leaves.start[n_leaves]
            entries = leaves.column[:n_entries].copy(), self._unscaled(leaves.value[:n_entries])
            leaves = Leaves(n_samples, weight, NO_LEAVES.impurity, start, *entries)
        else:
            impurity, value = leaves.impurity[:n_leaves].copy(), leaves.value[:n_leaves].copy()
            leaves = Leaves(n_samples, weight, impurity, NO_LEAVES.start, NO_LEAVES.column, value)
        return Compact(child, tests, leaves, self.recipe.measure)

    def _unscaled(self, weights: np.ndarray) -> np.ndarray:
        return np.ldexp(weights, self.exponent) if self.exponent else weights.copy()
