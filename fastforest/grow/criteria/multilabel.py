"""Several outputs of two classes each, as in multi-label data. Each lane tallies one output."""

import numpy as np

from fastforest.grow.node import Node
from fastforest.jit.lane_memory import load, store
from fastforest.jit.lanes import LANES, floats, ints, lane_numbers, where
from fastforest.jit.pointers import Pointer, ahead
from fastforest.jit.records import Floats, Int32s, Record, aligned_zeros


class MultilabelTally(Record):
    """Adds up the class weights of `LANES` outputs at a time.

    One integer holds a row's classes for such a group of outputs, with a bit for each.
    """

    n_table_rows: int
    table_words: Int32s  # those integers for every row of the table, group after group
    words: Int32s  # those of the node's rows, for the group that was tallied last
    zeros: Floats  # the weight of the first class, for each output of that group
    ones: Floats  # the weight of the second class

    def __init__(self, targets: np.ndarray, stride: int) -> None:
        super().__init__(
            n_table_rows=len(targets),
            table_words=np.packbits(targets > 0, axis=1, bitorder="little").T.astype(np.int32, order="C"),
            words=np.zeros(stride, np.int32),
            zeros=aligned_zeros(LANES),
            ones=aligned_zeros(LANES),
        )

    def tally(self, node: Node, group: int) -> None:
        """Fill `words`, `zeros` and `ones` for one group of outputs."""
        table, own_bits = ahead(self.table_words, group * self.n_table_rows), ints(1) << lane_numbers()
        zeros = ones = floats(0.0)
        for i in range(node.n):
            self.words[i] = word = table[node.rows[i]]
            is_one = ints(word) & own_bits != 0
            zeros, ones = (
                zeros + where(is_one, 0.0, floats(node.weights[i])),
                where(is_one, ones + node.weights[i], ones),
            )
        store(self.zeros, 0, zeros)
        store(self.ones, 0, ones)

    def write_labels(self, n: int, lane: int, first: int, labels: Pointer) -> None:
        """Label the rows of one tallied output with `first` or the next number."""
        for group in range((n + LANES - 1) // LANES):
            store(labels, group * LANES, (load(self.words, group * LANES) >> lane & 1) + first)
