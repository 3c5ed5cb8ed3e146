"""The standard errors of a causal forest's effects, by the bootstrap of little bags (Sexton and Laake, 2009)."""

from collections import defaultdict
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import erfcx

from fastforest.data.schema import Matrix
from fastforest.forest.causal.bags import TREES_PER_BAG
from fastforest.forest.causal.effects import Slope
from fastforest.jit.threads import map_threads, row_blocks
from fastforest.predict.ensemble import Ensemble
from fastforest.tree.batches import by_rows

MIN_BAGS = 5
_BLOCK_CELLS = 1 << 21  # rows times trees


def check_coverage(coverage: Any) -> float:
    if isinstance(coverage, bool) or not isinstance(coverage, Real) or not 0 < float(coverage) < 1:
        raise ValueError(f"coverage must be a number between 0 and 1, such as 0.95, not {coverage!r}.")
    return float(coverage)


def effects_with_errors(ensemble: Ensemble, matrix: Matrix, n_jobs: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Each row's effect and its standard error, which is infinite where the treatment hardly varies."""
    link, matrix, bags = ensemble.link, by_rows(matrix), _find_bags(ensemble)
    assert isinstance(link, Slope)
    moments = ensemble.scores(matrix, n_jobs)
    w, y, variance, slope = link.lines(moments)
    # A tree's moments times these are its part of the equation that the slope solves, which is 0 for the whole forest.
    intercept, is_known = y - slope * w, variance > link.least_variance
    factors = np.column_stack([w * intercept, slope * w - intercept, -w, -slope, np.ones(len(w))])
    factors *= np.divide(1, moments[:, 0] * variance, out=np.zeros(len(w)), where=is_known)[:, None]
    moments_at = [partial(tree.leaf_model.predictions_at_leaves, tree.to_compact()) for tree in ensemble.trees]

    def find_variances(rows: slice) -> np.ndarray:
        ends = np.ascontiguousarray(ensemble.ends(matrix[rows], 1).T)
        parts = [np.einsum("ij,ij->i", moments_at[number](ends[number]), factors[rows]) for number in bags.flat]
        return _variance_of_mean(np.reshape(parts, (*bags.shape, -1)))

    blocks = row_blocks(len(w), n_jobs, least=1024, most=max(_BLOCK_CELLS // len(moments_at), 1))
    variances = np.concatenate(map_threads(find_variances, blocks, n_jobs))
    return link(moments)[:, 0], np.where(is_known, np.sqrt(variances), np.inf)


def _find_bags(ensemble: Ensemble) -> np.ndarray:
    """The numbers of the trees in each full bag, as (bags, `TREES_PER_BAG`)."""
    by_sample = defaultdict(list)
    for number, origin in enumerate(ensemble.origins):
        if origin and origin.sampling:
            by_sample[origin.seed].append(number)
    bags = [numbers for numbers in by_sample.values() if len(numbers) == TREES_PER_BAG]
    if len(bags) < MIN_BAGS:
        raise ValueError(
            f"predict_interval needs a forest with honest=True and at least {MIN_BAGS * TREES_PER_BAG} trees, as they "
            "were fitted. With fewer than about 1,000, the intervals are wider than they need be."
        )
    return np.array(bags)


def _variance_of_mean(parts: np.ndarray) -> np.ndarray:
    """`parts` is (bags, trees of a bag, rows). Half samples vary about the table as tables vary about the truth."""
    n_bags, size, _ = parts.shape
    between, noise = parts.mean(axis=1).var(axis=0, ddof=1), parts.var(axis=1, ddof=1).mean(axis=0) / size
    # The difference of the two may be negative. So this takes its mean under a flat prior on the positive numbers.
    error = np.hypot(np.maximum(between, noise), noise / np.sqrt(size - 1)) * np.sqrt(2 / (n_bags - 1))
    ratio = np.divide(between - noise, error, out=np.zeros(len(error)), where=error > 0)
    of_sampling = error * (ratio + np.sqrt(2 / np.pi) / erfcx(-ratio / np.sqrt(2)))
    return of_sampling + between / n_bags  # The second term is from having only so many bags.
