"""A tree drawn by matplotlib. One data unit is one point when the tree is at its natural size."""

from typing import TYPE_CHECKING, Any

import numpy as np

from fastforest.plot.axes import axes_size, get_axes, require_matplotlib
from fastforest.plot.boxes import Box, Boxes
from fastforest.plot.colours import LINE_COLOUR
from fastforest.plot.layout import place

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PADDING = 6  # the space between a box's border and its text
GAP = 10  # the least space between two boxes
STEM = 9  # the length of an edge above its fork, and on each side of its label
SPACING = 3  # the space around a block of text
WIDTH_MARGIN = 1.03  # Text gets this much more width, since other renderers measure it a little differently.
LEGIBLE_SCALE, LARGEST_SCALE = 0.6, 1.3
DEFAULT_SIZE, LARGEST_FIGURE = np.array([20, 14]) * 72, 60 * 72
SYMBOLS = {"<=": "≤", ">=": "≥"}


def plot_tree(
    model: Any,
    *,
    tree_index: int | None = None,
    max_depth: int | None = None,
    feature_names: Any = None,
    class_names: Any = None,
    digits: int | None = None,
    show_missing: bool | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw one tree with matplotlib. A box with a dashed border stands for the nodes that are left out.

    Parameters
    ----------
    model : estimator
        A fitted fastforest tree or forest.
    tree_index : int, optional
        Which tree of a forest to draw. A forest needs it.
    max_depth : int, optional
        The picture stops after this many tests. By default it has as many as stay legible.
    feature_names : list of str, optional
        A name for each column, in place of the names at fit.
    class_names : list of str, optional
        A name for each of `classes_`. With several outputs, a list of such lists.
    digits : int, optional
        Round numbers to this many significant digits. By default a cut is exact, and as short as that allows.
    show_missing : bool, optional
        Whether to say where missing values and unseen levels go. By default this is said only for the columns that
        had missing values at fit.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure of the size that the tree needs.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from fastforest import DecisionTreeClassifier
    >>> tree = DecisionTreeClassifier().fit([[1], [2]], ["low", "high"])
    >>> ax = plot_tree(tree, feature_names=["size"])
    >>> ax.texts[0].get_text()
    'size'
    """
    boxes = Boxes(
        model,
        "plot_tree",
        tree_index,
        SYMBOLS,
        feature_names=feature_names,
        class_names=class_names,
        digits=digits,
        show_missing=show_missing,
    )
    require_matplotlib()
    available = DEFAULT_SIZE if ax is None else axes_size(get_axes(ax)) / LEGIBLE_SCALE
    drawing = Drawing(list(boxes.walk(1 if max_depth is None else max_depth)))
    while max_depth is None and any(box.hides_nodes for box in drawing.boxes):
        deeper = list(boxes.walk(len(drawing.tops)))
        if np.bincount([box.depth for box in deeper]).max() * (GAP + 2 * PADDING) > available[0]:
            break  # Even empty boxes would not fit, so their text need not be measured.
        if ((attempt := Drawing(deeper)).size > available).any():
            break
        drawing = attempt
    if ax is None:
        inches = np.maximum(drawing.size * min(1, LARGEST_FIGURE / drawing.size.max()), 72) / 72 + 0.1
        ax = get_axes(None, tuple(inches))
        ax.set_axis_off()  # Otherwise the layout would leave room for ticks.
        ax.figure.get_layout_engine().execute(ax.figure)  # type: ignore[union-attr, arg-type]
    drawing.draw(ax)
    return ax


class Drawing:
    """Boxes with their sizes and places; y grows downwards. An edge's label has room of its own, above its child."""

    def __init__(self, boxes: list[Box]) -> None:
        from fastforest.plot.scaled_text import TextWriter

        self.boxes = boxes
        self.bold, self.plain = TextWriter(color="black", fontweight="bold"), TextWriter(color="#1f2328")
        self.edge_text = TextWriter()  # Edge labels lie on the figure's background, so they keep its text colour.
        self.edges = np.array([self.edge_text.measure(box.edge) for box in boxes])
        self.headings = np.array([self.bold.measure(box.heading) for box in boxes])
        details = np.array([self.plain.measure(box.details) for box in boxes])
        self.widths = np.maximum(self.headings[:, 0], details[:, 0]) * WIDTH_MARGIN + 2 * PADDING
        self.heights = self.headings[:, 1] + SPACING + details[:, 1] + 2 * PADDING

        position = {box.node: number for number, box in enumerate(boxes)}
        self.parents = [position.get(box.parent, -1) for box in boxes]
        slots = np.maximum(self.widths, self.edges[:, 0] * WIDTH_MARGIN) + GAP
        self.centres = place(self.parents, slots.tolist())
        self.centres -= (self.centres - slots / 2).min()

        depths = [box.depth for box in boxes]
        tallest_box, tallest_edge = np.zeros((2, max(depths) + 1))
        np.maximum.at(tallest_box, depths, self.heights)
        np.maximum.at(tallest_edge, depths, self.edges[:, 1])
        drops = tallest_edge + 2 * (STEM + SPACING)  # This is how far the boxes lie below their edges' fork.
        steps = np.append(GAP / 2, tallest_box[:-1] + STEM + drops[1:])
        self.tops = np.cumsum(steps)
        self.forks = self.tops - drops
        self.size = np.array([(self.centres + slots / 2).max(), self.tops[-1] + tallest_box[-1] + GAP / 2])

    def draw(self, ax: "Axes") -> None:
        from matplotlib.collections import LineCollection
        from matplotlib.patches import FancyBboxPatch

        available = axes_size(ax)
        scale = min(LARGEST_SCALE, *available / self.size)
        spare = available / scale - self.size
        ax.set(xlim=(-spare[0] / 2, self.size[0] + spare[0] / 2), ylim=(self.size[1] + spare[1], 0), aspect="equal")
        ax.set_axis_off()
        stroke, lines = min(1, max(scale, 0.2)), []
        for number, box in enumerate(self.boxes):
            x, top, width = self.centres[number], self.tops[box.depth], self.widths[number]
            frame = FancyBboxPatch((x - width / 2, top), width, self.heights[number], "round,pad=0,rounding_size=5")
            frame.set(
                facecolor=box.fill, edgecolor=LINE_COLOUR, linewidth=stroke, linestyle="--" if box.hides_nodes else "-"
            )
            ax.add_artist(frame).set_in_layout(False)
            self.bold.write(ax, x, top + PADDING, box.heading)
            self.plain.write(ax, x, top + PADDING + self.headings[number, 1] + SPACING, box.details)
            if (parent := self.parents[number]) >= 0:
                fork, label_height = self.forks[box.depth], self.edges[number, 1]
                label_top = (fork + top - label_height) / 2
                self.edge_text.write(ax, x, label_top, box.edge)
                start = self.centres[parent], self.tops[box.depth - 1] + self.heights[parent]
                lines.append([start, (start[0], fork), (x, fork), (x, label_top - SPACING)])
                lines.append([(x, label_top + label_height + SPACING), (x, top)])
        ax.add_collection(LineCollection(lines, colors=LINE_COLOUR, linewidths=stroke, zorder=0.5), autolim=False)
