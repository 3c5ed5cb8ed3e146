"""One tree of a model, node by node and with the user's names: what the text, the DOT and the plot all show."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastforest.evaluation.printing import count, printable
from fastforest.plot.conditions import Branch, Reachable, SplitDescriber, SplitDescription, format_float
from fastforest.plot.options import check_count, read_names
from fastforest.predict.ensemble import Ensemble
from fastforest.tree.tree import Tree


class OutlineNode(NamedTuple):
    """One node of an outline, with the branch that leads to it and the split that it makes."""

    node: int
    depth: int
    parent: int  # -1 for the root
    subject: list[str]  # what the parent tests
    branch: Branch | None  # the branch that leads here from the parent
    split: SplitDescription | None = None  # None at a leaf, and where `max_depth` cuts the tree short
    n_hidden: int = 0  # the number of nodes that are cut off below this one


class Outline:
    """Walks one tree of an ensemble, and puts its splits and predictions into words."""

    def __init__(
        self,
        ensemble: Ensemble,
        tree: Tree,
        feature_names: Any = None,
        class_names: Any = None,
        digits: int | None = None,
        show_missing: bool | None = None,
    ) -> None:
        if digits is not None:
            check_count("digits", digits, 1)
        schema = ensemble.schema
        if feature_names is not None:
            feature_names = read_names("feature_names", feature_names, schema.n_features)
        name = schema.name if feature_names is None else feature_names.__getitem__
        self.tree, self.digits, self.classes = tree, digits, _class_names(ensemble, class_names)
        self._describer = SplitDescriber(
            tree, schema, name=lambda column: printable(name(column)), digits=digits, show_missing=show_missing
        )

    def walk(self, max_depth: int | None) -> Iterator[OutlineNode]:
        """Each node before its children, from left to right."""
        if max_depth is not None:
            check_count("max_depth", max_depth, 0)
        left = self._describer.arrays["left"]
        pending: list[tuple[OutlineNode, Reachable]] = [
            (OutlineNode(node=0, depth=0, parent=-1, subject=[], branch=None), {})
        ]
        while pending:
            entry, reachable = pending.pop()
            first = int(left[entry.node])
            if first < 0:
                yield entry
            elif entry.depth == max_depth:
                yield entry._replace(n_hidden=self._n_below[entry.node])
            else:
                split = self._describer.describe(entry.node, reachable)
                yield entry._replace(split=split)
                for child, branch in reversed(list(enumerate(split.branches))):
                    below = OutlineNode(first + child, entry.depth + 1, entry.node, split.subject, branch)
                    pending.append((below, split.reachable[child]))

    def value(self, node: int) -> np.ndarray:
        """The node's (outputs, classes or 1) values. The table of all nodes' values can be very large."""
        return self.tree.node_value(node)

    def predictions(self, node: int, digits: int | None) -> list[str]:
        """What the node predicts, for each output."""
        if self.classes is None:
            return [format_float(number, digits) for number in self.value(node)[:, 0]]
        return [
            names[probabilities.argmax()] for names, probabilities in zip(self.classes, self.value(node), strict=True)
        ]

    def sizes(self, node: int) -> list[str]:
        """The node's rows, and their weight if that differs."""
        n_rows, weight = int(self.tree.n_samples[node]), self.tree.weight[node]
        if weight == n_rows:
            return [count(n_rows, "row")]
        return [count(n_rows, "row"), f"weight {format_float(round(weight, 2) if weight >= 1 else weight, 6)}"]

    @cached_property
    def _n_below(self) -> list[int]:
        parents, n_below = self.tree.ancestry()[0].tolist(), [0] * self.tree.node_count
        for node in range(len(parents) - 1, 0, -1):
            n_below[parents[node]] += n_below[node] + 1
        return n_below


def percent(probability: float) -> str:
    """A probability as a percentage, which is never rounded to 0% or 100%."""
    is_uncertain = 1e-12 < probability < 1 - 1e-12
    return f"{np.clip(probability, 0.001, 0.999) if is_uncertain else probability:.1%}".replace(".0%", "%")


def pick_tree(ensemble: Ensemble, tree_index: int | None) -> Tree:
    if tree_index is not None:
        check_count("tree_index", tree_index, -len(ensemble.trees), len(ensemble.trees) - 1)
    return ensemble.trees[tree_index or 0]


def _class_names(ensemble: Ensemble, given: Any) -> list[list[str]] | None:
    lists: Any = ensemble.classes
    if lists is None:
        if given is not None:
            raise ValueError("class_names is for classifiers, and this model is a regressor.")
        return None
    if given is not None:
        by_output = [given] if len(lists) == 1 else read_names("class_names", given, len(lists), "lists of names")
        lists = [read_names("class_names", names, len(own)) for names, own in zip(by_output, lists, strict=True)]
    return [[printable(name) or '""' for name in names] for names in lists]
