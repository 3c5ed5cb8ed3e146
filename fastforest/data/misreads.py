"""Signs that a table was misread. They are found from its levels, with no pass over a clean column's rows."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import filterfalse
from typing import Any, TypeAlias

import numpy as np

from fastforest.data.cells import KIND_WORDS, MIXED, TEXT, kind_of, show
from fastforest.data.column_encoders import LevelEncoder, Unseen
from fastforest.data.columns import Column
from fastforest.data.spellings import parse_number
from fastforest.exceptions import IdColumnWarning, PrecisionWarning, ReadAsTextWarning, UnseenLevelsWarning

Warn: TypeAlias = Callable[[Warning], None] | None  # What is done with each warning. None keeps quiet.

FEWEST_BATCH_ROWS = 10  # In a smaller batch, most levels may be new by chance.
_FEWEST_ID_ROWS, _ID_SHARE = 30, 0.95
_FEWEST_NUMBERS = 10  # Fewer, such as "2", "4" and "5more", make good levels.
_FEWEST_ON_PURPOSE = 21  # No reader makes categories, or text of plain integers, unless it is told to.
_NUMBERS_PER_WORD = 4
_FEWEST_DATES = 5
_FEWEST_BESIDE_MARKERS = 3  # This holds where all other levels are markers of missing values, such as "?".
_SAMPLE = 64  # levels that decide what a column looks like
_MOST_LISTED = 10  # columns in one warning

# What people and programs write for a missing value, in lower case and without spaces.
_MARKERS = frozenset(["", "?", "-", "--", ".", "*", "na", "n/a", "n.a.", "nan", "nat", "null", "none", "nil", "\\n"])
_MARKERS |= {"missing", "unknown", "<na>", "#n/a", "#value!", "#div/0!", "#ref!", "#num!", "–", "—"}
# These two are looser than the spellings that are converted: they take thousands, currencies, units and local dates.
_NUMBER_LIKE = re.compile(
    r"\s*[(]?[-+−]?(?:[$€£¥] ?)?-?(?:\d{1,3}(?:[,. '\xa0\u202f]\d{3})+(?:[.,]\d+)?|\d+(?:[.,]\d*)?|[.,]\d+)"
    r"(?:[eE][-+]?\d+)?(?:\s?[%$€£¥]| [A-Za-z/]{1,4})?[)]?\s*"
)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_CLOCK = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]m)?(?: ?(?:Z|UTC|GMT|[+-]\d\d:?(?:\d\d)?))?"
_DATE_LIKE = re.compile(
    r"\s*(?:(?:[12]\d{3}[-/.][01]?\d[-/.][0-3]?\d|[0-3]?\d[-/.][0-3]?\d[-/.][12]\d{3}|[0-3]?\d[-/][0-3]?\d[-/]\d\d"
    rf"|[0-3]?\d[- ]{_MONTH}[- ]\d{{2,4}}|{_MONTH} [0-3]?\d,? \d{{4}}|[12]\d{{3}}年\d\d?月\d\d?日)"
    rf"(?:(?:T|,? ){_CLOCK})?|[12]\d{{3}}(?:-0[1-9]|-1[0-2]|[- ]{_MONTH})|{_MONTH}[- ][12]\d{{3}}"
    r"|(?:-?\d+ days?,? \+?)?\d\d?:\d\d:\d\d(?:\.\d+)?)\s*",
    re.IGNORECASE,
)
_DIGIT = re.compile(r"\d")
_IF_MEANT = "If its values are meant as levels, list it in categorical_features."


def report(doubts: Iterable[Warning], warn: Warn) -> None:
    """Pass on one warning of each class, with a line for each column."""
    by_class: dict[type[Warning], list[str]] = {}
    for doubt in doubts:
        by_class.setdefault(type(doubt), []).append(str(doubt))
    for category, lines in by_class.items():
        rest = [f"So it is with {len(lines) - _MOST_LISTED} more columns."] if len(lines) > _MOST_LISTED else []
        if warn is not None:
            warn(category("\n".join(lines[:_MOST_LISTED] + rest)))


def doubt_precision(subject: str) -> Warning:
    return PrecisionWarning(
        f"{subject} has different values that are equal in float64, such as integers past 2**53. No split can part "
        "them: subtract an offset, or list the column in categorical_features."
    )


def doubt_levels(column: Column, is_category: bool, subject: str) -> Warning | None:
    """What looks wrong with a categorical column at fit. `is_category` says that its dtype is categorical."""
    levels = column.levels or ()
    doubt = None
    if column.kind in (TEXT, MIXED) and len(levels) >= (_FEWEST_DATES if is_category else _FEWEST_BESIDE_MARKERS):
        sample: Sequence[Any] = levels[:: len(levels) // _SAMPLE + 1]
        sample = sample if column.kind == TEXT else list(map(str, sample))
        # Every number and date has a digit, so this settles most columns.
        if _DIGIT.search("".join(sample)):
            # A few levels settle the rest, markers of missing values aside.
            few = [text for text in sample[:: len(sample) // 8 + 1] if _fold(text) not in _MARKERS]
            if not all(map(str.isdigit, few)) and _mostly(_DATE_LIKE, few):
                doubt = _doubt_dates(levels, sample, subject)
            if not doubt and (len(levels) >= _FEWEST_ON_PURPOSE or not is_category) and _mostly(_NUMBER_LIKE, few):
                doubt = _doubt_numbers(column, sample, is_category, subject)
    return doubt or _doubt_ids(column, subject)


def doubt_unseen(encoder: LevelEncoder, unseen: Unseen) -> Warning | None:
    """What looks wrong with the unseen levels of one column of a batch."""
    n_rows, example = unseen.n_rows + unseen.n_known_rows, unseen.values[0]
    if not unseen.n_known_rows and all(map(encoder.is_foreign, unseen.values)):
        return UnseenLevelsWarning(
            f"{encoder.subject} held text at fit, such as {show(encoder.levels[0])}, but now holds "
            f"{KIND_WORDS[kind_of(example)]}, such as {show(example)}, which count as missing values. Pass the levels "
            "themselves, and not their codes."
        )
    is_most_rows = unseen.n_rows > unseen.n_known_rows
    if n_rows < FEWEST_BATCH_ROWS or not (is_most_rows or len(unseen.values) > unseen.n_known_values):
        return None
    # A level that differs only in its spaces or case shows a misreading even if the commonest levels match.
    twins = {_fold(level): level for level in encoder.levels if isinstance(level, str)}
    pair = next(((value, twins[key]) for value in unseen.values if (key := _fold(value)) in twins), None)
    if not (pair or is_most_rows):
        return None
    example, level = pair or (example, encoder.levels[0])
    remedy = "Strip and spell the levels as at fit." if pair else "Read the column as it was read at fit, or refit."
    return UnseenLevelsWarning(
        f"{encoder.subject} has a level that the fit never saw in {unseen.n_rows:,} of {n_rows:,} rows, such as "
        f"{show(example)}, where the fit had {encoder.show_level(level)}. They count as missing values. {remedy}"
    )


def _doubt_ids(column: Column, subject: str) -> Warning | None:
    levels = column.levels or ()
    if len(levels) < _ID_SHARE * _FEWEST_ID_ROWS:
        return None
    is_present = column.is_present()
    n_rows = np.count_nonzero(is_present)
    if n_rows < _FEWEST_ID_ROWS or len(levels) < _ID_SHARE * n_rows:
        return None
    codes = column.values[is_present]
    n_used = np.count_nonzero(np.bincount(codes))
    if n_used < _ID_SHARE * n_rows:
        return None
    return IdColumnWarning(
        f"{subject} looks like an id or a name: its {n_rows:,} values have {n_used:,} different levels, such as "
        f"{show(levels[codes[0]])}. Nothing that a tree learns from it holds for new rows: drop it. {_IF_MEANT}"
    )


def _doubt_dates(levels: Sequence, sample: Sequence[str], subject: str) -> Warning | None:
    dates = list(filter(_DATE_LIKE.fullmatch, sample))
    if len(dates) < _FEWEST_DATES:
        return None
    stray = next(filterfalse(_DATE_LIKE.fullmatch, map(str, levels)), None)
    return ReadAsTextWarning(
        f"{subject} holds dates or times as text, such as {show(dates[0])}"
        f"{'' if stray is None else f', and also {show(stray)}'}. Each counts as a level without an order, and a new "
        f"one as a missing value. Convert the column, by pd.to_datetime or pd.to_timedelta. {_IF_MEANT}"
    )


def _doubt_numbers(column: Column, sample: Sequence[str], is_category: bool, subject: str) -> Warning | None:
    levels: Sequence[Any] = column.levels or ()
    texts = list(map(str, levels)) if column.kind == MIXED else levels
    # Quick tests set aside the plain integers, which are all the levels of a column of codes.
    rest = [] if all(texts) and "".join(texts).isdigit() else list(filterfalse(str.isdigit, texts))
    numbers = list(filter(_NUMBER_LIKE.fullmatch, rest))
    strays = sorted(set(rest).difference(numbers))
    are_integers = all(text.strip().lstrip("+-").isdigit() for text in numbers)
    if are_integers and (is_category or _are_codes(sample, column, has_strays=bool(strays))):
        return None
    if len(texts) - len(strays) < _fewest_numbers(strays, is_on_purpose=is_category or (are_integers and not strays)):
        return None
    if formatted := next((text for text in numbers if parse_number(text) is None), None):
        cause = f"such as {show(formatted)}" + (f", and also {show(strays[0])}" if strays else "")
        remedy = "Give read_csv the file's decimal= and thousands=, or remove signs and units for pd.to_numeric."
    elif strays:
        cause = f"because of {'the cell' if len(strays) == 1 else 'cells such as'} "
        cause += " and ".join(map(show, strays[:2]))
        remedy = f"Read the file with na_values=[{show(strays[0])}], or use pd.to_numeric(column, errors='coerce')."
    else:
        cause = f"such as {show(next(level for level in levels if isinstance(level, str)))}"
        remedy = "Convert the column, by pd.to_numeric."
    return ReadAsTextWarning(
        f"{subject} holds numbers as text, {cause}. Each counts as a level without an order, and a new one as a "
        f"missing value. {remedy} {_IF_MEANT}"
    )


def _fewest_numbers(strays: list[str], *, is_on_purpose: bool) -> int:
    """How many different numbers show a misreading, beside these levels that are no numbers."""
    n_words = sum(_fold(text) not in _MARKERS for text in strays)
    if is_on_purpose:
        return max(_FEWEST_ON_PURPOSE, _NUMBERS_PER_WORD * n_words)
    return _FEWEST_BESIDE_MARKERS if strays and not n_words else max(_FEWEST_NUMBERS, _NUMBERS_PER_WORD * n_words)


def _mostly(pattern: re.Pattern, texts: list[str]) -> bool:
    """Whether at least half the texts match. Only those with a digit can, and that is far quicker to see."""
    with_digits = list(filter(_DIGIT.search, texts))
    half = max(len(texts), 1) / 2
    return len(with_digits) >= half and len(list(filter(pattern.fullmatch, with_digits))) >= half


def _are_codes(sample: Sequence[str], column: Column, *, has_strays: bool) -> bool:
    """Whether integers look like postcodes or keys: padded with zeros, or long, often repeated and purposely text."""
    digits = list(filter(str.isdigit, sample))
    if any(len(text) > 1 and text[0] == "0" for text in digits):
        return True
    are_long = 2 * sum(len(text) >= 5 for text in digits) > len(digits)
    return are_long and not has_strays and 2 * len(column.levels or ()) <= len(column.values)


def _fold(value: Any) -> str:
    return "".join(str(value).split()).casefold()
