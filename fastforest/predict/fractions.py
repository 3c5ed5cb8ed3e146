"""Runs encoded rows through a C4.5 tree, where a row that lacks a value is shared among the branches."""

from typing import Any

import numpy as np

from fastforest.jit.decorators import frozen
from fastforest.predict.predictor import by_rows, dense_blocks
from fastforest.tree.compact import LEAF
from fastforest.tree.fractions import Walk, predict_shares
from fastforest.tree.tree import Tree


def new_walk(tree: Tree) -> Walk:
    room = np.empty(tree.node_count, np.intp), np.empty(tree.node_count)
    return Walk(tree._nodes(), tree.left != LEAF, tree.weight, frozen(tree.value[:, 0]), *room)


def predict_by_fractions(tree: Tree, matrix: Any) -> np.ndarray:
    """The class shares of the leaves that each row reaches, weighted by the part of it that does."""
    walk, shares = new_walk(tree), np.zeros((matrix.shape[0], tree.max_n_classes))
    for rows, block in dense_blocks(by_rows(matrix), slice(0, len(shares))):
        predict_shares(walk, block, shares[rows])
    return shares
