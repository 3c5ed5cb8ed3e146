"""The order in which nodes grow."""

from typing import Any, NamedTuple

from fastforest.jit.decorators import piece
from fastforest.jit.pointers import Pointer

FIELDS = 5  # of a pending node: number, start, rows, depth, constant features
_DEPTH, _CONSTANTS = 3, 4
DEEPEST = 2**31 - 2


class DepthFirst(NamedTuple):
    unused: int = 0


class BestFirst(NamedTuple):
    """Every split waits in a heap, and only the best so far lets its children grow.

    Splits that are still waiting at the end get leaves for children, and the caller cuts them off again.
    """

    counts: Pointer  # splits in the heap, splits that may still be taken, splits made
    gains: Pointer  # of each split; -1 once it is taken
    heap: Pointer  # of splits
    children: Pointer  # two pending nodes a split


@piece
def defer(frontier: Any, stack: Pointer, top: int, gain: float) -> int:
    """May take a new split's two children off the stack again. Returns the new top."""
    return top


@piece
def next_deferred(frontier: Any, stack: Pointer) -> int:
    """Refill the empty stack, if any node is left. Returns the new top."""
    return 0


@defer.register(BestFirst)
def _defer(frontier: BestFirst, stack: Pointer, top: int, gain: float) -> int:
    counts, gains, heap, children = frontier
    place, split = counts[0], counts[2]
    counts[0], counts[2], gains[split] = place + 1, split + 1, gain
    top -= 2 * FIELDS
    for field in range(2 * FIELDS):
        children[2 * FIELDS * split + field] = stack[top + field]
    while place and gains[heap[(place - 1) // 2]] < gain:
        heap[place], place = heap[(place - 1) // 2], (place - 1) // 2
    heap[place] = split
    return top


@next_deferred.register(BestFirst)
def _next_deferred(frontier: BestFirst, stack: Pointer) -> int:
    counts, gains, heap, children = frontier
    if counts[0] == 0:
        return 0
    counts[0] -= 1
    best, last, place = heap[0], heap[counts[0]], 0
    while 2 * place + 1 < counts[0]:
        child = 2 * place + 1
        if child + 1 < counts[0] and gains[heap[child + 1]] > gains[heap[child]]:
            child += 1
        if gains[heap[child]] <= gains[last]:
            break
        heap[place], place = heap[child], child
    heap[place] = last

    if counts[1] > 0:
        counts[1], gains[best] = counts[1] - 1, -1.0
    for field in range(2 * FIELDS):
        stack[field] = children[2 * FIELDS * best + field]
    for node in (0, FIELDS):
        stack[node + _CONSTANTS] = 0  # other branches have shuffled the features since
        if counts[1] == 0:
            stack[node + _DEPTH] = DEEPEST
    return 2 * FIELDS
