"""The one target that guides a node's order of levels or its learned direction, whatever the criterion."""

from typing import NamedTuple

import numpy as np

from fastforest.grow.records import Node
from fastforest.jit.decorators import frozen, helper
from fastforest.jit.pointers import Pointer
from fastforest.jit.random import below


class Responses(NamedTuple):
    targets: Pointer  # of all rows of the table, output by output
    n_outputs: int
    n_classes: int  # 0 for regression
    drawn: Pointer  # one output of a node's rows
    scores: Pointer  # a number for each class


def new_responses(targets: np.ndarray, n_classes: int, n_rows: int) -> Responses:
    return Responses(frozen(targets).reshape(-1), targets.shape[1], n_classes, np.empty(n_rows), np.zeros(n_classes))


@helper
def draw_targets(responses: Responses, node: Node, random: Pointer) -> None:
    """Fill `drawn` with the targets of the node's rows; of several outputs, one that is drawn."""
    n_outputs = responses.n_outputs
    output = below(random, n_outputs) if n_outputs > 1 else 0
    for i in range(node.n):
        responses.drawn[i] = responses.targets[node.bag.rows[i] * n_outputs + output] if output else node.bag.targets[i]
