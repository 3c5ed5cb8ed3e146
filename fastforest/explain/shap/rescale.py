"""Carries the SHAP values of an ensemble's groups of trees through its weighted sum and its link.

The values of a weighted sum are exactly the weighted sum of the values. A logarithm or a softmax has no such rule, so
the rescale rule (Shrikumar and others, 2017) takes it as the straight line from the base to the row. The slope is exact
for that pair of points, since log(x) changes by the change of x over the logarithmic mean of its two values.
"""

from collections.abc import Iterable

import numpy as np
from scipy import special

from fastforest.explain.shap.trees import Attribution
from fastforest.predict.ensemble import Ensemble
from fastforest.predict.links import EXP, IDENTITY, NON_NEGATIVE, OFFSETS, SOFTMAX, VOTE, Calibration, softmax
from fastforest.predict.tree_group import LOG_OFFSET

_TINY = 1e-300  # This stands in for a probability that underflows, so that it has a logarithm.


def combine_parts(ensemble: Ensemble, shape: tuple[int, int], parts: Iterable[Attribution]) -> Attribution:
    """The attribution of the scores for an X of this shape, from that of each of the ensemble's `parts`."""
    if not ensemble.is_weighted_sum:
        return next(iter(parts))
    values, bases = np.zeros((*shape, ensemble.width)), []
    for (weight, group), part in zip(ensemble.parts(), parts, strict=True):
        if group.task.has_classes:
            slopes = 1 / _logarithmic_mean(part.base + LOG_OFFSET, part.total().clip(0, 1) + LOG_OFFSET)
            values += weight * slopes[:, None] * part.values
        else:
            values += weight * group.term(part.values, ensemble.width)
        bases.append(part.base)
    return Attribution(values, ensemble.combine(shape[0], bases))


def through_link(ensemble: Ensemble, scores: Attribution) -> Attribution:
    """The attribution of the ensemble's probabilities or numbers, or of an isolation forest's mean path length."""
    link = ensemble.link
    if link in (IDENTITY, VOTE) or ensemble.scores_anomalies:
        return scores
    if link is EXP:
        slopes = _logarithmic_mean(np.exp(scores.base), np.exp(scores.total()))
        return Attribution(scores.values * slopes[:, None], np.exp(scores.base))
    if link is NON_NEGATIVE:
        return Attribution(scores.values * clipped_slopes(scores)[:, None], link(scores.base))
    if link is SOFTMAX:
        return _through_softmax(scores.values, scores.base, scores.total())
    if not isinstance(link, Calibration):
        raise ensemble.unknown_link("shap_values")
    fitted_map, ends = link.fitted_map(), np.array([scores.base, scores.total().clip(0, 1)])
    slopes, logits = np.zeros(scores.base.shape), fitted_map["biases"]
    for weight, offset in zip(fitted_map["weights"], OFFSETS, strict=True):
        slopes += weight / _logarithmic_mean(*ends + offset)
        logits = logits + weight * np.log(ends + offset)
    return _through_softmax(scores.values * slopes[:, None], *logits)


def clipped_slopes(scores: Attribution) -> np.ndarray:
    """The fraction of the way from the base to the total that is not below 0. It is 1 where nothing is clipped."""
    low, high = np.sort([scores.base, scores.total()], axis=0)
    return np.divide(high, high - low, out=(low >= 0).astype(float), where=(low < 0) & (high > 0))


def _through_softmax(values: np.ndarray, base: np.ndarray, total: np.ndarray) -> Attribution:
    # The link's own softmax clips the probabilities, which would spoil the slopes where the model is very sure.
    means = _logarithmic_mean(*special.softmax([base, total], axis=2).clip(_TINY))[:, None]
    # The softmax takes the same amount from every class's score, so that the probabilities still add up to 1.
    values -= (values * means).sum(axis=2, keepdims=True) / means.sum(axis=2, keepdims=True)
    return Attribution(values * means, softmax(base))


def _logarithmic_mean(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return first * special.exprel(np.log(second / first))
