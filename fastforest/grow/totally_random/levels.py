"""Each tree gives every level a position on a line, which it then cuts as it would a number.

A position is the level's rarity plus a random step. So levels of about the same count come in another order in each
tree, and a rare level lies far from the common ones, where a cut soon isolates it. Rarities come from the whole table,
since a sample of 256 rows cannot tell a level of one row from one of a thousand in a million. A level that the fit
never saw is as rare as one of a single row: unusual where such levels are few, and ordinary where they are many.
"""

import numpy as np

from fastforest.grow.growing_tree import GrowingTree
from fastforest.grow.node import Node, Split
from fastforest.grow.search.block import FeatureBlock
from fastforest.grow.splits.base import SplitKind
from fastforest.jit.pointers import Pointer
from fastforest.jit.random import branch_seed
from fastforest.jit.records import Int32s, Int64s, aligned_zeros
from fastforest.tree.fields import Per

RARITY_PER_HALVING = 256  # A level with half the rows of another has so much more rarity.
RANDOM_STEPS = 512  # So levels change places if their counts differ by less than a factor of 4.


class LevelPositions(SplitKind):
    """The positions of the growing tree. They are written to it when it first splits on their column."""

    ON_DEMAND = ("assign_keys", "keep")  # They serve a search, and there is none.

    n_columns: int
    n_levels: Int32s
    starts: Int64s  # where each column starts in `rarities`
    rarities: Int32s  # for each column: of its levels, and then of an unseen one
    seed: int  # of the tree's random steps
    recorded: Int64s  # by column: where its positions start in the growing tree, or -1

    def __init__(self, n_levels: np.ndarray, rarities: np.ndarray | None) -> None:
        """Without `rarities`, the levels' order is wholly random."""
        ends = np.cumsum(n_levels + 1, dtype=np.int64)
        super().__init__(
            n_columns=len(n_levels),
            n_levels=n_levels,
            starts=ends - n_levels - 1,
            rarities=np.zeros(ends[-1], np.int32) if rarities is None else rarities,
            recorded=aligned_zeros(len(n_levels), np.int64),
        )

    def ensure_capacity(self, tree: GrowingTree) -> None:
        tree.max_positions = len(self.rarities)
        tree.reserve(Per.LEVEL_POSITION, tree.n_positions, tree.max_positions)

    def begin_tree(self, root: Node, block: FeatureBlock) -> None:
        self.seed = int(branch_seed(root.random[0], 1))
        for column in range(self.n_columns):
            self.recorded[column] = -1

    def position(self, column: int, code: int) -> int:
        """The position of a level. The code after the last level's stands for an unseen one."""
        entry = self.starts[column] + code
        return self.rarities[entry] + (branch_seed(self.seed, entry) & RANDOM_STEPS - 1)

    def unseen_rarity(self, column: int) -> int:
        return self.rarities[self.starts[column] + self.n_levels[column]]

    def place(self, column: int, values: Pointer, n: int) -> None:
        """Replace level codes by their positions."""
        for i in range(n):
            if values[i] == values[i]:
                values[i] = self.position(column, int(values[i]))

    def record(self, split: Split, tree: GrowingTree) -> None:
        column, n_levels = split.feature, self.n_levels[split.feature]
        if n_levels and self.recorded[column] < 0:
            self.recorded[column] = start = tree.n_positions
            for code in range(n_levels):
                tree.level_position[start + code] = self.position(column, code)
            tree.n_positions += n_levels
        tree.level_start[tree.n_splits] = self.recorded[column]
