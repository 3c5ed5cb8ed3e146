"""What the grower asks of a criterion."""

from typing import ClassVar, NamedTuple

import numpy as np

from fastforest.grow.growing_tree import GrowingTree
from fastforest.grow.node import Node
from fastforest.grow.search.block import FeatureBlock
from fastforest.grow.search.runs import Runs
from fastforest.jit.lane_memory import gather, load, store
from fastforest.jit.lanes import LANES
from fastforest.jit.pointers import Pointer, ahead
from fastforest.jit.records import Floats, Record, virtual


class CriterionSetup(NamedTuple):
    """What a criterion needs to know to allocate its buffers."""

    targets: np.ndarray  # (rows of the table, outputs): numbers or class codes, as float64
    n_classes: int  # the largest number of classes of any output; 0 for regression
    n_rows: int  # the largest number of distinct rows in a tree
    n_nodes: int  # the largest number of nodes in a tree
    is_constrained: bool


class Criterion(Record):
    """A measure of impurity, with one thread's scratch space. Most extend `ClassSums` or `ResidualSums`."""

    task: ClassVar[str]  # "classes" or "numbers"
    impurity_label: ClassVar[str]  # what pictures call the impurity
    in_scikit_learn: ClassVar = ""  # the nearest criterion there, if it lacks this one
    measure: ClassVar = "stored"  # the key in `tree.leaves.LEAF_MODELS` for a tree of one output, if its leaves suffice
    ON_DEMAND: ClassVar[tuple[str, ...]] = ("search", "search_runs", "to_ratios")

    n_outputs: int
    has_classes: bool
    table_targets: Floats  # the targets of all training rows, row after row
    max_cells: int  # the largest number of cells that one bucket of a histogram can need
    has_sums: bool  # whether `search_runs` exists
    compares_ratios: bool  # whether `to_ratios` exists

    # Where leaves do not suffice to work them out, every node's prediction and impurity are written here.
    stores_nodes: bool
    width: int  # the length of one output's prediction: the number of classes, or 1
    node_values: Floats
    node_impurities: Floats

    def __init__(self, setup: CriterionSetup) -> None:
        n_outputs, width = setup.targets.shape[1], setup.n_classes or 1
        if n_outputs > 1 and setup.targets.size >= 2**31:
            raise ValueError(f"y has {setup.targets.size:,} cells, and with several outputs the limit is 2**31 - 1.")
        stores_nodes = self.measure == "stored" or n_outputs > 1 or setup.is_constrained
        n_nodes = setup.n_nodes if stores_nodes else 0
        super().__init__(
            n_outputs=n_outputs,
            has_classes=setup.n_classes > 0,
            table_targets=setup.targets,
            stores_nodes=stores_nodes,
            width=width,
            node_values=np.empty(n_nodes * n_outputs * width),
            node_impurities=np.empty(n_nodes),
        )

    @classmethod
    def variant_for(cls, setup: CriterionSetup) -> type["Criterion"]:
        """The class itself, or one of its variants that is compiled for such problems only."""
        return cls

    @classmethod
    def check_targets(cls, targets: np.ndarray, in_forest: bool) -> None:
        """Raise a ValueError for targets that this criterion cannot measure."""

    @virtual
    def summarise(self, node: Node) -> None:
        """Sum up the node's targets, fill in the fields of `Node` from `weight` on, and prepare for its search."""

    @virtual
    def record_leaf(self, node: Node, tree: GrowingTree) -> None:
        """Write what leaf number `tree.n_leaves` predicts, unless `stores_nodes`."""

    @virtual
    def search(self, node: Node, block: FeatureBlock) -> None:
        """Improve the best cut of each active lane, wherever that could give the best split."""

    @virtual
    def search_runs(self, node: Node, block: FeatureBlock, runs: Runs) -> None:
        """Improve the best cuts of a sparse matrix's columns, from their stored entries alone."""

    @virtual
    def to_ratios(self, node: Node, block: FeatureBlock, first: int, average_gain: float) -> None:
        """Replace the `LANES` gains from `block.adjusted_gains[first]` on by gain ratios.

        A gain below `average_gain` becomes `NO_SCORE`.
        """

    def output_targets(self, node: Node, output: int, buffer: Pointer) -> Pointer:
        """The targets of the node's rows. Those of the first output are at hand, and others are copied to `buffer`."""
        if output == 0:
            return node.targets
        for group in range((node.n + LANES - 1) // LANES):
            places = load(node.rows, group * LANES) * self.n_outputs
            store(buffer, group * LANES, gather(ahead(self.table_targets, output), places))
        return buffer

    def store_number(self, node: Node, output: int, value: float) -> None:
        """Store a node's prediction for one output, clipped to its monotonic bounds."""
        self.node_values[node.number * self.n_outputs + output] = min(max(value, node.lower), node.upper)


def padded(n_rows: int) -> int:
    """The length of an array with one value for each row, and padding that a vector load may read."""
    return -(-n_rows // LANES) * LANES + 2 * LANES
