"""The rounds of missForest (Stekhoven and Bühlmann, 2012) on an encoded table, and their repetition on new rows.

A round takes each column in turn, grows a forest on the rows that have a value there, and predicts the blanks. In the
first round the forests read the table with its blanks, which is a better first guess than the paper's column means.
The early rounds only prepare the inputs of the last one, so small forests do for them. At the end the last forests
fill once more, since the first of them had read the small forests' values.

All forests are kept, so new rows take the very same steps as the rows of the fit.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastforest.data.frames.cells import BOOLEAN
from fastforest.data.limits import check_target_scale
from fastforest.data.schema import Schema
from fastforest.data.targets import Targets
from fastforest.forest.fit import ForestData, plan_forest
from fastforest.forest.out_of_bag import OutOfBag
from fastforest.forest.progress import progress
from fastforest.forest.sampling import Sampling, draw_seeds
from fastforest.grow.samplers import draw_sample
from fastforest.models.base import describe_fit, ensemble_of, task_of
from fastforest.models.forests import RandomForestClassifier, RandomForestRegressor
from fastforest.predict.ensemble import Ensemble
from fastforest.predict.votes import predict_labels

MAX_FILLED_LEVELS = 5_000  # A prediction takes time for each class, so only the commonest levels can fill a blank.
_MIN_SPLIT_FOR_NUMBERS = 6  # As in missForest, a node of up to five rows is a leaf.
# Samples of a third of the rows predict levels about as well, in half the time. A small table needs all its rows.
_DRAWS_DIVISOR_FOR_LEVELS, _MIN_DRAWS = 3, 1_000
_EARLY_DIVISOR, _MIN_EARLY_TREES, _MIN_EARLY_ROUNDS = 10, 5, 2
_MIN_FIRST_BLANKS = 0.15  # The first forests learn what to do with a blank, so each column gets this fraction of them.
_SCORED_DIVISOR, _MIN_SCORED_ROWS, _MAX_SCORED_ROWS = 20, 500, 2_000  # the rows on which a column's error is measured
_COPIES_OF_A_ROW = 16  # the most test rows that are made from one row


def holds_levels(schema: Schema, column: int) -> bool:
    return column in schema.categories or schema.kinds[column] == BOOLEAN


def predict_cells(ensemble: Ensemble, rows: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """The encoded value of the forest's column in each of these rows."""
    return predict_labels(ensemble, rows, n_jobs) if ensemble.task.has_classes else ensemble.predict(rows, n_jobs)[:, 0]


class FillingSteps(NamedTuple):
    """What a fit has learned."""

    forests: Sequence[Any]  # round after round
    order: np.ndarray  # the columns that the forests of each round fill
    plain_values: np.ndarray  # by column: the mean or the commonest level, for a column that has no forests

    def fill(self, matrix: np.ndarray, n_jobs: int | None) -> np.ndarray:
        """A copy of the matrix with its blanks filled. No row's result depends on another row."""
        is_blank = np.isnan(matrix, order="F")
        filled = np.where(is_blank, self.plain_values, matrix)
        for start in range(0, len(self.forests), len(self.order) or 1):
            self._fill_round(start, filled if start else matrix, filled, is_blank, n_jobs)
        self.finish(filled, is_blank, n_jobs)
        return filled

    def finish(self, filled: np.ndarray, is_blank: np.ndarray, n_jobs: int | None) -> None:
        """Repeat the last round, in the rows where one blank may change another."""
        if len(self.forests) > len(self.order):  # The forests of a first round expect blanks.
            is_repeated = is_blank & (is_blank.sum(axis=1, keepdims=True) > 1)
            self._fill_round(len(self.forests) - len(self.order), filled, filled, is_repeated, n_jobs)

    def _fill_round(
        self, start: int, source: np.ndarray, filled: np.ndarray, is_blank: np.ndarray, n_jobs: int | None
    ) -> None:
        for step in np.flatnonzero(is_blank.sum(axis=0)[self.order]).tolist():
            rows, ensemble = np.flatnonzero(is_blank[:, self.order[step]]), ensemble_of(self.forests[start + step])
            filled[rows, self.order[step]] = predict_cells(ensemble, source[rows], n_jobs)


class _ColumnToLearn(NamedTuple):
    """What the forests of one column are fitted on in every round."""

    position: int
    rows: np.ndarray
    targets: Targets
    variance: float  # of a column of numbers
    coverage: float  # the fraction of the rows with a value that are among `rows`
    scored: np.ndarray  # positions in `rows`

    @property
    def has_classes(self) -> bool:
        return self.targets.classes is not None


class _SampleOfSomeRows(Sampling):
    """Tells `OutOfBag` how often each tree drew some chosen rows."""

    def __init__(self, sampling: Sampling, seeds: list[int], rows: np.ndarray) -> None:
        super().__init__(**sampling.fields)
        sampler, self._counts = sampling.sampler(np.empty(self.n_rows, np.int32)), {}
        for seed in seeds:
            draw_sample(sampler, seed)
            self._counts[seed] = sampler.counts[rows]

    def counts(self, seed: int) -> np.ndarray:
        return self._counts[seed]


class ImputerFit:
    """One fit of an imputer. After `run`, `filled` is the table with its blanks filled.

    A row's own out-of-bag prediction would flatter a column, since the row's blanks were filled from the very value
    that is to be predicted. So errors come from test rows: copies of rows in which a known cell is hidden from the
    start. They go through all rounds below the table's rows, and only trees that left the row out predict that cell.
    """

    def __init__(self, schema: Schema, matrix: np.ndarray, random: np.random.RandomState, n_jobs: int | None) -> None:
        self.schema, self.random, self.n_jobs, self.n_rows = schema, random, n_jobs, len(matrix)
        self.plain_values, self.errors = np.full(schema.n_features, np.nan), np.full(schema.n_features, np.nan)
        self.forests: list[Any] = []
        self.n_rounds = 0
        order = np.argsort(np.isnan(matrix).sum(axis=0), kind="stable").tolist()
        varying = [column for j in order if (column := self._read_column(j, matrix[:, j].astype(np.float64)))]
        self._columns = varying if len(varying) > 1 else []  # One column alone has nothing to be predicted from.

        originals, self._test_rows = self._choose_test_rows()
        # `_matrix` holds the latest values of the table's rows and the test rows. Forests grow on `_inputs` and predict
        # from `_source`. In the first round these two have blanks, and after it both are `_matrix`.
        self._source = np.concatenate([matrix, matrix[originals]], dtype=np.float64)
        self._is_blank = np.isnan(self._source, order="F")
        for j, rows in self._test_rows.items():
            self._source[rows, j] = np.nan
        self._matrix = np.where(np.isnan(self._source), self.plain_values, self._source)
        self._inputs = self._with_more_blanks(self._source[: self.n_rows])

    @property
    def filled(self) -> np.ndarray:
        return self._matrix[: self.n_rows]

    @property
    def steps(self) -> FillingSteps:
        order = np.array([column.position for column in self._columns], np.intp)
        return FillingSteps(self.forests, order, self.plain_values)

    def run(self, n_trees: int, max_rounds: int, verbose: int) -> None:
        """Early rounds until both the numbers and the levels have settled, and then the last round.

        They have settled if a round changes them by less than half their error, or by at least half as much as the
        round before: what is left is then the randomness of the forests.
        """
        n_early_trees = min(max(n_trees // _EARLY_DIVISOR, _MIN_EARLY_TREES), n_trees)
        n_planned = min(_MIN_EARLY_ROUNDS, max_rounds - 1)
        with progress(verbose, len(self._columns) * (n_planned * n_early_trees + n_trees), "tree") as advance:
            previous = np.full(2, np.inf)
            while self._columns and self.n_rounds < max_rounds - 1:
                if self.n_rounds >= n_planned:
                    advance(0, len(self._columns) * n_early_trees)
                changes, errors = self._run_round(n_early_trees, advance)
                if self.n_rounds >= n_planned and ((changes <= errors / 2) | (changes >= previous / 2)).all():
                    break
                previous = changes
            self._run_round(n_trees, advance)
        self.steps.finish(self.filled, self._is_blank[: self.n_rows], self.n_jobs)

    def _read_column(self, j: int, values: np.ndarray) -> _ColumnToLearn | None:
        """Note the column's plain value and its error. The result is None if the column does not vary."""
        rows = np.flatnonzero(~np.isnan(values))
        if not len(rows):
            return None
        values, coverage = values[rows], 1.0
        if values.min() == values.max():
            self.plain_values[j], self.errors[j] = values[0], 0.0
            return None
        if holds_levels(self.schema, j):
            codes = values.astype(np.intp)
            counts = np.bincount(codes)
            commonest = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), MAX_FILLED_LEVELS)]
            classes, is_kept = np.sort(commonest), np.isin(codes, commonest)
            targets = Targets(np.searchsorted(classes, codes[is_kept]).astype(np.int32)[:, None], [classes])
            rows, coverage = rows[is_kept], float(is_kept.mean())
            self.plain_values[j], self.errors[j] = commonest[0], 1 - counts.max() / len(codes)
        else:
            try:
                check_target_scale(values[:, None])
            except ValueError as error:
                raise ValueError(f"{self.schema.describe(j)} cannot be the y of a forest: {error}") from None
            targets = Targets(values[:, None], None)
            self.plain_values[j], self.errors[j] = values.mean(), 1.0
        n_scored = min(max(len(rows) // _SCORED_DIVISOR, _MIN_SCORED_ROWS), _MAX_SCORED_ROWS)
        scored = np.sort(self.random.permutation(len(rows))[:n_scored])
        return _ColumnToLearn(j, rows, targets, values.var(), coverage, scored)

    def _with_more_blanks(self, matrix: np.ndarray) -> np.ndarray:
        """A copy in which no column is nearly whole, since new rows may have blanks anywhere."""
        matrix = matrix.copy()
        for column in self._columns:
            n_more = len(column.rows) - math.ceil((1 - _MIN_FIRST_BLANKS) * self.n_rows)
            if n_more > 0:
                matrix[self.random.permutation(column.rows)[:n_more], column.position] = np.nan
        return matrix

    def _choose_test_rows(self) -> tuple[np.ndarray, dict[int, np.ndarray]]:
        """The row that each test row copies, and by column the test rows that hide it.

        With more columns than a row has copies, a copy hides several. Which ones go together changes from row to row.
        """
        keys = []
        for number, column in enumerate(self._columns):
            rows = column.rows[column.scored]
            keys.append(rows * _COPIES_OF_A_ROW + (number + rows * (number // _COPIES_OF_A_ROW)) % _COPIES_OF_A_ROW)
        distinct = np.unique(np.concatenate([np.empty(0, np.intp), *keys]))
        pairs = zip(self._columns, keys, strict=True)
        test_rows = {column.position: self.n_rows + np.searchsorted(distinct, own) for column, own in pairs}
        return distinct // _COPIES_OF_A_ROW, test_rows

    def _run_round(self, n_trees: int, advance: Callable[..., None]) -> tuple[np.ndarray, np.ndarray]:
        """Fill every column. Returns the change and the expected error of the table's blanks, each as two sums.

        The first is of the numbers' squares, in units of their columns' variances, and the second counts levels.
        """
        changes, errors = np.zeros(2), np.zeros(2)
        for column in self._columns:
            j = column.position
            ensemble, before = self._grow(column, n_trees), self.filled[:, j].copy()
            if len(blanks := np.flatnonzero(self._is_blank[:, j])):
                self._matrix[blanks, j] = predict_cells(ensemble, self._source[blanks], self.n_jobs)
            self._fill_hidden_cells(column, ensemble)
            n_blanks, error = np.count_nonzero(blanks < self.n_rows), np.nan_to_num(self.errors[j])
            if column.has_classes:
                changes[1] += np.count_nonzero(self.filled[:, j] != before)
                errors[1] += n_blanks * error
            else:
                changes[0] += np.square(self.filled[:, j] - before).sum() / column.variance
                errors[0] += n_blanks * error * error
            advance(n_trees)
        self._source = self._inputs = self._matrix
        self.n_rounds += 1
        return changes, errors

    def _grow(self, column: _ColumnToLearn, n_trees: int) -> Ensemble:
        """Add a forest for this column. It is given all columns, but never draws this one."""
        n_rows = len(column.rows)
        shared: dict[str, Any] = {
            "max_features": math.isqrt(len(self._columns) - 1) + 1,  # the square root, rounded up
            "feature_weights": {column.position: 0},
            "n_jobs": self.n_jobs,
            "random_state": draw_seeds(self.random, 1)[0],
        }
        if column.has_classes:
            n_draws = max(n_rows // _DRAWS_DIVISOR_FOR_LEVELS, min(n_rows, _MIN_DRAWS))
            forest: Any = RandomForestClassifier(n_trees, max_samples=n_draws, voting="soft", **shared)
        else:
            forest = RandomForestRegressor(n_trees, min_samples_split=_MIN_SPLIT_FOR_NUMBERS, **shared)
        matrix = self._inputs[column.rows]
        data = ForestData(self.schema, matrix, column.targets, n_jobs=self.n_jobs, task=task_of(forest))
        origins = plan_forest(data, forest._forest_parameters(self.schema)).grow(forest._new_seeds([]))
        description = describe_fit(self.schema, column.targets.classes, 1)
        if self.forests and "feature_names_in_" in description:
            # A copy of the names in each forest would grow with the square of the columns.
            description["feature_names_in_"] = self.forests[0].feature_names_in_
        self.forests.append(forest._become_fitted(forest._fitted_attributes(description, [], origins)))
        return ensemble_of(forest)

    def _fill_hidden_cells(self, column: _ColumnToLearn, ensemble: Ensemble) -> None:
        """Predict the column in the test rows that hide it, and note the error."""
        j, rows = column.position, self._test_rows[column.position]
        (group,), seeds = ensemble.groups, [origin.seed for origin in ensemble.origins]
        sampling = _SampleOfSomeRows(group.origins[0].sampling, seeds, column.scored)
        group = replace(group, origins=tuple(replace(origin, sampling=sampling) for origin in group.origins))
        prediction = OutOfBag(Ensemble.of_group(group), self._source[rows], self.n_jobs).predict()
        is_scored = prediction.n_trees > 0
        predicted, true = prediction.predicted[is_scored], column.targets.values[column.scored[is_scored]]
        self._matrix[rows[is_scored], j] = ensemble.task.answers(predicted, ensemble.classes)
        if not is_scored.any():
            self.errors[j] = np.nan
        elif column.has_classes:
            self.errors[j] = 1 - column.coverage * np.mean(predicted == true)
        else:
            self.errors[j] = math.sqrt(np.square(predicted - true).mean() / column.variance)
