"""Honest predictions of a whole model for its training rows, as functions of a table whose columns may be shuffled."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from fastforest.data.schema import Matrix
from fastforest.data.targets import Targets
from fastforest.forest.fit import Dependence, ForestData
from fastforest.forest.honest import N_FOLDS
from fastforest.forest.out_of_bag import OutOfBag, OutOfBagPrediction
from fastforest.models.base import ensemble_of
from fastforest.models.boosted_stages import Stages
from fastforest.predict.ensemble import Ensemble
from fastforest.predict.links import VOTE

Predictor = Callable[[Matrix], OutOfBagPrediction]


def forest_predictor(ensemble: Ensemble, out_of_bag: OutOfBag) -> Predictor:
    """The trees of `out_of_bag` predict, by the voting and the calibration of the forest's `ensemble`."""
    return lambda matrix: out_of_bag.on(matrix).predict(hard_voting=ensemble.link is VOTE).through(ensemble.link)


def effect_predictor(out_of_bag: OutOfBag, treatments: np.ndarray) -> Predictor:
    """A causal forest's prediction of the centred outcomes: its effects times the centred `treatments`."""

    def predict(matrix: Matrix) -> OutOfBagPrediction:
        outcomes = out_of_bag.ensemble.link(out_of_bag.on(matrix).means()) * treatments[:, None]
        return OutOfBagPrediction(outcomes, out_of_bag.n_trees, lambda: outcomes)

    return predict


def boosted_predictor(model: Any, ensemble: Ensemble, first: OutOfBag, targets: np.ndarray) -> Predictor:
    """`first` is of the ensemble's first forest. Its samples keep copies together, but not blocks of time."""
    if getattr(model, "oob_grouping_", {}).get("date_column") is None:
        get_scores = _out_of_bag_scores(ensemble, first)
    else:
        get_scores = _scores_without_neighbours(model, ensemble, first, targets)

    def predict(matrix: Matrix) -> OutOfBagPrediction:
        answers = ensemble.link(scores := get_scores(matrix))
        return OutOfBagPrediction(ensemble.task.decide(answers, 1), ~np.isnan(scores[:, 0]), lambda: answers)

    return predict


def _out_of_bag_scores(ensemble: Ensemble, first: OutOfBag) -> Callable[[Matrix], np.ndarray]:
    groups = [group for _, group in ensemble.parts()]
    if not all(origin and origin.sampling for group in groups for origin in group.origins):
        raise ValueError(f"A tree of this {ensemble.owner} was replaced, so its out-of-bag rows are unknown.")
    forests = [OutOfBag(Ensemble.of_group(group), first.matrix, first.n_jobs) for group in groups]
    return lambda matrix: ensemble.combine(first.n_rows, (forest.on(matrix).means() for forest in forests))


def _scores_without_neighbours(
    model: Any, ensemble: Ensemble, first: OutOfBag, targets: np.ndarray
) -> Callable[[Matrix], np.ndarray]:
    """Fit the model again without each fold of the blocks of time, since it has not kept what its stages fitted."""
    arguments = Targets(targets, ensemble.classes), first.ensemble.origins[0].sampling.sample_weight, None, first.n_jobs
    data = Stages(model, ForestData(ensemble.schema, first.matrix, *arguments, task=ensemble.task)).data
    copies, _, blocks = data.dependence or Dependence()
    if blocks is None:
        return _out_of_bag_scores(ensemble, first)
    by_fold = []
    for fold in np.unique(blocks % N_FOLDS):
        is_held_out, refitted = blocks % N_FOLDS == fold, clone(model).set_params(verbose=0)
        others = replace(data, sample_weight=first.score_weights * ~is_held_out, dependence=Dependence(copies))
        by_fold.append((is_held_out, ensemble_of(refitted._become_fitted(Stages(refitted, others).run()))))

    def get_scores(matrix: Matrix) -> np.ndarray:
        scores = np.empty((first.n_rows, ensemble.width))
        for rows, without_rows in by_fold:
            scores[rows] = without_rows.scores(matrix[rows], first.n_jobs)
        return scores

    return get_scores
