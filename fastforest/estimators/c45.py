"""C4.5, release 8: gain ratio, numeric cuts, missing values by fractions, and error-based pruning."""

from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils._param_validation import Interval

from fastforest.data.schema import Matrix, Schema
from fastforest.estimators.quinlan import QuinlanTree
from fastforest.grow.quinlan.grower import QuinlanGrower
from fastforest.grow.quinlan.search import Rules
from fastforest.jit.decorators import frozen
from fastforest.predict.fractions import predict_by_fractions
from fastforest.tree.tree import Tree


class C45Classifier(QuinlanTree):
    """Quinlan's C4.5 tree. The defaults are those of release 8, and of Weka's J48.

    Of the columns with at least the average gain, a node tests the one with the best gain ratio. A categorical column
    gets a branch for each level, and a numeric one is cut in two. A row whose value is missing or unseen goes down
    every branch, with that branch's share of its weight.

    Parameters
    ----------
    confidence : of error-based pruning, up to 0.5. Less prunes more, and None not at all.
    subtree_raising : whether that pruning may put a node's heaviest branch in its place.
    cut_penalty : whether a numeric column's gain pays for the choice among its cuts. False also drops the small rules
        that go with it in release 8, such as the one against lopsided cuts.
    min_samples_leaf : a split needs two branches with this many rows. Here and below, a row counts as its weight.
    min_samples_split : a node with fewer rows is a leaf.
    min_gain : a split must gain this many bits.
    max_depth : the most tests on a path.
    class_weight : a dict from class to weight, or "balanced".
    ccp_alpha : the price of a leaf in cost-complexity pruning, which comes last; 0 for none.
    categorical_features : names, indices or a mask of the columns whose numbers are level codes. Text and category
        columns need no mention.
    """

    _missing = "share"
    _parameter_constraints = QuinlanTree._parameter_constraints | {
        "confidence": [Interval(Real, 0.0, 0.5, closed="right"), None],
        "subtree_raising": ["boolean"],
        "cut_penalty": ["boolean"],
    }
    confidence: float | None
    subtree_raising: bool
    cut_penalty: bool

    def __init__(
        self,
        *,
        confidence: float | None = 0.25,
        subtree_raising: bool = True,
        cut_penalty: bool = True,
        min_samples_leaf: int = 2,
        min_samples_split: int = 2,
        min_gain: float = 0.0,
        max_depth: int | None = None,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        categorical_features: Any = None,
    ) -> None:
        self._keep_parameters(locals())

    def _learn_schema(self, X: Any) -> tuple[Schema, Matrix]:
        if sparse.issparse(X):
            raise TypeError(f"{type(self).__name__} cannot be fitted on a sparse X: pass it dense, by X.toarray().")
        return super()._learn_schema(X)

    def _rules(self, grower: QuinlanGrower) -> Rules:
        rules = super()._rules(grower)._replace(by_ratio=True)
        if not self.cut_penalty:
            return rules
        # A column with nearly a level a row has a gain that would lift the average past all the others.
        has_few_levels = grower.table.n_levels < 0.3 * grower.weights.sum()
        return rules._replace(
            cut_penalty=True,
            side_share=0.1 / int(np.count_nonzero(np.bincount(grower.table.labels))),
            is_averaged=frozen(has_few_levels | ~has_few_levels.any()),
        )

    def _simplify(self, grower: QuinlanGrower, tree: Tree) -> Tree:
        if self.confidence is None:
            return tree
        return grower.prune(tree, float(self.confidence), bool(self.subtree_raising))

    def _means(self, matrix: Matrix, mode: int) -> np.ndarray:
        self.schema_.refuse_infinity(matrix)
        return predict_by_fractions(self.tree_, matrix)
