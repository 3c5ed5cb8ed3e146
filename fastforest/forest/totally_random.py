"""Prepares the fit of totally random trees, which `forest.fit.grow_trees` then runs as it does any other."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from fastforest.data.schema import Matrix, Schema
from fastforest.data.training import find_missing
from fastforest.forest.fit import ForestData, ForestPlan, grow_trees
from fastforest.forest.origins import Origin
from fastforest.forest.portable_math import log
from fastforest.forest.sampling import Sampling
from fastforest.grow.frontier import MAX_DEPTH
from fastforest.grow.parameters import resolve_parameters
from fastforest.grow.totally_random.columns import round_up_by_column
from fastforest.grow.totally_random.levels import RARITY_PER_HALVING
from fastforest.grow.totally_random.rules import CutRules, UnrankedSet
from fastforest.grow.totally_random.samples import Subsampling, cumulative_chances
from fastforest.tree.elementary import LOG_2

_COPIED_COLUMNS = 100  # An embedding reads a wider table too few times to repay a copy by column.
# `grow.totally_random.splitter` says what guards are. With these, a column's guard comes first in about one tree in
# four, so that one unseen value is unusual in a table of up to a hundred columns. Each is one more step for every row.
_COLUMNS_PER_FIRST_GUARD, _MAX_FIRST_GUARDS = 3, 32
_INSPECTED_ROWS = 256  # So many rows show whether a column has ties at its ends.
_TIED_FRACTION = 1 / 32


def scan_table(schema: Schema, matrix: Matrix) -> np.ndarray:
    """Refuse infinity, and return whether each column has a missing value. Most tables take one quick pass."""
    with np.errstate(over="ignore", invalid="ignore"):
        if sparse.issparse(matrix) or np.isfinite(matrix.sum()):
            return np.zeros(schema.n_features, bool)
    schema.refuse_infinity(matrix)
    return find_missing(matrix)


def grow_embedding_trees(data: ForestData, tree: Any, seeds: Sequence[int], verbose: int) -> list[Origin]:
    """Trees that each see all rows. `tree` is an unfitted estimator with the limits on their growth."""
    matrix, n_rows = data.matrix, data.matrix.shape[0]
    weights = None if data.sample_weight is None else data.sample_weight.copy()
    sampling = Sampling(n_rows, None, weights, None, fingerprint=None)
    is_copied = not sparse.issparse(matrix) and matrix.shape[1] <= _COPIED_COLUMNS
    rules = CutRules(has_weights=weights is not None, rounded=round_up_by_column(matrix) if is_copied else None)
    training = UnrankedSet(data.schema, matrix, n_rows)
    parameters = resolve_parameters(tree, training, in_forest=True)._replace(cut_rules=rules)
    return ForestPlan(data, training, parameters, sampling).grow(seeds, verbose=verbose)


def grow_isolation_trees(
    data: ForestData, tree: Any, sampling: Sampling, n_columns: int, seeds: Sequence[int], verbose: int
) -> list[Origin]:
    """Trees that each see a sample of the rows, and `n_columns` of the columns. `tree.max_depth` limits their cuts."""
    subsampling: Any = subsampling_of(sampling, data.schema.n_features, n_columns)
    training = UnrankedSet(data.schema, data.matrix, subsampling.n_draws)
    schema, n_first_guards = data.schema, 0
    if schema.categories or schema.incomplete:
        has_guards = np.array([not schema.is_id(j) for j in range(schema.n_features)])
        n_first_guards = min(n_columns // _COLUMNS_PER_FIRST_GUARD, _MAX_FIRST_GUARDS)
    else:  # Guards would double the time of a prediction, so a table of nothing but numbers has as few as it can.
        has_guards = _has_tied_ends(data.matrix)
    # Beside the first guards, each node of two or more rows may have one above it.
    rules = CutRules(
        max_cuts=tree.max_depth,
        has_guards=has_guards,
        n_first_guards=n_first_guards,
        leaves_per_row=2 + math.ceil(n_first_guards / subsampling.n_draws),
        rarities=_rarities(data),
    )
    parameters = resolve_parameters(tree, training, in_forest=True)._replace(cut_rules=rules, max_depth=MAX_DEPTH)
    trees = grow_trees(training, parameters, subsampling, seeds, data.n_jobs, verbose) if seeds else []
    return [Origin(tree=tree, sampling=sampling, seed=seed) for tree, seed in zip(trees, seeds, strict=True)]


def subsampling_of(sampling: Sampling, n_table_columns: int, n_columns: int) -> Subsampling:
    """The draws of an isolation tree, from what its origin keeps."""
    assert sampling.n_draws is not None
    shape = sampling.n_rows, n_table_columns
    return Subsampling(shape, sampling.n_draws, n_columns, sampling.replace, cumulative_chances(sampling.weights))


def _has_tied_ends(matrix: Matrix) -> np.ndarray:
    """Whether many rows share each column's minimum, and many its maximum. A sparse table is not meant to meet NaN.

    Such a column, like one of booleans, has no cut with a small side to send a missing value to. So it needs guards.
    """
    if sparse.issparse(matrix):
        return np.zeros(matrix.shape[1], bool)
    rows = np.ascontiguousarray(matrix[:: -(-len(matrix) // _INSPECTED_ROWS)].T)
    n_lowest, n_highest = ((rows == end(rows, axis=1, keepdims=True)).sum(axis=1) for end in (np.min, np.max))
    return np.minimum(n_lowest, n_highest) > max(_TIED_FRACTION * rows.shape[1], 1)


def _rarities(data: ForestData) -> np.ndarray | None:
    """The rarities of `LevelPositions`. Rows count by their weights, scaled to a mean of 1."""
    n_levels, weights = data.schema.n_levels, data.sample_weight
    if not n_levels.any():
        return None
    if weights is not None:
        weights = weights / weights.sum() * np.count_nonzero(weights)
    rarities = [np.zeros(1)] * len(n_levels)
    for j in np.flatnonzero(n_levels):
        codes = np.fmin(data.matrix[:, j], n_levels[j]).astype(np.intp)  # NaN gets the code after the last level's.
        counts = np.maximum(np.bincount(codes, weights, n_levels[j] + 1), 1)
        counts[-1] = 1
        rarities[j] = log(counts.max() / counts) * (RARITY_PER_HALVING / LOG_2)
    return np.concatenate(rarities).astype(np.int32)
