"""`TreeGroup`: trees whose predictions are averaged, such as those of one forest."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastforest.data.schema import Matrix, Schema
from fastforest.data.tasks import Classes, Task
from fastforest.predict.forest_table import ForestTable, Masks
from fastforest.predict.one_row import InfiniteInput
from fastforest.predict.pack import OBLIQUE_START
from fastforest.predict.walk import LEAVES, MEANS, PROBABILITIES
from fastforest.tree.fractions import predict_by_fractions
from fastforest.tree.route import ends_by_node
from fastforest.tree.tree import Tree

LOG_OFFSET = 0.01  # A weighted sum adds this to a probability before it takes the logarithm.


@dataclass(frozen=True, eq=False, kw_only=True)
class TreeGroup:
    """Some trees, with the columns and classes that they were fitted on. Making one checks that these fit each other.

    The kernels have no bounds checks, so this check is what keeps them inside their arrays.
    """

    owner: str  # the estimator's name, for messages
    schema: Schema
    task: Task
    classes: Classes
    n_outputs: int
    trees: tuple[Tree, ...]
    origins: tuple[Any, ...] = ()  # in a forest: each tree's `forest.origins.Origin`, or None if it is unknown
    is_cart: bool = True  # If False, there is one tree, where a row with a missing value may stop or be divided.
    packed: ForestTable | None = field(init=False)  # None for a tree that stops or divides rows
    width: int = field(init=False)  # the numbers in a leaf: the outputs side by side, each as wide as the widest
    n_trees: np.ndarray = field(init=False)  # as a float64 of no dimensions
    mode: int = field(init=False)  # what a walk adds up for `means`

    def __post_init__(self) -> None:
        if not self.trees:
            raise ValueError(f"This {self.owner} holds no trees.")
        if not all(isinstance(tree, Tree) for tree in self.trees):
            raise TypeError(f"This {self.owner} can hold fastforest's trees only.")
        n_levels, has_classes = self.schema.n_levels, self.task.has_classes
        n_classes = list(map(len, self.classes or ()))
        for tree in self.trees:
            if not (
                (tree.n_levels is n_levels or np.array_equal(tree.n_levels, n_levels))
                and tree.is_classifier == has_classes
                and tree.n_outputs == self.n_outputs
                and (not has_classes or tree.n_classes.tolist() == n_classes)
            ):
                raise ValueError(f"This {self.owner} holds a tree that was fitted on other columns or classes.")
            if self.is_cart and tree.missing != "learned":
                raise ValueError(
                    f"This {self.owner} holds a tree that was fitted on other rules: it is ID3's or C4.5's."
                )
        object.__setattr__(self, "packed", ForestTable(self.trees) if self.trees[0].missing == "learned" else None)
        object.__setattr__(self, "width", self.n_outputs * max(n_classes, default=1))
        object.__setattr__(self, "n_trees", np.array(float(len(self.trees))))
        object.__setattr__(self, "mode", PROBABILITIES if has_classes else MEANS)

    @property
    def has_oblique_splits(self) -> bool:
        if self.packed is not None:
            return bool(self.packed.table[:, OBLIQUE_START].any())
        return len(self.trees[0].node_arrays().split_arrays.oblique_feature) > 0

    def sums(self, matrix: Matrix, mode: int, n_jobs: int | None, masks: Masks | None = None) -> np.ndarray:
        """The predictions of CART trees, added up. `mode` is one of those in `predict.walk`."""
        try:
            return self.packed.sums(matrix, mode, n_jobs, masks)  # type: ignore[union-attr]
        except InfiniteInput:
            pass
        self.schema.refuse_infinity(matrix)  # This error names the column.
        raise InfiniteInput

    def means(self, matrix: Matrix, n_jobs: int | None) -> np.ndarray:
        """The mean over the trees of the class probabilities or the numbers, as (rows, `width`)."""
        if self.packed is not None:
            sums = self.sums(matrix, self.mode, n_jobs)
            # For one number, NumPy divides twice as fast into a new array, and by an array.
            return sums / self.n_trees if len(sums) == 1 else np.divide(sums, self.n_trees, out=sums)
        (tree,) = self.trees
        if tree.missing == "stop":
            return tree.value[self.ends(matrix, n_jobs)[:, 0], 0]
        self.schema.refuse_infinity(matrix)
        return predict_by_fractions(tree, matrix)

    def ends(self, matrix: Matrix, n_jobs: int | None) -> np.ndarray:
        """The node where each row ends in each tree, as (rows, trees)."""
        if self.packed is not None:
            return self.sums(matrix, LEAVES, n_jobs)
        self.schema.refuse_infinity(matrix)
        (tree,) = self.trees
        return ends_by_node(tree.node_arrays(), matrix, tree.max_depth)[:, None]

    def term(self, means: np.ndarray, n_scores: int) -> np.ndarray:
        """What the group's `means` add to the (rows, `n_scores`) scores of a weighted sum, before their weight."""
        if self.task.has_classes:
            return np.log(means + LOG_OFFSET)
        return means * self.signs(n_scores) if self.width < n_scores else means

    def signs(self, n_scores: int) -> np.ndarray:
        """Of two classes, one's residual is the negative of the other's, so only the second's is fitted."""
        return np.array([-1.0, 1.0]) if self.width < n_scores else np.ones(n_scores)
