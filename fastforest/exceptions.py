"""The warnings of fastforest, which can be filtered or turned into errors by their class."""

import inspect
import warnings

__all__ = [
    "IdColumnWarning",
    "OutOfBagWarning",
    "PrecisionWarning",
    "ReadAsTextWarning",
    "TableWarning",
    "UnseenLevelsWarning",
]

_LIBRARIES = ("fastforest", "sklearn", "joblib")  # A pipeline or a search stands between the user and a model.


class TableWarning(UserWarning):
    """A table looks misread. This is the base class of all warnings about the columns of X.

    Examples
    --------
    >>> import warnings
    >>> from fastforest import TableWarning
    >>> with warnings.catch_warnings(action="error", category=TableWarning):
    ...     pass  # A fit or a prediction in here raises where it would warn.
    """


class ReadAsTextWarning(TableWarning):
    """At fit, 21 to 100 different values of a column look like quantities, such as "$1,200", and count as levels.

    Examples
    --------
    >>> import warnings
    >>> warnings.simplefilter("error", ReadAsTextWarning)
    """


class IdColumnWarning(TableWarning):
    """At fit, nearly every row of a categorical column has a level of its own, as names and ids do.

    The column is not split on, and the model does not keep its values.

    Examples
    --------
    >>> import warnings
    >>> warnings.simplefilter("ignore", IdColumnWarning)
    """


class UnseenLevelsWarning(TableWarning):
    """At predict, most of a column holds levels that the fit never saw, which count as missing values.

    Examples
    --------
    >>> import warnings
    >>> warnings.simplefilter("error", UnseenLevelsWarning)
    """


class PrecisionWarning(TableWarning):
    """At fit, a few different values of a column are equal in float64, so that no split can part them.

    Examples
    --------
    >>> import warnings
    >>> warnings.simplefilter("ignore", PrecisionWarning)
    """


class OutOfBagWarning(UserWarning):
    """An out-of-bag figure may mislead, as when so few trees were grown that some rows were in every sample.

    Examples
    --------
    >>> import warnings
    >>> warnings.simplefilter("error", OutOfBagWarning)
    """


def warn_at_caller(warning: Warning) -> None:
    """Issue a warning from the user's own line, however deep the calls below it are."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        frame, level = frame.f_back, level + 1
    warnings.warn(warning, stacklevel=level)
