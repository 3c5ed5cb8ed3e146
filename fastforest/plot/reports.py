"""The pictures of `evaluate`'s reports, and of Boruta's."""

from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from fastforest.evaluation.confusion import MOST_PRINTED, format_count
from fastforest.evaluation.printing import printable, shorten, text_width
from fastforest.plot.axes import add_legend, axes_size, get_axes, text_style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_NAMED = 60  # With more classes than this, the axes show their numbers instead of their names.
_BOX_COLOURS = {"confirmed": "#009e73", "tentative": "#e69f00", "rejected": "#d55e00", "shadow": "#999999"}


def plot_confusion_matrix(counts: np.ndarray, names: list[str], ax: "Axes | None") -> "Axes":
    """Draw the counts, each shaded by its fraction of its row."""
    names = [shorten(name, 24) for name in names]
    is_named, longest = len(names) <= MAX_NAMED, max(map(text_width, names))
    inches = np.clip(0.4 * len(names), 2.8, 11) + 0.07 * longest * is_named + 0.7
    ax = get_axes(ax, (inches, inches))
    fractions = counts / np.maximum(counts.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    ax.imshow(fractions, cmap="Blues", vmin=0, vmax=1)
    ax.set(xlabel="predicted class", ylabel="true class")
    ax.grid(False)
    cell_points = axes_size(ax).min() / len(names)
    if is_named:
        style: dict[str, Any] = text_style() | {"fontsize": min(10, 0.9 * cell_points)}
        would_overlap = 0.6 * style["fontsize"] * longest > cell_points
        slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if would_overlap else {}
        ax.set_xticks(range(len(names)), names, **style | slant)
        ax.set_yticks(range(len(names)), names, **style)
    if len(names) <= MOST_PRINTED:
        texts = {(row, column): format_count(counts[row, column]) for row, column in np.argwhere(counts)}
        size = min(11, 0.6 * cell_points, 1.2 * cell_points / max(map(len, texts.values())))
        for (row, column), text in texts.items():
            colour = "white" if fractions[row, column] > 0.6 else "black"
            ax.text(column, row, text, ha="center", va="center", color=colour, fontsize=size)
    return ax


def plot_predictions(true: np.ndarray, predicted: np.ndarray, ax: "Axes | None") -> "Axes":
    """Draw predicted against true values, with the diagonal on which they would be equal."""
    ax = get_axes(ax, (4.8, 4.8))
    prominence = min(1, (300 / len(true)) ** 0.4)  # The more points there are, the smaller and fainter each is.
    size, opacity = max(2, 22 * prominence), max(0.1, 0.7 * prominence)
    ax.scatter(true, predicted, s=size, alpha=opacity, linewidths=0, rasterized=len(true) > 10_000)
    limits = min(ax.get_xlim()[0], ax.get_ylim()[0]), max(ax.get_xlim()[1], ax.get_ylim()[1])
    ax.plot(limits, limits, color="grey", linewidth=1, linestyle="--")
    ax.set(xlim=limits, ylim=limits, aspect="equal", xlabel="true value", ylabel="predicted value")
    return ax


def plot_reliability(bins: np.ndarray, ax: "Axes | None") -> "Axes":
    """Draw each bin's (predicted probability, observed frequency, fraction of the rows), and the diagonal."""
    ax, (predicted, observed, sizes) = get_axes(ax, (4.8, 4.8)), bins.T
    (curve,) = ax.plot(predicted, observed)
    ax.scatter(predicted, observed, s=10 + 300 * sizes, color=curve.get_color(), clip_on=False, zorder=3)
    ax.plot([0, 1], [0, 1], color="grey", linewidth=1, linestyle="--")
    ax.set(xlim=(0, 1), ylim=(0, 1), aspect="equal", xlabel="predicted probability", ylabel="observed frequency")
    return ax


def first_features(order: np.ndarray, most: Any, parameter: str = "max_features") -> np.ndarray:
    """The columns, or pairs of them, that a plot has room for."""
    if most is not None and (not isinstance(most, Integral) or int(most) < 1):
        raise ValueError(f"{parameter} must be a positive integer or None, not {most!r}.")
    return order[:most]


def plot_bars(names: list[str], lengths: np.ndarray, measure: str, ax: "Axes | None") -> "Axes":
    """Draw a bar for each of the `printable` names, from the top down."""
    inches = 4.8 + 0.08 * max(map(text_width, names)), min(1.2 + 0.25 * len(names), 100)
    ax, places = get_axes(ax, inches), -np.arange(len(names))
    ax.barh(places, lengths)
    ax.set_yticks(places, names, **text_style())
    ax.axvline(0, color="black", linewidth=0.8)
    ax.set_xlabel(measure, **text_style())
    return ax


def plot_z_scores(boxes: list[tuple[str, str, np.ndarray]], ax: "Axes | None") -> "Axes":
    """Draw each (name, decision, Z-scores) from the top down: a line over the range, and a bar over the middle half."""
    ax, handles = get_axes(ax, (6.4, min(1.4 + 0.25 * len(boxes), 100))), {}
    for place, (_, decision, scores) in enumerate(boxes):
        least, low, median, high, most = np.quantile(scores, [0, 0.25, 0.5, 0.75, 1])
        colour = _BOX_COLOURS[decision]
        ax.plot([least, most], [-place, -place], color=colour, linewidth=1)
        (handles[decision],) = ax.barh(-place, high - low, left=low, height=0.6, color=colour)
        ax.plot([median, median], [-place - 0.3, -place + 0.3], color="black", linewidth=1)
    ax.use_sticky_edges = False
    ax.axvline(median, color=_BOX_COLOURS["shadow"], linestyle="--", linewidth=0.8)  # The last box is the shadow's.
    ax.set_yticks(-np.arange(len(boxes)), [shorten(printable(name)) for name, _, _ in boxes], **text_style())
    ax.set_xlabel("Z-score of the permutation importance")
    add_legend(ax, list(handles.values()), handles, loc="lower right")
    return ax
