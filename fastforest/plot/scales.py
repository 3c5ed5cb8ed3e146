"""One column along one axis of a plot: numbers, times or levels, and a band for missing values."""

from typing import TYPE_CHECKING

import numpy as np

from fastforest.data.frames.cells import DATETIME, DURATION, NUMBER
from fastforest.data.frames.names import describe_column
from fastforest.data.frames.zones import NO_ZONE
from fastforest.data.schema import Schema
from fastforest.evaluation.printing import printable, shorten, text_width
from fastforest.explain.partial_dependence.grids import marked_as_utc
from fastforest.plot.axes import text_style

if TYPE_CHECKING:
    from matplotlib.axis import Axis

MARGIN, MISSING_BAND = 0.06, 0.14  # Both are fractions of the column's range.
MAX_TICKS, MAX_DRAWN_LEVELS = 30, 2_000
TIME_UNITS = {"days": 86_400e6, "hours": 3_600e6, "minutes": 60e6, "seconds": 1e6, "milliseconds": 1e3}


class Scale:
    """An axis that is divided into cells.

    `edges` bound the cells, `values` has the column's value in each cell, and `positions` places the rows on the axis.
    """

    def __init__(self, schema: Schema, column: int, encoded: np.ndarray, resolution: int) -> None:
        self.kind, self.letter, self.unit = schema.kind(column), schema.kinds[column], ("microseconds", 1.0)
        self.is_discrete = self.kind in ("category", "boolean")
        encoded, is_missing = encoded.astype(np.float64), np.isnan(encoded)
        # Rows of one level are spread across its cell, so that they do not hide each other.
        jitter = np.random.default_rng(column).uniform(-0.3, 0.3, len(encoded))
        subject = describe_column(schema.names, column)
        if is_missing.all():
            raise ValueError(f"{subject} has only missing values, so it has no range to draw.")
        if self.is_discrete:
            levels = schema.categories.get(column, (False, True))
            if len(levels) > MAX_DRAWN_LEVELS:
                raise ValueError(f"{subject} has more than the {MAX_DRAWN_LEVELS:,} levels that can be drawn.")
            self.names = [shorten(printable(level), 24) for level in schema.levels(column) or levels]
            self.edges, self.positions, cells = np.arange(len(levels) + 1) - 0.5, encoded + jitter, list(levels)
        else:
            low, high = np.nanmin(encoded), np.nanmax(encoded)
            margin = MARGIN * (high - low) or max(MARGIN * abs(low), 0.5)
            edges = np.linspace(low - margin, high + margin, resolution + 1)
            cells = (edges[:-1] / 2 + edges[1:] / 2).tolist()
            if self.kind == "duration":
                self.unit = next((unit for unit in TIME_UNITS.items() if high - low >= 2 * unit[1]), self.unit)
            self.edges, self.positions = self._to_axis(edges), self._to_axis(encoded)
        self.start, self.has_missing = self.edges[0], bool(is_missing.any())
        if self.has_missing:
            band = MISSING_BAND * (self.edges[-1] - self.start)
            band = max(band, 1) if self.is_discrete else band
            self.edges = np.append(self.start - band, self.edges)
            self.positions = np.where(is_missing, self.start + band * (jitter - 0.5), self.positions)
        self.values = self._to_column([None] * self.has_missing + cells)
        if self.letter == DATETIME and schema.zones.get(column) != NO_ZONE:
            self.values = marked_as_utc(self.values)

    def _to_axis(self, encoded: np.ndarray) -> np.ndarray:
        if self.kind != "datetime":
            return encoded / self.unit[1]
        from matplotlib import dates

        return encoded / TIME_UNITS["days"] + dates.date2num(np.datetime64(0, "s"))

    def _to_column(self, cells: list) -> np.ndarray:
        if self.letter in (DATETIME, DURATION):
            ticks = [None if cell is None else round(cell) for cell in cells]
            return np.array(ticks, "datetime64[us]" if self.letter == DATETIME else "timedelta64[us]")
        has_floats = self.letter == NUMBER and float in map(type, cells)  # Polars refuses floats among integers.
        return np.array(cells, object if self.kind == "category" and not has_floats else np.float64)

    def label(self, axis: "Axis", name: str) -> None:
        """Write the axis' name and ticks. The limits must be set first."""
        from matplotlib import dates, ticker

        unit = f" ({self.unit[0]})" if self.kind == "duration" else ""
        axis.set_label_text(shorten(printable(name), 60) + unit, **text_style())
        if self.is_discrete:
            codes = range(0, len(self.names), -(-len(self.names) // MAX_TICKS))
            names = [self.names[code] for code in codes]
            axis.set_ticks(codes, names, **text_style())
            if axis is axis.axes.xaxis and len(names) * max(map(text_width, names)) > 50:
                axis.set_tick_params(which="both", labelrotation=90)
        elif self.kind == "datetime":
            locator = dates.AutoDateLocator(maxticks=8, minticks=3)
            axis.set_major_locator(locator)
            axis.set_major_formatter(dates.ConciseDateFormatter(locator))
        if self.has_missing:
            # A tick right beside the band of missing values would run into that band's label.
            first = self.start if self.is_discrete else self.start + (self.start - self.edges[0]) / 2
            axis.set_ticks([tick for tick in axis.get_majorticklocs() if first <= tick <= self.edges[-1]])
            axis.set_minor_locator(ticker.FixedLocator([self.edges[:2].mean()]))
            axis.set_minor_formatter(ticker.FixedFormatter(["missing"]))
