"""Grows the forests of a boosted forest, and weighs them by their predictions for validation or out-of-bag rows.

1. A smooth forest, with large leaves, fits the targets.
2. Each further stage fits what the blend so far gets wrong out of bag (Ghosal and Hooker, 2021), while that helps.
3. A plain forest and extra trees, both fully grown, join the blend.

The deep forests come last because a row's target is part of its neighbours' out-of-bag residuals. After a deep forest
it is so large a part that the next stage looks far worse out of bag than it is.

The samples draw copies of a row together. They do not draw blocks of time together, since that would spoil the model
for rows among those of the fit. Only the score then leaves out such blocks, and comes from further trees.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import r2_score
from sklearn.utils import check_random_state

from fastforest.data.limits import MAX_TARGET, MIN_TARGET_SPAN
from fastforest.forest.blending import Blend, blend_classes, blend_numbers, blend_seen_classes
from fastforest.forest.fit import Dependence, ForestData, ForestPlan, plan_forest
from fastforest.forest.honest import describe_grouping, find_dependence, grow_further_trees
from fastforest.forest.out_of_bag import OutOfBag
from fastforest.forest.progress import progress
from fastforest.forest.sampling import Bagging, Sampling, draw_seeds, plan_sampling
from fastforest.forest.strata import SUBSAMPLE_FRACTION
from fastforest.jit.decorators import frozen
from fastforest.models.base import describe_fit, ensemble_of, note_missing
from fastforest.models.cart import DecisionTreeClassifier, DecisionTreeRegressor
from fastforest.models.forest_base import Forest
from fastforest.models.forests import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from fastforest.predict.links import softmax
from fastforest.tree.batches import by_rows

MIN_GAIN = 0.05  # After a stage that removes a smaller fraction of the loss, another would not repay its time.
MAX_BOOSTED_CLASSES = 32  # A tree of residuals holds a number for each node and class.
MIN_CURVATURE = 0.05  # This bounds a Newton step where the blend is sure, and wrong.
FEW_TREES = 10  # Smaller forests all draw the same samples, or too few rows would be out of bag in every forest.
MAX_FURTHER_TREES = 50  # for each forest; more would hardly change the score
GAIN_OVER_NOISE = 10  # A split stands out from the noise if it gains this many times what one split gains by chance.


class _Member(NamedTuple):
    forest: Forest
    plan: ForestPlan
    stage: int  # 1 for every forest that fits the targets themselves
    term: np.ndarray  # what it adds to the out-of-bag scores before its weight, as (scores, rows)
    is_always_drawn: np.ndarray  # which rows were in the sample of every tree
    validation_term: np.ndarray | None  # as `term`, for the validation rows


class Stages:
    """One fit of a boosted forest. All its forests read one ranked table."""

    def __init__(self, model: Any, data: ForestData) -> None:
        targets, weights = data.targets, data.sample_weight
        self.model, self.targets, self.has_classes = model, targets, data.task.has_classes
        self.n_scores = 1 if targets.classes is None else len(targets.classes[0])
        self.few_features, self.many_features = _feature_counts(data.schema.n_features, data.task.has_classes)
        self.row_weights = np.ones(len(targets.values)) if weights is None else weights / weights.max()
        data = replace(
            data, sample_weight=None if weights is None else self.row_weights, max_features=self.many_features
        )
        self.data = find_dependence(data, DecisionTreeClassifier() if self.has_classes else DecisionTreeRegressor())
        self.dependence = self.data.dependence or Dependence()
        self.schema = note_missing(data.schema, self.data.training().find_missing())
        # Without replacement, rows are drawn evenly whatever their weight, so all are out of bag equally often.
        weights, groups = data.sample_weight, self.dependence.copies if data.groups is None else data.groups
        fingerprint = self.data.training().fingerprint
        self.sampling = plan_sampling(Bagging(replace=False), targets, weights, groups, fingerprint, weights)
        if np.count_nonzero(self.sampling.strata == 0) < 2:
            raise ValueError(
                f"{type(model).__name__} learns from what its trees leave out, so it needs at least two rows, or two "
                "groups, with a weight above 0. It got only 1 sample or group."
            )
        self.random = check_random_state(model.random_state)
        self.residual_sampling = _replace_fields(self.sampling, fingerprint=None)
        self.n_sampled_rows = SUBSAMPLE_FRACTION * np.count_nonzero(self.row_weights)
        self.members: list[_Member] = []

    def run(self) -> dict[str, Any]:
        """The fitted attributes of the boosted forest."""
        model, is_classifier = self.model, self.has_classes
        forest_class = RandomForestClassifier if is_classifier else RandomForestRegressor
        extra_class = ExtraTreesClassifier if is_classifier else ExtraTreesRegressor
        deep = [forest_class(), extra_class(max_features=self.many_features)]
        deep += [forest_class(max_features=self.few_features, oblique=True)] if model.oblique else []
        leaf_rows = max(math.isqrt(np.count_nonzero(self.row_weights)) // 4, 2)
        smooth = forest_class(max_features=self.few_features, min_samples_leaf=leaf_rows)

        with progress(model.verbose, 1 + len(deep), "forest") as self.advance:
            self._grow(smooth, self.data, self.sampling)
            if self.n_scores <= MAX_BOOSTED_CLASSES:
                self._add_stages()
            for forest in deep:
                self._grow(forest, self.data, self.sampling)
        return self._attributes(self._blend())

    def _add_stages(self) -> None:
        blend = self._blend()
        for stage in range(2, self.model.max_stages + 1):
            residuals, weights = self._residuals(blend)
            if np.ptp(residuals, axis=0).max() < MIN_TARGET_SPAN or np.abs(residuals).max() > MAX_TARGET:
                return
            n_earlier = len(self.members)
            sampling = _replace_fields(self.sampling, weights=weights) if self.has_classes else self.sampling
            for forest in self._stage_forests(stage, residuals, weights):
                self._grow(forest, self.data.with_residuals(residuals), sampling, stage)
            before, blend = blend, self._blend()
            if blend.loss >= before.loss or not blend.weights[n_earlier:].any():
                del self.members[n_earlier:]
                return
            if blend.loss > (1 - MIN_GAIN) * before.loss:
                return

    def _residuals(self, blend: Blend) -> tuple[np.ndarray, np.ndarray]:
        """What the next stage fits, as (rows, outputs), and the weight of each row in that fit."""
        scores, weights = blend.scores(self._terms()).T, self.row_weights
        if not self.has_classes:
            residuals = self.targets.values - scores
        else:
            # With these weights and targets, a leaf's mean is Newton's step for the log loss of its rows.
            probabilities = softmax(scores)
            curvatures = 1 - np.square(probabilities).sum(axis=1) + MIN_CURVATURE
            residuals = ((self.targets.values == np.arange(self.n_scores)) - probabilities) / curvatures[:, None]
            residuals, weights = residuals[:, 1:] if self.n_scores == 2 else residuals, weights * curvatures
        return frozen(residuals * (weights > 0)[:, None], np.float64), weights

    def _stage_forests(self, stage: int, residuals: np.ndarray, weights: np.ndarray) -> list[Forest]:
        """The unfitted forests of a stage. Kinds take turns, since each finds some of what the other leaves."""
        few, many, is_even = self.few_features, self.many_features, stage % 2 == 0
        if residuals.shape[1] > 1:  # With an output for each class, the best cuts of many columns would take too long.
            kind, n_drawn = (RandomForestRegressor, few) if is_even else (ExtraTreesRegressor, many)
            return [kind(max_features=n_drawn, min_samples_leaf=5)]
        if not is_even:
            return [RandomForestRegressor(max_features=few, min_samples_leaf=5)]
        # The second forest makes only the splits that stand out from the noise, but it makes them down to two rows.
        gain_by_chance = np.average(np.square(residuals[:, 0]), weights=weights) / self.n_sampled_rows
        return [
            RandomForestRegressor(max_features=many, min_samples_leaf=10),
            RandomForestRegressor(
                max_features=many, min_samples_leaf=2, min_impurity_decrease=GAIN_OVER_NOISE * gain_by_chance
            ),
        ]

    def _grow(self, forest: Any, data: ForestData, sampling: Sampling, stage: int = 1) -> None:
        """Fit a forest, and add it to `members`."""
        model = self.model
        shared = {name: getattr(model, name) for name in ("n_estimators", "categorical_features", "n_jobs")}
        is_repeated = self.members and model.n_estimators < FEW_TREES
        seed = self.members[0].forest.random_state if is_repeated else draw_seeds(self.random, 1)[0]
        forest.set_params(bootstrap=True, replace=False, random_state=seed, **shared)
        plan = plan_forest(data, forest._forest_parameters(self.schema), sampling)
        origins, targets = plan.grow(forest._new_seeds([])), data.targets
        if stage > 1:  # No X and y of the user's are this forest's data, so out-of-bag tools must refuse it.
            origins = [replace(origin, sampling=self.residual_sampling) for origin in origins]
        description = describe_fit(self.schema, targets.classes, targets.values.shape[1])
        ensemble = ensemble_of(forest._become_fitted(forest._fitted_attributes(description, [], origins)))

        means = OutOfBag(ensemble, data.matrix, model.n_jobs).means()
        if (is_always_drawn := np.isnan(means[:, 0])).any():  # Such a row cannot be scored, but it needs a residual.
            means[is_always_drawn] = ensemble.predict(by_rows(data.matrix)[is_always_drawn], model.n_jobs)
        (group,), validation = ensemble.groups, self.data.validation
        term = group.term(means, self.n_scores).T
        validation_term = validation and group.term(group.means(validation.matrix, model.n_jobs), self.n_scores).T
        self.members.append(_Member(forest, plan, stage, term, is_always_drawn, validation_term))
        self.advance(1, n_unplanned=int(stage > 1))  # The number of stages is not known beforehand.

    def _scored_rows(self) -> np.ndarray:
        """Which rows have weight and were out of bag in every forest; failing any, which have weight."""
        has_weight = self.row_weights > 0
        is_scored = has_weight & ~np.any([member.is_always_drawn for member in self.members], axis=0)
        return is_scored if is_scored.any() else has_weight

    def _terms(self) -> np.ndarray:
        return np.array([member.term for member in self.members])

    def _blend(self) -> Blend:
        """Weigh all forests anew. Unless the rows say otherwise, those that fit the targets count equally."""
        prior = np.array([member.stage == 1 for member in self.members])
        if (validation := self.data.validation) is not None:
            fit = blend_seen_classes if self.has_classes else blend_numbers
            rows, targets, weights = validation.weights > 0, validation.targets, validation.weights
            terms: list[Any] = [member.validation_term for member in self.members]
        else:
            fit = blend_classes if self.has_classes else blend_numbers
            rows, targets, weights = self._scored_rows(), self.targets.values, self.row_weights
            terms = [member.term for member in self.members]
        used_terms = np.array([term.compress(rows, axis=1) for term in terms])
        return fit(used_terms, targets[rows, 0], weights[rows], prior / prior.sum())

    def _score(self, blend: Blend) -> float:
        """The blend's accuracy or R² on training rows, by trees that saw nothing that gives them away."""
        terms, rows, true = self._terms(), self._scored_rows(), self.targets.values[:, 0]
        if self.dependence.time_blocks is not None:
            for number in np.flatnonzero(blend.weights):
                terms[number] = self._term_without_neighbours(self.members[number])
            rows = (self.row_weights > 0) & ~np.isnan(terms[:, 0]).any(axis=0)
        scores, weights = blend.scores(terms)[:, rows], self.row_weights[rows]
        if self.has_classes:
            return float(np.average(scores.argmax(axis=0) == true[rows], weights=weights))
        return float(r2_score(true[rows], scores[0], sample_weight=weights))

    def _term_without_neighbours(self, member: _Member) -> np.ndarray:
        """The member's `term`, from further trees that fit the same targets without each row's block of time."""
        seeds = [tree.random_state for tree in member.forest.estimators_[:MAX_FURTHER_TREES]]
        out_of_bag = grow_further_trees([member.plan] * len(seeds), seeds)
        return out_of_bag.ensemble.groups[0].term(out_of_bag.means(), self.n_scores).T

    def _attributes(self, blend: Blend) -> dict[str, Any]:
        terms, rows = self._terms(), self._scored_rows()
        influences = blend.weights * [np.std(term[:, rows], axis=1).mean() for term in terms]
        # The first forest always stays, as the one that knows the training data.
        kept = np.union1d(np.flatnonzero(blend.weights), [0])
        return describe_fit(self.schema, self.targets.classes, 1) | {
            "forests_": [self.members[number].forest for number in kept],
            "weights_": blend.weights[kept],
            "biases_": blend.biases,
            "influences_": influences[kept] / (influences.sum() or 1.0),
            "n_stages_": len({self.members[number].stage for number in kept}),
            "oob_score_": self._score(blend),
            "oob_grouping_": describe_grouping(self.data, self.dependence.time_blocks is not None),
        }


def _feature_counts(n_features: int, is_classifier: bool) -> tuple[int, int]:
    """Breiman's number of columns to draw at a node, and a larger one."""
    if not is_classifier:
        return max(n_features // 3, 1), max(4 * n_features // 5, 1)
    few = math.isqrt(n_features)
    return few, min(max(min(3 * n_features // 5, 3 * few), few + 1), n_features)


def _replace_fields(sampling: Sampling, **fields: Any) -> Sampling:
    return Sampling(**sampling.fields | fields)
