"""Which training rows an out-of-bag figure stands on, and warnings where those are not typical of all rows."""

import math
from collections import Counter

import numpy as np

from fastforest.data.cells import show
from fastforest.exceptions import OutOfBagWarning, warn_at_caller
from fastforest.predict.ensemble import Ensemble

# A row is rarely out of bag if both a smaller share and a smaller number of the trees are expected to leave it out.
_RARE_SHARE, _RARE_COUNT = 0.1, 5
_MANY_ROWS = 0.05  # as a share of all rows


def weighted_rows(ensemble: Ensemble) -> np.ndarray:
    """Which training rows had a weight above 0 for some tree. Only these are scored."""
    samplings = {origin.sampling for origin in ensemble.origins}
    has_weight = np.zeros(ensemble.origins[0].sampling.n_rows, bool)
    for sampling in samplings:
        has_weight |= True if sampling.weights is None else sampling.weights > 0
    return has_weight


def least_useful_chance(n_trees: int) -> float:
    """A row with a lower chance of being left out by a tree is rarely out of bag."""
    return min(_RARE_SHARE, _RARE_COUNT / n_trees)


def warn_of_poor_coverage(ensemble: Ensemble, targets: np.ndarray, is_seen: np.ndarray | None = None) -> None:
    """Warn of classes and rows that are rarely out of bag, and of rows that never were, as `is_seen` says."""
    has_weight = weighted_rows(ensemble)
    if rarity := _describe_rarity(ensemble, targets, has_weight):
        warn_at_caller(OutOfBagWarning(rarity))
    if is_seen is not None and (n_unseen := np.count_nonzero(has_weight & ~is_seen)):
        message = (
            f"Some inputs do not have OOB scores: {n_unseen} of {len(is_seen)} rows were in every tree's sample. They "
            f"get NaN and are left out of the score{'' if rarity else '; more trees would cover them'}."
        )
        warn_at_caller(OutOfBagWarning(message))


def _describe_rarity(ensemble: Ensemble, targets: np.ndarray, has_weight: np.ndarray) -> str | None:
    """It goes by the chances of the draw, so that a few trees or an unlucky seed cause no warning."""
    samplings, n_trees = Counter(origin.sampling for origin in ensemble.origins), len(ensemble.origins)
    # A row that a sample draws d times on average is left out with a chance of exp(-d). `draws` is that d, for the
    # mean chance over the trees.
    draws: np.ndarray | float = np.inf
    for sampling, count in samplings.items():
        draws = -np.logaddexp(-draws, math.log(count / n_trees) + sampling.log_chances_left_out())
    draws = np.broadcast_to(draws, has_weight.shape)[has_weight]
    is_rare = draws > -math.log(least_useful_chance(n_trees))
    if not is_rare.any():
        return None

    names, most = [], np.quantile(draws, 1 - _MANY_ROWS, method="higher")
    for labels, codes in zip(ensemble.classes or (), targets[has_weight].T, strict=False):
        for code in np.flatnonzero(np.bincount(codes, is_rare) > np.bincount(codes) / 2):
            names.append(show(labels[code]))
            most = max(most, np.median(draws[codes == code]))
    if not names and is_rare.mean() < _MANY_ROWS:
        return None
    subject = f"{is_rare.mean():.0%} of the rows"
    remedy = f"Set max_samples={max(int(min(each.n_draws or each.n_rows for each in samplings) / most), 1)}"
    if any(each.strata is not None for each in samplings):  # A quota of one draw may already be too many.
        remedy = "Lower max_samples, join or drop the smallest classes" if names else "Lower max_samples"
    if names and not is_rare.all():
        subject = f"The rows of class {', '.join(names[:3])}" + (f" and {len(names) - 3} more" if names[3:] else "")
        if all(each.strata is None for each in samplings):
            remedy += (
                ', balance the classes by stratify="balanced" or class_weight="balanced_subsample" in place of other '
                "weights"
            )
    return (
        f"{subject} are rarely out of bag, since nearly every tree draws them, so out-of-bag figures say little about "
        f"them. {remedy}, or score held-out rows."
    )
