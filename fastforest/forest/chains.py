"""Gradient-boosted chains of small trees: one for each fold of the rows, which it holds out.

All chains end with the same round, which their pooled held-out loss chooses. Together they are then an ordinary forest
of numbers. Its leaves are scaled so that the mean of all its trees is the mean of the chains' sums, and a row is out of
bag for the trees of the one chain that held it out.
"""

import copy
import itertools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastforest.data.training import TrainingSet
from fastforest.forest.boosting_losses import ChainStart
from fastforest.forest.fit import ForestData
from fastforest.forest.origins import Origin
from fastforest.forest.sampling import Sampling, draw_seeds
from fastforest.forest.small_leaves import with_leaves
from fastforest.forest.strata import NO_STRATUM
from fastforest.grow.chain import STEP_BITS, TableValues, add_last_tree
from fastforest.grow.grower import Cancelled, Grower
from fastforest.grow.parameters import GrowthParameters, resolve_parameters
from fastforest.grow.samplers import Sampler
from fastforest.grow.workspace import SeedQueue
from fastforest.jit.decorators import frozen
from fastforest.jit.records import aligned_zeros
from fastforest.jit.threads import map_threads
from fastforest.predict.forest_table import ForestTable
from fastforest.predict.walk import MEANS
from fastforest.tree.batches import by_rows
from fastforest.tree.compact import CompactTree
from fastforest.tree.tree import Tree

N_CHAINS = 5
# The chains grow in runs, after each of which their losses are pooled. A table that still has something to give after
# many rounds can bear deeper trees and longer steps, so each run has its own depth and learning rate. The mean of five
# chains is smooth enough for rates that would be high for one.
RUN_ROUNDS = 20
RUN_DEPTHS = (4,) * 3 + (5,) * 3 + (6,) * 9
RUN_RATES = (0.1, 0.15, 0.2, 0.2) + (0.25,) * 11
MANY_CLASSES = 10  # Leaves of more steps are slow to add up and large to store, so such chains get a third of the runs.
SAMPLE_FRACTION = 0.8  # of a chain's rows, for each tree
LEAF_PENALTY = 2.0  # Each leaf gets the curvature of so many rows whose gradient is 0.
MIN_LEAF_ROWS = 5  # A leaf needs the curvature of so many average rows.
TOLERANCE = 0.001  # Rounds that together remove a smaller fraction of the loss are not worth their trees.
MAX_LEVELS = 256  # Each tree would store an order of all levels, so a column with more is left to the forests.


class GrownChains(NamedTuple):
    origins: list[Origin]  # round after round
    held_out: np.ndarray  # (rows, outputs): the sum of the chain that held the row out
    n_rounds: int


def tree_parameters(n_rows: int, n_features: int) -> dict[str, Any]:
    """The parameters of a chain's trees, by the names of an estimator's."""
    n_sampled = SAMPLE_FRACTION * (1 - 1 / N_CHAINS) * n_rows
    return {
        "max_depth": max(RUN_DEPTHS),
        # The search takes eight columns at a time, so fewer would not be quicker.
        "max_features": max(min(8, math.ceil(0.7 * n_features)), min(n_features // 3, 4 * math.isqrt(n_features))),
        "min_weight_fraction_leaf": min(MIN_LEAF_ROWS / n_sampled, 0.05),
    }


@dataclass(frozen=True, eq=False)
class ChainPlan:
    """All that the chains of one fit have in common."""

    data: ForestData
    start: ChainStart
    tree: Any  # an unfitted regression tree with the `tree_parameters`

    def grow(self, folds: np.ndarray, seed: int, n_rounds: int | None = None) -> GrownChains:
        """A chain without each fold, for `n_rounds`, or else until their held-out loss stops falling."""
        data, training = self.data, self.data.training()
        weights = np.ones(training.n_rows) if data.sample_weight is None else data.sample_weight
        weights, table = weights / weights[weights > 0].mean(), TableValues(training.matrix)
        cancelled, random, losses = aligned_zeros(1, np.uint8), np.random.RandomState(seed), np.empty(0)
        chains = [_GrowingChain(self, table, weights, folds == fold, cancelled) for fold in range(int(folds.max()) + 1)]
        n_runs = len(RUN_DEPTHS) if len(self.start.predictions) <= MANY_CLASSES else len(RUN_DEPTHS) // 3
        for depth, rate in zip(RUN_DEPTHS[:n_runs], RUN_RATES, strict=False):
            runs = [(chain, draw_seeds(random, RUN_ROUNDS), depth, rate) for chain in chains]
            by_chain = map_threads(_grow_run, runs, data.n_jobs, cancelled=cancelled, caller_waits=True)
            losses = np.append(losses, np.sum(by_chain, axis=0))
            if len(losses) >= (n_rounds or _rounds_needed(losses) + RUN_ROUNDS // 2):
                break
        n_rounds, matrix = n_rounds or _rounds_needed(losses), by_rows(data.matrix)
        trees = [chain.trees(n_rounds, self.start.unit * n_rounds) for chain in chains]
        held_out = np.empty((training.n_rows, len(self.start.predictions)))
        for fold, own in enumerate(trees):
            held_out[folds == fold] = ForestTable(own).sums(matrix[folds == fold], MEANS, data.n_jobs) / n_rounds
        sampling, seeds = _sampling_of_folds(folds)
        origins = [
            Origin(tree=own[number], sampling=sampling, seed=seed)
            for number in range(n_rounds)
            for own, seed in zip(trees, seeds, strict=True)
        ]
        return GrownChains(origins, held_out, n_rounds)

    def growth_parameters(self, training: TrainingSet) -> GrowthParameters:
        parameters = resolve_parameters(self.tree, training, in_forest=True)
        is_used = training.n_levels <= MAX_LEVELS
        return parameters if is_used.all() else parameters._replace(feature_weights=is_used.astype(np.float64))


class _GrowingChain:
    """One chain with its own grower. It serves that grower as its sampling, whose `factors` are the rows' weights."""

    groups = None

    def __init__(
        self, plan: ChainPlan, table: TableValues, weights: np.ndarray, is_held_out: np.ndarray, cancelled: np.ndarray
    ) -> None:
        start, training = plan.start, copy.copy(plan.data.training())
        n_rows, width, max_leaves = training.n_rows, len(start.predictions), 1 << max(RUN_DEPTHS)
        training.targets, training.n_classes, self.factors = np.zeros((n_rows, 1)), None, np.ones(n_rows)
        own_weights, held_rows = weights * ~is_held_out, np.flatnonzero(weights * is_held_out)
        self.n_draws = math.ceil(SAMPLE_FRACTION * np.count_nonzero(own_weights))
        strata, quotas = np.where(own_weights > 0, 0, NO_STRATUM), np.array([self.n_draws])
        self.sampling = Sampling(n_rows, self.n_draws, None, None, None, strata, quotas, replace=False)
        self.chain = chain = start.kind(
            n_rows=n_rows,
            table=table,
            width=width,
            true=frozen(start.true, np.float64),
            weights=own_weights,
            held_rows=frozen(held_rows, np.int32),
            held_weights=weights[held_rows],
            n_held=len(held_rows),
            predictions=np.tile(start.predictions, n_rows),
            targets=training.targets,
            factors=self.factors,
            penalty=LEAF_PENALTY * start.dispersion,
            min_curvature=start.min_curvature,
            max_step=start.max_step,
            rows=np.empty(n_rows, np.int32),
            right_rows=np.empty(n_rows, np.int32),
            values=np.empty(n_rows),
            by_class=aligned_zeros(width),
            node_starts=np.empty(2 * max_leaves, np.int64),
            node_sizes=np.empty(2 * max_leaves, np.int64),
            max_leaves=max_leaves,
            losses=np.empty(RUN_ROUNDS),
            leaf_steps=np.empty((RUN_ROUNDS, max_leaves, width)),
            leaf_weights=np.empty((RUN_ROUNDS, max_leaves)),
        )
        parameters = plan.growth_parameters(training)
        self.grower = Grower(training, parameters, self, cancelled)
        work = self.grower.work
        chain.fill(tree=work.tree, criterion=work.criterion, is_constrained=parameters.signs is not None)
        self.rounds: list[tuple[CompactTree, np.ndarray, np.ndarray]] = []  # a tree, and its leaves' steps and weights

    def sampler(self, counts: np.ndarray) -> Sampler:
        self.chain.fill(sample=self.sampling.sampler(counts), counts=counts)
        return self.chain

    def grow(self, seeds: list[int], depth: int, learning_rate: float) -> np.ndarray:
        """One more round for each seed. Returns the held-out loss after each."""
        chain = self.chain
        chain.n_rounds, chain.learning_rate, self.grower.work.limits.max_depth = 0, learning_rate, depth
        grown = [tree for collected in self.grower.run(SeedQueue(seeds)) for tree in collected.values()]
        add_last_tree(chain)
        for (bundle, number), steps, weights in zip(grown, chain.leaf_steps, chain.leaf_weights, strict=True):
            n_leaves = len((tree := bundle.compact(number)).leaves.weight)
            self.rounds.append((tree, steps[:n_leaves].copy(), weights[:n_leaves].copy()))
        return chain.losses.copy()

    def trees(self, n_rounds: int, scale: float) -> list[Tree]:
        """The trees of the first rounds, whose leaves hold their steps times `scale`."""
        trees, steps, weights = zip(*self.rounds[:n_rounds], strict=True)
        n_levels = self.grower.training.n_levels
        return with_leaves(trees, np.concatenate(steps) * scale, np.concatenate(weights), n_levels, STEP_BITS)


def _grow_run(run: tuple[_GrowingChain, list[int], int, float]) -> np.ndarray:
    try:
        return run[0].grow(*run[1:])
    except Cancelled:
        return np.empty(0)  # Whoever raised the flag has the error to report.


def _rounds_needed(losses: np.ndarray) -> int:
    """The fewest rounds whose loss is within `TOLERANCE` of the least."""
    return int(np.argmax(losses <= losses.min() + TOLERANCE * abs(losses.min()))) + 1


def _sampling_of_folds(folds: np.ndarray) -> tuple[Sampling, list[int]]:
    """A sampling that draws all folds but one, and for each fold the first seed that leaves it out."""
    n_folds = int(folds.max()) + 1

    def over(groups: np.ndarray) -> Sampling:
        strata, quotas = np.zeros(n_folds, np.int32), np.array([n_folds - 1])
        return Sampling(len(groups), n_folds - 1, None, groups.astype(np.int32), None, strata, quotas, replace=False)

    of_folds = over(np.arange(n_folds))
    seeds = [next(seed for seed in itertools.count() if not of_folds.counts(seed)[fold]) for fold in range(n_folds)]
    return over(folds), seeds
