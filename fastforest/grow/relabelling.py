"""Gives a node's rows new targets and weights, which the search then cuts by squared error.

Many statistics of a split have the form `sum(a)**2 / sum(b)`, added over the two sides, where each row's `a` and `b`
come from a model that is fitted to the node. That is the decrease of squared error for the targets `a / b` with the
weights `b`. So a forest of survival times or of treatment effects needs no search of its own.

The leaves of such a tree hold means of labels, which are of no use: `forest.leaf_estimates` fills them anew.
"""

from abc import ABC, abstractmethod

import numpy as np

from fastforest.grow.criteria.base import padded
from fastforest.grow.node import Node
from fastforest.jit.records import Floats, Record, aligned_zeros, virtual


class Relabeller(Record):
    """One thread's buffers for the labels of a node. A subclass defines `fill_labels(node)`, which writes them."""

    targets: Floats  # by position in the node
    weights: Floats  # They must be above 0.

    def __init__(self, n_rows: int) -> None:
        super().__init__(targets=aligned_zeros(padded(n_rows)), weights=aligned_zeros(padded(n_rows)))

    @virtual
    def relabel(self, node: Node) -> None:
        """Point the node's `targets` and `weights` at its labels. Its children must get those that it had before."""
        self.fill_labels(node)  # type: ignore[attr-defined]
        node.targets, node.weights = self.targets, self.weights


class Relabelling(ABC):
    """What the threads and processes of a fit share of a relabelling."""

    targets: np.ndarray  # (rows of the table, 1): what a node has as its `targets` before it is relabelled

    @abstractmethod
    def relabeller(self, n_rows: int) -> Relabeller:
        """A relabeller for one thread, and for nodes of up to so many rows."""
