"""A survival forest's curves: the mean over the trees of the Kaplan-Meier or Nelson-Aalen curve of a row's leaf."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastforest.data.memory import check_memory
from fastforest.data.schema import Matrix
from fastforest.data.survival import DAYS, read_times
from fastforest.grow.log_rank import fill_hazard_steps
from fastforest.jit.decorators import frozen, helper, kernel
from fastforest.jit.pointers import ahead, bare
from fastforest.jit.threads import map_threads, row_blocks
from fastforest.predict.ensemble import Ensemble
from fastforest.tree.batches import by_rows
from fastforest.tree.leaves.rows import LeafTargets

_BLOCK_ROWS = 1 << 11


class StepFunction:
    """A curve that is `y[i]` from the time `x[i]` until the next, as in scikit-survival. Call it with any times.

    Attributes
    ----------
    x, y : ndarray of shape (times,)
        The rising times, and the curve at each. It keeps its last value after them.
    before : float
        The value before the first time: 1 for survival and 0 for a hazard. With chosen `times`, it is NaN unless the
        curve is known not to have moved by then.
    is_hazard : bool
        Whether it is a cumulative hazard, and not a chance of survival.
    time_unit : "days" or None
        The `time_unit_` of the forest.

    Examples
    --------
    >>> from fastforest import RandomSurvivalForest
    >>> forest = RandomSurvivalForest(1, bootstrap=False).fit([[0]] * 2, [(True, 3), (False, 5)])
    >>> forest.predict_survival_function([[0]])[0]([2, 3, 9])
    array([1. , 0.5, 0.5])
    """

    a, b = 1.0, 0.0  # scikit-survival's curves are `a * y + b`, and programs for it read both.

    def __init__(self, x: np.ndarray, y: np.ndarray, before: float, is_hazard: bool, time_unit: str | None) -> None:
        self.x, self.y, self.before, self.is_hazard, self.time_unit = x, y, before, is_hazard, time_unit

    @property
    def domain(self) -> tuple[float, float]:
        """The times that the curve is based on."""
        return float(self.x[0]) if np.isnan(self.before) else 0.0, float(self.x[-1])

    def __call__(self, times: Any) -> Any:
        steps = np.searchsorted(self.x, read_query_times(times, self.time_unit), side="right") - 1
        values = np.where(steps < 0, self.before, self.y[steps])
        return values if np.ndim(times) else float(values[0])

    def __repr__(self) -> str:
        return f"StepFunction(x={self.x!r}, y={self.y!r})"


def read_query_times(times: Any, time_unit: str | None) -> np.ndarray:
    """One or more times at which to read curves, in the unit of the fit."""
    values, unit = read_times(times if np.ndim(times) else [times], "times")
    if unit == DAYS and time_unit != DAYS:
        raise ValueError("times holds durations, but the fit's times were numbers of an unknown unit. Pass numbers.")
    if not len(values):
        raise ValueError("times is empty.")
    return values


class _LeafJumps(NamedTuple):
    """One tree's leaves as jumps of their curves. A leaf's jumps take the place of its first entries."""

    counts: np.ndarray  # by node: the number of jumps, or -1 if no row has reached it yet
    columns: np.ndarray
    sizes: np.ndarray


def predict_curves(
    ensemble: Ensemble,
    kept: Sequence[LeafTargets],
    matrix: Matrix,
    times: np.ndarray,
    is_hazard: bool,
    n_jobs: int | None,
) -> np.ndarray:
    """The cumulative hazards or the chances of survival at some rising times, as (rows, times)."""
    subject, advice = f"Curves of {matrix.shape[0]:,} rows at {len(times):,} times", "Pass fewer rows, or some times=."
    check_memory(8 * matrix.shape[0] * len(times), subject, advice)
    matrix, curves = by_rows(matrix), np.zeros((matrix.shape[0], len(times)))
    # A jump shows first in the column of the first time that is not before it.
    scales = {id(each.values): each.values[0] for each in kept}
    columns = {key: frozen(np.searchsorted(times, values), np.int32) for key, values in scales.items()}
    most_entries = max(len(each.weight_fractions) for each in kept)

    def fill(rows: slice) -> None:
        block, scratch = curves[rows], (np.empty(most_entries, np.int32), np.empty(most_entries))
        for own, ends in zip(kept, ensemble.ends(matrix[rows], 1).T, strict=True):
            jumps = _LeafJumps(np.full(len(own.starts), -1, np.int32), *scratch)
            entries = map(frozen, (own.starts, own.ranks[0], own.weight_fractions))
            _add_jumps(*entries, columns[id(own.values)], frozen(ends), is_hazard, jumps, block)
        np.cumsum(block, axis=1, out=block)
        block /= len(kept)
        if not is_hazard:
            np.subtract(1, block, out=block).clip(0, None, out=block)

    map_threads(fill, row_blocks(len(curves), n_jobs, least=256, most=_BLOCK_ROWS), n_jobs)
    return curves


@kernel
def _add_jumps(
    starts: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray,
    column_of_code: np.ndarray,
    ends: np.ndarray,
    is_hazard: bool,
    jumps: _LeafJumps,
    out: np.ndarray,
) -> None:
    """Add to each row how far its leaf's hazard rises, or its survival falls, since the column before."""
    for row in range(len(ends)):
        node = ends[row]
        start, n = starts[node], starts[node + 1] - starts[node]
        columns, sizes = ahead(bare(jumps.columns), start), ahead(bare(jumps.sizes), start)
        if jumps.counts[node] < 0:
            own_codes = ahead(bare(codes), start)
            fill_hazard_steps(own_codes, ahead(bare(weights), start), n, sizes)
            for entry in range(n):
                columns[entry] = column_of_code[own_codes[entry]]
            jumps.counts[node] = _merge_steps(columns, sizes, n, out.shape[1], is_hazard)
        for jump in range(jumps.counts[node]):
            out[row, columns[jump]] += sizes[jump]


@helper
def _merge_steps(columns: Any, sizes: Any, n: int, n_columns: int, is_hazard: bool) -> int:
    """Turn a leaf's hazard steps into one jump for each column that has any, in place. Returns their number."""
    n_jumps, survival = 0, 1.0
    for entry in range(n):
        column, step = columns[entry], sizes[entry]
        if step > 0 and column < n_columns:
            size, survival = step if is_hazard else survival * step, survival * (1 - step)
            if n_jumps and columns[n_jumps - 1] == column:
                sizes[n_jumps - 1] += size
            else:
                columns[n_jumps], sizes[n_jumps], n_jumps = column, size, n_jumps + 1
    return n_jumps
