"""What the search asks of a kind of split."""

from typing import Self

from fastforest.grow.growing_tree import Draft
from fastforest.grow.node import Node, Split
from fastforest.grow.search.block import Block
from fastforest.jit.records import Record, virtual


class SplitKind(Record):
    """A way to turn a node's rows into integer keys, with one thread's scratch space."""

    learned_lanes: int  # the bits of the lanes that it fills by itself, in a last block whose features are -1

    def make_room(self, draft: Draft) -> None:
        """Give the draft its arrays for this kind, or larger ones with the same contents if it has run out."""

    def take_over(self, other: Self) -> None:
        """Copy what `begin_tree` prepared in another thread, so as to grow a part of that tree in an empty draft."""

    @virtual
    def begin_tree(self, root: Node, block: Block) -> None:
        """Prepare what lasts for one tree."""

    @virtual
    def rekey(self, node: Node, block: Block) -> int:  # type: ignore[empty-body]
        """Replace the keys of the active lanes that are its own, with 0 still meaning missing, and set their range.

        Returns how many of them should not count towards `max_features`.
        """

    @virtual
    def keep(self, lane: int, split: Split) -> None:
        """Remember how a lane was keyed, if by this kind, now that it holds the best split."""

    @virtual
    def record(self, split: Split, draft: Draft) -> None:
        """Write this kind's part of test `draft.n_splits`, and the threshold if the split is its own."""
