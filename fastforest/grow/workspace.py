"""The state of the loop that grows trees. `grow.grower` builds it."""

from collections.abc import Sequence

import numpy as np

from fastforest.grow.collector import TreeCollector
from fastforest.grow.criteria.base import Criterion
from fastforest.grow.frontier import Frontier
from fastforest.grow.growing_tree import GrowingTree
from fastforest.grow.matrix import MatrixView
from fastforest.grow.node import GrowthLimits, Node
from fastforest.grow.relabelling import Relabeller
from fastforest.grow.samplers import Sampler
from fastforest.grow.search.splitter import Splitter
from fastforest.jit.records import Bytes, Floats, Int32s, Int64s, Record

IDLE, DRAWN, GROWING = range(3)  # The stages: no tree is begun, its sample is drawn, and it is growing.


class SeedQueue(Record):
    """The seeds of the trees to grow. All threads take from one queue, inside the kernel, so they finish together."""

    seeds: Int64s
    n_seeds: int
    n_taken: Int64s  # It passes `n_seeds` at the end.

    def __init__(self, seeds: Sequence[int]) -> None:
        super().__init__(seeds=np.array(seeds, np.int64), n_seeds=len(seeds), n_taken=np.zeros(1, np.int64))

    def n_left(self) -> int:
        return max(self.n_seeds - int(self.n_taken[0]), 0)


class Workspace(Record):
    """All that one thread needs to grow tree after tree."""

    limits: GrowthLimits
    relabels: bool  # whether each node's rows get new targets and weights before the criterion sees them
    relabeller: Relabeller
    criterion: Criterion
    splitter: Splitter
    frontier: Frontier
    node: Node
    tree: GrowingTree
    collector: TreeCollector
    matrix: MatrixView
    has_idle_thread: Bytes  # Another thread raises this flag while it has nothing to do: see `NodeScheduler`.

    queue: SeedQueue
    seed: int  # the seed of the growing tree
    stage: int

    # A tree's sample: each row of the table weighs its count times its factor, or its count if there are none.
    sampler: Sampler
    waits_for_factors: bool  # whether the factors depend on the counts, so that Python sets them for each tree
    has_factors: bool
    factors: Floats
    table_targets: Floats  # the first output's target of every row of the table
    min_leaf_weight_fraction: float
    min_impurity_decrease: float
    splits_pairs: bool  # whether any split of two rows with different targets is as good as any other
    moves_only_rows: bool  # whether `weights` and `targets` can stay where they are: see `partition_rows`

    # Each node owns one range of these, which its split divides between its children.
    rows: Int32s
    weights: Floats
    targets: Floats
    spare: Floats  # The partition's buffer is the memory of the search's keys, which are no longer needed by then.

    # These are the bounds of each node's prediction, under monotonic constraints.
    lower: Floats
    upper: Floats
