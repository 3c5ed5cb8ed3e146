"""What every plot shares: an Axes to draw on, and users' text drawn as it is written."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.legend import Legend

CJK_FAMILIES = (
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",  # all that older versions of matplotlib see of the Noto collection
    "Noto Sans SC",
    "Source Han Sans SC",
    "WenQuanYi Zen Hei",
    "WenQuanYi Micro Hei",
    "PingFang SC",
    "Hiragino Sans GB",
    "Arial Unicode MS",
    "Microsoft YaHei",
    "SimHei",
)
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
    """Text of at most that length. The middle goes, since long names often differ only in their ends."""
    return text if len(text) <= length else f"{text[: length // 2]}…{text[length // 2 + 1 - length :]}"


def require_matplotlib() -> None:
    try:
        import matplotlib  # noqa: F401
    except ImportError as error:
        raise ImportError("Plots need matplotlib: install it, or the `plot` extra, fastforest-numba[plot].") from error


def get_axes(ax: "Axes | None", figsize: tuple[float, float] | None = None) -> "Axes":
    """The given Axes, or that of a new figure."""
    require_matplotlib()
    from matplotlib.axes import Axes

    if ax is None:
        from matplotlib import pyplot

        return pyplot.subplots(figsize=figsize, layout="constrained")[1]
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be one matplotlib Axes, not {type(ax).__name__}.")
    return ax


def axes_size(ax: "Axes") -> np.ndarray:
    """The width and the height that the Axes may take, in points."""
    return np.multiply(ax.get_position(original=True).size, ax.figure.bbox.size) * 72 / ax.figure.dpi


def text_style() -> dict[str, Any]:
    """Text properties for `printable` names: no mathtext or TeX, and a CJK font behind the user's own, if there is one.

    As in `ax.set_xlabel(name, **text_style())` and `ax.set_yticks(positions, names, **text_style())`.
    """
    from matplotlib import font_manager, rcParams

    installed = set(font_manager.get_font_names())
    fallback = [family for family in CJK_FAMILIES if family in installed][:1]
    return {"fontfamily": [*rcParams["font.family"], *fallback], "parse_math": False, "usetex": False}


def add_legend(ax: "Axes", handles: Sequence[Any], labels: Iterable[object], **options: Any) -> "Legend":
    """A legend of users' names. They are set afterwards, since matplotlib may drop one that starts with `_`."""
    legend, style = ax.legend(handles, [" "] * len(handles), **options), text_style()
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=shorten(printable(label)), **style)
    legend.get_title().set(**style)
    return legend
