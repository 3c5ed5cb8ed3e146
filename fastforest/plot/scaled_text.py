"""Text that keeps its size in data units, so that it fits its box at any zoom.

This module imports matplotlib, so it must only be imported when something is drawn.
"""

from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.transforms import Bbox

from fastforest.plot.axes import text_style

FONT_SIZE = 10.0  # This is in data units, not in points.
UNHINTED: Any = {"text.hinting": "no_hinting"}  # Letters that snap to pixels make small text too wide for its box.
MEASURING_SCALE = 8  # Text is measured at this many times its size, so that rounding to pixels hardly matters.


class ScaledText(Text):
    """Text whose font size follows the scale of its Axes."""

    def fit(self) -> bool:
        """Set the font size for the Axes' present scale. Returns whether the text is large enough to be drawn."""
        assert self.axes is not None
        dpi = self.axes.figure.dpi
        size = FONT_SIZE * abs(self.axes.transData.get_matrix().diagonal()[:2]).min() * 72 / dpi
        if self.get_fontsize() != max(size, 1):
            self.set_fontsize(max(size, 1))
        return size >= 1 and size * dpi / 72 >= 2

    def draw(self, renderer: RendererBase) -> None:
        if self.fit():
            with rc_context(UNHINTED):
                super().draw(renderer)

    def get_window_extent(self, *arguments: Any, **options: Any) -> Bbox:
        with rc_context(UNHINTED):
            return super().get_window_extent(*arguments, **options)


class TextWriter:
    """Measures and writes lines of text in one style."""

    def __init__(self, **style: Any) -> None:
        self.style: dict[str, Any] = {**text_style(), "ha": "center", "va": "top", "fontsize": FONT_SIZE, **style}
        self._measured_text, self._renderer = ScaledText(**self.style), RendererAgg(1, 1, 72 * MEASURING_SCALE)
        self._measured_text.set_figure(Figure(dpi=72 * MEASURING_SCALE))
        self._sizes = {"": (0.0, 0.0)}

    def measure(self, lines: list[str]) -> tuple[float, float]:
        if (text := "\n".join(lines)) not in self._sizes:
            self._measured_text.set_text(text)
            extent = self._measured_text.get_window_extent(self._renderer)
            self._sizes[text] = extent.width / MEASURING_SCALE, extent.height / MEASURING_SCALE
        return self._sizes[text]

    def write(self, ax: Axes, x: float, top: float, lines: list[str]) -> None:
        text = ScaledText(x, top, "\n".join(lines), clip_on=True, in_layout=False, **self.style)
        ax.add_artist(text)
        text.fit()
