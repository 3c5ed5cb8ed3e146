"""A tree's leaves, as the out-of-bag kernels read them."""

from typing import NamedTuple

import numpy as np

from fastforest.jit.decorators import frozen
from fastforest.tree.compact import LEAF_TYPES, Compact, compress, predicting_leaves
from fastforest.tree.fields import Leaves
from fastforest.tree.tree import Tree


class LeafTable(NamedTuple):
    compact: Compact
    leaves: Leaves
    choices: np.ndarray  # float64 (leaves, outputs): the number that a leaf predicts, or the class that it votes for

    @classmethod
    def of(cls, tree: Tree) -> "LeafTable":
        compact = tree._compact or compress(tree.arrays())
        leaves = Leaves(*map(frozen, predicting_leaves(compact, tree.is_classifier), LEAF_TYPES))
        if not tree.is_classifier:
            choices = leaves.value
        elif tree.n_outputs == 1:
            choices = leaves.column[leaves.start[:-1]]
        else:
            nodes = np.flatnonzero(compact.child < 0)
            choices = compact.value[nodes[np.argsort(~compact.child[nodes])]].argmax(axis=2)
        return cls(compact, leaves, frozen(choices.reshape(-1, tree.n_outputs), np.float64))
