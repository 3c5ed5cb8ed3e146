"""The criterion of a totally random tree, which measures nothing. It gives each leaf its path length."""

import numpy as np

from fastforest.grow.criteria.base import Criterion, CriterionSetup
from fastforest.grow.growing_tree import GrowingTree
from fastforest.grow.node import Node
from fastforest.jit.decorators import helper, kernel
from fastforest.jit.records import Int32s, aligned_zeros
from fastforest.tree.elementary import LOG_2, log2

_EULER_GAMMA = 0.5772156649015329
# Path lengths are multiples of 1 / _UNITS, so that their sum over the trees is exact, in any order. The rows of a
# constant table then score exactly -0.5, and no rounding makes outliers of them.
_UNITS = 2.0**36


@helper
def _average_path_length(n_rows: int) -> float:
    if n_rows <= 2:
        return 1.0 if n_rows == 2 else 0.0
    length = 2 * (log2(n_rows - 1.0) * LOG_2 + _EULER_GAMMA) - 2 * (n_rows - 1) / n_rows
    return int(length * _UNITS + 0.5) / _UNITS


@kernel
def average_path_length(n_rows: int) -> float:
    """c(n) of Liu, Ting and Zhou (2008): the mean number of random cuts that isolate one of so many rows."""
    return _average_path_length(n_rows)


class PathLength(Criterion):
    """A leaf's value is the cuts on its path, plus the average number that its own rows would still need."""

    measure = "path_length"

    n_cuts: Int32s  # by node: the cuts on its path. The splitter fills this in.
    max_cuts: int
    has_weights: bool

    def __init__(self, setup: CriterionSetup, max_cuts: int, has_weights: bool) -> None:
        super().__init__(setup)
        self.fill(n_cuts=aligned_zeros(setup.n_nodes + 1, np.int32), max_cuts=max_cuts, has_weights=has_weights)

    def summarise(self, node: Node) -> None:
        weight = 0.0 if self.has_weights else float(node.n)
        for i in range(node.n * self.has_weights):
            weight += node.weights[i]
        node.weight, node.gain_scale = weight, weight / max(node.n, 1)
        node.cannot_improve = self.n_cuts[node.number] >= self.max_cuts

    def record_leaf(self, node: Node, tree: GrowingTree) -> None:
        tree.value[tree.n_leaves] = self.n_cuts[node.number] + _average_path_length(node.n)
        tree.impurity[tree.n_leaves] = 0.0
