"""`Ensemble`: all that a fitted model predicts through, checked once and never changed."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastforest.data.limits import MAX_ROWS
from fastforest.data.schema import Matrix, Schema
from fastforest.predict.calibration import calibrate_shares, is_share_map
from fastforest.predict.forest_table import ForestTable, InfiniteInput, Masks
from fastforest.predict.intervals import are_stretches
from fastforest.predict.walk import LEAVES, MEANS, PROBABILITIES
from fastforest.tree.fractions import predict_by_fractions
from fastforest.tree.route import ends_by_node
from fastforest.tree.tree import Tree

_FLOATS = (np.dtype(np.float32), np.dtype(np.float64))


@dataclass(frozen=True, eq=False, kw_only=True)
class Ensemble:
    """The columns, classes and trees of a model. Making one checks that they fit each other.

    The kernels have no bounds checks, so this is what keeps them inside their arrays. A model swaps its ensemble
    whole, and a call that reads it once therefore gives the answer of one model, whatever other threads do.
    """

    owner: str  # the estimator's name, for messages
    schema: Schema
    classes: list[np.ndarray] | None  # the labels of each output; None for regression
    n_outputs: int
    trees: tuple[Tree, ...]
    origins: tuple[Any, ...] = ()  # in a forest: each tree's `forest.origins.Origin`, or None if it is unknown
    is_cart: bool = True  # If False, there is one tree, and it may stop or share rows with missing values.
    calibration: Any = None  # a forest's `calibration_`, if that was fitted for these very trees
    is_calibrated: bool = False  # whether the class shares are to go through it
    packed: ForestTable | None = field(init=False)  # None for a tree that stops or shares rows

    def __post_init__(self) -> None:
        if not self.trees:
            raise ValueError(f"This {self.owner} holds no trees.")
        if not all(isinstance(tree, Tree) for tree in self.trees):
            raise TypeError(f"This {self.owner} can hold fastforest's trees only.")
        n_levels = self.schema.n_levels
        n_classes = [1] * self.n_outputs if self.classes is None else list(map(len, self.classes))
        for tree in self.trees:
            if not (
                (tree.n_levels is n_levels or np.array_equal(tree.n_levels, n_levels))
                and tree.is_classifier == (self.classes is not None)
                and tree.n_outputs == self.n_outputs
                and (self.classes is None or tree.n_classes.tolist() == n_classes)
            ):
                raise ValueError(f"This {self.owner} holds a tree that was fitted on other columns or classes.")
            if self.is_cart and tree.missing != "learned":
                raise ValueError(
                    f"This {self.owner} holds a tree that was fitted on other rules: it is ID3's or C4.5's."
                )
        is_sound, size = (are_stretches, self.n_outputs) if self.classes is None else (is_share_map, sum(n_classes))
        if self.calibration is not None and not is_sound(self.calibration, size):
            raise ValueError(f"The calibration_ of this {self.owner} does not fit its classes or outputs.")
        object.__setattr__(self, "packed", ForestTable(self.trees) if self.trees[0].missing == "learned" else None)

    @property
    def width(self) -> int:
        """The numbers that a leaf predicts: the outputs side by side, each with as many classes as the widest."""
        return self.packed.width if self.packed else self.trees[0].max_n_classes

    def encode(self, X: Any) -> Matrix:
        """X as the trees read it. It is not yet checked for infinity, which the walks find at no cost."""
        schema = self.schema
        if type(X) is np.ndarray and schema.is_plain and X.dtype in _FLOATS and X.ndim == 2:
            n_rows, n_columns = X.shape
            if 0 < n_rows <= MAX_ROWS and n_columns == schema.n_features:
                return X
        return schema.encode(X, self.owner)

    def encode_finite(self, X: Any) -> Matrix:
        matrix = self.encode(X)
        self.schema.refuse_infinity(matrix)
        return matrix

    def sums(self, matrix: Matrix, mode: int, n_jobs: int | None, masks: Masks | None = None) -> np.ndarray:
        """The predictions of CART trees, added up. `mode` is one of those in `predict.walk`."""
        try:
            return self.packed.sums(matrix, mode, n_jobs, masks)  # type: ignore[union-attr]
        except InfiniteInput:
            pass
        self.schema.refuse_infinity(matrix)  # This error names the column.
        raise InfiniteInput

    def means(self, matrix: Matrix, n_jobs: int | None) -> np.ndarray:
        """The mean over the trees of the class shares or the predictions, as (rows, `width`), and `calibrated`."""
        if self.packed is not None:
            sums = self.sums(matrix, MEANS if self.classes is None else PROBABILITIES, n_jobs)
            sums /= float(len(self.trees))
            return self.calibrated(sums)
        (tree,) = self.trees
        if tree.missing == "stop":
            return tree.value[self.ends(matrix, n_jobs)[:, 0], 0]
        self.schema.refuse_infinity(matrix)
        return predict_by_fractions(tree, matrix)

    def calibrated(self, means: np.ndarray) -> np.ndarray:
        return calibrate_shares(means, self.share_map()) if self.is_calibrated else means

    def share_map(self) -> dict[str, np.ndarray]:
        if self.calibration is None:
            raise ValueError(
                f"This {self.owner} has calibrate=True, but it was fitted without, or its trees have changed since. "
                "Fit it again, or set calibrate=False for the trees' own shares."
            )
        return self.calibration

    def refuse_calibration(self, caller: str) -> None:
        if self.is_calibrated:
            raise ValueError(
                f"{caller} cannot hold the map of calibrate=True, so its answers would differ from the model's. Use "
                "to_onnx, or set_params(calibrate=False) for the trees' own answers."
            )

    def ends(self, matrix: Matrix, n_jobs: int | None) -> np.ndarray:
        """The node where each row ends in each tree, as (rows, trees)."""
        if self.packed is not None:
            return self.sums(matrix, LEAVES, n_jobs).astype(np.intp)
        self.schema.refuse_infinity(matrix)
        (tree,) = self.trees
        return ends_by_node(tree.node_arrays(), matrix, tree.max_depth)[:, None]

    def by_output(self, table: np.ndarray) -> Any:
        """A (rows, `width`) table of classes as users get it: with several outputs, a list of tables."""
        if self.n_outputs == 1:
            return table
        table = table.reshape(len(table), self.n_outputs, -1)
        return [table[:, output, : len(labels)].copy() for output, labels in enumerate(self.classes or ())]
