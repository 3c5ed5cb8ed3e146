"""ID3: a branch for each value of the column that gains the most information."""

import warnings
from typing import Any

import numpy as np

from fastforest.data.columns import DATETIME, DURATION
from fastforest.data.schema import Matrix, Schema, learn_schema
from fastforest.estimators.quinlan import QuinlanTree

_MOST_CODES = 10  # a column with more different whole numbers than this is taken to be a measurement


class ID3Classifier(QuinlanTree):
    """Quinlan's ID3 tree. Every column is categorical, and is tested at most once on a path.

    A branch that no training row took predicts as its parent. So does a row whose value is missing or unseen.

    Parameters
    ----------
    min_gain : a node is a leaf if no column gains this many bits.
    max_depth : the most tests on a path.
    min_samples_split : a node with fewer rows is a leaf. Here and below, a row counts as its weight.
    min_samples_leaf : a split needs two branches with this many rows.
    class_weight : a dict from class to weight, or "balanced".
    ccp_alpha : the price of a leaf in cost-complexity pruning; 0 for none.
    categorical_features : names, indices or a mask of the columns whose numbers are meant as levels. It only silences
        the warning about continuous columns.
    """

    _missing = "stop"

    def __init__(
        self,
        *,
        min_gain: float = 0.0,
        max_depth: int | None = None,
        min_samples_split: int = 2,
        min_samples_leaf: int = 1,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        categorical_features: Any = None,
    ) -> None:
        self._keep_parameters(locals())

    def _learn_schema(self, X: Any) -> tuple[Schema, Matrix]:
        owner = type(self).__name__
        schema, matrix = learn_schema(
            X, categorical_features=self.categorical_features, all_categorical=True, owner=owner
        )
        forced = set(schema.forced)
        if times := [j for j, kind in enumerate(schema.kinds) if kind in (DATETIME, DURATION)]:
            as_given = super()._learn_schema(X)[0]  # `forced` lists plain numbers only
            forced |= {j for j in times if j not in as_given.categories}
        if names := [repr(schema.name(j)) for j in sorted(forced) if _looks_continuous(schema.categories[j])]:
            listed = ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
            warnings.warn(
                f"{owner} makes a branch for each value, even of the continuous {listed}. C45Classifier cuts numbers, "
                "and suits them better. If the values are levels, list their columns in categorical_features.",
                stacklevel=3,
            )
        return schema, matrix

    def _means(self, matrix: Matrix, mode: int) -> np.ndarray:
        return self.tree_.value[self.tree_._ends(matrix), 0]


def _looks_continuous(levels: tuple) -> bool:
    return len(levels) > _MOST_CODES or any(level % 1 for level in levels)
