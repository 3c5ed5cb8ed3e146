"""A tree as nested if-then rules."""

from collections.abc import Iterator
from typing import Any

from fastforest.models.base import ensemble_of
from fastforest.models.registry import stored_parts
from fastforest.plot.conditions import MISSING, Branch
from fastforest.plot.outline import Outline, OutlineNode, percent, pick_tree

# Deeper rules state their depth instead, so that the text grows with the number of nodes and not with its square.
MAX_INDENTS = 40
FRACTIONAL_ROWS_NOTE = "A row that lacks a tested value takes every branch there, each with its share of the weight."


def export_text(
    model: Any,
    *,
    tree_index: int | None = None,
    max_depth: int | None = None,
    feature_names: Any = None,
    class_names: Any = None,
    digits: int | None = None,
    show_missing: bool | None = None,
) -> str:
    """Write the model as nested if-then rules, with a line for each branch.

    Parameters
    ----------
    model : estimator
        A fitted fastforest tree or forest.
    tree_index : int, optional
        Which tree of a forest to write. By default, all of them.
    max_depth : int, optional
        The rules stop after this many tests, and say how many nodes they leave out.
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
        The rules. Each leaf gives its prediction, its training rows and the probability of the predicted class.

    Examples
    --------
    >>> from fastforest import DecisionTreeClassifier
    >>> tree = DecisionTreeClassifier().fit([[1.4], [1.9], [3.3]], ["setosa", "setosa", "versicolor"])
    >>> print(export_text(tree, feature_names=["petal"], show_missing=False), end="")
    if petal < 2.6 then setosa (2 rows, 100%)
    if petal >= 2.6 then versicolor (1 row, 100%)
    """
    ensemble = ensemble_of(model)
    ensemble.refuse("export_text", weighted_sum=True)

    def rules(index: int | None) -> str:
        outline = Outline(ensemble, pick_tree(ensemble, index), feature_names, class_names, digits, show_missing)
        return "".join(f"{line}\n" for line in _lines(outline, max_depth))

    if stored_parts(model) == "estimators_" and tree_index is None:
        return "\n".join(f"tree {index}\n{rules(index)}" for index in range(len(ensemble.trees)))
    return rules(tree_index)


def _lines(outline: Outline, max_depth: int | None) -> Iterator[str]:
    # ID3 has one more rule at each split, for a missing value. It waits here, with its depth, for the other branches.
    waiting: list[tuple[int, str]] = []
    shows_missing = False
    for entry in outline.walk(max_depth):
        while waiting and waiting[-1][0] >= entry.depth:
            yield waiting.pop()[1]
        if entry.branch is not None:
            rule = _condition(entry.depth, entry.subject, entry.branch)
            yield f"{rule}:" if entry.split else f"{rule} then {_outcome(outline, entry)}"
        elif not entry.split:
            yield f"always {_outcome(outline, entry)}"
        if entry.split and entry.split.shows_missing:
            shows_missing = True
            if outline.tree.missing == "stop":
                rule = _condition(entry.depth + 1, entry.split.subject, MISSING)
                waiting.append((entry.depth, f"{rule} then {_prediction(outline, entry.node)}"))
    yield from (line for _, line in reversed(waiting))
    if shows_missing and outline.tree.missing == "share":
        yield FRACTIONAL_ROWS_NOTE


def _condition(depth: int, subject: list[str], branch: Branch) -> str:
    indent = "|   " * min(depth - 1, MAX_INDENTS) + f"[depth {depth}] " * (depth > MAX_INDENTS)
    return f"{indent}if {branch.text(subject)}"


def _prediction(outline: Outline, node: int) -> str:
    predictions = outline.predictions(node, outline.digits)
    return predictions[0] if len(predictions) == 1 else f"[{', '.join(predictions)}]"


def _outcome(outline: Outline, entry: OutlineNode) -> str:
    facts = outline.sizes(entry.node)
    if outline.classes is not None and outline.tree.weight[entry.node] > 0:
        facts += map(percent, outline.value(entry.node).max(axis=1))
    cut = f" ... {entry.n_hidden:,} more nodes" * (entry.n_hidden > 0)
    return f"{_prediction(outline, entry.node)} ({', '.join(facts)}){cut}"
