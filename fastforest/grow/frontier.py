"""The order in which nodes grow: depth first, or best first under `max_leaf_nodes`."""

import numpy as np

from fastforest.jit.records import Floats, Int64s, Record

# A pending node is a row of these integers. START is its first position in the workspace's rows, SEED starts its
# random stream, and LAST_RETIRED says which features it skips: see `search.draws`.
NUMBER, START, N_ROWS, DEPTH, SEED, LAST_RETIRED, IS_SCREENED, N_FIELDS = range(8)
MAX_DEPTH = 2**31 - 2  # the depth limit of a tree that has none


class Frontier(Record):
    """The nodes that wait to be split, on a stack.

    In best-first growth, each new split waits in a heap, and the stack is refilled with the children of the best one.
    Splits that still wait when `max_leaf_nodes` is reached get leaves for children, and the grower prunes them again.
    """

    stack: Int64s
    top: int  # the number of integers on the stack
    is_best_first: bool
    max_splits: int  # the splits that `max_leaf_nodes` allows a tree
    splits_left: int  # how many of those the current tree has not yet used
    n_waiting: int  # the size of the heap
    heap: Int64s  # the waiting splits, with the highest gain first
    gains: Floats  # by split: its decrease of weight times impurity, or -1 once it has been accepted
    children: Int64s  # by split: its two children, as pending nodes

    def __init__(self, n_leaves: int, max_leaves: int | None) -> None:
        n_splits = n_leaves if max_leaves else 0
        super().__init__(
            stack=np.empty(N_FIELDS * (n_leaves + 2), np.int64),
            is_best_first=bool(max_leaves),
            max_splits=(max_leaves or 1) - 1,
            heap=np.empty(n_splits, np.int64),
            gains=np.empty(n_splits),
            children=np.empty(2 * N_FIELDS * n_splits, np.int64),
        )

    def pending(self) -> np.ndarray:
        """The stack, with one row for each node. The last row grows first."""
        return self.stack[: self.top].reshape(-1, N_FIELDS)

    def push(
        self, number: int, start: int, n_rows: int, depth: int, seed: int, last_retired: int, is_screened: bool
    ) -> None:
        stack, top = self.stack, self.top
        stack[top + NUMBER], stack[top + START], stack[top + N_ROWS] = number, start, n_rows
        stack[top + DEPTH], stack[top + SEED], stack[top + LAST_RETIRED] = depth, seed, last_retired
        stack[top + IS_SCREENED], self.top = is_screened, top + N_FIELDS

    def defer(self, split: int, gain: float) -> None:
        """Move a new split's children from the stack to the heap."""
        heap, gains, place = self.heap, self.gains, self.n_waiting
        self.n_waiting, self.top, gains[split] = place + 1, self.top - 2 * N_FIELDS, gain
        for field in range(2 * N_FIELDS):
            self.children[2 * N_FIELDS * split + field] = self.stack[self.top + field]
        while place and gains[heap[(place - 1) // 2]] < gain:
            heap[place], place = heap[(place - 1) // 2], (place - 1) // 2
        heap[place] = split

    def resume_best(self) -> None:
        """Put the children of the best waiting split on the empty stack."""
        heap, gains, place = self.heap, self.gains, 0
        self.n_waiting -= 1
        best, last = heap[0], heap[self.n_waiting]
        while 2 * place + 1 < self.n_waiting:
            child = 2 * place + 1
            if child + 1 < self.n_waiting and gains[heap[child + 1]] > gains[heap[child]]:
                child += 1
            if gains[heap[child]] <= gains[last]:
                break
            heap[place], place = heap[child], child
        heap[place] = last

        if self.splits_left > 0:
            self.splits_left, gains[best] = self.splits_left - 1, -1.0
        for field in range(2 * N_FIELDS):
            self.stack[field] = self.children[2 * N_FIELDS * best + field]
        if self.splits_left == 0:
            self.stack[DEPTH] = self.stack[N_FIELDS + DEPTH] = MAX_DEPTH  # At this depth they become leaves.
        self.top = 2 * N_FIELDS
