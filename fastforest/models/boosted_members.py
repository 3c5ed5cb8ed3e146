"""Grows the members of a boosted forest, each with its predictions for the rows that it did not see."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from fastforest.data.schema import Schema
from fastforest.forest.boosting_losses import Loss, PoissonLoss
from fastforest.forest.chains import N_CHAINS, ChainPlan, tree_parameters
from fastforest.forest.fit import Dependence, ForestData, ForestPlan, plan_forest
from fastforest.forest.honest import deal_folds, grow_further_trees
from fastforest.forest.origins import Origin
from fastforest.forest.out_of_bag import OutOfBag
from fastforest.forest.portable_math import log
from fastforest.forest.sampling import Sampling, draw_seeds
from fastforest.forest.small_leaves import rewrite_leaves
from fastforest.forest.thinning import FEW_TREES
from fastforest.models.base import describe_fit, ensemble_of
from fastforest.models.forest_base import Forest
from fastforest.models.forests import RandomForestRegressor
from fastforest.predict.ensemble import Ensemble
from fastforest.predict.tree_group import LOG_OFFSET, TreeGroup
from fastforest.tree.batches import by_rows

MAX_FURTHER_TREES = 50  # for each forest; more would hardly change the score


@dataclass(frozen=True, eq=False, kw_only=True)
class BlendMember:
    """A forest that may join the blend. Its terms are what it adds to the (scores, rows) before its weight."""

    forest: Forest  # not yet fitted
    origins: list[Origin]
    description: dict[str, Any]  # from `describe_fit`
    stage: int  # 1 for every forest that fits the targets themselves
    term: np.ndarray  # for the training rows, out of bag
    is_always_drawn: np.ndarray  # which rows were in the sample of every tree
    validation_term: np.ndarray | None
    term_without_neighbours: Callable[[], np.ndarray]  # `term` from further trees, without each row's block of time
    # For some rows: noise like that in the terms of one tree. Chains have none, since their trees are not averaged.
    tree_noise: Callable[[np.ndarray], np.ndarray] | None = None
    are_chains: bool = False
    offset: Any = 0.0  # the part of the terms that the trees do not hold, and that must go into the biases

    def fitted(self, n_trees: int) -> Forest:
        """The forest with its first trees. Chains keep all of theirs, since these add up."""
        origins = self.origins if self.are_chains else self.origins[:n_trees]
        if self.stage > 1 and not self.are_chains:
            origins = rewrite_leaves(origins)
        attributes = self.forest.set_params(n_estimators=len(origins))._fitted_attributes(self.description, [], origins)
        if self.are_chains:
            attributes["n_rounds_"] = len(origins) // len({origin.seed for origin in origins})
        return self.forest._become_fitted(attributes)


class MemberGrower:
    """Grows members on one ranked table, with the parameters and the seeds of one boosted forest."""

    def __init__(self, model: Any, data: ForestData, schema: Schema, loss: Loss, signs: np.ndarray | None) -> None:
        self.data, self.schema, self.loss = data, schema, loss
        self.shared = {name: getattr(model, name) for name in ("n_estimators", "categorical_features", "n_jobs")}
        self.shared["monotonic_cst"] = None if signs is None else signs.tolist()
        self.random = check_random_state(model.random_state)
        self.first_seed: int | None = None

    def plan(self, forest: Any, data: ForestData, sampling: Sampling | None) -> ForestPlan:
        return plan_forest(data, forest._forest_parameters(self.schema), sampling)

    def new_seed(self) -> int:
        return draw_seeds(self.random, 1)[0]

    def grow_forest(self, forest: Any, data: ForestData, sampling: Sampling, stage: int) -> BlendMember:
        """A forest of the targets or residuals in `data`, whose trees draw 63% of the rows without replacement."""
        # Small forests all draw the same samples, or too few rows would be out of bag in every forest.
        is_repeated = self.first_seed is not None and self.shared["n_estimators"] < FEW_TREES
        seed = self.first_seed if is_repeated else self.new_seed()
        self.first_seed = seed if self.first_seed is None else self.first_seed
        forest.set_params(bootstrap=True, replace=False, random_state=seed, **self.shared)
        forest.set_params(min_samples_leaf=round(forest.min_samples_leaf * self.loss.rows_per_event))

        def to_scores(origins: list[Origin]) -> list[Origin]:
            if not isinstance(self.loss, PoissonLoss):
                return origins
            return rewrite_leaves(origins, lambda means: self.loss.leaf_scores(means, are_residuals=stage > 1))

        return self._member(forest, self.plan(forest, data, sampling), stage, to_scores)

    def grow_plain_forest(self, forest: Any, random_state: Any, groups: np.ndarray | None) -> BlendMember:
        """The very forest that its own `fit` would grow with this `random_state` and these `groups`."""
        forest.set_params(random_state=random_state, **self.shared)
        return self._member(
            forest, self.plan(forest, replace(self.data, groups=groups), None), 1, lambda origins: origins
        )

    def _member(
        self, forest: Any, plan: ForestPlan, stage: int, to_scores: Callable[[list[Origin]], list[Origin]]
    ) -> BlendMember:
        data, seeds = plan.data, forest._new_seeds([])
        origins = to_scores(plan.grow(seeds))
        if stage > 1:  # No X and y of the user's are this forest's data, so out-of-bag tools must refuse it.
            rows_only = replace_fields(plan.sampling, fingerprint=None, weights=None, sample_weight=None)
            origins = [replace(origin, sampling=rows_only) for origin in origins]
        ensemble = plan.ensemble(origins)
        means, is_always_drawn = out_of_bag_means(ensemble, data)

        def term_without_neighbours() -> np.ndarray:
            further = grow_further_trees([plan] * len(some := seeds[:MAX_FURTHER_TREES]), some)
            rewritten = plan.ensemble(to_scores(list(further.ensemble.origins)))
            return self._term(rewritten.groups[0], OutOfBag(rewritten, data.matrix, data.n_jobs).means())

        return BlendMember(
            forest=forest,
            origins=origins,
            description=describe_fit(self.schema, data.targets.classes, data.targets.values.shape[1]),
            stage=stage,
            term=self._term(ensemble.groups[0], means),
            is_always_drawn=is_always_drawn,
            validation_term=self._validation_term(ensemble.groups[0]),
            tree_noise=partial(self._tree_noise, ensemble),
            term_without_neighbours=term_without_neighbours,
        )

    def grow_chains(self, sampling: Sampling, stage: int) -> BlendMember:
        """The chains as one forest. Their folds keep together what `sampling` does, which is groups or copies."""
        data, start, seed = self.data, self.loss.chain_start(), self.new_seed()
        parameters = tree_parameters(int(np.count_nonzero(self.loss.weights)), self.schema.n_features)
        forest = RandomForestRegressor(random_state=seed, **parameters | self.shared)
        plan = ChainPlan(data, start, forest._forest_parameters(self.schema).tree)
        undated = data.with_dependence(Dependence((data.dependence or Dependence()).copies))
        grown = plan.grow(deal_folds(undated, sampling, seed, N_CHAINS), seed)
        n_outputs, offset = grown.held_out.shape[1], start.scores[:, None]
        trees = tuple(origin.tree for origin in grown.origins)
        group = TreeGroup(
            owner="chains", schema=self.schema, task=forest._task, classes=None, n_outputs=n_outputs, trees=trees
        )

        def term_without_neighbours() -> np.ndarray:
            further = plan.grow(deal_folds(data, sampling, seed, N_CHAINS), seed, grown.n_rounds)
            return self._term(group, further.held_out) + offset

        validation_term = self._validation_term(group)
        return BlendMember(
            forest=forest,
            origins=grown.origins,
            description=describe_fit(self.schema, None, n_outputs),
            stage=stage,
            are_chains=True,
            term=self._term(group, grown.held_out) + offset,
            is_always_drawn=np.zeros(len(grown.held_out), bool),
            validation_term=None if validation_term is None else validation_term + offset,
            term_without_neighbours=term_without_neighbours,
            offset=start.scores,
        )

    def _tree_noise(self, ensemble: Ensemble, rows: np.ndarray) -> np.ndarray:
        """The difference between two halves of the trees that left each row out, scaled up to the noise of one tree."""
        is_out = np.array([origin.sampling.counts(origin.seed)[rows] == 0 for origin in ensemble.origins])
        matrix, is_odd = by_rows(self.data.matrix)[rows], np.arange(len(is_out))[:, None] % 2 == 1

        def half(masks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            sums, counts = ensemble.sums(matrix, ensemble.mode, 1, lambda part: masks[:, part]), masks.sum(axis=0)
            return self._term(ensemble.groups[0], sums / np.maximum(counts, 1)[:, None]), counts

        (first, n_first), (second, n_second) = half(is_out & is_odd), half(is_out & ~is_odd)
        return (first - second) * np.sqrt(n_first * n_second / np.maximum(n_first + n_second, 1))

    def _validation_term(self, group: TreeGroup) -> np.ndarray | None:
        validation = self.data.validation
        return None if validation is None else self._term(group, group.means(validation.matrix, self.data.n_jobs))

    def _term(self, group: TreeGroup, means: np.ndarray) -> np.ndarray:
        """`TreeGroup.term` as (scores, rows), with a logarithm that is the same on every processor."""
        return (log(means + LOG_OFFSET) if group.task.has_classes else group.term(means, self.loss.n_scores)).T


def member_importances(forest: Any) -> np.ndarray:
    """A forest's trees count equally. Those of the chains count by their gains, since the first gain the most."""
    if not hasattr(forest, "n_rounds_"):
        return forest.feature_importances_
    gains = np.sum([tree.compute_feature_importances(normalize=False) for tree in ensemble_of(forest).trees], axis=0)
    return gains / (gains.sum() or 1.0)


def replace_fields(sampling: Sampling, **fields: Any) -> Sampling:
    return Sampling(**sampling.fields | fields)


def out_of_bag_means(ensemble: Ensemble, data: ForestData) -> tuple[np.ndarray, np.ndarray]:
    """A forest's out-of-bag means, and which rows every tree drew. These get its plain prediction."""
    means = OutOfBag(ensemble, data.matrix, data.n_jobs).means()
    if (is_always_drawn := np.isnan(means[:, 0])).any():
        means[is_always_drawn] = ensemble.predict(by_rows(data.matrix)[is_always_drawn], data.n_jobs)
    return means, is_always_drawn
