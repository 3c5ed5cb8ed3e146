"""What the grower asks of its table and of its kinds of split. The default bodies are for plain numeric cuts."""

from typing import Any, NamedTuple

import numpy as np

from fastforest.grow.records import Limits, Node, Split
from fastforest.jit.decorators import helper, piece
from fastforest.jit.lanes import Lanes
from fastforest.jit.pointers import Pointer, value_at
from fastforest.tree.fields import Tests


class NumericCuts(NamedTuple):
    """The best cut of a numeric column, and nothing else."""

    neighbours: Pointer  # the rows on either side of each cut


@piece
def find_split(table: Any, kinds: Any, criterion: Any, node: Node, work: Any, limits: Limits, n_constant: int) -> Split:
    """Draw features and return their best split. Its keys are left in `work.keys`."""
    raise NotImplementedError


@piece
def begin_tree(kinds: Any, table: Any, root: Node, work: Any) -> None:
    """Prepare what lasts for one tree."""


@piece
def rekey(kinds: Any, table: Any, node: Node, work: Any, features: Lanes, active: int, low: Lanes, high: Lanes) -> Any:
    """Replace the ranks in the active lanes by other keys, 0 still meaning missing. Returns the new `low` and `high`.

    This is how every kind of split comes down to a cut on integers.
    """
    return low, high


@piece
def learned_lanes(kinds: Any) -> int:
    """The bits of the lanes that `rekey` fills by itself, with feature -1, after the drawn features."""
    return 0


@piece
def keep_lane(kinds: Any, lane: int, feature: int) -> int:
    """Remember how the lane that is now the best was keyed. Returns the feature to record for it."""
    return feature


@piece
def record_test(kinds: Any, table: Any, split: Split, below_row: int, above_row: int, tests: Tests, test: int) -> float:
    """Write what else the best split needs to `tests`, and return its threshold, unless `end_tree` sets it."""
    kinds.neighbours[2 * test], kinds.neighbours[2 * test + 1] = below_row, above_row
    return 0.0


@piece
def end_tree(kinds: Any, table: Any, tests: Tests, n_tests: int) -> None:
    """Finish the tests."""


@end_tree.register(NumericCuts)
def _set_thresholds(kinds: NumericCuts, table: Any, tests: Tests, n_tests: int) -> None:
    """Each threshold takes two reads far into X. Made all at once, they wait for memory together."""
    for test in range(n_tests):
        below = value_at(table.matrix, kinds.neighbours[2 * test], tests.feature[test])
        above = value_at(table.matrix, kinds.neighbours[2 * test + 1], tests.feature[test])
        tests.threshold[test] = between(below, above, 0.5)


@piece
def is_full(kinds: Any) -> bool:
    """Has the room for `Tests` run out?"""
    return False


@helper
def between(below: float, above: float, share: float) -> float:
    """A threshold t that far along the way, with below <= t < above; infinite where all that is above is missing."""
    if above != above:
        return np.inf
    threshold = below * (1 - share) + above * share
    return threshold if below <= threshold < above else below
