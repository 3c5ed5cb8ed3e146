"""Every other criterion, several outputs and monotonic constraints, by the plain method: sort a column and scan it."""

from typing import NamedTuple

import numpy as np

from fastforest.grow.criteria.medians import Medians, add_absolute_costs, new_medians, rank_targets
from fastforest.grow.criteria.pieces import gain_of, pass_down, search_lanes, summarise
from fastforest.grow.records import ROUNDING, Bag, Cut, Limits, Node
from fastforest.grow.search.block import Block
from fastforest.grow.search.sorting import Column, sort_column
from fastforest.jit.decorators import helper
from fastforest.jit.lanes import LANES, Lanes, pick
from fastforest.jit.pointers import Pointer, is_raised

MEASURES = ("gini", "entropy", "gain_ratio", "misclassification", "squared_error", "poisson", "absolute_error")
GINI, ENTROPY, GAIN_RATIO, MISCLASSIFICATION, SQUARED_ERROR, POISSON, ABSOLUTE_ERROR = range(len(MEASURES))
ZEROS = -1  # the position of the one entry that stands for all the zeros of a sparse column


class Bounds(NamedTuple):
    """What monotonic constraints allow each node to predict: the number, or the share of the second class."""

    signs: Pointer  # of each feature
    lower: Pointer
    upper: Pointer
    middle: Pointer  # between the children of the best cut so far


class General(NamedTuple):
    """An output has `width` sums: its classes' weights, or its weighted targets and the count of positive ones."""

    measure: int
    n_outputs: int
    width: int
    targets: Pointer  # of all rows of the table, output by output
    centres: Pointer  # of each output, subtracted from its targets so that a shift of them changes nothing
    totals: Pointer
    left: Pointer
    right: Pointer
    value: Pointer  # of every node
    impurity: Pointer
    bounds: Bounds
    medians: Medians


def new_general(
    measure: str, targets: np.ndarray, n_classes: int, signs: np.ndarray, n_rows: int, n_nodes: int
) -> General:
    """`n_classes` is 0 for regression."""
    n_outputs, width = targets.shape[1], max(n_classes, 2)
    bounds = Bounds(signs, np.empty(n_nodes), np.empty(n_nodes), np.zeros(1))
    bounds.lower[0], bounds.upper[0] = -np.inf, np.inf
    return General(
        MEASURES.index(measure),
        n_outputs,
        width,
        targets.reshape(-1),
        np.zeros(n_outputs),
        np.zeros(n_outputs * width),
        np.zeros(n_outputs * width),
        np.zeros(n_outputs * width),
        np.empty(n_nodes * n_outputs * (width if n_classes else 1)),
        np.empty(n_nodes),
        bounds,
        new_medians(n_rows if measure == "absolute_error" else 0, n_outputs),
    )


@helper
def _add_row(criterion: General, row: int, weight: float, sums: Pointer) -> None:
    for output in range(criterion.n_outputs):
        target, at = criterion.targets[row * criterion.n_outputs + output], output * criterion.width
        if criterion.measure < SQUARED_ERROR:
            sums[at + int(target)] += weight
        else:
            sums[at] += weight * (target - criterion.centres[output])
            sums[at + 1] += target > 0


@helper
def _x_log_x(x: float) -> float:
    return x * np.log2(x) if x > 0 else 0.0


@helper
def _deviance(excess: float) -> float:
    """Half the Poisson deviance of 1 + excess from 1; by its series where the logarithm would cancel."""
    if abs(excess) < 1e-4:
        return excess * excess * (1 / 2 - excess * (1 / 6 - excess / 12))
    return (1 + excess) * np.log1p(excess) - excess


@helper
def _poisson_centre(criterion: General, bag: Bag, n: int, output: int) -> float:
    """The lowest target, if all lie so close to it that their differences could be lost; else 0."""
    lowest, highest = np.inf, 0.0
    for i in range(n):
        target = criterion.targets[bag.rows[i] * criterion.n_outputs + output]
        lowest, highest = min(lowest, target), max(highest, target)
    return lowest if 2 * lowest > highest else 0.0


@helper
def _cost(criterion: General, sums: Pointer, weight: float) -> float:
    """Weight times impurity, averaged over the outputs; for regression, less a part that no split changes."""
    measure, width, cost = criterion.measure, criterion.width, 0.0
    for output in range(criterion.n_outputs):
        at = output * width
        if measure == SQUARED_ERROR:
            cost -= sums[at] * (sums[at] / weight)
        elif measure == POISSON:
            if sums[at + 1] == 0 < criterion.totals[at + 1]:  # a side would predict 0
                return np.inf
            centre = criterion.centres[output]
            if centre > 0:
                cost -= weight * centre * _deviance(sums[at] / weight / centre)
            elif sums[at] > 0:
                cost -= sums[at] * np.log(sums[at] / weight)
        elif measure == GINI:
            for i in range(at, at + width):
                cost += sums[i] * (1 - sums[i] / weight)
        elif measure == MISCLASSIFICATION:
            heaviest = 0.0
            for i in range(at, at + width):
                heaviest = max(heaviest, sums[i])
            cost += weight - heaviest
        else:
            for i in range(at, at + width):
                cost -= weight * _x_log_x(sums[i] / weight)
    return cost / criterion.n_outputs


@helper
def _summarise_number(criterion: General, bag: Bag, n: int, weight: float, output: int) -> tuple[float, float]:
    """One output's prediction, and weight times its impurity."""
    targets, n_outputs = criterion.targets, criterion.n_outputs
    if criterion.measure == ABSOLUTE_ERROR:
        for i in range(n):
            criterion.medians.column.values[i] = targets[bag.rows[i] * n_outputs + output]
        return rank_targets(criterion.medians, bag.weights, n, weight, output)
    centre, total = criterion.centres[output], criterion.totals[output * criterion.width]
    mean, cost = centre + total / weight, 0.0
    for i in range(n):
        target = targets[bag.rows[i] * n_outputs + output]
        if criterion.measure == SQUARED_ERROR:
            cost += bag.weights[i] * (target - centre - total / weight) ** 2
        elif centre > 0:
            cost += bag.weights[i] * mean * _deviance((target - centre - total / weight) / mean)
        elif target > 0:
            cost += bag.weights[i] * target * np.log(target / mean)
    return mean, max(cost, 0.0)


@summarise.register(General)
def _summarise(criterion: General, number: int, bag: Bag, n: int) -> Node:
    targets, n_outputs, width, totals = criterion.targets, criterion.n_outputs, criterion.width, criterion.totals
    for i in range(n_outputs * width):
        totals[i] = 0.0
    first = bag.rows[0] * n_outputs
    for output in range(n_outputs if criterion.measure == SQUARED_ERROR else 0):
        criterion.centres[output] = targets[first + output]
    for output in range(n_outputs if criterion.measure == POISSON else 0):
        criterion.centres[output] = _poisson_centre(criterion, bag, n, output)
    weight, is_pure = 0.0, True
    for i in range(n):
        weight += bag.weights[i]
        _add_row(criterion, bag.rows[i], bag.weights[i], totals)
        for output in range(n_outputs):
            is_pure &= targets[bag.rows[i] * n_outputs + output] == targets[first + output]

    value, lower, upper = criterion.value, criterion.bounds.lower[number], criterion.bounds.upper[number]
    if criterion.measure < SQUARED_ERROR:
        cost, at = _cost(criterion, totals, weight), number * n_outputs * width
        for i in range(n_outputs * width):
            value[at + i] = totals[i] / weight
        if not lower <= value[at + 1] <= upper:
            value[at + 1] = min(max(value[at + 1], lower), upper)
            value[at] = 1 - value[at + 1]
    else:
        cost = 0.0
        for output in range(n_outputs):
            prediction, output_cost = _summarise_number(criterion, bag, n, weight, output)
            value[number * n_outputs + output] = min(
                max(targets[first + output] if is_pure else prediction, lower), upper
            )
            cost += output_cost / n_outputs
    criterion.impurity[number] = 0.0 if is_pure else max(cost / weight, 0.0)
    base = cost if criterion.measure == ABSOLUTE_ERROR else _cost(criterion, totals, weight)
    return Node(number, bag, n, weight, is_pure, bag.rows, totals, totals, 0, 0, base, 1.0, 0.0)


@helper
def _split_entropy(left_weight: float, weight: float) -> float:
    return -weight * (_x_log_x(left_weight / weight) + _x_log_x(1 - left_weight / weight))


@gain_of.register(General)
def _gain_of(criterion: General, node: Node, cut: Cut) -> float:
    return cut.score * _split_entropy(cut.left_weight, node.weight) if criterion.measure == GAIN_RATIO else cut.score


@pass_down.register(General)
def _pass_down(criterion: General, number: int, left: int, feature: int) -> None:
    signs, lower, upper, middle = criterion.bounds
    for child in (left, left + 1):
        lower[child], upper[child] = lower[number], upper[number]
    if signs[feature]:
        smaller, larger = (left, left + 1) if signs[feature] > 0 else (left + 1, left)
        upper[smaller] = lower[larger] = min(max(middle[0], lower[number]), upper[number])


@helper
def _prediction(criterion: General, sums: Pointer, weight: float) -> float:
    return sums[1] / weight if criterion.measure < SQUARED_ERROR else criterion.centres[0] + sums[0] / weight


@helper
def scan_column(
    criterion: General,
    node: Node,
    column: Column,
    count: int,
    feature: int,
    limits: Limits,
    best_score: float,
    least: float,
) -> tuple[float, int, float]:
    """Sort a column of the node's rows, and find a cut that beats `best_score` and follows a value of `least` or more.

    Returns the score, the entry that the cut follows (-1 if there is none) and the left weight.
    """
    sort_column(column, count)
    values, positions = column
    rows, weights, left, right = node.bag.rows, node.bag.weights, criterion.left, criterion.right
    medians, n_sums = criterion.medians, criterion.n_outputs * criterion.width
    sign = criterion.bounds.signs[feature] if feature >= 0 else 0
    lower, upper = criterion.bounds.lower[node.number], criterion.bounds.upper[node.number]
    if criterion.measure == ABSOLUTE_ERROR:
        add_absolute_costs(medians, positions, weights, count, criterion.n_outputs, sign != 0)
    for j in range(n_sums):
        left[j] = 0.0

    best_entry, best_weight, left_weight, left_rows = -1, 0.0, 0.0, 0
    for i in range(count - 1):
        if positions[i] == ZEROS:  # the left side is now all but the entries still to come
            left_rows, left_weight = node.n - (count - 1 - i), node.weight
            for j in range(n_sums):
                right[j] = 0.0
            for later in range(i + 1, count):
                left_weight -= weights[positions[later]]
                _add_row(criterion, rows[positions[later]], weights[positions[later]], right)
            for j in range(n_sums):
                left[j] = criterion.totals[j] - right[j]
            left_weight = max(left_weight, node.weight * ROUNDING)
        else:
            left_rows, left_weight = left_rows + 1, left_weight + weights[positions[i]]
            _add_row(criterion, rows[positions[i]], weights[positions[i]], left)
        right_weight = max(node.weight - left_weight, node.weight * ROUNDING)
        too_small = min(left_rows, node.n - left_rows) < limits.min_leaf_rows
        too_small |= values[i] < least
        if (values[i] == values[i + 1]) | too_small | (min(left_weight, right_weight) < limits.min_leaf_weight):
            continue

        if criterion.measure == ABSOLUTE_ERROR:
            score, on_left, on_right = node.base - medians.costs[i], medians.left[i], medians.right[i]
        else:
            for j in range(n_sums):
                right[j] = criterion.totals[j] - left[j]
            score = node.base - _cost(criterion, left, left_weight) - _cost(criterion, right, right_weight)
            on_left, on_right = _prediction(criterion, left, left_weight), _prediction(criterion, right, right_weight)
        if criterion.measure == GAIN_RATIO:
            score /= max(_split_entropy(left_weight, node.weight), node.weight * ROUNDING)
        is_ordered = (
            (sign * (on_right - on_left) >= 0) & (lower <= min(on_left, on_right)) & (max(on_left, on_right) <= upper)
        )
        if (score > best_score) & (is_ordered | (sign == 0)):
            best_score, best_entry, best_weight = score, i, left_weight
            criterion.bounds.middle[0] = on_left / 2 + on_right / 2
    return best_score, best_entry, best_weight


@search_lanes.register(General)
def _search_lanes(
    criterion: General,
    node: Node,
    block: Block,
    features: Lanes,
    active: int,
    low: Lanes,
    high: Lanes,
    limits: Limits,
    best: Cut,
) -> Cut:
    values, positions = block.column
    for lane in range(LANES):
        if active >> lane & 1 and not is_raised(block.cancelled):
            for i in range(node.n):
                values[i], positions[i] = block.keys[i * LANES + lane], i
            score, entry, left_weight = scan_column(
                criterion, node, block.column, node.n, pick(features, lane), limits, best.score, 1.0
            )
            if entry >= 0:
                best = Cut(score, lane, int(values[entry]), left_weight)
    return best
