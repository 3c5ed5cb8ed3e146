"""The names of columns: which labels count as names, how messages show them, and what is said when they differ."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
from narwhals import dependencies as libraries

from fastforest.data.frames.cells import NUMBER, kind_of, plain_number
from fastforest.exceptions import warn_at_caller

Names = tuple[str, ...] | None
_MAX_LISTED = 5


def describe_column(names: Any, j: int) -> str:
    """How messages name a column."""
    return f"Column {j} ('x{j}') of X" if names is None else f"Column {names[j]!r} of X"


def feature_names(labels: Iterable) -> Names:
    """As in scikit-learn, labels count as names only if all are strings."""
    labels = tuple(labels)
    types = set(map(type, labels))
    if not any(issubclass(cls, str) for cls in types):
        return None
    if not all(issubclass(cls, str) for cls in types):
        raise TypeError(
            "Feature names are only supported if all input features have string names, but your input has "
            f"{sorted(cls.__qualname__ for cls in types)} as feature name / column name types. Convert them all to "
            "strings, for example by X.columns = X.columns.astype(str)."
        )
    if len(set(labels)) < len(labels):
        name, count = Counter(labels).most_common(1)[0]
        raise ValueError(f"Expected unique column names, but X has {name!r} {count} times.")
    return tuple(map(str.__str__, labels))


def labels_as_text(labels: Iterable) -> tuple[str, ...]:
    """Labels that are no strings, such as years, in a form that can be saved and compared."""
    return tuple(str(label) if type(label) is int else _label_as_text(label) for label in labels)


def _label_as_text(label: Any) -> str:
    if isinstance(label, tuple):
        return f"({', '.join(map(_label_as_text, label))})"
    return str(plain_number(label) if kind_of(label) == NUMBER else label)


def check_labels(fitted: tuple[str, ...], given: tuple[str, ...]) -> None:
    """Refuse a frame whose columns have other labels than at fit, where those on one side or both are no strings."""
    if fitted == given:
        return
    then, now = next((then, now) for then, now in zip(fitted, given, strict=True) if then != now)
    raise ValueError(
        f"The column labels should match those that were passed during fit, in the same order, but {now} stands where "
        f"{then} was. Select the fit's columns in the fit's order, or pass X.to_numpy() to match them by position."
    )


def report_other_names(fitted: Names, given: Names, X: Any, owner: str) -> None:
    """Warn or raise for names that differ from those at fit, in the words that scikit-learn's users filter on."""
    if fitted is None:
        return warn_at_caller(UserWarning(f"X has feature names, but {owner} was fitted without feature names"))
    if given is None:
        message = f"X does not have valid feature names, but {owner} was fitted with feature names"
        return warn_at_caller(UserWarning(message))
    lines = ["The feature names should match those that were passed during fit."]
    absent = sorted(set(fitted) - set(given))
    groups = {
        "Feature names unseen at fit time:": sorted(set(given) - set(fitted)),
        "Feature names seen at fit time, yet now missing:": absent,
    }
    if not any(groups.values()):
        moved = [f"{now!r} stands where {then!r} was" for then, now in zip(fitted, given, strict=True) if then != now]
        groups = {"Feature names must be in the same order as they were in fit.": moved}
    for heading, names in groups.items():
        if names:
            lines += [heading, *(f"- {name}" for name in names[:_MAX_LISTED])]
            lines += ["- ..."] if len(names) > _MAX_LISTED else []
    if libraries.is_pandas_dataframe(X):
        selection = "[model.feature_names_in_]"
    else:
        selection = ("[{}]" if isinstance(X, np.ndarray) else ".select({})").format("list(model.feature_names_in_)")
    lines.append(f"{'Add or rename the missing columns, and pass' if absent else 'Pass'} X{selection}.")
    raise ValueError("\n".join(lines) + "\n")
