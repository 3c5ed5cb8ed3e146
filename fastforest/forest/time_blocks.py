"""Finds blocks of time whose rows give each other away, so that they must be left out together.

A forest that splits on a date learns each row's level from its neighbours in time, which a row of the future lacks. Its
out-of-bag errors are then too small, and may well look independent. So the test leaves rows out with their neighbours,
as block cross-validation does (Roberts et al. 2017), and asks whether the errors then grow and agree with each other.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

N_TEST_TREES = 16  # With so many trees, nearly every row is out of bag for some.
N_FORWARD_UNITS = 20  # The rows of `forward_splits` calibrate intervals only as surely as so many independent ones.
_MIN_ROWS, _MIN_DATES = 200, 6  # The test can tell nothing from fewer.
# The test's blocks are short, so that they hardly hide a smooth effect of a date, such as that of age.
_TEST_BLOCK_ROWS, _FEWEST_TEST_BLOCKS, _MOST_TEST_BLOCKS = 50, 10, 40
_N_IGNORED = 2  # One step in the target, as at the age of 65, or one outlier spoils this many blocks at most.
_LINE_ERROR = 12  # Leaving out one of k blocks of a straight line adds about this / k² of its variance to the errors.
_CLEAR_GROWTH, _DOUBT = 1.15, 4  # A growth below this factor must exceed that error so many times.
_MIN_GROWTH = 1.04  # Squared errors that grow by less than this factor count as unchanged.
_RUN_LENGTHS, _MIN_Z = (10, 50), 4  # The errors within runs of either length must agree, by so many standard errors.
_BLOCK_COUNTS = (20, 10, 5)
_TOLERANCE = 1.25  # The errors of a few trees on a few blocks differ by about this factor by chance.
_ORIGINS, _HORIZON = np.arange(2, 10) / 10, 0.25  # as fractions of the dated rows


class TimeBlocks(NamedTuple):
    """The column of `dates` that was cut, and each row's block as a code from 0, in the order of time."""

    column: int
    groups: np.ndarray


def find_time_blocks(
    dates: np.ndarray,
    targets: np.ndarray,
    predict_out_of_bag: Callable[[np.ndarray | None], np.ndarray],
    sample_weight: np.ndarray | None = None,
    copies: np.ndarray | None = None,
) -> TimeBlocks | None:
    """Blocks of time that are long enough for a row's neighbours to stop helping, or None if they never help.

    `dates` is (rows, date columns), with NaN for a missing date. `targets` is (rows, width): numbers, or a column of
    zeros and ones for each class. `copies` are the groups of equal rows, if there are any, and no block splits one.

    `predict_out_of_bag(groups)` grows `N_TEST_TREES` trees that draw these groups, and returns their out-of-bag means
    in the shape of `targets`, with NaN for a row that has none. It is called once, once more for each date column, and
    up to three times more if blocks are needed.
    """
    weights = np.ones(len(targets)) if sample_weight is None else sample_weight / sample_weight.max()
    units = np.arange(len(targets)) if copies is None else copies
    timelines = {column: _Timeline(dates[:, column], weights, units) for column in range(dates.shape[1])}
    timelines = {column: timeline for column, timeline in timelines.items() if timeline.is_testable()}
    if not timelines:
        return None
    deviations = targets - np.average(targets, axis=0, weights=weights)
    scales = np.ones(targets.shape[1])
    if ((targets != 0) & (targets != 1)).any():  # Each output of a regression counts alike, whatever its unit.
        mean_deviations = np.average(np.abs(deviations), axis=0, weights=weights)
        scales = np.where(mean_deviations > 0, mean_deviations, 1)

    def errors_with(groups: np.ndarray | None) -> np.ndarray:
        return (targets - predict_out_of_bag(groups)) / scales

    plain_errors, deviations = errors_with(copies), deviations / scales
    growths = {column: _test_growth(each, plain_errors, errors_with, deviations) for column, each in timelines.items()}
    column = max(growths, key=growths.__getitem__)
    if growths[column] < _MIN_GROWTH:
        return None
    return TimeBlocks(column, _choose_blocks(timelines[column], errors_with))


def forward_splits(dates: np.ndarray, has_weight: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For up to eight points in time: the rows before it, and those of the quarter of the table that follows it.

    Intervals for future rows need these. A block that is left out still has rows on both sides, and its trees disagree
    about it, whereas all trees give a future row the last level that they saw. Rows without a date are in neither part.
    """
    in_order = np.sort(dates[has_weight & ~np.isnan(dates)])
    firsts, lasts = (
        in_order[((_ORIGINS + ahead) * len(in_order)).astype(np.intp).clip(max=len(in_order) - 1)]
        for ahead in (0, _HORIZON)
    )
    for first, last in dict(zip(firsts, lasts, strict=True)).items():
        if first > in_order[0]:
            is_ahead = (dates >= first) & (dates <= last)
            yield np.flatnonzero(has_weight & (dates < first)), np.flatnonzero(has_weight & is_ahead)


class _Timeline:
    """One date column. Its `weights` are 0 for a row without a date."""

    def __init__(self, dates: np.ndarray, weights: np.ndarray, units: np.ndarray) -> None:
        self.dates, self.units, self.weights = dates, units, np.where(np.isnan(dates), 0, weights)
        self.in_order = np.sort(dates[self.weights > 0])

    def is_testable(self) -> bool:
        return len(self.in_order) >= _MIN_ROWS and self.cut_for_test().max() + 1 >= _MIN_DATES

    def cut_for_test(self) -> np.ndarray:
        return self.cut(min(max(len(self.in_order) // _TEST_BLOCK_ROWS, _FEWEST_TEST_BLOCKS), _MOST_TEST_BLOCKS))

    def cut(self, n_blocks: int) -> np.ndarray:
        """At most so many blocks of about equal size. Rows of one date stay together, and so do those of one unit."""
        first_dates = np.unique(self.in_order[np.arange(n_blocks) * len(self.in_order) // n_blocks])
        blocks = np.searchsorted(first_dates[1:], self.dates, side="right")
        # Rows without a date have no neighbours. They are dealt out evenly, so that every tree sees some of them.
        return np.where(np.isnan(self.dates), self.units % len(first_dates), blocks)


def _squared(errors: np.ndarray) -> np.ndarray:
    return np.square(errors).sum(axis=1)


def _variance_of_block_means(deviations: np.ndarray, groups: np.ndarray, weights: np.ndarray) -> float:
    sums = np.column_stack([np.bincount(groups, column * weights) for column in deviations.T])
    block_weights = np.bincount(groups, weights)
    return float((_squared(sums) / np.where(block_weights > 0, block_weights, 1)).sum() / weights.sum())


def _test_growth(
    timeline: _Timeline,
    plain_errors: np.ndarray,
    errors_with: Callable[[np.ndarray], np.ndarray],
    deviations: np.ndarray,
) -> float:
    """The factor by which short blocks raise the squared errors; 1 if chance or a smooth effect could explain it."""
    groups = timeline.cut_for_test()
    errors = errors_with(groups)
    weights = np.where(np.isnan(plain_errors[:, 0] + errors[:, 0]), 0, timeline.weights)
    errors = np.nan_to_num(errors)
    before, after = (np.bincount(groups, _squared(each) * weights) for each in (np.nan_to_num(plain_errors), errors))
    variance = _variance_of_block_means(deviations, groups, timeline.weights)
    # As many blocks are ignored at the other end, or else the growth would look smaller than it is.
    kept = np.argsort(after - before, kind="stable")[_N_IGNORED:-_N_IGNORED]
    weights = weights * np.isin(groups, kept)
    total_before, total_after = before[kept].sum(), after[kept].sum()
    line_error = _LINE_ERROR / max(len(before), _FEWEST_TEST_BLOCKS) ** 2 * variance * weights.sum()
    line_error *= 1 if total_after > _CLEAR_GROWTH * total_before else _DOUBT
    if total_after - total_before <= line_error or not _neighbours_agree(timeline, errors * weights[:, None]):
        return 1.0
    return float(total_after / total_before) if total_before else math.inf


def _neighbours_agree(timeline: _Timeline, errors: np.ndarray) -> bool:
    """Whether the products of the errors of rows near in time add up to more than random signs would give."""
    rows = np.unique(timeline.units, return_index=True)[1]  # Copies agree in any case, so only one of them counts.
    all_runs, errors = [timeline.cut(len(rows) // length + 1)[rows] for length in _RUN_LENGTHS], errors[rows]
    for runs, column in itertools.product(all_runs, errors.T):
        squares = column * column
        products = np.square(np.bincount(runs, column)).sum() - squares.sum()
        chance_variance = 2 * (np.square(np.bincount(runs, squares)).sum() - np.square(squares).sum())
        if products > _MIN_Z * math.sqrt(max(chance_variance, 0)):
            return True
    return False


def _choose_blocks(timeline: _Timeline, errors_with: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """The shortest blocks whose errors longer ones do not raise. A drift that never fades gets the longest."""
    by_count = {groups.max() + 1: groups for groups in map(timeline.cut, _BLOCK_COUNTS)}
    candidates = [groups for count, groups in by_count.items() if count >= _BLOCK_COUNTS[-1]]
    if len(candidates) < 2:
        return candidates[0] if candidates else timeline.cut_for_test()
    squares = np.array([_squared(errors_with(groups)) for groups in candidates])
    totals = np.nansum(squares * timeline.weights * ~np.isnan(squares).any(axis=0), axis=1)
    return candidates[np.argmax(totals * _TOLERANCE >= totals.max())]
