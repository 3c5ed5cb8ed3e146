"""`Ensemble`: all that a fitted model predicts through, checked once and never changed.

A tree or a forest is one group of trees, whose means are its scores. A boosted forest has several groups, and its
scores are its biases plus the weighted sum of their terms. In each case a link turns the scores into answers.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from fastforest.data.limits import MAX_ROWS
from fastforest.data.schema import Matrix, Schema
from fastforest.data.tasks import CLASSIFICATION, REGRESSION, Classes, Task
from fastforest.predict.forest_table import Masks
from fastforest.predict.links import IDENTITY, AnomalyScore, Calibration, Link, has_shape
from fastforest.predict.one_row import InfiniteInput
from fastforest.predict.row_scores import RowScores
from fastforest.predict.tree_group import TreeGroup
from fastforest.tree.tree import Tree

_FLOATS = (np.dtype(np.float32), np.dtype(np.float64))


@dataclass(frozen=True, eq=False, kw_only=True)
class Ensemble:
    """The columns, task, trees and link of a model. Making one checks that they fit each other.

    A model swaps its ensemble whole. So a call that reads it once gives the answer of one model, whatever other
    threads do.
    """

    owner: str  # the estimator's name, for messages
    schema: Schema
    task: Task
    classes: Classes
    n_outputs: int
    groups: tuple[TreeGroup, ...]
    is_weighted_sum: bool = False
    weights: Any = None  # in a weighted sum, an array with one for each group
    biases: Any = None  # in a weighted sum, an array with one for each score
    link: Link = IDENTITY
    calibration: Any = None  # a forest's `calibration_`, if that was fitted for these very trees
    _row_scores: dict[bytes, RowScores] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        if not self.is_weighted_sum:
            return
        n_scores = len(self.classes[0]) if self.classes else 1
        if not (self.groups and has_shape(self.weights, len(self.groups)) and has_shape(self.biases, n_scores)):
            raise ValueError(f"The weights_ and biases_ of this {self.owner} do not fit its forests and classes.")
        for group in self.groups:
            if group.task.has_classes:
                has_targets = self.task.has_classes and (group.n_outputs, group.width) == (1, n_scores)
            else:
                has_targets = group.n_outputs == (n_scores if n_scores > 2 else 1)
            if not has_targets or group.schema != self.schema:
                raise ValueError(f"This {self.owner} holds a forest that was fitted on other columns or classes.")

    @classmethod
    def of_group(cls, group: TreeGroup, link: Link = IDENTITY, calibration: Any = None) -> "Ensemble":
        """The ensemble of a tree or a forest."""
        return cls(
            owner=group.owner,
            schema=group.schema,
            task=group.task,
            classes=group.classes,
            n_outputs=group.n_outputs,
            groups=(group,),
            link=link,
            calibration=calibration,
        )

    @classmethod
    def of_trees(cls, **fields: Any) -> "Ensemble":
        """The plain mean of some trees, from the fields of a `TreeGroup`."""
        return cls.of_group(TreeGroup(**fields))

    @cached_property
    def trees(self) -> tuple[Tree, ...]:
        return tuple(tree for group in self.groups for tree in group.trees)

    @cached_property
    def origins(self) -> tuple[Any, ...]:
        return tuple(origin for group in self.groups for origin in group.origins)

    @property
    def width(self) -> int:
        """The number of scores for a row."""
        return len(self.biases) if self.is_weighted_sum else self.groups[0].width

    @property
    def mode(self) -> int:
        return self.groups[0].mode

    @property
    def is_cart(self) -> bool:
        return self.groups[0].is_cart

    @property
    def is_calibrated(self) -> bool:
        return isinstance(self.link, Calibration)

    @property
    def scores_anomalies(self) -> bool:
        return isinstance(self.link, AnomalyScore)

    def refuse(
        self,
        caller: str,
        *,
        weighted_sum: bool = False,
        calibration: bool = False,
        anomalies: bool = True,
        other_tasks: bool = True,
        advice: str = "",
    ) -> None:
        """Raise if the ensemble holds one of the things that the function named `caller` cannot take.

        Unless a caller says otherwise, it takes only classifiers and regressors. So no tool mistakes the leaves of a
        new kind of model for predictions. `anomalies` is about isolation forests, and `other_tasks` about the rest.
        """
        is_other_task = self.task is not CLASSIFICATION and self.task is not REGRESSION
        if anomalies if self.scores_anomalies else other_tasks and is_other_task:
            kinds = "classifiers and regressors" if anomalies else "classifiers, regressors and isolation forests"
            raise TypeError(f"{caller} cannot take this {self.owner}: it is for {kinds}.")
        if weighted_sum and self.is_weighted_sum:
            raise TypeError(
                f"{caller} cannot take this {self.owner}, which is a weighted sum of several forests. {advice}".strip()
            )
        if calibration and self.is_calibrated:
            raise ValueError(
                f"{caller} cannot hold the map of calibrate=True, so its answers would differ from the model's. Call "
                f"set_params(calibrate=False) for the trees' own answers. {advice}".strip()
            )

    def unknown_link(self, caller: str) -> TypeError:
        """The error with which a tool ends its rules for links, so that it can never pass over one."""
        return TypeError(f"{caller} cannot take this {self.owner}: it has no rule for the link {self.link.name!r}.")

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

    def predict(self, matrix: Matrix, n_jobs: int | None) -> np.ndarray:
        """The probabilities or the numbers, as (rows, `width`)."""
        # A single row would notice the time of further calls, so the plain case makes none.
        scores = self.scores(matrix, n_jobs) if self.is_weighted_sum else self.groups[0].means(matrix, n_jobs)
        return scores if self.link.function is None else self.link.function(scores)

    def scores(self, matrix: Matrix, n_jobs: int | None) -> np.ndarray:
        """What the link gets, as (rows, `width`)."""
        if not self.is_weighted_sum:
            return self.groups[0].means(matrix, n_jobs)
        if matrix.shape[0] == 1 and type(matrix) is np.ndarray and (row_scores := self._scores_of_one_row()):
            try:
                return row_scores(matrix)
            except InfiniteInput:
                pass  # The next error names the column.
        self.schema.refuse_infinity(matrix)  # If all the weights are 0, no walk would find it.
        return self.combine(matrix.shape[0], (group.means(matrix, n_jobs) for _, group in self.parts()))

    def _scores_of_one_row(self) -> RowScores | None:
        """The weights and biases are the model's own arrays, which a user may edit in place. So they are the key."""
        key = self.weights.tobytes() + self.biases.tobytes()
        row_scores = self._row_scores.get(key)
        if row_scores is None and (parts := self.parts()) and all(group.packed for _, group in parts):
            self._row_scores.clear()
            row_scores = self._row_scores[key] = RowScores(parts, self.biases)
        return row_scores

    def parts(self) -> list[tuple[float, TreeGroup]]:
        """The weight and the group of each group whose weight is not 0."""
        weights = self.weights.tolist() if self.is_weighted_sum else [1.0]
        return [(weight, group) for weight, group in zip(weights, self.groups, strict=True) if weight]

    def combine(self, n_rows: int, means_of_parts: Iterable[np.ndarray]) -> np.ndarray:
        """The scores, from the (rows, `group.width`) means of each of the `parts`."""
        if not self.is_weighted_sum:
            return next(iter(means_of_parts))
        scores = np.tile(self.biases, (n_rows, 1))
        for (weight, group), means in zip(self.parts(), means_of_parts, strict=True):
            scores += weight * group.term(means, len(self.biases))
        return scores

    def sums(self, matrix: Matrix, mode: int, n_jobs: int | None, masks: Masks | None = None) -> np.ndarray:
        """`TreeGroup.sums` for an ensemble of one group."""
        (group,) = self.groups
        return group.sums(matrix, mode, n_jobs, masks)

    def ends(self, matrix: Matrix, n_jobs: int | None) -> np.ndarray:
        """`TreeGroup.ends` for an ensemble of one group."""
        (group,) = self.groups
        return group.ends(matrix, n_jobs)

    def by_output(self, table: np.ndarray) -> Any:
        """A (rows, `width`) table of classes as users get it: with several outputs, a list of tables."""
        if self.n_outputs == 1:
            return table
        table = table.reshape(len(table), self.n_outputs, -1)
        return [table[:, output, : len(labels)].copy() for output, labels in enumerate(self.classes or ())]
