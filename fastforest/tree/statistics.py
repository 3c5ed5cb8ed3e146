"""The sizes, values and impurities of a compact tree's nodes, summed up from its leaves.

Only `node_values` makes a table of nodes by classes, since with thousands of classes that dwarfs the tree.
"""

from typing import NamedTuple

import numpy as np

from fastforest.jit.decorators import frozen, helper, lean_kernel
from fastforest.tree.compact import CLASS_MEASURES, Compact, leaf_nodes
from fastforest.tree.elementary import log2, x_log2_x
from fastforest.tree.structure import subtree_order

_FEW_CLASSES = 32  # Up to here a dense table is small, and it gives stored models their Gini impurities to the bit.
_NO_NODES = np.empty(0, bool)


class Entries(NamedTuple):
    """Runs of classes and their weights. Run i lies from `start[i]` to `start[i + 1]`."""

    start: np.ndarray
    column: np.ndarray
    value: np.ndarray


class Pooled(NamedTuple):
    """What `pool_classes` finds."""

    impurity: np.ndarray  # by node
    winner: np.ndarray  # by node: the class with the highest share, and of equals the first
    runs: Entries  # one for each wanted node, in depth-first order, with the winner first
    stack: Entries  # The first run holds the classes of the root once the kernel is done.


def node_sizes(compact: Compact) -> tuple[np.ndarray, np.ndarray]:
    """`n_samples` and `weight`, by node."""
    n_samples, weight = np.empty(len(compact.child), np.int64), np.empty(len(compact.child))
    leaves = compact.leaves
    _add_up_sizes(frozen(compact.child), frozen(leaves.n_samples), frozen(leaves.weight), n_samples, weight)
    return n_samples, weight


def node_moments(compact: Compact, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the variance of each node of a "squared_error" tree."""
    mean, variance, leaves = np.empty(len(weight)), np.empty(len(weight)), compact.leaves
    _pool_moments(frozen(compact.child), frozen(leaves.value), frozen(leaves.impurity), frozen(weight), mean, variance)
    return mean, variance


def node_values(compact: Compact, weight: np.ndarray, n_classes: int) -> np.ndarray:
    """`value`, of shape (nodes, outputs, classes or 1)."""
    if compact.measure == "stored":
        return compact.value
    if compact.measure == "squared_error":
        return node_moments(compact, weight)[0].reshape(-1, 1, 1)
    leaves, shares = compact.leaves, np.zeros((len(weight), n_classes))
    shares[np.repeat(leaf_nodes(compact.child), np.diff(leaves.start)), leaves.column] = leaves.value
    _add_up_rows(frozen(compact.child), shares)
    shares /= weight[:, None]
    return shares[:, None, :]


def node_impurities(compact: Compact, weight: np.ndarray, n_classes: int) -> np.ndarray:
    if compact.measure not in CLASS_MEASURES:
        return compact.impurity if compact.measure == "stored" else node_moments(compact, weight)[1]
    if n_classes > _FEW_CLASSES:
        return pool_classes(compact, weight, n_classes).impurity
    shares = node_values(compact, weight, n_classes)[:, 0]
    if compact.measure == "gini":
        return np.maximum(_sum_rows(shares * (1 - shares)), 0)
    return np.maximum(0.0 - x_log2_x(shares).sum(axis=1), 0)


def _sum_rows(terms: np.ndarray) -> np.ndarray:
    """The sum of each row, in one order on every processor: two columns at a time, and each whole eight backwards."""
    sums, n_whole = np.zeros((len(terms), 2)), terms.shape[1] // 8 * 8
    for column in range(0, terms.shape[1], 2):
        pair = terms[:, column ^ 6 if column < n_whole else column :][:, :2]
        sums[:, : pair.shape[1]] += pair
    return sums[:, 0] + sums[:, 1]


def class_shares(compact: Compact, weight: np.ndarray, n_classes: int, node: int) -> np.ndarray:
    """The class shares of one node, in a time that follows the size of its subtree."""
    start, column, value = pool_classes(compact, weight, n_classes, root=node).stack
    return np.bincount(column[: start[1]], value[: start[1]], n_classes) / weight[node]


def pool_classes(
    compact: Compact, weight: np.ndarray, n_classes: int, *, root: int = 0, is_wanted: np.ndarray = _NO_NODES
) -> Pooled:
    """Pool the classes of the leaves under each node from `root` down. No wanted node may lie under another."""
    child, leaves = frozen(compact.child), compact.leaves

    def room() -> Entries:
        size = len(leaves.column)
        return Entries(np.empty(len(leaves.start), np.int32), np.empty(size, np.int32), np.empty(size))

    pooled = Pooled(impurity=np.empty(len(child)), winner=np.empty(len(child), np.int32), runs=room(), stack=room())
    entries = Entries(frozen(leaves.start), frozen(leaves.column), frozen(leaves.value))
    order, place = subtree_order(child, root), np.zeros(n_classes, np.int32)
    _pool_classes(child, order, entries, frozen(weight), compact.measure == "gini", frozen(is_wanted), place, pooled)
    return pooled


@lean_kernel
def _add_up_sizes(
    child: np.ndarray, leaf_samples: np.ndarray, leaf_weight: np.ndarray, n_samples: np.ndarray, weight: np.ndarray
) -> None:
    for node in range(len(child) - 1, -1, -1):
        left = child[node]
        if left < 0:
            n_samples[node], weight[node] = leaf_samples[~left], leaf_weight[~left]
        else:
            n_samples[node], weight[node] = n_samples[left] + n_samples[left + 1], weight[left] + weight[left + 1]


@lean_kernel
def _add_up_rows(child: np.ndarray, rows: np.ndarray) -> None:
    """Make the row of every split the sum of its children's rows."""
    for node in range(len(child) - 1, -1, -1):
        for column in range(rows.shape[1] if child[node] >= 0 else 0):
            rows[node, column] = rows[child[node], column] + rows[child[node] + 1, column]


@lean_kernel
def _pool_moments(
    child: np.ndarray,
    leaf_mean: np.ndarray,
    leaf_variance: np.ndarray,
    weight: np.ndarray,
    mean: np.ndarray,
    variance: np.ndarray,
) -> None:
    for node in range(len(child) - 1, -1, -1):
        a, b = child[node], child[node] + 1
        if a < 0:
            mean[node], variance[node] = leaf_mean[~a], leaf_variance[~a]
        else:
            share_a, share_b, gap = weight[a] / weight[node], weight[b] / weight[node], mean[b] - mean[a]
            # Starting from the heavier child's mean loses the fewest digits.
            mean[node] = mean[a] + share_b * gap if share_b < share_a else mean[b] - share_a * gap
            variance[node] = share_a * variance[a] + share_b * variance[b] + share_a * gap * share_b * gap


@helper
def _join_runs(stack: Entries, run: int, place: np.ndarray) -> None:
    """Add the run after this one to it. `place` is scratch space, and needs no clearing."""
    first, middle = stack.start[run], stack.start[run + 1]
    for entry in range(first, middle):
        place[stack.column[entry]] = entry
    end = middle
    for entry in range(middle, stack.start[run + 2]):
        column, value = stack.column[entry], stack.value[entry]
        known = place[column]
        if first <= known < middle and stack.column[known] == column:
            stack.value[known] += value
        else:
            stack.column[end], stack.value[end] = column, value
            end += 1
    stack.start[run + 1] = end


@helper
def _copy_run(source: Entries, run: int, target: Entries, target_run: int) -> None:
    end = target.start[target_run]
    for entry in range(source.start[run], source.start[run + 1]):
        target.column[end], target.value[end] = source.column[entry], source.value[entry]
        end += 1
    target.start[target_run + 1] = end


@lean_kernel
def _pool_classes(
    child: np.ndarray,
    order: np.ndarray,
    leaves: Entries,
    weight: np.ndarray,
    is_gini: bool,
    is_wanted: np.ndarray,
    place: np.ndarray,
    pooled: Pooled,
) -> None:
    """A leaf pushes its run of classes on the stack, and a split joins the two runs on top."""
    stack, n_runs, n_wanted = pooled.stack, 0, 0
    stack.start[0] = pooled.runs.start[0] = 0
    for step in range(len(order) - 1, -1, -1):
        node = order[step]
        if child[node] < 0:
            _copy_run(leaves, np.int64(~child[node]), stack, n_runs)
            n_runs += 1
        else:
            n_runs -= 1
            _join_runs(stack, n_runs - 1, place)
        first = best = np.int64(stack.start[n_runs - 1])
        impurity, highest = 0.0, -1.0
        for entry in range(first, stack.start[n_runs]):
            share = stack.value[entry] / weight[node]
            if share > 0:
                impurity += share * (1 - share) if is_gini else -share * log2(share)
            if share > highest or (share == highest and stack.column[entry] < stack.column[best]):
                best, highest = np.int64(entry), share
        pooled.impurity[node], pooled.winner[node] = max(impurity, 0.0), stack.column[best]
        if len(is_wanted) and is_wanted[node]:
            stack.column[first], stack.column[best] = stack.column[best], stack.column[first]
            stack.value[first], stack.value[best] = stack.value[best], stack.value[first]
            _copy_run(stack, n_runs - 1, pooled.runs, n_wanted)
            n_wanted += 1
