"""The state of the loop that grows trees. `grow.grower` builds it."""

from fastforest.grow.criteria.base import Criterion
from fastforest.grow.frontier import Frontier
from fastforest.grow.matrix import Matrix
from fastforest.grow.node import Draft, Limits, Node
from fastforest.grow.search.features import Splitter
from fastforest.grow.shelf import Shelf
from fastforest.jit.records import Bytes, Floats, Int32s, Int64s, Record


class Workspace(Record):
    """All that one thread needs to grow tree after tree."""

    limits: Limits
    criterion: Criterion
    splitter: Splitter
    frontier: Frontier
    node: Node
    draft: Draft
    shelf: Shelf
    matrix: Matrix
    help_waits: Bytes  # Another thread raises this flag while it has nothing to do: see `grow.crew`.

    seeds: Int64s
    n_seeds: int
    n_grown: int
    is_growing: bool  # whether the draft holds a tree that is not yet on the shelf

    # A tree's sample: each row of the table weighs its count times its factor, or its count if there are none.
    n_table_rows: int
    counts: Int32s  # seed after seed
    has_factors: bool
    factors: Floats
    table_targets: Floats
    min_leaf_share: float
    min_impurity_decrease: float
    parts_pairs: bool  # whether any split of two rows with different targets is as good as any other

    # Each node owns one stretch of these, which its split divides between its children.
    rows: Int32s
    weights: Floats
    targets: Floats
    spare: Floats  # for the partition. It is the memory of the search's keys, which are no longer needed by then.

    # These are the bounds of each node's prediction, under monotonic constraints.
    lower: Floats
    upper: Floats
