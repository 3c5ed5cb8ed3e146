"""A forest of some of another's trees."""

import copy
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from fastforest.models.base import describe_fit, ensemble_of, snapshot
from fastforest.models.checks import check_is_forest
from fastforest.uncertainty.calibration import CALIBRATE_AGAIN


def subforest(forest: Any, index: Any) -> Any:
    """A forest with some of the trees of a fitted one, which is left as it is. It is the opposite of `merge`.

    Parameters
    ----------
    forest : a fitted forest
    index : slice, positions or a boolean for each tree
        The trees to take, in their new order. A position may be negative, and may come more than once.

    Returns
    -------
    forest
        It has the same class and parameters, but for `n_estimators`. It has no `oob_score_`, which `oob_curve` gives.

    Examples
    --------
    >>> from fastforest import RandomForestRegressor, subforest
    >>> forest = RandomForestRegressor(10).fit([[0], [1], [2]], [0, 1, 4])
    >>> len(subforest(forest, slice(4))), len(subforest(forest, [0, -1]))
    (4, 2)
    """
    check_is_forest(forest, "subforest")
    check_is_fitted(forest)
    # Only the chosen members are copied and checked, so that the time does not grow with the whole forest.
    chosen = copy.copy(forest)
    state = vars(chosen)
    state["estimators_"] = [state["estimators_"][number] for number in _positions(index, len(state["estimators_"]))]
    state.pop("_scored_trees", None)
    chosen = snapshot(chosen)
    ensemble, members = ensemble_of(chosen), chosen.estimators_
    ensemble.refuse("subforest", calibration=True, advice=CALIBRATE_AGAIN)
    description = describe_fit(ensemble.schema, copy.deepcopy(ensemble.classes), ensemble.n_outputs)
    for member in members:
        vars(member).update(description)
    part = clone(chosen).set_params(n_estimators=len(members))
    return part._become_fitted(description | {"estimators_": members, "estimator_": part.estimator})


def _positions(index: Any, n_trees: int) -> np.ndarray:
    chosen = np.arange(*index.indices(n_trees)) if isinstance(index, slice) else np.atleast_1d(index)
    if chosen.size and (chosen.ndim != 1 or chosen.dtype.kind not in "biu"):
        raise TypeError(f"index must be a slice, a list of positions or a list of booleans, not {index!r:.80}.")
    if chosen.dtype.kind == "b":
        if len(chosen) != n_trees:
            raise ValueError(f"index is a mask of {len(chosen)} booleans, but the forest has {n_trees} trees.")
        chosen = np.flatnonzero(chosen)
    if not chosen.size:
        raise ValueError("index chooses no tree, and a forest needs at least one.")
    if len(outside := chosen[(chosen < -n_trees) | (chosen >= n_trees)]):
        raise IndexError(f"index has the position {outside[0]}, but the forest has {n_trees} trees.")
    return chosen
