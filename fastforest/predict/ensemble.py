"""`Ensemble`: all that a fitted model predicts through, checked once and never changed."""

from dataclasses import dataclass

import numpy as np

from fastforest.data.schema import Schema
from fastforest.predict.predictor import Predictor, Walkable
from fastforest.tree.tree import Tree


def prepare(tree: Tree) -> Walkable:
    """The packed form of a CART tree, which is made once and then kept with the tree."""
    return tree._walk()


@dataclass(frozen=True, eq=False)
class Ensemble:
    """The columns, classes and trees of a model, which fit each other."""

    schema: Schema
    classes: list[np.ndarray] | None  # the labels of each output; None for regression
    n_outputs: int
    trees: tuple[Tree, ...]
    packed: Predictor | None  # None for ID3 and C4.5
