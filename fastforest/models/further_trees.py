"""The honest `OutOfBag` of a forest that has its trees. `forest.honest` says why that may take further trees."""

from dataclasses import replace
from typing import Any

from fastforest.data.monotonic import read_monotonic_cst
from fastforest.forest.fit import ForestData, ForestPlan, plan_forest
from fastforest.forest.honest import grow_further_trees, needs_further_trees
from fastforest.forest.out_of_bag import OutOfBag
from fastforest.predict.ensemble import Ensemble


def out_of_bag_of(
    forest: Any, members: list[Any], ensemble: Ensemble, data: ForestData, *, keep_targets: bool = False
) -> OutOfBag:
    """`members` and `ensemble` hold the same trees, which grew on `data`. That comes from `find_dependence`.

    After a warm start or a merge the members may differ, so each further tree has the settings of one member.
    """
    samplings = dict.fromkeys(origin.sampling for origin in ensemble.origins)
    if not any(needs_further_trees(data, each) for each in samplings) or any(not each.n_draws for each in samplings):
        return OutOfBag(ensemble, data.matrix, data.n_jobs)
    parameters, names = forest._forest_parameters(data.schema), forest.estimator_params
    distinct: dict[tuple, ForestPlan] = {}
    plans = []
    for member, origin in zip(members, ensemble.origins, strict=True):
        settings = {name: getattr(member, name) for name in (*names, "splitter")}
        if (key := (origin.sampling, *map(_as_key, settings.values()))) not in distinct:
            settings["monotonic_cst"] = read_monotonic_cst(member.monotonic_cst, data.schema)
            distinct[key] = plan_forest(data, replace(parameters, tree=type(member)(**settings)), origin.sampling)
        plans.append(distinct[key])
    return grow_further_trees(plans, [origin.seed for origin in ensemble.origins], keep_targets=keep_targets)


def _as_key(value: Any) -> Any:
    """Unpickling gives each member numbers of its own, so these count by value."""
    return (type(value), value) if isinstance(value, int | float | str) else id(value)
