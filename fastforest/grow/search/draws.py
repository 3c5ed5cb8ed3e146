"""Draws a node's features without replacement, skipping those that its ancestors have retired.

A feature is retired below a node where it is constant, or where it has been used and may not be used again. What a node
draws depends only on its own random stream and on its ancestors, and so not on the order in which nodes grow.
A feature of weight 0 is retired from the start.
"""

import functools

import numpy as np

from fastforest.grow.search.weighted_draws import WeightedDraws
from fastforest.jit.decorators import frozen
from fastforest.jit.lane_memory import by_position, load, store
from fastforest.jit.lanes import LANES, ints, minimum, where
from fastforest.jit.pointers import Pointer, ahead
from fastforest.jit.random import next_bits, next_index
from fastforest.jit.records import Bytes, Int32s, Record, aligned_zeros

FEW_FEATURES = 4 * LANES
N_SHUFFLES = 256


@functools.cache
def _shuffles() -> np.ndarray:
    """For each count of up to `FEW_FEATURES`, `N_SHUFFLES` permutations of so many numbers, end to end."""
    random = np.random.RandomState(0)  # Unlike a Generator's, this stream is the same in every version of NumPy.
    each = [random.random((N_SHUFFLES, count)).argsort().ravel() for count in range(FEW_FEATURES + 1)]
    return frozen(np.concatenate([*each, np.zeros(LANES, int)]), np.uint8)


class FeatureDraws(Record):
    """`order` lists the retired features first. A node's draws shuffle the rest, and are undone when it is finished.

    Retiring a feature is a swap in `order`. A log keeps each swap with a link to the one before it on the same path, so
    that `order` can be brought to its state at any node.

    With few features left, a node takes a ready-made shuffle and rotates it by a random step, which is many times
    quicker. Each tree starts from a random `order`, so every sequence of draws is still equally likely.
    """

    n_features: int
    order: Int32s
    place_of: Int32s  # by feature: its index in `order`, which is up to date between two nodes
    n_retired: int
    # If so, features come from `weighted_draws`, which holds those that are neither retired nor drawn.
    is_weighted: bool
    weighted_draws: WeightedDraws
    first_order: Int32s  # what `order` is reset to for each tree
    shuffles: Bytes  # the ready-made permutations
    max_shuffled: int  # the largest number of remaining features for which `shuffles` are used
    shuffle_offset: int  # where this node's permutation starts in `shuffles`
    rotation: int  # the number of places by which this node rotates its permutation

    drawn: Int32s  # the features that this node has drawn, with `LANES` to spare
    drawn_from: Int32s  # the place in `order` that each came from
    n_drawn: int
    retiring: Int32s  # the features that this node's children will skip
    n_retiring: int

    log_places: Int32s  # by entry of the log: the place in `order` that a feature was retired from
    log_previous: Int32s  # by entry of the log: the entry before it on its path
    log_size: int
    n_logged: int
    last_retired: int  # the entry of the log that `order` stands at, or -1
    keeps_log: bool  # Depth first, a finished branch is never visited again, so its entries are written over.

    def __init__(self, n_features: int, weights: np.ndarray | None, is_best_first: bool) -> None:
        order = np.arange(n_features, dtype=np.int32)
        super().__init__(
            n_features=n_features,
            order=aligned_zeros(n_features + FEW_FEATURES, np.int32),
            first_order=order,
            shuffles=_shuffles(),
            max_shuffled=FEW_FEATURES * (n_features <= 2 * FEW_FEATURES),
            place_of=aligned_zeros(n_features, np.int32),
            drawn=aligned_zeros(n_features + 2 * LANES, np.int32),
            drawn_from=aligned_zeros(n_features, np.int32),
            retiring=aligned_zeros(n_features + 1, np.int32),
            last_retired=-1,
            keeps_log=is_best_first,
        )
        self.enlarge()
        if weights is not None:
            order[:] = np.argsort(weights > 0, kind="stable")
            self.n_retired = int(np.count_nonzero(weights == 0))
            if np.ptp(weights[weights > 0]):
                self.fill(is_weighted=True, weighted_draws=WeightedDraws(weights), max_shuffled=0)
        self.order[:n_features], self.place_of[order] = order, np.arange(n_features)

    def enlarge(self) -> None:
        """Increase the capacity of the log."""
        size = max(4 * self.log_size, 8 * self.n_features if self.keeps_log else self.n_features)
        places, previous = aligned_zeros(2 * size, np.int32).reshape(2, -1)
        if self.log_size:
            places[: self.log_size], previous[: self.log_size] = self.log_places, self.log_previous
        self.fill(log_size=size, log_places=places, log_previous=previous)

    def take_over(self, other: "FeatureDraws") -> None:
        """Copy the state of another thread's draws, between two nodes, so as to grow a part of its tree."""
        arrays = {name: getattr(other, name).copy() for name in ("order", "place_of", "log_places", "log_previous")}
        self.fill(**arrays, log_size=other.log_size, n_retired=other.n_retired, last_retired=other.last_retired)
        if self.is_weighted:
            self.weighted_draws.sums[:] = other.weighted_draws.sums

    def restart(self, random: Pointer) -> None:
        """Begin a new tree."""
        self.return_to(-1)
        self.n_logged, bits = 0, next_bits(random)
        for place in range(self.n_retired, self.n_features if self.max_shuffled else 0):
            self.order[place] = self.first_order[place]
            bits, step = next_index(bits, place - self.n_retired + 1)
            self._swap(place, place - step)

    def return_to(self, entry: int) -> bool:
        """Bring `order` to its state after an entry of the log. Returns whether one more node fits in the log."""
        if entry != self.last_retired:
            self._follow_log(entry)
        if not self.keeps_log:
            self.n_logged = entry + 1
        return self.n_logged + self.n_undrawn() <= self.log_size

    def _follow_log(self, entry: int) -> None:
        """Undo the retirements up to the common ancestor of the current entry and this one, and redo those below it."""
        n_ahead, target = 0, entry
        while self.last_retired != target:
            if self.last_retired > target:
                self.n_retired -= 1
                if self.is_weighted:
                    self.weighted_draws.put_back(self.order[self.n_retired])
                self._swap(self.n_retired, self.log_places[self.last_retired])
                self.last_retired = self.log_previous[self.last_retired]
            else:
                self.retiring[n_ahead] = self.log_places[target]
                n_ahead, target = n_ahead + 1, self.log_previous[target]
        for step in range(n_ahead):
            self._retire_from(self.retiring[n_ahead - 1 - step])
        self.last_retired = entry

    def n_undrawn(self) -> int:
        return self.n_features - self.n_retired - self.n_drawn

    def is_retired(self, feature: int) -> bool:
        return self.place_of[feature] < self.n_retired

    def draw(self, random: Pointer, count: int) -> None:
        """Append `count` features to `drawn`, which is at most `LANES`."""
        order, bits, first, n_left = self.order, next_bits(random), self.n_drawn, self.n_features - self.n_retired
        if n_left <= self.max_shuffled:
            if first == 0:
                bits, number = next_index(bits, N_SHUFFLES)
                self.shuffle_offset = (N_SHUFFLES // 2 * (n_left - 1) + number) * n_left
                self.rotation = next_index(bits, n_left)[1]
            places = ints(load(self.shuffles, self.shuffle_offset + first)) + self.rotation
            places = minimum(where(places >= n_left, places - n_left, places), n_left - 1)
            store(self.drawn, first, by_position(ahead(order, self.n_retired), places, n_left))
        elif self.is_weighted:
            for i in range(first, first + count):
                self.drawn[i] = self.weighted_draws.draw(random)
        else:
            for i in range(first, first + count):
                bits, step = next_index(bits, n_left - i)
                self.drawn_from[i] = place = self.n_retired + i + step
                self.drawn[i], order[place] = order[place], order[self.n_retired + i]
        self.n_drawn = first + count

    def retire(self, feature: int) -> None:
        """Note a feature that this node's children will skip."""
        self.retiring[self.n_retiring] = feature
        self.n_retiring += 1

    def put_back(self) -> None:
        """Undo this node's draws."""
        if self.is_weighted:
            for i in range(self.n_drawn):
                self.weighted_draws.put_back(self.drawn[i])
        elif self.n_features - self.n_retired > self.max_shuffled:
            for step in range(self.n_drawn):
                i = self.n_drawn - 1 - step
                self.order[self.drawn_from[i]] = self.drawn[i]
        self.n_drawn = 0

    def finish_node(self) -> None:
        """Undo this node's draws, and retire the features that it has noted."""
        self.put_back()
        for i in range(self.n_retiring):
            place, entry = self.place_of[self.retiring[i]], self.n_logged
            self.log_places[entry], self.log_previous[entry] = place, self.last_retired
            self._retire_from(place)
            self.last_retired, self.n_logged = entry, entry + 1
        self.n_retiring = 0

    def _retire_from(self, place: int) -> None:
        if self.is_weighted:
            self.weighted_draws.remove(self.order[place])
        self._swap(self.n_retired, place)
        self.n_retired += 1

    def _swap(self, first: int, second: int) -> None:
        order = self.order
        order[first], order[second] = order[second], order[first]
        self.place_of[order[first]], self.place_of[order[second]] = first, second
