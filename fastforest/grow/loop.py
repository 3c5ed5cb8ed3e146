"""The one grower: a loop over pending nodes, with the table, kinds of split, criterion and order plugged in."""

from typing import Any, NamedTuple

from fastforest.grow.criteria.pieces import gain_of, pass_down, record_leaf, summarise
from fastforest.grow.frontier import FIELDS, defer, next_deferred
from fastforest.grow.partition import partition
from fastforest.grow.records import Bag, Limits, Split
from fastforest.grow.search import cuts  # noqa: F401 (it registers its pieces)
from fastforest.grow.search.block import Block
from fastforest.grow.splits.paths import Paths, adopt
from fastforest.grow.splits.pieces import begin_tree, end_tree, find_split, is_full, record_test
from fastforest.jit.decorators import helper, lean_kernel
from fastforest.jit.pointers import Pointer, ahead, bare, is_raised
from fastforest.tree.fields import Leaves, Tests


class Work(NamedTuple):
    """One thread's scratch space, which serves tree after tree."""

    bag: Bag  # two halves of `capacity` rows: a split moves a node's rows to the same place in the other half
    capacity: int
    keys: Pointer  # of the best split so far
    order: Pointer  # of the features
    stack: Pointer  # of pending nodes, `FIELDS` integers each
    paths: Paths
    block: Block
    random: Pointer


class Growth(NamedTuple):
    """A growing tree. Split s has the children 2s + 1 and 2s + 2; `child` holds the first, or ~leaf."""

    child: Pointer
    tests: Tests
    leaves: Leaves


class Parts(NamedTuple):
    """The classes of the first four choose the pieces that `grow` is compiled from."""

    table: Any
    kinds: Any
    criterion: Any
    frontier: Any
    work: Work
    tree: Growth


@helper
def _rows_from(bag: Bag, start: int) -> Bag:
    return Bag(ahead(bag.rows, start), ahead(bag.weights, start), ahead(bag.targets, start))


@helper
def _goes_missing_left(split: Split, weight: float) -> bool:
    if split.missing_key < 0:  # none was seen, so they follow the heavier child
        return 2 * split.cut.left_weight > weight
    return split.missing_key <= split.cut.key


@lean_kernel
def grow(parts: Parts, limits: Limits, n_rows: int) -> int:
    """Grow a tree on the first `n_rows` of the bag. Returns its splits, or -1 if cancelled or out of room."""
    table, kinds, criterion, frontier, work, tree = bare(parts)
    stack, tests, leaves = work.stack, tree.tests, tree.leaves
    top = _push(stack, 0, 0, 0, n_rows, 0, 0)
    n_splits = n_leaves = 0
    while True:
        if top == 0:
            top = next_deferred(frontier, stack)
        if is_raised(work.block.cancelled) | is_full(kinds):
            return -1
        if top == 0:
            end_tree(kinds, table, tests, n_splits)
            return n_splits
        top -= FIELDS
        number, start, n, depth, n_constant = stack[top], stack[top + 1], stack[top + 2], stack[top + 3], stack[top + 4]
        node = summarise(criterion, number, _rows_from(work.bag, start), n)
        if number == 0:
            begin_tree(kinds, table, node, work)

        may_split = (
            (depth < limits.max_depth) & (n >= limits.min_split_rows) & (node.weight >= 2 * limits.min_leaf_weight)
        )
        if may_split & (not node.is_pure):
            split = find_split(table, kinds, criterion, node, work, limits, n_constant)
            gain = max(gain_of(criterion, node, split.cut), 0.0)
            if (split.feature >= 0) & (gain >= limits.min_gain):
                other = start - work.capacity if start >= work.capacity else start + work.capacity
                n_left, below, above = partition(node.bag, _rows_from(work.bag, other), work.keys, n, split.cut.key)
                left = tree.child[number] = 2 * n_splits + 1
                tests.feature[n_splits] = split.feature
                tests.threshold[n_splits] = record_test(kinds, table, split, below, above, tests, n_splits)
                tests.missing_left[n_splits] = _goes_missing_left(split, node.weight)
                n_splits += 1
                pass_down(criterion, number, left, split.feature)
                adopt(work.paths, number, left >> 1)
                top = _push(stack, top, left + 1, other + n_left, n - n_left, depth + 1, split.n_constant)
                top = _push(stack, top, left, other, n_left, depth + 1, split.n_constant)
                top = defer(frontier, stack, top, gain)
                continue
        tree.child[number] = ~n_leaves
        leaves.n_samples[n_leaves], leaves.weight[n_leaves] = n, node.weight
        record_leaf(criterion, node, leaves, n_leaves)
        n_leaves += 1


@helper
def _push(stack: Pointer, top: int, number: int, start: int, n: int, depth: int, n_constant: int) -> int:
    stack[top], stack[top + 1], stack[top + 2], stack[top + 3], stack[top + 4] = number, start, n, depth, n_constant
    return top + FIELDS
