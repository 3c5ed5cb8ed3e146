"""The cells of a node table, written so that a spreadsheet neither runs nor rewrites them."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from decimal import Decimal
from functools import cache
from typing import Any

from fastforest.evaluation.printing import printable
from fastforest.io.storage.errors import require
from fastforest.models.base import class_lists

CUT, LEVELS, EACH_LEVEL, SUM = "cut", "levels", "each level", "sum"  # the kinds of split
LONGEST_CELL = 16_000  # Excel cuts at 32,767 UTF-16 units, and a character may take two.
_LONGEST_NAME = 200
# A spreadsheet does not rewrite a short whole number, or a word that is neither a truth value nor a date.
_SAFE = re.compile(
    r"(0|[1-9][0-9]{0,8})$|(?!(true|false)$|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W*\d)[^\W\d]", re.I
)
_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d{1,3})?|inf|nan)", re.I)


def as_text(name: str) -> str:
    """A leading apostrophe is how spreadsheets mark text."""
    return name if _SAFE.match(name) else "'" + name


def key_of(text: str) -> str:
    """What is left of a name whatever a spreadsheet does to its case, its spaces and its apostrophe."""
    return " ".join(unicodedata.normalize("NFC", text).casefold().split()).lstrip("' ")


class Names:
    """Columns, levels or classes as a table shows them. If any two look alike, all get their number as well."""

    def __init__(self, things: Iterable[Any], noun: str) -> None:
        self.noun, self.texts = noun, [printable(thing)[:_LONGEST_NAME] for thing in things]
        counts = Counter(map(key_of, self.texts))
        if "" in counts or len(counts) < len(self.texts):
            self.texts = [f"{text} #{number}" for number, text in enumerate(self.texts)]
        self._numbers = {key_of(text): number for number, text in enumerate(self.texts)}

    def find(self, text: str) -> int:
        require(
            key_of(text) in self._numbers, f"the model has no {self.noun} {text!r:.80}. Was it renamed or converted?"
        )
        return self._numbers[key_of(text)]


class TableNames:
    """The names that one model's table uses."""

    def __init__(self, fitted: dict[str, Any]) -> None:
        schema, n_outputs, classes = fitted["schema_"], fitted["n_outputs_"], class_lists(fitted)
        self.features = Names(map(schema.name, range(schema.n_features)), "feature")
        self.levels = cache(lambda column: Names(schema.levels(column), f"level of {schema.name(column)!r} called"))
        suffixes = [""] if n_outputs == 1 else [f" of output {output}" for output in range(n_outputs)]
        self.predictions = [f"prediction{suffix}" for suffix in suffixes]
        # By output, the headings of the numbers that the tree's `value` holds.
        self.values = [[heading] for heading in self.predictions]
        self.classes = [Names(labels, "class") for labels in classes or ()]
        for output, names in enumerate(self.classes):
            self.values[output] = [f"share{suffixes[output]}: {text}" for text in names.texts]
        self.numbers = ["samples", "weight", "impurity", *(heading for each in self.values for heading in each)]


def split_long_cell(heading: str, text: str) -> dict[str, str]:
    """A long text goes on in further columns. Bars keep each piece from starting like a formula."""
    if len(text) <= LONGEST_CELL:
        return {heading: text}
    pieces = (f"|{text[start : start + LONGEST_CELL]}|" for start in range(0, len(text), LONGEST_CELL))
    return {f"{heading} {number}" if number > 1 else heading: piece for number, piece in enumerate(pieces, 1)}


def join_long_cell(heading: str, row: Mapping[str, str]) -> str:
    """Undo `split_long_cell`."""
    piece, pieces = row.get(heading, ""), []
    while piece.startswith("|"):
        pieces.append(piece[1:-1])
        piece = row.get(f"{heading} {len(pieces) + 1}", "")
    return "".join(pieces) or piece


def read_number(heading: str, text: str, exact: float | None, has_decimal_comma: bool) -> float:
    """The number in a cell; or `exact`, if the cell shows that with the fewer digits that spreadsheets keep."""
    plain = text.lstrip("'").replace(",", "." if has_decimal_comma or exact is not None else ",")
    require(_NUMBER.fullmatch(plain), f"{heading} is {text!r:.80}, which is not a plain number")
    shown = float(plain)
    if exact is None:
        return shown
    if shown == exact or math.isnan(shown) and math.isnan(exact):
        return exact
    last_digit = float(Decimal(1).scaleb(Decimal(plain).as_tuple().exponent)) if math.isfinite(shown) else 0  # type: ignore[arg-type]
    require(
        math.isfinite(exact) and abs(shown - exact) <= min(last_digit / 2, 1e-5 * abs(exact)) + 1e-12 * abs(exact),
        f"{heading} is {text:.80}, but was saved as {exact!r}. If a cell format changed it, use the format General. "
        "If you meant to change it, empty this row's cell under 'exact'",
    )
    return exact
