"""The one target that guides a node's order of levels or its learned direction, whatever the criterion."""

import numpy as np

from fastforest.grow.node import Node
from fastforest.jit.lanes import LANES
from fastforest.jit.pointers import Pointer
from fastforest.jit.random import below, uniform
from fastforest.jit.records import Floats, Record, aligned_zeros


class Responses(Record):
    """Gives a node one number for each row, from one output."""

    table_targets: Floats
    n_outputs: int
    n_classes: int  # 0 for regression
    copied: Floats  # a buffer for the targets of an output other than the first
    by_class: Floats  # a buffer with a number for each class

    def __init__(self, targets: np.ndarray, n_classes: int, n_rows: int) -> None:
        super().__init__(
            table_targets=targets,
            n_outputs=targets.shape[1],
            n_classes=n_classes,
            copied=np.zeros(n_rows + LANES),
            by_class=aligned_zeros(n_classes),
        )

    def draw(self, node: Node) -> Pointer:
        """The targets of the node's rows. Of several outputs, one is drawn."""
        output = below(node.random, self.n_outputs) if self.n_outputs > 1 else 0
        if output == 0:
            return node.targets
        for i in range(node.n):
            self.copied[i] = self.table_targets[node.rows[i] * self.n_outputs + output]
        return self.copied

    def draw_with_scores(self, node: Node) -> Pointer:
        """`draw`, with a random score in `by_class` for each of more than two classes. Two need none."""
        targets = self.draw(node)
        for i in range(node.n if self.n_classes > 2 else 0):
            self.by_class[int(targets[i])] = uniform(node.random)
        return targets
