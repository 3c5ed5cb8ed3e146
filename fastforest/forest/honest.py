"""Out-of-bag rows whose figures hold for new rows, also on a table with copies, dates or very heavy rows.

A tree's own out-of-bag rows mislead if its sample holds their copies or their neighbours in time, or if they lack a
class. Drawing the samples in another way would change the model, so the figures then come from further trees. Each of
these holds out one fold of the rows, and draws from the other folds as the forest draws from all. The trees that
predict a row are thus a small forest of the same kind, which has seen nothing that gives the row away.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fastforest.data.frames.cells import DATETIME
from fastforest.forest.copies import find_copies
from fastforest.forest.coverage import hides_rows
from fastforest.forest.fit import Dependence, ForestData, ForestParameters, ForestPlan, plan_forest
from fastforest.forest.origins import Origin
from fastforest.forest.out_of_bag import OutOfBag
from fastforest.forest.sampling import Bagging, Sampling
from fastforest.forest.time_blocks import N_TEST_TREES, TimeBlocks, find_time_blocks

# With more folds, each row would have too few trees; with fewer, each tree would have too few rows. New folds for each
# tree would make the trees differ more than those of a forest on copies do, and so flatter it.
N_FOLDS = 4
_TWO_DAYS = 2 * 86_400e6  # in microseconds. A time zone can move a time of day into the next day.
_TEST_FEATURES = 32  # With all columns of a wide table, the trees that test its dates would cost more than the forest.


def find_dependence(data: ForestData, tree: Any) -> ForestData:
    """The same data, with its `dependence`. Of the unfitted `tree`, only the class and the splitter count.

    The forest's other parameters play no part, so that all the candidates of a search are judged alike.
    """
    if data.dependence is not None:
        return data
    if data.groups is not None:
        return data.with_dependence(Dependence())
    has_labels = data.task.has_classes and data.targets.values.shape[1] == 1
    copies = find_copies(data.matrix, data.targets.values[:, 0] if has_labels else None)
    return data.with_dependence(Dependence(copies, *_find_time_blocks(data, tree, copies) or ()))


def needs_further_trees(data: ForestData, sampling: Sampling) -> bool:
    """Whether the rows that this sampling leaves out would mislead, and there are other rows to grow trees on."""
    rows = _rows_with_weight(sampling)
    if len(rows) < 2 or data.units is not None and np.ptp(data.units[rows]) == 0:
        return False
    if sampling.groups is None and data.units is not None:
        return True
    log_chances = np.broadcast_to(sampling.log_chances_left_out(), sampling.n_rows)[rows]
    weights = None if data.sample_weight is None else data.sample_weight[rows]
    return hides_rows(log_chances, data.targets.values[rows] if data.task.has_classes else None, weights)


def grow_out_of_bag(plan: ForestPlan, seeds: Sequence[int], *, keep_targets: bool = False) -> OutOfBag:
    """One tree for each seed, for a caller that wants only their figures. The data is from `find_dependence`."""
    if needs_further_trees(plan.data, plan.sampling):
        return grow_further_trees([plan] * len(seeds), seeds, keep_targets=keep_targets)
    return OutOfBag(plan.ensemble(plan.grow(seeds, keep_targets=keep_targets)), plan.data.matrix, plan.data.n_jobs)


def grow_further_trees(plans: Sequence[ForestPlan], seeds: Sequence[int], *, keep_targets: bool = False) -> OutOfBag:
    """A tree for each plan and seed. They take turns at the folds, so that the first few already cover all rows."""
    first, origins = plans[0], dict[int, Origin]()
    folds = deal_folds(first.data, first.sampling, seeds[0])
    n_folds, batches = int(folds.max()) + 1, dict[tuple[ForestPlan, int], list[int]]()
    for number, plan in enumerate(plans):
        batches.setdefault((plan, number % n_folds), []).append(number)
    for (plan, fold), numbers in batches.items():
        held_out = _HeldOutFold(plan.sampling, first.data.units, folds == fold)
        grown = plan.without(folds == fold).grow([seeds[number] for number in numbers], keep_targets=keep_targets)
        origins |= {number: replace(origin, sampling=held_out) for number, origin in zip(numbers, grown, strict=True)}
    ensemble = first.ensemble([origins[number] for number in range(len(plans))])
    return OutOfBag(ensemble, first.data.matrix, first.data.n_jobs)


def describe_grouping(data: ForestData, has_further_trees: bool) -> dict[str, Any]:
    """The value of `oob_grouping_`."""
    copies, date_column, _ = data.dependence or Dependence()
    return {
        "copied_rows": 0 if copies is None else len(copies) - int(copies.max()) - 1,
        "date_column": None if date_column is None else data.schema.name(date_column),
        "n_groups": None if data.units is None else int(data.units.max()) + 1,
        "further_trees": has_further_trees,
    }


class _HeldOutFold(Sampling):
    """Tells `OutOfBag` that only one fold is left out, since the sample may give away the others that it lacks."""

    def __init__(self, sampling: Sampling, units: np.ndarray | None, is_held_out: np.ndarray) -> None:
        super().__init__(**sampling.fields)
        self.groups, self.is_held_out = units, is_held_out

    def counts(self, seed: int) -> np.ndarray:
        return (~self.is_held_out).astype(np.int32)


def _rows_with_weight(sampling: Sampling) -> np.ndarray:
    return np.arange(sampling.n_rows) if sampling.weights is None else np.flatnonzero(sampling.weights)


def deal_folds(data: ForestData, sampling: Sampling, seed: int, n_folds: int = N_FOLDS) -> np.ndarray:
    """Each row's fold. Units are dealt out by class and then by weight, so that every fold gets its part of each."""
    units, rows = np.arange(sampling.n_rows) if data.units is None else data.units, _rows_with_weight(sampling)
    dealt, firsts = np.unique(units[rows], return_index=True)
    if data.dependence is None or data.dependence.time_blocks is None:  # Blocks of time are dealt in their order.
        weights = np.bincount(units[rows], None if sampling.weights is None else sampling.weights[rows])[dealt]
        classes = data.targets.values[rows[firsts]].T if data.task.has_classes else ()
        # Weights within a factor of 2 count as equal, or else the seed would have nothing left to decide.
        magnitudes = np.frexp((weights / weights.max()).astype(np.float32))[1]
        dealt = dealt[np.lexsort((np.random.RandomState(seed).permutation(len(dealt)), magnitudes, *classes))]
    folds = np.zeros(units.max() + 1, np.int8)
    folds[dealt] = np.arange(len(dealt)) % n_folds
    return folds[units]


def _date_columns(data: ForestData) -> list[int]:
    """Times of day are encoded as dates of 1 January 1970. They come again in new rows, so they do not count."""
    kinds, categories = data.schema.kinds, data.schema.categories
    columns = (column for column, kind in enumerate(kinds) if kind == DATETIME and column not in categories)
    return [column for column in columns if (np.abs(data.matrix[:, column]) > _TWO_DAYS).any()]


def _find_time_blocks(data: ForestData, tree: Any, copies: np.ndarray | None) -> TimeBlocks | None:
    """Blocks of the date column that needs them most, with that column's position in the table."""
    if not (columns := _date_columns(data)):
        return None
    targets, test_tree = data.task.as_numbers(data.targets.values), type(tree)(splitter=tree.splitter)
    if data.targets.classes is not None:
        n_classes = max(map(len, data.targets.classes))
        targets = (targets[:, :, None] == np.arange(n_classes)).reshape(len(targets), -1).astype(np.float64)
        test_tree.max_features = "sqrt"
    else:
        n_features = data.schema.n_features
        test_tree.max_features = min(n_features, max(_TEST_FEATURES, math.isqrt(n_features)))
        data = data.with_residuals(targets)
    plan = plan_forest(data, ForestParameters(tree=test_tree, bagging=Bagging()))

    def predict_out_of_bag(groups: np.ndarray | None) -> np.ndarray:
        n_units = len(targets) if groups is None else int(groups.max()) + 1
        grouped = replace(plan, sampling=Sampling(len(targets), n_units, plan.sampling.weights, groups, None))
        return OutOfBag(grouped.ensemble(grouped.grow(range(N_TEST_TREES))), data.matrix, data.n_jobs).means()

    dates = data.matrix[:, columns].astype(np.float64)
    blocks = find_time_blocks(dates, targets, predict_out_of_bag, data.sample_weight, copies)
    return blocks and blocks._replace(column=columns[blocks.column])
