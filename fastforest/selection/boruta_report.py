"""What Boruta found of each column, as a table and as a picture."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fastforest.evaluation.printing import PrintsAsTables, TextTable, count, format_number, printable, shorten

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

DECISIONS = CONFIRMED, TENTATIVE, REJECTED = "confirmed", "tentative", "rejected"
_MOST_PRINTED = 20


@dataclass(frozen=True, eq=False, repr=False)
class BorutaReport(PrintsAsTables):
    """The `report_` of a `BorutaSelector`.

    Attributes
    ----------
    feature_names : list of str
        The names of the columns.
    decisions : ndarray of shape (features,)
        "confirmed", "tentative" or "rejected".
    hits : ndarray of shape (features,)
        The rounds in which the column beat every shadow.
    z_scores : ndarray of shape (rounds, features)
        The column's Z-score in each round; NaN once it has been rejected.
    shadow_z_scores : ndarray of shape (rounds,)
        That of each round's best shadow.

    Examples
    --------
    >>> from fastforest import BorutaSelector, RandomForestRegressor
    >>> X, y = [[x, 0] for x in range(60)], range(60)
    >>> BorutaSelector(RandomForestRegressor(20, random_state=0)).fit(X, y).report_.decisions.tolist()
    ['confirmed', 'rejected']
    """

    feature_names: list[str]
    decisions: np.ndarray
    hits: np.ndarray
    z_scores: np.ndarray
    shadow_z_scores: np.ndarray

    def to_frame(self) -> "pd.DataFrame":
        """A row for each column, in the order of X, with its `decision`, `median_z`, `hits` and `rounds`.

        Returns
        -------
        pandas.DataFrame

        Examples
        --------
        >>> from fastforest import BorutaSelector, RandomForestRegressor
        >>> X, y = [[x, 0] for x in range(60)], range(60)
        >>> BorutaSelector(RandomForestRegressor(20, random_state=0)).fit(X, y).report_.to_frame()["hits"].tolist()
        [8, 0]
        """
        import pandas as pd

        columns = {"decision": self.decisions, "median_z": self._medians(), "hits": self.hits, "rounds": self._rounds()}
        return pd.DataFrame(columns, pd.Index(self.feature_names, name="feature"))

    def plot(self, *, max_features: int | None = 30, ax: "Axes | None" = None) -> "Axes":
        """Draw a box of Z-scores for each of the best columns, in the colour of its decision, and for the best shadow.

        Parameters
        ----------
        max_features : int or None, default=30
            How many columns to show; None for all.
        ax : matplotlib Axes, optional
            Where to draw; by default, in a new figure.

        Returns
        -------
        matplotlib Axes

        Examples
        --------
        >>> from fastforest import BorutaSelector, RandomForestRegressor
        >>> X, y = [[x, 0] for x in range(60)], range(60)
        >>> ax = BorutaSelector(RandomForestRegressor(20, random_state=0)).fit(X, y).report_.plot()
        >>> [label.get_text() for label in ax.get_yticklabels()]
        ['x0', 'x1', 'best shadow']
        """
        from fastforest.plot.reports import first_features, plot_z_scores

        shown = first_features(self._order(), max_features)
        boxes = [(self.feature_names[j], self.decisions[j], self.z_scores[: self._rounds()[j], j]) for j in shown]
        return plot_z_scores([*boxes, ("best shadow", "shadow", self.shadow_z_scores)], ax)

    def _medians(self) -> np.ndarray:
        return np.nanmedian(self.z_scores, axis=0)

    def _rounds(self) -> np.ndarray:
        return np.count_nonzero(~np.isnan(self.z_scores), axis=0)

    def _order(self) -> np.ndarray:
        return np.lexsort((-self._medians(), np.array(list(map(DECISIONS.index, self.decisions)))))

    def _tables(self) -> list[TextTable]:
        medians, rounds = self._medians(), self._rounds()
        rows = [
            [
                shorten(printable(self.feature_names[j])),
                self.decisions[j],
                format_number(medians[j]),
                f"{self.hits[j]}/{rounds[j]}",
            ]
            for j in self._order()[:_MOST_PRINTED]
        ]
        tally = ", ".join(f"{np.count_nonzero(self.decisions == name):,} {name}" for name in DECISIONS)
        title = f"{tally} after {count(len(self.z_scores), 'round')}"
        title += f"; the best {len(rows)}" * (len(rows) < len(rounds))
        return [TextTable(title, ["", "decision", "median Z", "hits"], rows)]
