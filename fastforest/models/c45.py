"""C4.5, release 8: gain ratio, numeric cuts, missing values by fractions, and error-based pruning."""

from numbers import Real
from typing import Any

from sklearn.utils._param_validation import Interval

from fastforest.grow.quinlan.grower import QuinlanGrower
from fastforest.models.docstrings import public_estimator
from fastforest.models.quinlan import QuinlanTree
from fastforest.tree.tree import Tree


@public_estimator
class C45Classifier(QuinlanTree):
    """Quinlan's C4.5 tree. The defaults are those of release 8, and of Weka's J48.

    Of the columns with at least the average gain, a node tests the one with the best gain ratio. A categorical column
    gets a branch for each level, and a numeric one is cut in two. A row whose value is missing or unseen goes down
    every branch, with that branch's fraction of its weight. `ccp_alpha` prunes last.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from fastforest import C45Classifier
    >>> model = C45Classifier().fit([["sun"]] * 6 + [["rain"]] * 2, ["play"] * 6 + ["stay"] * 2)
    >>> model.predict_proba([["rain"], ["snow"]])
    array([[0.  , 1.  ],
           [0.75, 0.25]])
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

    def _prune_by_errors(self, tree: Tree, grower: QuinlanGrower) -> Tree:
        if self.confidence is None:
            return tree
        return grower.prune(tree, float(self.confidence), bool(self.subtree_raising))
