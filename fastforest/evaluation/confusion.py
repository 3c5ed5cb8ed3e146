"""A confusion matrix that knows its labels."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from fastforest.evaluation.printing import PrintsAsTables, TextTable, printable

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

MOST_PRINTED = 30  # With more classes than this, only the commonest mistakes are printed.
MOST_DRAWN, MOST_DENSE = 2_000, 20_000


class ConfusionMatrix(PrintsAsTables):
    """How often each true class, a row, was predicted as each class, a column.

    `matrix[true, predicted]` looks a count up by its labels. `evaluate` makes this object.

    Attributes
    ----------
    labels : list
        The classes of the model and of y, sorted.
    counts : ndarray of shape (classes, classes)
        The counts, or the sums of `sample_weight`, in the order of `labels`. It holds up to 20,000 classes.
    shape : tuple of int
        The shape of `counts`.

    Examples
    --------
    >>> from fastforest import DecisionTreeClassifier, evaluate
    >>> tree = DecisionTreeClassifier().fit([[0], [1]], ["no", "yes"])
    >>> matrix = evaluate(tree, [[0], [1], [1]], ["no", "no", "yes"]).confusion_matrix
    >>> matrix["no", "yes"], matrix.counts.tolist()
    (1, [[1, 1], [0, 1]])
    """

    def __init__(self, labels: list, true: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None) -> None:
        self.labels = labels
        amounts = np.ones(len(true), np.int64) if weights is None else weights
        self._cells = sparse.csr_array((amounts, (true, predicted)), shape=self.shape)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.labels), len(self.labels)

    @cached_property
    def counts(self) -> np.ndarray:
        self._require_at_most(MOST_DENSE, "hold as an array")
        return self._cells.toarray()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.counts, dtype, copy=copy)

    def __getitem__(self, pair: tuple[Any, Any]) -> float:
        if not isinstance(pair, tuple) or len(pair) != 2:
            raise TypeError("Index a confusion matrix by two labels, [true, predicted], or its `counts` by position.")
        return self._cells[self._codes[pair[0]], self._codes[pair[1]]].item()

    def to_frame(self) -> "pd.DataFrame":
        """The counts, with the true classes as the index. `to_pandas` is another name for this method.

        Returns
        -------
        pandas.DataFrame
        """
        import pandas as pd

        rows, columns = (pd.Index(self.labels, name=name, tupleize_cols=False) for name in ("true", "predicted"))
        return pd.DataFrame(self.counts, rows, columns)

    to_pandas = to_frame

    def plot(self, *, ax: "Axes | None" = None) -> "Axes":
        """Draw the counts, each shaded by its fraction of the true class.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw; by default, in a new figure.

        Returns
        -------
        matplotlib Axes
        """
        from fastforest.plot.reports import plot_confusion_matrix

        self._require_at_most(MOST_DRAWN, "draw")
        return plot_confusion_matrix(self.counts, self._names(), ax)

    @cached_property
    def _codes(self) -> dict[Any, int]:
        return {label: code for code, label in enumerate(self.labels)}

    def _names(self) -> list[str]:
        """The labels as text. If two would look the same, as 1 and "1" do, all are shown by their repr."""
        names = [printable(label) for label in self.labels]
        return names if len(set(names)) == len(names) else [printable(repr(label)) for label in self.labels]

    def _require_at_most(self, limit: int, action: str) -> None:
        if len(self.labels) > limit:
            raise ValueError(f"{len(self.labels):,} classes are too many to {action}: the limit is {limit:,}.")

    def _tables(self) -> list[TextTable]:
        names = self._names()
        if len(names) <= MOST_PRINTED:
            rows = [[name, *map(format_count, row)] for name, row in zip(names, self.counts, strict=True)]
            return [TextTable("Confusion matrix (rows: true, columns: predicted)", ["", *names], rows)]
        cells = self._cells.tocoo()
        wrong = np.flatnonzero((cells.row != cells.col) & (cells.data > 0))
        worst = wrong[np.argsort(-cells.data[wrong], kind="stable")[:10]]
        rows = [[names[cells.row[k]], names[cells.col[k]], format_count(cells.data[k])] for k in worst]
        return [TextTable(f"Commonest mistakes among {len(names):,} classes", ["true", "predicted", "count"], rows)]


def format_count(count: float) -> str:
    return f"{count:.0f}" if count >= 1000 else f"{count:.4g}"
