"""What the grower asks of a criterion."""

from typing import ClassVar, NamedTuple

import numpy as np

from fastforest.grow.growing_tree import Draft
from fastforest.grow.node import Node
from fastforest.grow.search.block import Block
from fastforest.grow.search.runs import Runs
from fastforest.jit.lane_memory import gather, load, store
from fastforest.jit.lanes import LANES
from fastforest.jit.pointers import Pointer, ahead
from fastforest.jit.records import Floats, Record, virtual


class Problem(NamedTuple):
    """What a criterion needs to know to make its room."""

    targets: np.ndarray  # (rows of the table, outputs): numbers or class codes, as float64
    n_classes: int  # the most of any output; 0 for regression
    n_rows: int  # the most in a tree
    n_nodes: int
    is_constrained: bool


class Criterion(Record):
    """A measure of impurity, with one thread's scratch space. Most extend `ClassSums` or `NumberSums`."""

    task: ClassVar[str]  # "classes" or "numbers"
    impurity_label: ClassVar[str]  # what pictures call the impurity
    in_scikit_learn: ClassVar = ""  # the nearest criterion there, if it lacks this one
    measure: ClassVar = "stored"  # how a `Compact` tree of one output works its impurities out from its leaves
    ON_DEMAND: ClassVar[tuple[str, ...]] = ("search", "search_runs", "to_ratios")

    n_outputs: int
    has_classes: bool
    table_targets: Floats
    most_cells: int  # that one bucket of a histogram can need
    has_sums: bool  # whether `search_runs` exists
    takes_values: bool  # whether `search` can work from `Block.values`
    compares_ratios: bool  # whether `to_ratios` exists

    # Where leaves do not suffice to work them out, every node's prediction and impurity are written here.
    stores_nodes: bool
    width: int  # of one output's prediction
    node_values: Floats
    node_impurities: Floats

    def __init__(self, problem: Problem) -> None:
        n_outputs, width = problem.targets.shape[1], problem.n_classes or 1
        if n_outputs > 1 and problem.targets.size >= 2**31:
            raise ValueError(f"y has {problem.targets.size:,} cells, and with several outputs the limit is 2**31 - 1.")
        stores_nodes = self.measure == "stored" or n_outputs > 1 or problem.is_constrained
        n_nodes = problem.n_nodes if stores_nodes else 0
        super().__init__(
            n_outputs=n_outputs,
            has_classes=problem.n_classes > 0,
            table_targets=problem.targets,
            stores_nodes=stores_nodes,
            width=width,
            node_values=np.empty(n_nodes * n_outputs * width),
            node_impurities=np.empty(n_nodes),
        )

    @classmethod
    def variant_for(cls, problem: Problem) -> type["Criterion"]:
        """The class itself, or one of its variants that is compiled for such problems only."""
        return cls

    @classmethod
    def check_targets(cls, targets: np.ndarray, in_forest: bool) -> None:
        """Raise a ValueError for targets that this criterion cannot measure."""

    @virtual
    def summarise(self, node: Node) -> None:
        """Fill in the last fields of the node, and get ready to search it."""

    @virtual
    def record_leaf(self, node: Node, draft: Draft) -> None:
        """Write what leaf number `draft.n_leaves` predicts, unless `stores_nodes`."""

    @virtual
    def search(self, node: Node, block: Block) -> None:
        """Improve the best cut of each active lane, wherever that could give the best split."""

    @virtual
    def search_runs(self, node: Node, block: Block, runs: Runs) -> None:
        """Improve the best cuts of a sparse matrix's columns, from their stored entries alone."""

    @virtual
    def to_ratios(self, node: Node, block: Block, first: int, least_gain: float) -> None:
        """Replace the `LANES` gains from `block.merits[first]` on by what the features are compared by."""

    def output_targets(self, node: Node, output: int, room: Pointer) -> Pointer:
        """The targets of the node's rows. Those of the first output are at hand, and others are copied to `room`."""
        if output == 0:
            return node.targets
        for group in range((node.n + LANES - 1) // LANES):
            places = load(node.rows, group * LANES) * self.n_outputs
            store(room, group * LANES, gather(ahead(self.table_targets, output), places))
        return room

    def store_number(self, node: Node, output: int, value: float) -> None:
        self.node_values[node.number * self.n_outputs + output] = min(max(value, node.lower), node.upper)


def padded(n_rows: int) -> int:
    """The room for one value a row, which lanes can read past."""
    return -(-n_rows // LANES) * LANES + 2 * LANES
