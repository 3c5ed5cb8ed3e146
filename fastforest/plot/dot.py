"""A tree in Graphviz's DOT language."""

from typing import Any

from fastforest.plot.boxes import Boxes
from fastforest.plot.colours import LINE_COLOUR

HEADER = f"""digraph Tree {{
graph [ordering=out, ranksep=0.3];
node [shape=box, style="filled,rounded", color="{LINE_COLOUR}", fontname="Helvetica", fontsize=12, margin="0.15,0.08"];
edge [color="{LINE_COLOUR}", fontname="Helvetica", fontsize=11, arrowsize=0.7];"""
# Graphviz reads backslash escapes and HTML entities even in a plain label.
ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})


def export_graphviz(
    model: Any,
    *,
    tree_index: int | None = None,
    max_depth: int | None = None,
    feature_names: Any = None,
    class_names: Any = None,
    digits: int | None = None,
    show_missing: bool | None = None,
) -> str:
    """Write one tree in the DOT language, for `graphviz.Source` or the `dot` program.

    Parameters
    ----------
    model : estimator
        A fitted fastforest tree or forest.
    tree_index : int, optional
        Which tree of a forest to draw. A forest needs it.
    max_depth : int, optional
        The picture stops after this many tests. By default it has the whole tree.
    feature_names : list of str, optional
        A name for each column, in place of the names at fit.
    class_names : list of str, optional
        A name for each of `classes_`. With several outputs, a list of such lists.
    digits : int, optional
        Round numbers to this many significant digits. By default a cut is exact, and as short as that allows.
    show_missing : bool, optional
        Whether to say where missing values and unseen levels go. By default this is said only for the columns that
        had missing values at fit.

    Returns
    -------
    str
        The graph. Its nodes have the numbers that `apply` returns.

    Examples
    --------
    >>> from fastforest import DecisionTreeClassifier
    >>> tree = DecisionTreeClassifier().fit([[1], [2]], ["low", "high"])
    >>> print(export_graphviz(tree, show_missing=False).splitlines()[-2])
    0 -> 2 [label=" > 1.5 "];
    """
    boxes = Boxes(
        model,
        "export_graphviz",
        tree_index,
        {},
        feature_names=feature_names,
        class_names=class_names,
        digits=digits,
        show_missing=show_missing,
    )
    statements = [HEADER]
    for box in boxes.walk(max_depth):
        style = ', style="filled,rounded,dashed"' * box.hides_nodes
        statements.append(f'{box.node} [label={_label(box.heading + box.details)}, fillcolor="{box.fill}"{style}];')
        if box.parent >= 0:
            statements.append(f"{box.parent} -> {box.node} [label={_label([f' {line} ' for line in box.edge])}];")
    return "\n".join([*statements, "}\n"])


def _label(lines: list[str]) -> str:
    return '"' + "\\n".join(line.translate(ESCAPES) for line in lines) + '"'
