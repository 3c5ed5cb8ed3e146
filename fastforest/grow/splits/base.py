"""What the search asks of a kind of split."""

from typing import Self

from fastforest.grow.growing_tree import GrowingTree
from fastforest.grow.node import Node, Split
from fastforest.grow.search.block import FeatureBlock
from fastforest.jit.records import Record, virtual


class SplitKind(Record):
    """A way to turn a node's rows into integer keys, with one thread's scratch space."""

    learned_lanes: int  # the bits of the lanes that it fills by itself, in a last block whose features are -1

    def ensure_capacity(self, tree: GrowingTree) -> None:
        """Give the growing tree its arrays for this kind of split, or larger ones if it has filled them."""

    def take_over(self, other: Self) -> None:
        """Copy what `begin_tree` prepared in another thread, so as to grow a part of that thread's tree."""

    @virtual
    def begin_tree(self, root: Node, block: FeatureBlock) -> None:
        """Prepare what lasts for one tree."""

    @virtual
    def assign_keys(self, node: Node, block: FeatureBlock) -> int:  # type: ignore[empty-body]
        """Replace the keys of the active lanes that are its own, with 0 still meaning missing, and set their range.

        Returns how many of them should not count towards `max_features`.
        """

    @virtual
    def keep(self, lane: int, split: Split) -> None:
        """Remember how a lane was keyed, if by this kind, now that it holds the best split."""

    @virtual
    def record(self, split: Split, tree: GrowingTree) -> None:
        """Write this kind's part of test `tree.n_splits`, and the threshold if the split is its own."""
