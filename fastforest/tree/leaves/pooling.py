"""Sums the classes of a compact tree's leaves up to its splits, without a dense table of nodes by classes."""

from typing import NamedTuple

import numpy as np

from fastforest.jit.decorators import frozen, helper, kernel
from fastforest.tree.compact import CompactTree
from fastforest.tree.elementary import log2
from fastforest.tree.structure import subtree_order

_NO_NODES = np.empty(0, bool)


class ClassEntries(NamedTuple):
    """Runs of classes and their weights. Run i lies from `start[i]` to `start[i + 1]`."""

    start: np.ndarray
    column: np.ndarray
    value: np.ndarray


class Pooled(NamedTuple):
    """What `pool_classes` finds."""

    impurity: np.ndarray  # by node
    winner: np.ndarray  # by node: the class with the highest probability, and of equals the first
    runs: ClassEntries  # one for each wanted node, in depth-first order, with the winner first
    stack: ClassEntries  # The first run holds the classes of the root once the kernel is done.


def pool_classes(
    compact: CompactTree, weight: np.ndarray, n_classes: int, *, root: int = 0, is_wanted: np.ndarray = _NO_NODES
) -> Pooled:
    """Pool the classes of the leaves under each node from `root` down. No wanted node may lie under another."""
    child, leaves = frozen(compact.child), compact.leaves

    def new_entries() -> ClassEntries:
        size = len(leaves.column)
        return ClassEntries(np.empty(len(leaves.start), np.int32), np.empty(size, np.int32), np.empty(size))

    pooled = Pooled(
        impurity=np.empty(len(child)), winner=np.empty(len(child), np.int32), runs=new_entries(), stack=new_entries()
    )
    entries = ClassEntries(frozen(leaves.start), frozen(leaves.column), frozen(leaves.value))
    order, place = subtree_order(child, root), np.zeros(n_classes, np.int32)
    _pool_classes(child, order, entries, frozen(weight), compact.measure == "gini", frozen(is_wanted), place, pooled)
    return pooled


@helper
def _join_runs(stack: ClassEntries, run: int, place: np.ndarray) -> None:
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
def _copy_run(source: ClassEntries, run: int, target: ClassEntries, target_run: int) -> None:
    end = target.start[target_run]
    for entry in range(source.start[run], source.start[run + 1]):
        target.column[end], target.value[end] = source.column[entry], source.value[entry]
        end += 1
    target.start[target_run + 1] = end


@kernel
def _pool_classes(
    child: np.ndarray,
    order: np.ndarray,
    leaves: ClassEntries,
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
            probability = stack.value[entry] / weight[node]
            if probability > 0:
                impurity += probability * (1 - probability) if is_gini else -probability * log2(probability)
            if probability > highest or (probability == highest and stack.column[entry] < stack.column[best]):
                best, highest = np.int64(entry), probability
        pooled.impurity[node], pooled.winner[node] = max(impurity, 0.0), stack.column[best]
        if len(is_wanted) and is_wanted[node]:
            stack.column[first], stack.column[best] = stack.column[best], stack.column[first]
            stack.value[first], stack.value[best] = stack.value[best], stack.value[first]
            _copy_run(stack, n_runs - 1, pooled.runs, n_wanted)
            n_wanted += 1
