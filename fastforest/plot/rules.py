"""A tree as nested if-then rules."""

from collections.abc import Iterator
from typing import Any

from fastforest.plot.conditions import MISSING, Branch
from fastforest.plot.outline import Entry, Outline, is_forest, percent, pick_tree

MOST_INDENTS = 40  # deeper rules state their depth, so that the text grows with the nodes and not with their square
SHARED_ROWS = "A row that lacks a tested value takes every branch there, each with its share of the weight."


def export_text(
    model: Any,
    *,
    tree_index: int | None = None,
    max_depth: int | None = None,
    feature_names: Any = None,
    class_names: Any = None,
    digits: int | None = None,
    show_missing: bool = True,
) -> str:
    """The model as nested if-then rules, one line a branch.

    Parameters
    ----------
    tree_index : which tree of a forest; by default all of them.
    max_depth : the rules stop after this many tests, and say how many nodes they leave out.
    feature_names : a name for each column, in place of those of the fit.
    class_names : a name for each of `classes_`; with several outputs, a list of such lists.
    digits : round numbers to this many significant digits. By default they are exact.
    show_missing : whether to say where missing values and unseen levels go.
    """

    def rules(index: int | None) -> str:
        outline = Outline(model, pick_tree(model, index), feature_names, class_names, digits)
        return "".join(f"{line}\n" for line in _lines(outline, max_depth, show_missing))

    if is_forest(model) and tree_index is None:
        return "\n".join(f"tree {index}\n{rules(index)}" for index in range(len(model)))
    return rules(tree_index)


def _lines(outline: Outline, max_depth: int | None, show_missing: bool) -> Iterator[str]:
    stops: list[tuple[int, str]] = []  # ID3's rules for missing values, each held back until its split's last branch
    for entry in outline.walk(max_depth):
        while stops and stops[-1][0] >= entry.depth:
            yield stops.pop()[1]
        if entry.branch is not None:
            branch = entry.branch if show_missing else entry.branch._replace(takes_missing=False)
            rule = _condition(entry.depth, entry.subject, branch)
            yield f"{rule}:" if entry.split else f"{rule} then {_outcome(outline, entry)}"
        elif not entry.split:
            yield f"always {_outcome(outline, entry)}"
        if entry.split and show_missing and outline.tree.missing == "stop":
            rule = _condition(entry.depth + 1, entry.split.subject, MISSING)
            stops.append((entry.depth, f"{rule} then {_prediction(outline, entry.node)}"))
    yield from (line for _, line in reversed(stops))
    if show_missing and outline.tree.missing == "share" and entry.depth:
        yield SHARED_ROWS


def _condition(depth: int, subject: list[str], branch: Branch) -> str:
    indent = "|   " * min(depth - 1, MOST_INDENTS) + f"[depth {depth}] " * (depth > MOST_INDENTS)
    values = f"{{{', '.join(branch.values)}}}" if branch.relation in ("in", "not in") else branch.values[0]
    return f"{indent}if {' '.join(subject)} {branch.relation} {values}{' or missing' * branch.takes_missing}"


def _prediction(outline: Outline, node: int) -> str:
    predictions = outline.predictions(node, outline.digits)
    return predictions[0] if len(predictions) == 1 else f"[{', '.join(predictions)}]"


def _outcome(outline: Outline, entry: Entry) -> str:
    facts = outline.sizes(entry.node)
    if outline.classes is not None and outline.statistics["weight"][entry.node] > 0:
        facts += map(percent, outline.statistics["value"][entry.node].max(axis=1))
    cut = f" ... {entry.n_hidden:,} more nodes" * (entry.n_hidden > 0)
    return f"{_prediction(outline, entry.node)} ({', '.join(facts)}){cut}"
