"""A picture of survival curves or cumulative hazards."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fastforest.plot.axes import add_legend, get_axes
from fastforest.uncertainty.survival_curves import StepFunction

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_NAMED = 10  # matplotlib has so many colours.


def plot_survival_curves(curves: Any, *, labels: Sequence[Any] | None = None, ax: "Axes | None" = None) -> "Axes":
    """Draw the curves of a `RandomSurvivalForest` as steps.

    Parameters
    ----------
    curves : sequence of StepFunction
        What `predict_survival_function` or `predict_cumulative_hazard_function` gives without `return_array`.
    labels : sequence, optional
        A name for each curve, for the legend. By default up to 10 curves are named by their rows.
    ax : matplotlib Axes, optional
        Where to draw; by default, in a new figure.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> from fastforest import RandomSurvivalForest, plot_survival_curves
    >>> forest = RandomSurvivalForest().fit([[age] for age in range(100)], [(True, 110 - age) for age in range(100)])
    >>> plot_survival_curves(forest.predict_survival_function([[20], [80]]), labels=["young", "old"]).get_ylabel()
    'chance of survival'
    """
    curves = [curves] if isinstance(curves, StepFunction) else list(curves) if np.iterable(curves) else []
    if not curves or not all(isinstance(curve, StepFunction) for curve in curves):
        raise TypeError(
            "plot_survival_curves takes what predict_survival_function or predict_cumulative_hazard_function of a "
            "RandomSurvivalForest gives with return_array=False."
        )
    if len({curve.is_hazard for curve in curves}) > 1:
        raise ValueError("Survival curves and cumulative hazards need an axis each: draw them in two calls.")
    if labels is not None and len(labels) != len(curves):
        raise ValueError(f"labels has {len(labels)} names for {len(curves)} curves.")
    ax, is_named, lines = get_axes(ax), labels is not None or len(curves) <= _MOST_NAMED, []
    style: dict[str, Any] = {} if is_named else {"color": "C0", "alpha": 0.3, "linewidth": 0.8}
    for curve in curves:
        times = np.append(curve.domain[0], curve.x)
        lines += ax.step(times, np.append(curve.before, curve.y), where="post", **style)
    if is_named:
        add_legend(ax, lines, [f"row {row}" for row in range(len(curves))] if labels is None else labels)
    ax.set_xlabel(curves[0].time_unit or "time")
    ax.set_ylabel("cumulative hazard" if curves[0].is_hazard else "chance of survival")
    if not curves[0].is_hazard:
        ax.set_ylim(-0.02, 1.02)
    return ax
