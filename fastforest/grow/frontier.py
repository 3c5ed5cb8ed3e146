"""The order in which nodes grow: depth first, or best first under `max_leaf_nodes`."""

import numpy as np

from fastforest.jit.records import Floats, Int64s, Record

# A pending node is these integers. LAST_RETIRED says which features it skips: see `search.draws`.
NUMBER, START, N_ROWS, DEPTH, SEED, LAST_RETIRED, N_FIELDS = range(7)
DEEPEST = 2**31 - 2


class Frontier(Record):
    """A stack of pending nodes.

    Best first, each new split waits in a heap, and the stack is refilled with the children of the best one. Splits that
    still wait when the leaves run out get leaves for children, and the grower cuts them off again.
    """

    stack: Int64s
    top: int
    is_best_first: bool
    most_splits: int
    splits_left: int
    n_waiting: int
    heap: Int64s  # the waiting splits, with the highest gain first
    gains: Floats  # of each split; -1 once it has been taken
    children: Int64s  # two pending nodes for each split

    def __init__(self, n_leaves: int, max_leaves: int | None) -> None:
        n_splits = n_leaves if max_leaves else 0
        super().__init__(
            stack=np.empty(N_FIELDS * (n_leaves + 2), np.int64),
            is_best_first=bool(max_leaves),
            most_splits=(max_leaves or 1) - 1,
            heap=np.empty(n_splits, np.int64),
            gains=np.empty(n_splits),
            children=np.empty(2 * N_FIELDS * n_splits, np.int64),
        )

    def pending(self) -> np.ndarray:
        """The stack, with one row for each node. The last row grows first."""
        return self.stack[: self.top].reshape(-1, N_FIELDS)

    def push(self, number: int, start: int, n_rows: int, depth: int, seed: int, last_retired: int) -> None:
        stack, top = self.stack, self.top
        stack[top + NUMBER], stack[top + START], stack[top + N_ROWS] = number, start, n_rows
        stack[top + DEPTH], stack[top + SEED], stack[top + LAST_RETIRED] = depth, seed, last_retired
        self.top = top + N_FIELDS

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
            self.stack[DEPTH] = self.stack[N_FIELDS + DEPTH] = DEEPEST  # At this depth they become leaves.
        self.top = 2 * N_FIELDS
