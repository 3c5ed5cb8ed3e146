"""The fit of a boosted forest: its stages, and the blend that weighs them on validation or out-of-bag rows.

1. A smooth forest, with large leaves, fits the targets.
2. Each further stage fits what the blend so far gets wrong out of bag (Ghosal and Hooker, 2021), while that helps.
3. The last stage is gradient-boosted chains of small trees, each tree fitted to the residuals of those before it.
4. A plain forest and extra trees, both fully grown, join the blend.
5. Members of next to no influence are dropped, and each forest keeps only the trees that it needs.

The chains and the deep forests come last because a row's target is part of its neighbours' out-of-bag residuals. After
either it is so large a part that the next stage looks far worse out of bag than it is.

Samples and folds keep copies of a row together. They do not keep blocks of time together, since that would spoil the
model for rows among those of the fit. Only the score then leaves out such blocks, and comes from further trees.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.metrics import r2_score

from fastforest.data.held_out import HeldOut
from fastforest.data.limits import MAX_TARGET, MIN_TARGET_SPAN
from fastforest.data.targets import Targets
from fastforest.data.weights import class_weights
from fastforest.forest.blending import Blend
from fastforest.forest.boosting_losses import ClassLoss, Loss, PoissonLoss, SquaredLoss
from fastforest.forest.chains import MAX_LEVELS
from fastforest.forest.fit import Dependence, ForestData
from fastforest.forest.honest import describe_grouping, find_dependence
from fastforest.forest.progress import progress
from fastforest.forest.sampling import Bagging, plan_sampling
from fastforest.forest.strata import SUBSAMPLE_FRACTION
from fastforest.forest.thinning import FEW_TREES, count_kept_trees
from fastforest.jit.decorators import frozen
from fastforest.models.base import describe_fit, note_missing
from fastforest.models.boosted_checks import check_counts, read_signs
from fastforest.models.boosted_intervals import interval_attributes
from fastforest.models.boosted_members import BlendMember, MemberGrower, replace_fields
from fastforest.models.cart import DecisionTreeClassifier, DecisionTreeRegressor
from fastforest.models.forest_base import Forest
from fastforest.models.forests import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from fastforest.predict.links import EXP, IDENTITY, NON_NEGATIVE, Link

MIN_GAIN = 0.05  # After a stage that removes a smaller fraction of the loss, another would not repay its time.
MAX_BOOSTED_CLASSES = 32  # A tree of residuals holds a number for each node and class.
GAIN_OVER_NOISE = 10  # A split stands out from the noise if it gains this many times what one split gains by chance.
TINY_TABLE = 40  # Fewer rows tell too little out of bag to improve on the plain forest.
MIN_INFLUENCE = 0.02  # A member with less is dropped.
# A forest whose trees have more nodes than the first number must remove the second fraction of the loss for each.
LARGE_TREE, GAIN_PER_NODE = 20_000, 5e-8
_NOISE_ROWS = 2000  # So many rows measure the noise of a forest's trees well enough.
_VALIDATION_FOLDS = 5


class Stages:
    """One fit of a boosted forest. All its members read one ranked table."""

    def __init__(self, model: Any, data: ForestData) -> None:
        targets, given = data.targets, data.sample_weight
        self.model, self.targets, self.has_classes = model, targets, data.task.has_classes
        self.few_features, self.many_features = _feature_counts(data.schema.n_features, data.task.has_classes)
        signs = read_signs(model, data)
        self.score_weights = np.ones(len(targets.values)) if given is None else given / given.max()
        self.row_weights, validation = self.score_weights, data.validation
        if (by_class := class_weights(getattr(model, "class_weight", None), targets, given)) is not None:
            self.row_weights = self.score_weights * by_class / (self.score_weights * by_class).max()
            validation = validation and _with_class_weights(validation, targets, by_class)
        weights = None if given is None and by_class is None else self.row_weights
        data = replace(data, sample_weight=weights, validation=validation, max_features=self.many_features)
        self.loss = self._choose_loss(data)
        self.data = find_dependence(data, DecisionTreeClassifier() if self.has_classes else DecisionTreeRegressor())
        self.dependence = self.data.dependence or Dependence()
        self.schema = note_missing(data.schema, self.data.training().find_missing())
        # Without replacement, rows are drawn evenly whatever their weight, so all are out of bag equally often.
        groups = self.dependence.copies if data.groups is None else data.groups
        groups = None if groups is None else groups.astype(np.int32)  # In this type, a file holds them only once.
        fingerprint, given = self.data.training().fingerprint, None if given is None else self.score_weights
        self.sampling = plan_sampling(Bagging(replace=False), targets, weights, groups, fingerprint, given)
        if np.count_nonzero(self.sampling.strata == 0) < 2:
            raise ValueError(
                f"{type(model).__name__} learns from what its trees leave out, so it needs at least two rows, or two "
                "groups, with a weight above 0. It got only 1 sample or group."
            )
        self.is_tiny = self._count_informative_rows() < TINY_TABLE
        if self.is_tiny and not self.has_classes:  # The plain forest predicts rates too, and not their logarithms.
            self.loss = SquaredLoss(self.loss.true, self.row_weights)
        self.grower = MemberGrower(model, self.data, self.schema, self.loss, signs)
        self.members: list[BlendMember] = []

    def _choose_loss(self, data: ForestData) -> Loss:
        true = self.targets.values[:, 0]
        if self.targets.classes is not None:
            return ClassLoss(true, self.row_weights, len(self.targets.classes[0]))
        if self.model.loss == "poisson":
            check_counts(data)
            return PoissonLoss(true, self.row_weights)
        return SquaredLoss(true, self.row_weights)

    def _count_informative_rows(self) -> int:
        """The rows with weight, without copies and without those whose class has no other row."""
        rows, copies = np.flatnonzero(self.row_weights), self.dependence.copies
        rows = rows if copies is None else rows[np.unique(copies[rows], return_index=True)[1]]
        if not self.has_classes:
            return len(rows)
        sizes = np.bincount(self.loss.true[rows])
        return int(sizes[sizes > 1].sum())

    def run(self) -> dict[str, Any]:
        """The fitted attributes of the boosted forest."""
        model, is_classifier = self.model, self.has_classes
        forest_class = RandomForestClassifier if is_classifier else RandomForestRegressor
        if self.is_tiny:
            plain = forest_class() if is_classifier else forest_class(criterion=model.loss)
            self.members.append(self.grower.grow_plain_forest(plain, model.random_state, self.sampling.groups))
            return self._attributes(self._blend())
        extra_class = ExtraTreesClassifier if is_classifier else ExtraTreesRegressor
        deep = [forest_class(), extra_class(max_features=self.many_features)]
        deep += [forest_class(max_features=self.few_features, oblique=True)] if model.oblique else []
        leaf_rows = max(math.isqrt(int(np.count_nonzero(self.row_weights) / self.loss.rows_per_event)) // 4, 2)
        smooth = forest_class(max_features=self.few_features, min_samples_leaf=leaf_rows)

        with progress(model.verbose, 1 + len(deep), "forest") as self.advance:
            self._add(self.grower.grow_forest(smooth, self.data, self.sampling, 1))
            if self.loss.n_scores <= MAX_BOOSTED_CLASSES and np.ptp(self.loss.true[self.row_weights > 0]):
                self._add_stages()
            for forest in deep:
                self._add(self.grower.grow_forest(forest, self.data, self.sampling, 1))
        return self._attributes(self._lean_blend())

    def _add(self, member: BlendMember) -> None:
        self.members.append(member)
        self.advance(1, n_unplanned=int(member.stage > 1))  # The number of stages is not known beforehand.

    def _add_stages(self) -> None:
        """The stages after the first. Of those that `max_stages` allows, the chains have the first claim."""
        has_chains = self.model.max_stages > 1 and bool((self.schema.n_levels <= MAX_LEVELS).any())
        blend = self._blend()
        for stage in range(2, self.model.max_stages + 1 - has_chains):
            n_earlier = len(self.members)
            self._add_residual_forests(stage, blend)
            before, blend = blend, self._blend()
            if blend.loss >= before.loss or not blend.weights[n_earlier:].any():
                del self.members[n_earlier:]
                break
            if blend.loss > (1 - MIN_GAIN) * before.loss:
                break
        if has_chains:
            self._add(self.grower.grow_chains(self.sampling, self.members[-1].stage + 1))

    def _add_residual_forests(self, stage: int, blend: Blend) -> None:
        residuals, factors = self.loss.residuals(blend.scores(self._terms()))
        residuals = frozen(residuals * (self.row_weights > 0)[:, None], np.float64)
        if np.ptp(residuals, axis=0).max() < MIN_TARGET_SPAN or np.abs(residuals).max() > MAX_TARGET:
            return
        weights = self.row_weights if factors is None else self.row_weights * factors
        sampling = self.sampling if factors is None else replace_fields(self.sampling, weights=weights)
        for forest in self._stage_forests(stage, residuals, weights):
            self._add(self.grower.grow_forest(forest, self.data.with_residuals(residuals), sampling, stage))

    def _stage_forests(self, stage: int, residuals: np.ndarray, weights: np.ndarray) -> list[Forest]:
        """The unfitted forests of a stage. Kinds take turns, since each finds some of what the other leaves."""
        few, many, is_even = self.few_features, self.many_features, stage % 2 == 0
        if residuals.shape[1] > 1:  # With an output for each class, the best cuts of many columns would take too long.
            kind, n_drawn = (RandomForestRegressor, few) if is_even else (ExtraTreesRegressor, many)
            return [kind(max_features=n_drawn, min_samples_leaf=5)]
        if not is_even:
            return [RandomForestRegressor(max_features=few, min_samples_leaf=5)]
        # The noise of a count depends on its rate, so no one gain stands out from it.
        if isinstance(self.loss, PoissonLoss):
            return [RandomForestRegressor(max_features=many, min_samples_leaf=10)]
        # The second forest makes only the splits that stand out from the noise, but it makes them down to two rows.
        n_sampled_rows = SUBSAMPLE_FRACTION * np.count_nonzero(weights)
        gain_by_chance = np.average(np.square(residuals[:, 0]), weights=weights) / n_sampled_rows
        return [
            RandomForestRegressor(max_features=many, min_samples_leaf=10),
            RandomForestRegressor(
                max_features=many, min_samples_leaf=2, min_impurity_decrease=GAIN_OVER_NOISE * gain_by_chance
            ),
        ]

    def _scored_rows(self) -> np.ndarray:
        """Which rows have weight and were out of bag in every forest; failing any, which have weight."""
        has_weight = self.row_weights > 0
        is_scored = has_weight & ~np.any([member.is_always_drawn for member in self.members], axis=0)
        return is_scored if is_scored.any() or self.is_tiny else has_weight

    def _terms(self) -> np.ndarray:
        return np.array([member.term for member in self.members])

    def _blend(self, is_used: np.ndarray | None = None, validation_rows: np.ndarray | None = None) -> Blend:
        """Weigh the members anew: all, or those that are used. Of any validation rows, all or the given ones count."""
        if self.is_tiny:
            return Blend(np.ones(1), np.zeros(self.loss.n_scores), np.nan)
        used = np.arange(len(self.members)) if is_used is None else np.flatnonzero(is_used)
        members = [self.members[number] for number in used]
        if (validation := self.data.validation) is not None:
            rows = validation.weights > 0 if validation_rows is None else validation_rows
            fit, targets, weights = self.loss.blend_validation, validation.targets, validation.weights
            terms: list[Any] = [member.validation_term for member in members]
        else:
            fit, rows, targets, weights = self.loss.blend, self._scored_rows(), self.targets.values, self.row_weights
            terms = [member.term for member in members]
        # Unless the rows say otherwise, the members that predict the targets themselves count equally.
        prior = np.array([member.stage == 1 or member.are_chains for member in members])
        used_terms = np.array([term.compress(rows, axis=1) for term in terms])
        blend = fit(used_terms, targets[rows, 0], weights[rows], prior / max(prior.sum(), 1))
        all_weights = np.zeros(len(self.members))
        all_weights[used] = blend.weights
        return blend._replace(weights=all_weights)

    def _lean_blend(self) -> Blend:
        """The blend without the members of little influence, and without large forests that do not earn their size."""
        blend = self._blend()
        if (is_used := self._influences(blend) >= MIN_INFLUENCE).any() and blend.weights[~is_used].any():
            blend = self._blend(is_used)
        sizes = np.array([member.origins[0].tree.node_count for member in self.members])
        for number in np.argsort(-sizes, kind="stable"):
            others = (blend.weights > 0) & (np.arange(len(sizes)) != number)
            if sizes[number] > LARGE_TREE and blend.weights[number] and others.any():
                without = self._blend(others)
                blend = without if without.loss < blend.loss * (1 + GAIN_PER_NODE * sizes[number]) else blend
        return blend

    def _influences(self, blend: Blend) -> np.ndarray:
        """Each member's fraction of the spread of the scores."""
        if self.is_tiny:
            return np.ones(1)
        rows = self._scored_rows()
        spreads = blend.weights * [np.std(member.term[:, rows], axis=1).mean() for member in self.members]
        return spreads / (spreads.sum() or 1.0)

    def _predictions(self, blend: Blend, terms: np.ndarray) -> np.ndarray:
        predictions = self.loss.predictions(blend.scores(terms))
        return np.maximum(predictions, 0) if not self.has_classes and self._link() is NON_NEGATIVE else predictions

    def _link(self) -> Link:
        """A regressor's link."""
        if isinstance(self.loss, PoissonLoss):
            return EXP
        return NON_NEGATIVE if self._all_targets().min() >= 0 else IDENTITY

    def _all_targets(self) -> np.ndarray:
        """The targets of the training and validation rows that have weight."""
        true, validation = self.loss.true[self.row_weights > 0], self.data.validation
        return true if validation is None else np.append(true, validation.targets[validation.weights > 0])

    def _score(self, blend: Blend) -> float:
        """The blend's accuracy or R² on training rows, by trees that saw nothing that gives them away."""
        terms, rows = self._terms(), self._scored_rows()
        if self.dependence.time_blocks is not None:
            for number in np.flatnonzero(blend.weights):
                terms[number] = self.members[number].term_without_neighbours()
            rows = (self.row_weights > 0) & ~np.isnan(terms[:, 0]).any(axis=0)
        if np.count_nonzero(rows) < 2:
            return np.nan
        true, predictions = self.loss.true[rows], self._predictions(blend, terms[:, :, rows])
        if self.has_classes:
            return float(np.average(predictions == true, weights=self.score_weights[rows]))
        return float(r2_score(true, predictions, sample_weight=self.score_weights[rows]))

    def _validation_predictions(self, blend: Blend) -> np.ndarray | None:
        """Each validation row's prediction by a blend that was weighed on the other rows, if there are any."""
        if (validation := self.data.validation) is None or len(rows := np.flatnonzero(validation.weights)) < 2:
            return None
        terms = np.array([member.validation_term for member in self.members])
        predictions = np.zeros(len(validation.weights))
        for fold in range(min(_VALIDATION_FOLDS, len(rows))):
            own, others = rows[fold::_VALIDATION_FOLDS], validation.weights > 0
            others[own] = False
            without_own = self._blend(blend.weights > 0 if blend.weights.any() else None, others)
            predictions[own] = self._predictions(without_own, terms[:, :, own])
        return predictions

    def _count_kept_trees(self, blend: Blend) -> np.ndarray:
        """For each member that is a forest."""
        n_grown = self.model.n_estimators
        if self.is_tiny or n_grown <= FEW_TREES:
            return np.full(len(self.members), n_grown)
        rows = np.flatnonzero(self._scored_rows())
        rows, noises = rows[:: math.ceil(len(rows) / _NOISE_ROWS)], np.zeros(len(self.members))
        scores = blend.scores(np.array([member.term[:, rows] for member in self.members]))
        for number, (weight, member) in enumerate(zip(blend.weights, self.members, strict=True)):
            if weight and member.tree_noise:
                costs = self.loss.cost_of_noise(scores, weight * member.tree_noise(rows))
                noises[number] = np.average(costs, weights=self.row_weights[rows]) / blend.loss if blend.loss > 0 else 0
        sizes = np.array([member.origins[0].tree.node_count for member in self.members])
        return count_kept_trees(noises, sizes / sizes.max(), n_grown)

    def _attributes(self, blend: Blend) -> dict[str, Any]:
        # The first forest always stays, as the one that knows the training data.
        kept, influences = np.union1d(np.flatnonzero(blend.weights), [0]), self._influences(blend)
        members = [self.members[number] for number in kept]
        offsets = [weight * member.offset for weight, member in zip(blend.weights[kept], members, strict=True)]
        attributes = describe_fit(self.schema, self.targets.classes, 1) | {
            "forests_": list(map(BlendMember.fitted, members, self._count_kept_trees(blend)[kept].tolist())),
            "weights_": blend.weights[kept],
            "biases_": sum(offsets, blend.biases),
            "influences_": influences[kept],
            "n_stages_": len({member.stage for member in members}),
            "oob_score_": self._score(blend),
            "oob_grouping_": describe_grouping(self.data, self.dependence.time_blocks is not None),
        }
        if self.has_classes:
            return attributes
        out_of_bag = self._predictions(blend, self._terms())
        known = out_of_bag, self._scored_rows(), self._validation_predictions(blend), self._all_targets()
        return attributes | {"link_": self._link().name} | interval_attributes(self.grower, self.sampling, *known)


def _feature_counts(n_features: int, is_classifier: bool) -> tuple[int, int]:
    """Breiman's number of columns to draw at a node, and a larger one."""
    if not is_classifier:
        return max(n_features // 3, 1), max(4 * n_features // 5, 1)
    few = math.isqrt(n_features)
    return few, min(max(min(3 * n_features // 5, 3 * few), few + 1), n_features)


def _with_class_weights(validation: HeldOut, targets: Targets, by_row: np.ndarray) -> HeldOut:
    """The validation rows, each with the factor that the training rows of its class have in `by_row`."""
    factors = np.zeros(targets.values.max() + 1)
    factors[targets.values[:, 0]] = by_row
    if not (weights := validation.weights * factors[validation.targets[:, 0]]).any():
        raise ValueError("With this class_weight, no validation row has a weight above 0.")
    return validation._replace(weights=weights / weights.max())
