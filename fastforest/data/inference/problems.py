"""Columns that cannot be learned from as they stand: the errors and the warnings about them."""

from collections.abc import Callable, Sequence

from fastforest.data.frames.cells import Level, show
from fastforest.data.frames.columns import Column
from fastforest.data.frames.spellings import is_marker
from fastforest.data.inference.quantities import find_quantity
from fastforest.data.table_warnings import Warn, report_warnings
from fastforest.exceptions import IdColumnWarning, PrecisionWarning, ReadAsTextWarning

_MIN_ID_ROWS, _ID_FRACTION = 30, 0.95
# Text such as "76 kg" makes good levels if it has few different values. With more, it gets a warning, then an error.
_MAX_LEVELS_WITHOUT_WARNING, _MAX_LEVELS_WITHOUT_ERROR = 20, 100
_MAX_LOST_FRACTION = 0.25  # Rounding to float64 may make this fraction of a column's different values equal to others.
_REMEDIES = (
    "Convert such a column, as by pd.to_numeric, by pd.to_datetime with its format=, or by read_csv with the file's "
    "decimal=, thousands= and na_values=. Or, if its values are meant as levels, list it in categorical_features."
)


class ColumnProblems:
    """Gathers what is wrong with the columns of a table at fit, so that one error or warning names them all."""

    def __init__(self) -> None:
        self.errors: list[str] = []
        self.warnings: list[Warning] = []

    def check_quantity(self, levels: Sequence[Level], count_rows: Callable[[], int], subject: str) -> bool:
        """Whether levels of text are refused, as a quantity that could be read in two ways."""
        if len(levels) <= _MAX_LEVELS_WITHOUT_WARNING or (cell := find_quantity(levels, count_rows)) is None:
            return False
        problem = f"{subject} holds numbers or dates as text, in a form that is not safe to read, such as {show(cell)}."
        is_near_limit = len(levels) < 2 * _MAX_LEVELS_WITHOUT_ERROR
        n_markers = sum(is_marker(str(level)) for level in levels) if is_near_limit else 0
        if len(levels) - n_markers > _MAX_LEVELS_WITHOUT_ERROR:
            self.errors.append(problem)
            return True
        self.warnings.append(ReadAsTextWarning(f"{problem} They count as levels without an order. {_REMEDIES}"))
        return False

    def check_id(self, n_levels: int, n_rows: int, subject: str) -> bool:
        """Whether a column is an id, given how many of its rows are not missing, and how many levels they have."""
        if n_rows < _MIN_ID_ROWS or n_levels < _ID_FRACTION * n_rows:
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
        if lost > _MAX_LOST_FRACTION:
            raise ValueError(message)
        self.warnings.append(PrecisionWarning(message))

    def report(self, warn: Warn, *, has_usable_column: bool = True) -> None:
        if self.errors:
            raise ValueError("\n".join([*self.errors, _REMEDIES]))
        ids = [str(warning) for warning in self.warnings if isinstance(warning, IdColumnWarning)]
        if ids and not has_usable_column:
            raise ValueError(f"X has no column to learn from, other than ids. {ids[0]}")
        report_warnings(self.warnings, warn)
