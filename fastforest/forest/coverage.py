"""Which training rows an out-of-bag figure is computed on, and whether those are typical of all rows."""

import math
from collections import Counter

import numpy as np

from fastforest.data.frames.cells import show
from fastforest.predict.ensemble import Ensemble

# A row is rarely out of bag if the trees expected to leave it out are below both this fraction and this count.
_RARE_FRACTION, _RARE_COUNT = 0.1, 5
_MANY_ROWS = 0.05  # as a fraction of all rows


def least_useful_chance(n_trees: int) -> float:
    """A row with a lower chance of being left out by a tree is rarely out of bag."""
    return min(_RARE_FRACTION, _RARE_COUNT / n_trees)


def find_rare_classes(is_rare: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """The classes of which most rows are rarely out of bag."""
    return np.flatnonzero(np.bincount(codes, is_rare) > np.bincount(codes) / 2)


def hides_rows(log_chances: np.ndarray, class_codes: np.ndarray | None, sample_weight: np.ndarray | None) -> bool:
    """Whether, with these chances of being out of bag, a class, many rows or much of the weight would rarely be."""
    is_rare = log_chances < math.log(_RARE_FRACTION)
    if is_rare.mean() >= _MANY_ROWS:
        return True
    if sample_weight is not None and sample_weight[is_rare].sum() > _MANY_ROWS * sample_weight.sum():
        return True
    return class_codes is not None and any(len(find_rare_classes(is_rare, codes)) for codes in class_codes.T)


def describe_hidden_rows(
    ensemble: Ensemble, targets: np.ndarray, has_weight: np.ndarray, is_unseen: np.ndarray
) -> str | None:
    """Which rows were never out of bag because of the sampling, and the remedy; None if they are too few to matter.

    It goes by the chances of the draw, so that a few trees or an unlucky seed spoil no figure.
    """
    if not (is_unseen := is_unseen[has_weight]).any():
        return None
    samplings, n_trees = Counter(origin.sampling for origin in ensemble.origins), len(ensemble.origins)
    # A row that a sample draws d times on average is left out with a chance of exp(-d). `draws` is that d, for the
    # mean chance over the trees.
    draws: np.ndarray | float = np.inf
    for sampling, count in samplings.items():
        draws = -np.logaddexp(-draws, math.log(count / n_trees) + sampling.log_chances_left_out())
    is_rare = np.broadcast_to(draws, has_weight.shape)[has_weight] > -math.log(least_useful_chance(n_trees))
    is_hidden = is_rare & is_unseen
    names = [
        show(labels[code])
        for labels, codes in zip(ensemble.classes or (), targets[has_weight].T, strict=False)
        for code in find_rare_classes(is_rare, codes)
        if is_hidden[codes == code].mean() >= _MANY_ROWS
    ]
    if not names and is_hidden.mean() < _MANY_ROWS:
        return None
    subject, remedy = f"{is_rare.mean():.0%} of the rows", "Fit again with a lower max_samples"
    if names and not is_rare.all():
        subject = f"The rows of class {', '.join(names[:3])}" + (f" and {len(names) - 3} more" if names[3:] else "")
        remedy += ", join or drop the smallest classes"
    return f"{subject} are rarely out of bag, since nearly every tree draws them. {remedy}, or score held-out rows."
