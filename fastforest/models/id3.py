"""ID3: a branch for each value of the column that gains the most information."""

import warnings
from typing import Any

from fastforest.data.frames.cells import DATETIME, DURATION
from fastforest.data.schema import Matrix, Schema, learn_schema
from fastforest.models.docstrings import public_estimator
from fastforest.models.quinlan import QuinlanTree

_MOST_CODES = 10  # A column with more different whole numbers than this is taken to be a measurement.


@public_estimator
class ID3Classifier(QuinlanTree):
    """Quinlan's ID3 tree. Every column is categorical, and is tested at most once on a path.

    A branch that no training row took predicts as its parent, and so does a row whose value is missing or unseen.
    `categorical_features` only silences the warning about continuous columns.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from fastforest import ID3Classifier
    >>> model = ID3Classifier().fit([["sun"], ["cloud"], ["rain"]], ["play", "play", "stay"])
    >>> model.get_n_leaves(), model.predict([["rain"], ["snow"]]).tolist()
    (3, ['stay', 'play'])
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
            # `forced` lists only plain numbers, so dates need a second look.
            as_given = learn_schema(X, categorical_features=self.categorical_features, owner=owner, warn=None)[0]
            forced |= {j for j in times if j not in as_given.categories}
        if names := [repr(schema.name(j)) for j in sorted(forced) if _looks_continuous(schema.categories[j])]:
            listed = ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
            warnings.warn(
                f"{owner} makes a branch for each value, even of the continuous {listed}. C45Classifier cuts numbers, "
                "and suits them better. If the values are levels, list their columns in categorical_features.",
                stacklevel=3,
            )
        return schema, matrix


def _looks_continuous(levels: tuple) -> bool:
    return len(levels) > _MOST_CODES or any(level % 1 for level in levels)
