"""What every plot needs: an Axes to draw on, and users' text drawn as it is written."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fastforest.evaluation.printing import printable, shorten

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.legend import Legend

CJK_FAMILIES = (
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",  # Older versions of matplotlib see only this font of the Noto collection.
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
