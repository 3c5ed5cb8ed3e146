"""The printed summary of a causal forest."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastforest.evaluation.printing import PrintsAsTables, TextTable, count, format_number, printable, shorten
from fastforest.uncertainty.average_effect import AverageEffect, FittedRows, Heterogeneity, NoOverlap

_PERCENTILES = (0, 5, 50, 95, 100)


@dataclass(frozen=True, eq=False, repr=False)
class EffectSummary(PrintsAsTables):
    """The average effect, the overlap, and a test of whether the effects differ, from `CausalForest.summary`.

    Attributes
    ----------
    average : AverageEffect or None
        It is None if too many rows lack overlap.
    without_overlap : float
        The fraction of the rows, by weight, whose treatment X all but decides.
    propensities : ndarray of shape (5,)
        The least propensity, its 5th, 50th and 95th percentile, and the greatest.
    heterogeneity : named tuple
        The `slope` of the true effects on the predicted ones, which is 1 at best, and its `std_error`. A small
        `p_value` shows that the effects differ. A large one does not show that they are equal.
    arms : tuple or None
        The control arm and the treated one; None for amounts.
    n_rows, n_groups : int
        The rows that have weight, and the independent groups that they form.

    Examples
    --------
    >>> import numpy as np
    >>> from fastforest import CausalForest
    >>> X, treated = np.random.RandomState(0).rand(400, 2), np.arange(400) % 2
    >>> summary = CausalForest(100, random_state=0).fit(X, X[:, 0] * treated, treatment=treated).summary()
    >>> summary.without_overlap, summary.heterogeneity.p_value < 0.001
    (0.0, True)
    """

    average: AverageEffect | None
    without_overlap: float
    propensities: np.ndarray
    heterogeneity: Heterogeneity
    arms: tuple[Any, Any] | None
    n_rows: int
    n_groups: int

    def _tables(self) -> list[TextTable]:
        names = [shorten(printable(f"{arm:g}" if isinstance(arm, float) else arm)) for arm in self.arms or ()]
        title = "Average effect of " + (f"{names[1]} against {names[0]}" if names else "one more unit of the treatment")
        title += f", over {count(self.n_rows, 'row')}" + f" in {self.n_groups:,} groups" * (self.n_groups < self.n_rows)
        if self.average is None:
            average = TextTable(f"{title}: refused, for too little overlap. average_effect() says more.", [], [])
        else:
            figures = map(format_number, (self.average.estimate, self.average.std_error))
            interval = " to ".join(map(format_number, self.average.interval(0.95)))
            average = TextTable(title, ["", "estimate", "std error", "95% interval"], [["effect", *figures, interval]])
        overlap = TextTable(
            f"Overlap: X all but decides the treatment of {self.without_overlap:.1%} of the rows",
            ["", "least", "5%", "median", "95%", "greatest"],
            [["propensity" if names else "expected amount", *map(format_number, self.propensities)]],
        )
        slope, error, p_value = self.heterogeneity
        p_text = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"
        differences = TextTable(
            f"Do the effects differ? {'Yes' if p_value < 0.05 else 'Not shown'} ({p_text})",
            ["", "estimate", "std error"],
            [["slope of true on predicted effects", format_number(slope), format_number(error)]],
        )
        return [average, overlap, differences]


def summarise_effects(rows: FittedRows, arms: tuple[Any, Any] | None) -> EffectSummary:
    try:
        average = rows.average()
    except NoOverlap:
        average = None
    has_weight = rows.weights > 0
    return EffectSummary(
        average=average,
        without_overlap=rows.fraction_without_overlap(rows.weights),
        propensities=np.percentile(rows.centring.propensity[has_weight], _PERCENTILES),
        heterogeneity=rows.heterogeneity(),
        arms=arms,
        n_rows=int(has_weight.sum()),
        n_groups=len(np.unique(rows.groups[has_weight])),
    )
