"""What the grower needs for totally random trees: the table without ranks, and the rules that replace its search."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastforest.data.schema import Matrix, Schema
from fastforest.data.training import TrainingSet
from fastforest.grow.criteria.base import CriterionSetup, padded
from fastforest.grow.frontier import MAX_DEPTH
from fastforest.grow.growing_tree import GrowingTree
from fastforest.grow.node import GrowthLimits, Split
from fastforest.grow.samplers import Sampler
from fastforest.grow.search.block import FeatureBlock
from fastforest.grow.search.draws import FeatureDraws
from fastforest.grow.totally_random.columns import TableColumns
from fastforest.grow.totally_random.levels import LevelPositions
from fastforest.grow.totally_random.path_lengths import PathLength
from fastforest.grow.totally_random.samples import Subsampler
from fastforest.grow.totally_random.splitter import TotallyRandomSplitter
from fastforest.jit.decorators import frozen
from fastforest.jit.records import aligned_zeros


class UnrankedSet(TrainingSet):
    """A table that is neither ranked nor copied. `n_rows` counts the rows that one tree grows on."""

    def __init__(self, schema: Schema, matrix: Matrix, n_rows: int) -> None:
        self.n_rows, self.n_features, self.n_levels = n_rows, schema.n_features, schema.n_levels
        self.by_row = matrix.tocsr() if sparse.issparse(matrix) else None
        self.matrix = matrix if self.by_row is None else self.by_row
        self.targets, self.n_classes, self.ranks = frozen(np.zeros((n_rows, 1))), None, None


class CutRules(NamedTuple):
    """How totally random trees cut. The defaults are those of an embedding."""

    has_weights: bool = False  # whether the rows of a tree can weigh other than 1
    rounded: np.ndarray | None = None  # for trees that see all rows: a copy from `round_up_by_column`, if it pays
    max_cuts: int = MAX_DEPTH  # on a path. Guards do not count.
    has_guards: np.ndarray | None = None  # for isolation trees: whether each column has guards
    n_first_guards: int = 0  # the columns that are drawn for guards above the first cut
    leaves_per_row: int = 1  # an upper bound, which counts the empty leaves of guards
    rarities: np.ndarray | None = None  # as `LevelPositions` takes them

    def new_search(
        self, training: TrainingSet, setup: CriterionSetup, limits: GrowthLimits, tree: GrowingTree
    ) -> tuple[PathLength, TotallyRandomSplitter]:
        """One thread's criterion and splitter."""
        criterion, n_rows = PathLength(setup, self.max_cuts, self.has_weights), setup.n_rows
        kinds = (LevelPositions(training.n_levels, self.rarities),) if training.n_levels.any() else ()
        splitter = TotallyRandomSplitter(
            criterion=criterion,
            paths=criterion,
            kinds=kinds,
            n_kinds=len(kinds),
            draws=FeatureDraws(1, None, is_best_first=False),  # It retires no feature, so its log stays empty.
            block=FeatureBlock(limits, (n_rows, training.n_features), max_cells=0, n_slots=0, n_keys=0),
            split=Split(keys=aligned_zeros(padded(n_rows), np.int32)),
            table=TableColumns(training.matrix, self.rounded),
            tree=tree,
            n_levels=training.n_levels,
            values=aligned_zeros(padded(n_rows)),
            seeds=aligned_zeros(setup.n_nodes + 1, np.int64),
            parents=aligned_zeros(setup.n_nodes // 2 + 1, np.int32),
        )
        if kinds:
            splitter.levels = kinds[0]
        if self.has_guards is not None:
            splitter.fill(isolates=True, n_first_guards=self.n_first_guards, has_guards=self.has_guards.view(np.uint8))
        return criterion, splitter

    def attach(self, splitter: Any, sampler: Sampler) -> None:
        """Have the splitter read the table through the samples of this sampler, if it draws any."""
        if isinstance(sampler, Subsampler):
            splitter.table.fill(has_sample=True, sample=sampler)
