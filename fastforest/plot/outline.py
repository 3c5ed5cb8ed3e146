"""One tree of a model, node by node and with the user's names: what the text, the DOT and the plot all show."""

from collections.abc import Iterable, Iterator, Mapping, Set
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from fastforest.analysis.printing import printable
from fastforest.estimators.base import Model
from fastforest.plot.conditions import Branch, Reach, Split, SplitReader, format_number
from fastforest.tree.tree import Tree


class Entry(NamedTuple):
    node: int
    depth: int
    parent: int  # -1 for the root
    subject: list[str]  # of the parent's split
    branch: Branch | None  # the one that leads here
    split: Split | None = None  # None at a leaf, and where the tree is cut
    n_hidden: int = 0  # the nodes below a cut


class Outline:
    def __init__(self, model: Model, tree: Tree, feature_names: Any, class_names: Any, digits: int | None) -> None:
        if digits is not None:
            check_count("digits", digits, 1)
        schema = model.schema_
        if feature_names is not None:
            feature_names = read_names("feature_names", feature_names, schema.n_features)
        name = schema.name if feature_names is None else feature_names.__getitem__
        self.tree, self.digits, self.statistics = tree, digits, tree._statistics()
        self.classes = _class_names(model, class_names)
        self._reader = SplitReader(tree, schema, lambda column: printable(name(column)), digits)

    def walk(self, max_depth: int | None) -> Iterator[Entry]:
        """Each node before its children, from left to right."""
        if max_depth is not None:
            check_count("max_depth", max_depth, 0)
        left = self._reader.arrays["left"]
        pending: list[tuple[Entry, Reach]] = [(Entry(0, 0, -1, [], None), {})]
        while pending:
            entry, reach = pending.pop()
            first = int(left[entry.node])
            if first < 0:
                yield entry
            elif entry.depth == max_depth:
                yield entry._replace(n_hidden=self._n_below[entry.node])
            else:
                split = self._reader.read(entry.node, reach)
                yield entry._replace(split=split)
                for child, branch in reversed(list(enumerate(split.branches))):
                    below = Entry(first + child, entry.depth + 1, entry.node, split.subject, branch)
                    pending.append((below, split.reaches[child]))

    def predictions(self, node: int, digits: int | None) -> list[str]:
        """What the node predicts, for each output."""
        value = self.statistics["value"][node]
        if self.classes is None:
            return [format_number(number, digits) for number in value[:, 0]]
        return [names[shares.argmax()] for names, shares in zip(self.classes, value, strict=True)]

    def sizes(self, node: int) -> list[str]:
        """The node's rows, and their weight if that says more."""
        n_rows, weight = int(self.statistics["n_samples"][node]), self.statistics["weight"][node]
        if weight == n_rows:
            return [count(n_rows, "row")]
        return [count(n_rows, "row"), f"weight {format_number(round(weight, 2) if weight >= 1 else weight, 6)}"]

    @cached_property
    def _n_below(self) -> list[int]:
        parents, n_below = self.tree.ancestry()[0].tolist(), [0] * self.tree.node_count
        for node in range(len(parents) - 1, 0, -1):
            n_below[parents[node]] += n_below[node] + 1
        return n_below


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def percent(share: float) -> str:
    """Never 0% or 100%, unless it is."""
    return f"{np.clip(share, 0.001, 0.999) if 1e-12 < share < 1 - 1e-12 else share:.1%}".replace(".0%", "%")


def is_forest(model: Any) -> bool:
    """Also checks that this is a fitted model."""
    if not isinstance(model, Model):
        raise TypeError(f"The model must be a fastforest tree or forest estimator, not {type(model).__name__}.")
    model._check_fitted()
    return hasattr(model, "estimators_")


def pick_tree(model: Any, tree_index: int | None) -> Tree:
    if is_forest(model) and tree_index is None:
        raise ValueError(f"A forest needs tree_index, from 0 to {len(model) - 1}, to say which tree to show.")
    trees = model._trees()
    if tree_index is not None:
        check_count("tree_index", tree_index, -len(trees), len(trees) - 1)
    return trees[tree_index or 0]


def check_count(argument: str, value: Any, lowest: int, highest: float = np.inf) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool):
        raise TypeError(f"{argument} must be an integer, not {value!r}.")
    if not lowest <= int(value) <= highest:
        allowed = f"at least {lowest}" if highest == np.inf else f"from {lowest} to {highest}"
        raise ValueError(f"{argument} must be {allowed}, not {value}.")


def _class_names(model: Model, given: Any) -> list[list[str]] | None:
    lists: Any = model._class_lists()
    if lists is None:
        if given is not None:
            raise ValueError(f"class_names is for classifiers, and this is a {type(model).__name__}.")
        return None
    if given is not None:
        by_output = [given] if len(lists) == 1 else read_names("class_names", given, len(lists), "lists of names")
        lists = [read_names("class_names", names, len(own)) for names, own in zip(by_output, lists, strict=True)]
    return [[printable(name) or '""' for name in names] for names in lists]


def read_names(argument: str, names: Any, expected: int, what: str = "names") -> list:
    if isinstance(names, str | bytes | Mapping | Set) or not isinstance(names, Iterable):
        raise TypeError(f"{argument} must be a list of {expected} {what}, not {type(names).__name__}.")
    if len(names := list(names)) != expected:
        raise ValueError(f"{argument} needs {expected} {what}, but has {len(names)}.")
    return names
