"""Samples of a set make-up: without replacement, or with a quota for each class.

A unit is a row, or a whole group. Units that have weight are drawn evenly, and the trees apply the weights afterwards,
since a draw by weight could keep neither the quotas nor any heavy row out of bag.
"""

from numbers import Integral
from typing import Any

import numpy as np

from fastforest.data.frames.cells import show
from fastforest.data.limits import check_limit

MAX_DRAWS = 2**31 - 1
SUBSAMPLE_FRACTION = 0.632  # A bootstrap sample holds this fraction of the rows, 1 - 1/e, on average.
NO_STRATUM = -1  # A unit without weight has this, and is never drawn.
# A class is stray if it has fewer units than the first number, and so many classes have so many times more.
_STRAY_CLASSES = ((5, 1, 10), (10, 2, 20))


def find_strata(
    codes: np.ndarray, weights: np.ndarray | None, groups: np.ndarray | None, stratify: str | None
) -> np.ndarray:
    """The stratum of each unit: its class with `stratify`, and else 0. `codes` are the targets, as (rows, outputs)."""
    if stratify and codes.shape[1] > 1:
        raise ValueError(f"stratify={stratify!r} needs one output, but y has {codes.shape[1]}.")
    rows = np.arange(len(codes)) if weights is None else np.flatnonzero(weights)
    units, classes = rows if groups is None else groups[rows], codes[rows, 0] if stratify else 0
    strata = np.full(len(codes) if groups is None else groups.max() + 1, NO_STRATUM, np.int32)
    strata[units] = classes
    if (strata[units] != classes).any():
        raise ValueError(
            f"stratify={stratify!r} draws whole groups by their class, but some of these groups hold several classes. "
            'With such groups, set stratify=None; class_weight="balanced_subsample" still balances the classes.'
        )
    return strata


def refuse_stray_class(sizes: np.ndarray, labels: np.ndarray, unit: str) -> None:
    """A balanced sample takes from each class only as many units as the rarest has, so a mistyped label ruins it."""
    rarest = min(np.flatnonzero(sizes), key=sizes.__getitem__)
    count = sizes[rarest]
    if any(count < few and (sizes >= times * count).sum() >= n_common for few, n_common, times in _STRAY_CLASSES):
        units = f"{count} {unit}{'s' * int(count > 1)}"
        raise ValueError(
            f'Class {show(labels[rarest])} has only {units}, so stratify="balanced" would give each tree only {units} '
            'of every class. Correct or drop that label, use class_weight="balanced" instead, or set max_samples to '
            "the number that each tree should draw."
        )


def stratum_sizes(strata: np.ndarray) -> np.ndarray:
    return np.bincount(strata[strata != NO_STRATUM])


def set_quotas(sizes: np.ndarray, max_samples: Any, *, replace: bool, is_balanced: bool) -> np.ndarray:
    """How many units a sample draws from strata of these sizes."""
    is_filled = sizes > 0
    n_strata = int(is_filled.sum())
    pool = np.where(is_filled, sizes[is_filled].min(), 0) if is_balanced else sizes
    n_units = int(pool.sum())
    if isinstance(max_samples, Integral):
        n_draws = int(max_samples)
        if n_draws < n_strata:
            raise ValueError(f"With stratify, max_samples={n_draws} is too few for the {n_strata} classes.")
    else:
        n_draws = max(int(min((max_samples or (1 if replace else SUBSAMPLE_FRACTION)) * n_units, 2.0**62)), n_strata)
    if n_draws > n_units and not replace:
        limit = f"the rarest class allows {n_units:,}" if is_balanced else f"only {n_units:,} have any weight"
        raise ValueError(
            f"With replace=False, max_samples={max_samples} draws {n_draws:,} rows or groups, but {limit}."
        )
    check_limit(n_draws, MAX_DRAWS, "A sample of this max_samples", "draws")
    return is_filled * (n_draws // n_strata) if is_balanced else _apportion(n_draws, sizes)


def _apportion(n_draws: int, sizes: np.ndarray) -> np.ndarray:
    """Divide the draws by largest remainders, with at least one for each stratum that has units."""
    is_small = np.zeros(len(sizes), bool)  # These strata get one draw, and the others divide the rest.
    while True:
        others = np.where(is_small, 0, sizes)
        due = others * float(n_draws - is_small.sum()) / others.sum()
        if not (too_small := (others > 0) & (due < 1)).any():
            break
        is_small |= too_small
    quotas = due.astype(np.int64) + is_small
    quotas[np.argsort(-(due % 1), kind="stable")[: n_draws - quotas.sum()]] += 1
    return quotas


def balance_weights(strata: np.ndarray, weights: np.ndarray | None, groups: np.ndarray | None) -> np.ndarray | None:
    """The rows' weights, scaled so that equally many units of each class also weigh the same on average."""
    if weights is None and groups is None:
        return None
    by_row = np.maximum(strata if groups is None else strata[groups], 0)
    weights = np.ones(len(by_row)) if weights is None else weights
    totals = np.bincount(by_row, weights)[by_row]
    return np.divide(weights, totals, out=np.zeros(len(by_row)), where=weights > 0) * stratum_sizes(strata)[by_row]
