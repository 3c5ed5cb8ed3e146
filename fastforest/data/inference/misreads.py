"""Columns that cannot be learned from as they stand: the errors and the warnings about them."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from fastforest.data.encoding.column_encoders import Unseen
from fastforest.data.frames.cells import Level, show
from fastforest.data.frames.columns import Column
from fastforest.data.frames.spellings import is_marker
from fastforest.data.inference.quantities import find_quantity
from fastforest.exceptions import IdColumnWarning, PrecisionWarning, ReadAsTextWarning, UnseenLevelsWarning

Warn: TypeAlias = Callable[[Warning], None] | None  # What is done with each warning. None keeps quiet.

FEWEST_BATCH_ROWS = 10  # In a smaller batch, most levels may be new by chance.
_FEWEST_ID_ROWS, _ID_FRACTION = 30, 0.95
# So many different quantities make good levels. So many more may be meant as levels, and any more are not.
_MOST_WITHOUT_WARNING, _MOST_WITHOUT_ERROR = 20, 100
_MOST_LOST = 0.25  # the fraction of a column's different values that rounding may make equal to others
_MOST_LISTED = 10  # columns in one warning
_REMEDIES = (
    "Convert such a column, as by pd.to_numeric, by pd.to_datetime with its format=, or by read_csv with the file's "
    "decimal=, thousands= and na_values=. Or, if its values are meant as levels, list it in categorical_features."
)


class Misreads:
    """Gathers what is wrong with the columns of a table at fit, so that one error or warning names them all."""

    def __init__(self) -> None:
        self.errors: list[str] = []
        self.warnings: list[Warning] = []

    def check_quantity(self, levels: Sequence[Level], count_rows: Callable[[], int], subject: str) -> bool:
        """Whether levels of text are refused, as a quantity that could be read in two ways."""
        if len(levels) <= _MOST_WITHOUT_WARNING or (cell := find_quantity(levels, count_rows)) is None:
            return False
        problem = f"{subject} holds numbers or dates as text, in a form that is not safe to read, such as {show(cell)}."
        n_markers = sum(is_marker(str(level)) for level in levels) if len(levels) < 2 * _MOST_WITHOUT_ERROR else 0
        if len(levels) - n_markers > _MOST_WITHOUT_ERROR:
            self.errors.append(problem)
            return True
        self.warnings.append(ReadAsTextWarning(f"{problem} They count as levels without an order. {_REMEDIES}"))
        return False

    def check_id(self, n_levels: int, n_rows: int, subject: str) -> bool:
        """Whether a column is an id, given how many of its rows are not missing, and how many levels they have."""
        if n_rows < _FEWEST_ID_ROWS or n_levels < _ID_FRACTION * n_rows:
            return False
        message = (
            f"{subject} looks like an id or a name: its {n_rows:,} values have {n_levels:,} different levels. It is "
            "not split on, and its values are not kept. To use it all the same, list it in categorical_features."
        )
        self.warnings.append(IdColumnWarning(message))
        return True

    def check_precision(self, column: Column, subject: str) -> None:
        if not (lost := column.fraction_lost()):
            return
        message = (
            f"{subject} has different values that are equal in float64, such as integers past 2**53. No split can part "
            "them: subtract an offset, or list the column in categorical_features."
        )
        if lost > _MOST_LOST:
            raise ValueError(message)
        self.warnings.append(PrecisionWarning(message))

    def report(self, warn: Warn, *, has_usable_column: bool = True) -> None:
        if self.errors:
            raise ValueError("\n".join([*self.errors, _REMEDIES]))
        ids = [str(warning) for warning in self.warnings if isinstance(warning, IdColumnWarning)]
        if ids and not has_usable_column:
            raise ValueError(f"X has no column to learn from, other than ids. {ids[0]}")
        report_warnings(self.warnings, warn)


def report_warnings(warnings: Iterable[Warning], warn: Warn) -> None:
    """Pass on one warning of each class, with a line for each column."""
    by_class: dict[type[Warning], list[str]] = {}
    for warning in warnings:
        by_class.setdefault(type(warning), []).append(str(warning))
    for category, lines in by_class.items():
        rest = [f"So it is with {len(lines) - _MOST_LISTED} more columns."] if len(lines) > _MOST_LISTED else []
        if warn is not None:
            warn(category("\n".join(lines[:_MOST_LISTED] + rest)))


def unseen_levels_warning(unseen: Unseen, subject: str) -> Warning | None:
    """For a batch in which most rows have an unseen level. It quotes no level of the fit, as logs may be public."""
    if unseen.n_present_rows < FEWEST_BATCH_ROWS or 2 * unseen.n_rows <= unseen.n_present_rows:
        return None
    return UnseenLevelsWarning(
        f"{subject} has a level that the fit never saw in {unseen.n_rows:,} of {unseen.n_present_rows:,} rows, such as "
        f"{show(unseen.example)}. They count as missing values. Read the column as it was read at fit, or refit."
    )
