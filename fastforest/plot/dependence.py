"""The pictures of partial dependence: curves over one column, and a map of colours over two."""

from typing import TYPE_CHECKING

import numpy as np

from fastforest.data.schema import Schema
from fastforest.evaluation.printing import printable, shorten, spread, text_width
from fastforest.explain.partial_dependence.grids import name_point
from fastforest.plot.axes import add_legend, get_axes, text_style
from fastforest.plot.scales import MAX_TICKS, Scale

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis


class _GridScale:
    """A column's points along an axis. `places` are those of the points `order`, and rise."""

    def __init__(self, schema: Schema, column: int, points: np.ndarray) -> None:
        self.name, self.scale = schema.name(column), None
        if schema.kind(column) in ("category", "boolean") or np.isnan(points).all():
            self.names = [name_point(schema, column, point) for point in points]
            self.order = self.places = np.arange(len(points))
            self.edges = np.arange(len(points) + 1) - 0.5
            self.is_joined = np.zeros(len(points), bool)
            return
        self.scale = scale = Scale(schema, column, points, resolution=1)
        places = np.where(np.isnan(points), scale.edges[:2].mean(), scale.positions)
        self.places, self.order = np.unique(places, return_index=True)
        self.is_joined = ~np.isnan(points[self.order])
        self.edges = np.concatenate([scale.edges[:1], self.places[:-1] / 2 + self.places[1:] / 2, scale.edges[-1:]])

    def label(self, axis: "Axis") -> None:
        is_x_axis = axis is axis.axes.xaxis
        (axis.axes.set_xlim if is_x_axis else axis.axes.set_ylim)(self.edges[0], self.edges[-1])
        if self.scale is not None:
            return self.scale.label(axis, self.name)
        shown = spread(len(self.names), MAX_TICKS)
        axis.set_label_text(shorten(printable(self.name), 60), **text_style())
        axis.set_ticks(shown, [self.names[place] for place in shown], **text_style())
        if is_x_axis and len(shown) * max(map(text_width, self.names)) > 50:
            axis.set_tick_params(labelrotation=90)


def plot_curves(
    schema: Schema,
    points: dict[int, np.ndarray],
    averages: dict[str, np.ndarray],
    curves: np.ndarray,
    measure: str,
    ax: "Axes | None",
) -> "Axes":
    """Draw each named average in front of some rows' own curves. Levels and missing values get dots."""
    ax, (scale,) = get_axes(ax), (_GridScale(schema, *item) for item in points.items())
    if len(curves):
        ax.plot(scale.places, curves.T[scale.order], color="grey", alpha=0.25, linewidth=0.6)
    handles, is_dot = [], ~scale.is_joined | (scale.is_joined.sum() == 1)
    for average in (each[scale.order] for each in averages.values()):
        if is_dot.all():
            handles += ax.plot(scale.places, average, "o")
            continue
        handles += ax.plot(scale.places[~is_dot], average[~is_dot], linewidth=2.5)
        if is_dot.any():
            ax.plot(scale.places[is_dot], average[is_dot], "o", color=handles[-1].get_color())
    if len(handles) > 1:
        add_legend(ax, handles, averages)
    scale.label(ax.xaxis)
    ax.set_ylabel(shorten(printable(measure), 60), **text_style())
    return ax


def plot_map(
    schema: Schema, points: dict[int, np.ndarray], average: np.ndarray, measure: str, ax: "Axes | None"
) -> "Axes":
    """Draw a cell for each pair of points, with the first column across."""
    ax, (x_scale, y_scale) = get_axes(ax), (_GridScale(schema, *item) for item in points.items())
    mesh = ax.pcolormesh(x_scale.edges, y_scale.edges, average[np.ix_(x_scale.order, y_scale.order)].T)
    ax.figure.colorbar(mesh, ax=ax).set_label(shorten(printable(measure), 60), **text_style())
    x_scale.label(ax.xaxis)
    y_scale.label(ax.yaxis)
    return ax
