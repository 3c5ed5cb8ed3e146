"""Users' names as printable text, and small tables that print well in a terminal and in a notebook."""

import re
import unicodedata
from html import escape
from typing import NamedTuple

import numpy as np

# Controls, line separators and direction overrides, and the code points that UTF-8 or XML cannot hold.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(name: object) -> str:
    """A name as one line of text, with Python's escapes for the characters that cannot be shown."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), str(name))


def text_width(text: str) -> int:
    """The columns that text takes in a terminal: two for a Chinese character, none for a combining accent."""
    return sum(
        1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text if not unicodedata.combining(letter)
    )


def shorten(text: str, length: int = 40) -> str:
    """Text of at most that length. Its middle is dropped, since long names often differ only in their ends."""
    return text if len(text) <= length else f"{text[: length // 2]}…{text[length // 2 + 1 - length :]}"


def count(number: int, noun: str) -> str:
    """As in "1 row" and "2,000 rows"."""
    return f"{number:,} {noun}{'s' * (number != 1)}"


def format_number(number: float) -> str:
    """Four significant digits, or all that stand before the point, and a dash for NaN."""
    return "-" if number != number else f"{number:,.0f}" if 1e3 <= abs(number) < 1e12 else f"{number:#.4g}"


def name_classes(classes: list[np.ndarray]) -> list[str]:
    """The classes of all outputs, as text. With several outputs, each starts with its output's number."""
    return [f"{output}: " * (len(classes) > 1) + str(label) for output, own in enumerate(classes) for label in own]


def spread(size: int, most: int) -> np.ndarray:
    """Up to `most` of the positions below `size`, evenly apart, from the first to the last."""
    return np.linspace(0, size - 1, min(size, most)).round().astype(np.intp)


class TextTable(NamedTuple):
    """Rows of text under a title. The first cell of each row names it."""

    title: str
    header: list[str]
    rows: list[list[str]]

    def text(self) -> str:
        rows = [self.header] * bool(self.header) + self.rows
        widths = [max(map(text_width, column)) for column in zip(*rows, strict=True)]
        lines = [self.title]
        for row in rows:
            spaces = [" " * (width - text_width(cell)) for cell, width in zip(row, widths, strict=True)]
            lines.append("  ".join([row[0] + spaces[0], *map(str.__add__, spaces[1:], row[1:])]))
        return "\n".join(lines)

    def html(self) -> str:
        rows = [_cells("th", self.header)] * bool(self.header)
        rows += [_cells("th", row[:1]) + _cells("td", row[1:]) for row in self.rows]
        table = f"<table>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>" if rows else ""
        # The classes keep a notebook from reading dollar signs as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore"><p>{escape(self.title)}</p>{table}</div>'


class PrintsAsTables:
    """A result that shows itself as tables: as text in a terminal, and as HTML in a notebook."""

    def _tables(self) -> list[TextTable]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n\n".join(table.text() for table in self._tables())

    def _repr_html_(self) -> str:
        return "\n".join(table.html() for table in self._tables())


def _cells(tag: str, cells: list[str]) -> str:
    return "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells)
