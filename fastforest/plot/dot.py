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
    show_missing: bool = True,
) -> str:
    """One tree as DOT, for `graphviz.Source` or the `dot` program. Nodes have the numbers that `apply` returns.

    The options are those of `export_text`, but a forest needs `tree_index`.
    """
    statements = [HEADER]
    for box in Boxes(model, tree_index, feature_names, class_names, digits, show_missing).walk(max_depth):
        style = ', style="filled,rounded,dashed"' * box.is_cut
        statements.append(f'{box.node} [label={_label(box.heading + box.details)}, fillcolor="{box.fill}"{style}];')
        if box.parent >= 0:
            statements.append(f"{box.parent} -> {box.node} [label={_label([f' {line} ' for line in box.edge])}];")
    return "\n".join([*statements, "}\n"])


def _label(lines: list[str]) -> str:
    return '"' + "\\n".join(line.translate(ESCAPES) for line in lines) + '"'
