"""Several threads on one tree. A thread that has no tree of its own takes pending nodes from one that has.

It takes those that would grow last. So each thread's part is one stretch of the depth-first order, and the parts, laid
end to end, are the tree that one thread grows. Nodes draw from their own random streams, so the bits are the same too.
"""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from fastforest.data.training import Training
from fastforest.grow.frontier import N_ROWS, NUMBER, START
from fastforest.grow.grower import Cancelled, Grower
from fastforest.grow.loop import LEAST_SHARED
from fastforest.grow.parts import Part, join_parts
from fastforest.grow.recipe import Recipe
from fastforest.grow.splits.levels import Levels
from fastforest.grow.workspace import GROWING, SeedQueue, Workspace
from fastforest.jit.records import aligned_zeros
from fastforest.tree.tree import Tree

_POLL_SECONDS = 0.02  # A waiting thread looks this often for a cancelled fit.


def can_share(training: Training, recipe: Recipe) -> bool:
    """Best first, each split depends on all the others, so such a tree stays with one thread."""
    return not recipe.max_leaves and training.n_rows >= 8 * LEAST_SHARED


@dataclass
class _Growth:
    """One tree, with its parts in their order."""

    seed: int
    parts: list[Part] = field(default_factory=lambda: [Part()])
    n_unfinished: int = 1


class Crew:
    """The threads of one fit. Each calls `work`, and `keep` gets every seed with its tree."""

    def __init__(self, seeds: Sequence[int], cancelled: np.ndarray, keep: Callable[[dict[int, Tree]], None]) -> None:
        self.seeds, self.n_unfinished, self.cancelled, self.keep = deque(seeds), len(seeds), cancelled, keep
        self.changed, self.help_waits = threading.Condition(), aligned_zeros(1, np.uint8)
        self.idle: list[Grower] = []
        self.tasks: dict[Grower, tuple[_Growth, Part]] = {}

    def work(self, grower: Grower) -> None:
        grower.work.help_waits = self.help_waits
        while task := self._next_task(grower):
            growth, part = task
            queue = SeedQueue([growth.seed] if part is growth.parts[0] else [])
            ((bundle, number),) = next(grower.run(queue, lambda: self._share(grower))).values()
            part.grown = bundle.compact(number)
            part.tree_orders = next((k.recorded.copy() for k in grower.work.splitter.kinds if type(k) is Levels), None)
            with self.changed:
                del self.tasks[grower]
                growth.n_unfinished -= 1
                is_last = growth.n_unfinished == 0
                self.n_unfinished -= is_last
                self.changed.notify_all()
            if is_last:
                self.keep({growth.seed: grower.finish(join_parts(growth.parts, grower.training.n_levels))})

    def _next_task(self, grower: Grower) -> tuple[_Growth, Part] | None:
        """A new tree, or else a part that another thread hands over; None once all trees are grown."""
        with self.changed:
            if self.seeds:
                growth = _Growth(self.seeds.popleft())
                self.tasks[grower] = growth, growth.parts[0]
            else:
                self.idle.append(grower)
                self.help_waits[0] = 1
            while grower not in self.tasks and self.n_unfinished:
                if self.cancelled[0]:
                    raise Cancelled
                self.changed.wait(_POLL_SECONDS)
            return self.tasks.get(grower)

    def _share(self, giver: Grower) -> None:
        """Give an idle thread about half of the pending rows."""
        rows = giver.work.frontier.pending()[:, N_ROWS].cumsum()
        smaller_shares = np.minimum(rows, rows[-1] - rows)
        with self.changed:
            if not self.idle or smaller_shares.max() < LEAST_SHARED // 2:
                return
            taker, (growth, part) = self.idle.pop(), self.tasks[giver]
            self.help_waits[0] = bool(self.idle)
        nodes = _hand_over(giver.work, taker.work, int(smaller_shares.argmax()) + 1)
        with self.changed:
            growth.parts.insert(growth.parts.index(part) + 1, following := part.give_away(nodes))
            growth.n_unfinished += 1
            self.tasks[taker] = growth, following
            self.changed.notify_all()


def _hand_over(giver: Workspace, taker: Workspace, count: int) -> list[int]:
    """Move the `count` nodes that would grow last, and return their numbers. The taker numbers them from 0."""
    pending = giver.frontier.pending().copy()
    nodes = pending[:count, NUMBER].tolist()
    for start, n_rows in pending[:count, [START, N_ROWS]].tolist():
        for name in ("rows", "weights", "targets"):
            getattr(taker, name)[start : start + n_rows] = getattr(giver, name)[start : start + n_rows]
    if giver.limits.is_constrained:
        taker.lower[:count], taker.upper[:count] = giver.lower[nodes], giver.upper[nodes]
    pending[:count, NUMBER] = range(count)
    for work, own in (taker, pending[:count]), (giver, pending[count:]):
        work.frontier.stack[: own.size], work.frontier.top = own.ravel(), own.size

    taker.limits.fill(min_leaf_weight=giver.limits.min_leaf_weight, min_gain=giver.limits.min_gain)
    taker.splitter.draws.take_over(giver.splitter.draws)
    for kind, other in zip(taker.splitter.kinds, giver.splitter.kinds, strict=True):
        kind.take_over(other)
    # As many splits stay unused, so that the numbers of their children are free for these nodes.
    taker.draft.fill(n_splits=count, n_leaves=0, n_positions=0, n_terms=0)
    taker.draft.threshold[:count], taker.stage = 0.0, GROWING
    return nodes
