"""Lets several threads grow one tree: an idle thread takes pending nodes from a busy one.

It takes the nodes that would grow last. So each thread's part is one contiguous range of the depth-first order, and the
parts, concatenated, are the tree that a single thread grows. Each node draws from its own random stream, so the bits
are the same too.
"""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from fastforest.data.training import TrainingSet
from fastforest.grow.frontier import N_ROWS, NUMBER, START
from fastforest.grow.grower import Cancelled, Grower
from fastforest.grow.loop import MIN_HANDOVER_ROWS
from fastforest.grow.parameters import GrowthParameters
from fastforest.grow.splits.categories import CategorySplits
from fastforest.grow.tree_parts import TreePart, join_parts
from fastforest.grow.workspace import GROWING, SeedQueue, Workspace
from fastforest.jit.records import aligned_zeros
from fastforest.tree.tree import Tree

_POLL_SECONDS = 0.02  # A waiting thread looks this often for a cancelled fit.


def can_grow_on_threads(training: TrainingSet, parameters: GrowthParameters) -> bool:
    """Whether several threads may grow one tree. They may not best first, where each split depends on all others.

    Nor may they under `cut_rules`, whose splitter keeps the state of the pending nodes to itself.
    """
    return not (parameters.max_leaves or parameters.cut_rules) and training.n_rows >= 8 * MIN_HANDOVER_ROWS


@dataclass
class _TreeInParts:
    """A tree that is being grown, with its parts in depth-first order."""

    seed: int
    parts: list[TreePart] = field(default_factory=lambda: [TreePart()])
    n_unfinished: int = 1


class NodeScheduler:
    """Assigns trees and pending nodes to the threads of one fit.

    Each thread calls `work`. `keep` is called with each finished tree, by seed, and `cancelled` is the fit's stop flag.
    """

    def __init__(self, seeds: Sequence[int], cancelled: np.ndarray, keep: Callable[[dict[int, Tree]], None]) -> None:
        self.seeds, self.n_unfinished, self.cancelled, self.keep = deque(seeds), len(seeds), cancelled, keep
        self.changed, self.has_idle_thread = threading.Condition(), aligned_zeros(1, np.uint8)
        self.idle: list[Grower] = []
        self.tasks: dict[Grower, tuple[_TreeInParts, TreePart]] = {}

    def work(self, grower: Grower) -> None:
        """Grow trees, and parts of other threads' trees, until all trees are finished."""
        grower.work.has_idle_thread = self.has_idle_thread
        while task := self._next_task(grower):
            whole, part = task
            queue = SeedQueue([whole.seed] if part is whole.parts[0] else [])
            ((bundle, number),) = next(grower.run(queue, lambda: self._hand_over_nodes(grower))).values()
            part.grown = bundle.compact(number)
            part.tree_orders = next(
                (k.recorded.copy() for k in grower.work.splitter.kinds if type(k) is CategorySplits), None
            )
            with self.changed:
                del self.tasks[grower]
                whole.n_unfinished -= 1
                is_last = whole.n_unfinished == 0
                self.n_unfinished -= is_last
                self.changed.notify_all()
            if is_last:
                self.keep({whole.seed: grower.finish(join_parts(whole.parts, grower.training.n_levels))})

    def _next_task(self, grower: Grower) -> tuple[_TreeInParts, TreePart] | None:
        """A new tree, or else a part that another thread hands over; None once all trees are grown."""
        with self.changed:
            if self.seeds:
                whole = _TreeInParts(self.seeds.popleft())
                self.tasks[grower] = whole, whole.parts[0]
            else:
                self.idle.append(grower)
                self.has_idle_thread[0] = 1
            while grower not in self.tasks and self.n_unfinished:
                if self.cancelled[0]:
                    raise Cancelled
                self.changed.wait(_POLL_SECONDS)
            return self.tasks.get(grower)

    def _hand_over_nodes(self, donor: Grower) -> None:
        """Hand about half of the rows of this thread's pending nodes to an idle thread, if there is one."""
        rows = donor.work.frontier.pending()[:, N_ROWS].cumsum()
        smaller_sides = np.minimum(rows, rows[-1] - rows)
        with self.changed:
            if not self.idle or smaller_sides.max() < MIN_HANDOVER_ROWS // 2:
                return
            receiver, (whole, part) = self.idle.pop(), self.tasks[donor]
            self.has_idle_thread[0] = bool(self.idle)
        nodes = _hand_over(donor.work, receiver.work, int(smaller_sides.argmax()) + 1)
        with self.changed:
            whole.parts.insert(whole.parts.index(part) + 1, following := part.hand_over(nodes))
            whole.n_unfinished += 1
            self.tasks[receiver] = whole, following
            self.changed.notify_all()


def _hand_over(donor: Workspace, receiver: Workspace, count: int) -> list[int]:
    """Move the `count` nodes that would grow last, and return their numbers. The receiver numbers them from 0."""
    pending = donor.frontier.pending().copy()
    nodes = pending[:count, NUMBER].tolist()
    for start, n_rows in pending[:count, [START, N_ROWS]].tolist():
        for name in ("rows", "weights", "targets"):
            getattr(receiver, name)[start : start + n_rows] = getattr(donor, name)[start : start + n_rows]
    if donor.limits.is_constrained:
        receiver.lower[:count], receiver.upper[:count] = donor.lower[nodes], donor.upper[nodes]
    pending[:count, NUMBER] = range(count)
    for work, own in (receiver, pending[:count]), (donor, pending[count:]):
        work.frontier.stack[: own.size], work.frontier.top = own.ravel(), own.size

    for name in ("min_leaf_weight", "min_gain", "weight_bits"):
        setattr(receiver.limits, name, getattr(donor.limits, name))
    receiver.splitter.take_over(donor.splitter)
    # The part starts with placeholder splits, so that the numbers of their children are free for these nodes.
    receiver.tree.fill(n_splits=count, n_leaves=0, n_positions=0, n_terms=0)
    receiver.tree.threshold[:count], receiver.stage = 0.0, GROWING
    return nodes
