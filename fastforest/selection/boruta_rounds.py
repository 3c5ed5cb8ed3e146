"""Boruta's rounds: a forest on the columns and on shuffled copies of them, and the test that decides each column."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.stats import binom, false_discovery_control
from sklearn.base import clone

from fastforest.data.feature_weights import read_feature_weights
from fastforest.data.monotonic import read_monotonic_cst
from fastforest.data.schema import Matrix, learn_schema
from fastforest.explain.permutation.importance import importances_by_tree
from fastforest.forest.fit import ForestData, plan_forest
from fastforest.forest.honest import find_dependence, grow_out_of_bag
from fastforest.forest.progress import progress
from fastforest.forest.sampling import draw_seeds
from fastforest.grow.parameters import count_features
from fastforest.selection.boruta_report import CONFIRMED, REJECTED, TENTATIVE, BorutaReport
from fastforest.tree.batches import by_rows

_FEWEST_SHADOWS = 5


def run_boruta(forest: Any, data: ForestData, *, alpha: float, seeds: list[int]) -> BorutaReport:
    """Run a round for each seed, or until every column is decided."""
    schema, n_features = data.schema, data.schema.n_features
    weights, signs = (
        read_feature_weights(forest.feature_weights, schema),
        read_monotonic_cst(forest.monotonic_cst, schema),
    )
    if signs is not None and np.shape(signs) != (n_features,):
        raise ValueError(f"monotonic_cst has shape {np.shape(signs)}, but X has {n_features} columns.")
    data = find_dependence(data, forest.estimator)  # Once, since the rounds' tables hold dates as plain numbers.
    decisions, hits = np.full(n_features, TENTATIVE, object), np.zeros(n_features, np.intp)
    z_scores, shadow_z_scores = [], []
    with progress(forest.verbose, len(seeds), "round") as advance:
        for n_rounds, seed in enumerate(seeds, start=1):
            kept, (forest_seed, shuffle_seed) = np.flatnonzero(decisions != REJECTED), draw_seeds(seed, 2)
            copied = np.resize(kept, max(len(kept), _FEWEST_SHADOWS))
            columns = np.append(kept, copied)  # A shadow has the settings of the column that it copies.
            model = clone(forest).set_params(
                feature_weights=None if weights is None else weights[columns],
                monotonic_cst=None if signs is None else np.asarray(signs)[columns],
                verbose=0,
            )
            table = _with_shadows(data, kept, copied, np.random.default_rng(seed))
            scores = _z_scores(model, _with_table(data, table, columns, model), forest_seed, shuffle_seed)
            z_scores.append(np.full(n_features, np.nan))
            z_scores[-1][kept], best_shadow = scores[: len(kept)], scores[len(kept) :].max()
            shadow_z_scores.append(best_shadow)
            hits += z_scores[-1] > max(best_shadow, 0)
            _decide(decisions, hits, n_rounds, alpha)
            advance(1)
            if TENTATIVE not in decisions:
                break
    names = list(map(schema.name, range(n_features)))
    return BorutaReport(names, decisions, hits, np.array(z_scores), np.array(shadow_z_scores))


def _with_shadows(data: ForestData, kept: np.ndarray, copied: np.ndarray, random: np.random.Generator) -> Matrix:
    """The kept columns, and then the copied ones, each in an order of its own.

    Copies of a row agree in every real column, so they get the same shadow values too. Otherwise a column of noise
    would follow the target further by chance than any shadow could.
    """
    matrix, copies = data.matrix, data.dependence and data.dependence.copies
    if copies is None:
        shadows = _shuffle_columns(matrix, copied, data.units, random)
    else:
        originals, blocks = np.unique(copies, return_index=True)[1], None if data.units is copies else data.units
        distinct = by_rows(matrix)[originals]
        shadows = _shuffle_columns(distinct, copied, None if blocks is None else blocks[originals], random)[copies]
    if sparse.issparse(matrix):
        return sparse.hstack([matrix[:, kept], shadows], format="csr")
    return np.hstack([matrix.take(kept, axis=1), shadows])


def _shuffle_columns(
    matrix: Matrix, columns: np.ndarray, groups: np.ndarray | None, random: np.random.Generator
) -> Matrix:
    n_rows, shuffle = matrix.shape[0], _shuffler(matrix.shape[0], groups, random)
    if not sparse.issparse(matrix):
        shadows = np.ascontiguousarray(matrix.take(columns, axis=1).T)
        for column in shadows:
            column[shuffle(np.arange(n_rows))] = column.copy()
        return shadows.T
    stored = matrix.tocsc()[:, columns]
    rows = np.concatenate(list(map(shuffle, np.split(stored.indices, stored.indptr[1:-1]))))
    return type(stored)((stored.data, rows, stored.indptr), stored.shape).tocsr()


def _shuffler(n_rows: int, groups: np.ndarray | None, random: np.random.Generator) -> Callable:
    """A function that says where a new shuffle takes some rows.

    The rows of a group move together. Otherwise a column that follows the groups would beat its shadow by chance.
    """
    if groups is None:
        return lambda rows: random.choice(n_rows, len(rows), replace=False)
    by_group = np.argsort(groups, kind="stable")

    def shuffle(rows: np.ndarray) -> np.ndarray:
        places = np.empty(n_rows, np.intp)
        places[np.lexsort((random.random(n_rows), random.permutation(groups.max() + 1)[groups]))] = by_group
        return places[rows]

    return shuffle


def _with_table(data: ForestData, table: Matrix, columns: np.ndarray, forest: Any) -> ForestData:
    """The same targets, weights and groups, for a table whose columns are copies of these encoded ones."""
    is_categorical = data.schema.n_levels[columns] > 0
    schema, matrix = learn_schema(table, categorical_features=is_categorical, keep_order=True, owner="BorutaSelector")
    return replace(data, schema=schema, matrix=matrix, max_features=count_features(forest.max_features, len(columns)))


def _z_scores(forest: Any, data: ForestData, forest_seed: int, shuffle_seed: int) -> np.ndarray:
    """Each column's mean importance over its standard error; 0 if it never mattered."""
    plan = plan_forest(data, forest._forest_parameters(data.schema))
    out_of_bag = grow_out_of_bag(plan, draw_seeds(forest_seed, forest.n_estimators))
    importances = importances_by_tree(out_of_bag, data.targets.values, shuffle_seed)
    means, errors = importances.mean(axis=1), importances.std(axis=1) / np.sqrt(importances.shape[1])
    return means / np.maximum(errors, np.maximum(1e-9 * np.abs(means), 1e-300))


def _decide(decisions: np.ndarray, hits: np.ndarray, n_rounds: int, alpha: float) -> None:
    """Test each tentative column's hits against the tosses of a fair coin.

    A false confirmation is the worse error, so its chance over all columns is bounded (Bonferroni). Rejections bound
    only their false discovery rate (Benjamini and Hochberg), which rids a wide table of its noise in half the rounds.
    """
    is_tentative = decisions == TENTATIVE
    too_few = false_discovery_control(np.where(decisions == REJECTED, 0, binom.cdf(hits, n_rounds, 0.5)))
    decisions[is_tentative & (too_few < alpha)] = REJECTED
    decisions[is_tentative & (binom.sf(hits - 1, n_rounds, 0.5) * len(hits) < alpha)] = CONFIRMED
