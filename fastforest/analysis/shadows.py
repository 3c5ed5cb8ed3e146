"""Boruta's rounds: a forest on the columns and on shuffled copies of them, and the test that decides each column."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.stats import binom, false_discovery_control
from sklearn.base import clone

from fastforest.analysis.importance import oob_permutation_importance
from fastforest.analysis.verdicts import CONFIRMED, REJECTED, TENTATIVE, Verdicts
from fastforest.data.schema import Matrix, Schema
from fastforest.estimators.feature_weights import read_feature_weights
from fastforest.estimators.monotonic import read_monotonic_cst
from fastforest.estimators.progress import progress
from fastforest.estimators.sampling import draw_seeds

_FEWEST_SHADOWS = 5
_NOT_NEEDED = {"oob_score": False, "warm_start": False, "verbose": 0, "keep_targets": False, "calibrate": False}


def judge_columns(
    forest: Any,
    schema: Schema,
    matrix: Matrix,
    y: Any,
    *,
    alpha: float,
    seeds: list[int],
    sample_weight: Any,
    groups: np.ndarray | None,
) -> Verdicts:
    """Play a round for each seed, or until every column is decided."""
    n_features, weights = schema.n_features, read_feature_weights(forest.feature_weights, schema)
    signs = read_monotonic_cst(forest.monotonic_cst, schema)
    if signs is not None and np.shape(signs) != (n_features,):
        raise ValueError(f"monotonic_cst has shape {np.shape(signs)}, but X has {n_features} columns.")
    decisions, hits = np.full(n_features, TENTATIVE, object), np.zeros(n_features, np.intp)
    z_scores, shadow_z_scores = [], []
    with progress(forest.verbose, len(seeds), "round") as advance:
        for n_rounds, seed in enumerate(seeds, start=1):
            kept, (forest_seed, shuffle_seed) = np.flatnonzero(decisions != REJECTED), draw_seeds(seed, 2)
            copied = np.resize(kept, max(len(kept), _FEWEST_SHADOWS))
            table = _with_shadows(matrix, kept, copied, groups, np.random.default_rng(seed))
            model = _forest_for(forest, schema, weights, np.append(kept, copied)).set_params(random_state=forest_seed)
            scores = _z_scores(model.fit(table, y, sample_weight, groups=groups), table, y, shuffle_seed)
            z_scores.append(np.full(n_features, np.nan))
            z_scores[-1][kept], best_shadow = scores[: len(kept)], scores[len(kept) :].max()
            shadow_z_scores.append(best_shadow)
            hits += z_scores[-1] > max(best_shadow, 0)
            _decide(decisions, hits, n_rounds, alpha)
            advance(1)
            if TENTATIVE not in decisions:
                break
    names = list(map(schema.name, range(n_features)))
    return Verdicts(names, decisions, hits, np.array(z_scores), np.array(shadow_z_scores))


def _with_shadows(
    matrix: Matrix, kept: np.ndarray, copied: np.ndarray, groups: np.ndarray | None, random: np.random.Generator
) -> Matrix:
    """The kept columns, and then the copied ones, each in an order of its own."""
    n_rows, shuffle = matrix.shape[0], _shuffler(matrix.shape[0], groups, random)
    if not sparse.issparse(matrix):
        shadows = np.ascontiguousarray(matrix.take(copied, axis=1).T)
        for column in shadows:
            column[shuffle(np.arange(n_rows))] = column.copy()
        return np.hstack([matrix.take(kept, axis=1), shadows.T])
    stored = matrix.tocsc()[:, copied]
    rows = np.concatenate(list(map(shuffle, np.split(stored.indices, stored.indptr[1:-1]))))
    return sparse.hstack(
        [matrix[:, kept], type(stored)((stored.data, rows, stored.indptr), stored.shape)], format="csr"
    )


def _shuffler(n_rows: int, groups: np.ndarray | None, random: np.random.Generator) -> Callable:
    """A function that says where a new shuffle takes some rows.

    The rows of a group move together, or else a shadow would have far less luck than a column that follows the groups.
    """
    if groups is None:
        return lambda rows: random.choice(n_rows, len(rows), replace=False)
    by_group = np.argsort(groups, kind="stable")

    def shuffle(rows: np.ndarray) -> np.ndarray:
        places = np.empty(n_rows, np.intp)
        places[np.lexsort((random.random(n_rows), random.permutation(groups.max() + 1)[groups]))] = by_group
        return places[rows]

    return shuffle


def _forest_for(forest: Any, schema: Schema, weights: np.ndarray | None, columns: np.ndarray) -> Any:
    """An unfitted forest for these encoded columns. A shadow has the settings of the column that it copies."""
    settings = {name: value for name, value in _NOT_NEEDED.items() if hasattr(forest, name)}
    signs = read_monotonic_cst(forest.monotonic_cst, schema)
    return clone(forest).set_params(
        categorical_features=schema.n_levels[columns] > 0,
        feature_weights=None if weights is None else weights[columns],
        monotonic_cst=None if signs is None else np.asarray(signs)[columns],
        **settings,
    )


def _z_scores(forest: Any, table: Matrix, y: Any, seed: int) -> np.ndarray:
    """Each column's mean importance over its standard error; 0 if it never mattered."""
    found = oob_permutation_importance(forest, table, y, random_state=seed)
    if np.isnan(found.importances_mean).any():
        raise ValueError(
            "BorutaSelector cannot judge the columns, since a class or many rows are in the sample of every tree. "
            "Lower max_samples, or join or drop the smallest classes."
        )
    errors = found.importances_std / np.sqrt(found.importances.shape[1])
    return found.importances_mean / np.maximum(errors, np.maximum(1e-9 * np.abs(found.importances_mean), 1e-300))


def _decide(decisions: np.ndarray, hits: np.ndarray, n_rounds: int, alpha: float) -> None:
    """Test each open column's hits against the tosses of a fair coin.

    A false confirmation is the worse error, so its chance over all columns is bounded (Bonferroni). Rejections bound
    only their false share (Benjamini and Hochberg), which clears a wide table of its noise in half the rounds.
    """
    is_open = decisions == TENTATIVE
    too_few = false_discovery_control(np.where(decisions == REJECTED, 0, binom.cdf(hits, n_rounds, 0.5)))
    decisions[is_open & (too_few < alpha)] = REJECTED
    decisions[is_open & (binom.sf(hits - 1, n_rounds, 0.5) * len(hits) < alpha)] = CONFIRMED
