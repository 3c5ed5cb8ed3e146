"""Quantile regression forests: the training targets of each leaf, and the quantiles of their mixture."""

from typing import NamedTuple

import numpy as np

from fastforest.kernels.jit import helper, lean_kernel
from fastforest.kernels.lanes import first_lane as lowest_bit
from fastforest.kernels.memory import Pointer, bare, pointer_at

_SLACK = 1 - 1e-12  # shares that add up to a quantile exactly may round to just below it


class Mixture(NamedTuple):
    """Weights by rank, all zero between rows. Two levels of bits find the ranks that have one, in order, unsorted."""

    weights: Pointer
    rank_bits: Pointer
    word_bits: Pointer  # a bit for each word of `rank_bits`


def new_mixture(n_ranks: int) -> Mixture:
    return Mixture(np.zeros(n_ranks), np.zeros((n_ranks >> 6) + 1, np.int64), np.zeros((n_ranks >> 12) + 1, np.int64))


@lean_kernel
def group_by_node(nodes: np.ndarray, starts: np.ndarray, order: np.ndarray) -> None:
    """A counting sort: `order[starts[node] : starts[node + 1]]` lists where `nodes` holds that node."""
    for node in range(len(starts)):
        starts[node] = 0
    for i in range(len(nodes)):
        starts[nodes[i]] += 1
    for node in range(1, len(starts)):
        starts[node] += starts[node - 1]
    for i in range(len(nodes) - 1, -1, -1):
        starts[nodes[i]] -= 1
        order[starts[nodes[i]]] = i


@helper
def _add_leaf(mixture: Mixture, tree: Pointer, node: int) -> float:
    starts, ranks, shares = (
        pointer_at(tree[0], np.int32),
        pointer_at(tree[1], np.int32),
        pointer_at(tree[2], np.float64),
    )
    total = 0.0
    for entry in range(starts[node], starts[node + 1]):
        rank = np.int64(ranks[entry])
        mixture.weights[rank] += shares[entry]
        mixture.rank_bits[rank >> 6] |= 1 << (rank & 63)
        mixture.word_bits[rank >> 12] |= 1 << (rank >> 6 & 63)
        total += shares[entry]
    return total


@lean_kernel
def find_quantiles(
    forest: np.ndarray, leaves: np.ndarray, values: np.ndarray, quantiles: np.ndarray, scratch: Mixture, out: np.ndarray
) -> None:
    """For each row of `leaves`, the least of the `values` at which the cumulative share reaches each rising quantile.

    `forest` has the addresses of each tree's starts, ranks and shares.
    """
    mixture = bare(scratch)
    for row in range(len(leaves)):
        total = 0.0
        for tree in range(len(forest)):
            total += _add_leaf(mixture, forest[tree], leaves[row, tree])
        found, cumulative, value = 0, 0.0, np.nan
        for top in range(len(scratch.word_bits)):
            words, mixture.word_bits[top] = mixture.word_bits[top], 0
            while words:
                word, words = top << 6 | lowest_bit(words), words & words - 1
                bits, mixture.rank_bits[word] = mixture.rank_bits[word], 0
                while bits:
                    rank, bits = word << 6 | lowest_bit(bits), bits & bits - 1
                    cumulative, value = cumulative + mixture.weights[rank], values[rank]
                    mixture.weights[rank] = 0.0
                    while found < len(quantiles) and quantiles[found] * total * _SLACK <= cumulative:
                        if quantiles[found] == 1:
                            break
                        out[row, found] = value
                        found += 1
        for rest in range(found, len(quantiles)):  # the highest value, however light it is
            out[row, rest] = value
