"""The first pass: it checks every row, and finds the schema, the classes and the class weights for all trees."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastforest.dask.partitions import PartitionData, Partitions
from fastforest.data.labels import read_labels
from fastforest.data.limits import MAX_CLASSES, check_limit, check_weight_ratio, check_weighted_targets
from fastforest.data.partitioned import Partition, learn_partition, unite_partitions
from fastforest.data.schema import Matrix, Schema, unite_schemas
from fastforest.data.targets import Targets, match_classes, split_outputs
from fastforest.data.tasks import Task
from fastforest.data.training import find_missing
from fastforest.data.weights import check_weights, class_weights, weight_range
from fastforest.exceptions import warn_at_caller
from fastforest.forest.fit import ForestData
from fastforest.models.base import note_missing, task_of
from fastforest.predict.ensemble import Ensemble


class Encoding(NamedTuple):
    """How any partition becomes what trees train on."""

    schema: Schema
    task: Task
    n_outputs: int
    classes: list[np.ndarray] | None = None
    class_factors: list[np.ndarray] | None = None  # the weight of each class of each output

    def targets(self, rows: PartitionData) -> np.ndarray:
        targets = self.task.read_like(rows.y, rows.X.shape[0], self.classes, self.n_outputs)
        if self.task.has_classes and targets.min() < 0:
            raise changed_error()
        return targets

    def data(self, matrix: Matrix, targets: np.ndarray) -> ForestData:
        return ForestData(self.schema, matrix, Targets(targets, self.classes), task=self.task)

    def weights(self, rows: PartitionData, targets: np.ndarray) -> np.ndarray | None:
        weights = _read_weights(rows)
        for output, factors in enumerate(self.class_factors or ()):
            weights = factors[targets[:, output]] * (1.0 if weights is None else weights)
        return weights


class PartitionSize(NamedTuple):
    """The number and the weight of one partition's rows."""

    n_rows: int = 0
    weight: float = 0.0
    n_weighted: int = 0  # rows whose weight is not zero
    min_weight: float = np.inf  # of those rows
    max_weight: float = 0.0

    @classmethod
    def of(cls, n_rows: int, weights: np.ndarray | None) -> "PartitionSize":
        if weights is None:
            return cls(n_rows, n_rows, n_rows, 1.0, 1.0)
        return cls(n_rows, float(weights.sum()), int(np.count_nonzero(weights)), *weight_range(weights))


class TableSummary(NamedTuple):
    encoding: Encoding
    sizes: list[PartitionSize]
    extremes: np.ndarray  # the lowest and the highest encoded target of each output, as two rows
    row_bytes: float  # of an encoded row, in the partition where that is most

    @property
    def n_rows(self) -> int:
        return sum(size.n_rows for size in self.sizes)


class _SummaryOptions(NamedTuple):
    owner: str
    task: Task
    categorical_features: Any
    schema: Schema | None  # of the trees that a warm start adds to


class _PartitionSummary(NamedTuple):
    """What the first pass finds in one partition that has rows."""

    columns: Partition
    size: PartitionSize
    row_bytes: float
    values: list[np.ndarray]  # of each output: its labels, or its lowest and highest number
    label_weights: list[np.ndarray]
    warnings: list[Warning]  # The client issues those of the largest partition, since nobody sees a worker's warnings.


def changed_error() -> ValueError:
    return ValueError(
        "The data changed between two passes over it. Each partition must compute to the same rows every time: seed "
        "what is random, and leave its files alone during the fit."
    )


def summarise_table(forest: Any, partitions: Partitions, earlier: Ensemble | None) -> TableSummary:
    """Learn the columns, classes and sizes of the table. A warm start must agree with the `earlier` trees."""
    known = earlier.schema if earlier else None
    options = _SummaryOptions(type(forest).__name__, task_of(forest), forest.categorical_features, known)
    by_partition = partitions.map("summary", _summarise_partition, options)
    parts = [part for part in by_partition if part is not None]
    if not parts:
        raise ValueError(f"X has no rows, while a minimum of 1 is required by {options.owner}.")
    outputs = list(zip(*(part.values for part in parts), strict=True))
    if earlier and len(outputs) != earlier.n_outputs:
        raise ValueError(f"With warm_start, y needs {earlier.n_outputs} outputs, like the earlier trees.")
    sizes = [PartitionSize() if part is None else part.size for part in by_partition]
    _check_total_weight(sizes, "sample_weight")

    for warning in max(parts, key=lambda part: part.size.n_rows).warnings:
        warn_at_caller(warning)

    if known is None:
        schema = unite_partitions([part.columns for part in parts], warn_at_caller)
    else:
        schema = unite_schemas([part.columns.schema for part in parts])
    encoding = Encoding(schema, options.task, len(outputs))
    if options.task.has_classes:
        classes = earlier.classes if earlier and earlier.classes else _unite_classes(outputs)
        totals = [_class_totals(parts, output, labels) for output, labels in enumerate(classes)]
        encoding = encoding._replace(classes=classes, class_factors=_class_factors(forest, classes, totals))
        extremes = np.array([[0, len(labels) - 1] for labels in classes], np.int32).T
    else:
        extremes = np.array([[np.min(values), np.max(values)] for values in outputs]).T
        check_weighted_targets(sum(size.weight for size in sizes), extremes)
    if encoding.class_factors is not None:
        sizes = partitions.map("weigh", _weigh, encoding)
        _check_total_weight(sizes, "class_weight")
    row_bytes = max(part.row_bytes for part in parts)
    if schema.from_text:  # The partitions measured such columns as float32 codes, but they will be float64.
        row_bytes = 8 * schema.n_features
    return TableSummary(encoding, sizes, extremes, row_bytes)


def _summarise_partition(rows: PartitionData, options: _SummaryOptions) -> _PartitionSummary | None:
    n_rows, owner = rows.X.shape[0], options.owner
    if not n_rows:
        return None
    warnings: list[Warning] = []
    if options.schema is None:
        columns, matrix = learn_partition(rows.X, options.categorical_features, owner, warnings.append)
    else:
        columns, matrix = Partition(options.schema, {}), options.schema.encode(rows.X, owner, warn=warnings.append)
    columns.schema.refuse_infinity(matrix)
    schema = note_missing(columns.schema, find_missing(matrix), is_new=options.schema is None)
    columns = columns._replace(schema=schema)
    weights = _read_weights(rows)
    if options.task.has_classes:
        outputs = [read_labels(column) for column in split_outputs(rows.y, n_rows, owner)]
        values, totals = [labels for labels, _ in outputs], [np.bincount(codes, weights) for _, codes in outputs]
    else:
        numbers = options.task.read(rows.y, n_rows, owner).values.T
        values, totals = [np.array([column.min(), column.max()]) for column in numbers], []
    return _PartitionSummary(
        columns, PartitionSize.of(n_rows, weights), _count_bytes(matrix) / n_rows, values, totals, warnings
    )


def _weigh(rows: PartitionData, encoding: Encoding) -> PartitionSize:
    n_rows = rows.X.shape[0]
    return PartitionSize.of(n_rows, encoding.weights(rows, encoding.targets(rows))) if n_rows else PartitionSize()


def _read_weights(rows: PartitionData) -> np.ndarray | None:
    if rows.sample_weight is None:
        return None
    weights = np.asanyarray(rows.sample_weight)
    if weights.ndim == 1 and weights.dtype.kind in "biuf" and not np.asarray(weights).any():
        return np.zeros(len(weights))  # A partition may weigh nothing, as long as the whole table does not.
    return check_weights(rows.sample_weight, len(weights))


def _check_total_weight(sizes: list[PartitionSize], subject: str) -> None:
    total = sum(size.weight for size in sizes)
    if not 0 < total < np.inf:
        raise ValueError(f"With this {subject} the rows weigh {total} in all, which must be finite and above zero.")
    check_weight_ratio(min(size.min_weight for size in sizes), max(size.max_weight for size in sizes), subject)


def _count_bytes(matrix: Matrix) -> int:
    return matrix.data.nbytes + matrix.indices.nbytes if sparse.issparse(matrix) else matrix.nbytes


def _unite_classes(outputs: list[tuple[np.ndarray, ...]]) -> list[np.ndarray]:
    classes = [read_labels(np.concatenate(_in_one_dtype(labels)))[0] for labels in outputs]
    check_limit(max(map(len, classes)), MAX_CLASSES, "y", "classes")
    return _in_one_dtype(classes)  # The predictions of all outputs go into one array.


def _in_one_dtype(arrays: Any) -> list[np.ndarray]:
    """The arrays in a common dtype, which is object where NumPy would turn numbers into text."""
    kinds = {array.dtype.kind for array in arrays}
    dtype = np.result_type(*{array.dtype for array in arrays}) if len(kinds) == 1 or kinds <= set("biuf") else object
    return [array.astype(dtype) for array in arrays]


def _class_totals(parts: list[_PartitionSummary], output: int, classes: np.ndarray) -> np.ndarray:
    totals = np.zeros(len(classes))
    for part in parts:
        labels = part.values[output]
        codes = match_classes(labels, classes, len(labels))
        if codes.min() < 0:
            raise ValueError("With warm_start, y cannot have classes that the earlier trees have never seen.")
        totals[codes] += part.label_weights[output]
    return totals


def _class_factors(forest: Any, classes: list[np.ndarray], totals: list[np.ndarray]) -> list[np.ndarray] | None:
    """Each class's weight, from a table that has one row for each class, as heavy as all the rows of that class."""
    rules = forest.class_weight
    if rules is None or forest._balances_each_sample():
        return None
    rules = ["balanced"] * len(classes) if isinstance(rules, str) else [rules] if isinstance(rules, Mapping) else rules
    if len(rules) != len(classes):
        raise ValueError(f"class_weight must be a list with a dict for each of the {len(classes)} outputs of y.")
    return [
        np.asarray(class_weights(rule, Targets(np.arange(len(labels))[:, None], [labels]), weights))
        for rule, labels, weights in zip(rules, classes, totals, strict=True)
    ]
