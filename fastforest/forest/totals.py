"""The running totals of `OutOfBag`, and the kernels that add a tree's predictions to them."""

from typing import NamedTuple

import numpy as np

from fastforest.jit.decorators import helper, kernel
from fastforest.jit.pointers import ahead, bare, prefetch
from fastforest.predict.votes import leading_class
from fastforest.tree.fields import LeafArrays

_LOOK_AHEAD = 8


class Totals(NamedTuple):
    """What the trees so far predict for some rows, for one variant of the forest or for several."""

    sums: np.ndarray  # (rows, variants, width): the sums of their probabilities or numbers
    votes: np.ndarray  # the same shape, or empty in regression


class TreeVariants(NamedTuple):
    """Several variants of a tree, in each of which a row ends at some ancestor of its leaf."""

    end_nodes: np.ndarray  # (nodes, variants): where a row that reaches the node ends in each variant
    values: np.ndarray  # (nodes, width)
    voted_for: np.ndarray  # (nodes, outputs, or none in regression): the place in the width that the node votes for


class ReachedNodes(NamedTuple):
    """The rows that a tree left out, and the node where each ends in the whole tree."""

    rows: np.ndarray
    nodes: np.ndarray


@kernel
def add_votes(
    leaves: LeafArrays,
    leaf_classes: np.ndarray,
    rows: np.ndarray,
    reached: np.ndarray,
    totals: Totals,
    hard_voting: bool,
    winners: np.ndarray,
) -> None:
    """Add the leaves that these rows reached to the first variant, and put the i-th row's classes in `winners[i]`."""
    n_outputs = winners.shape[1]
    n_classes = totals.sums.shape[2] // n_outputs
    for i in range(len(rows)):
        leaf, votes, sums = reached[i], bare(totals.votes[rows[i]]), bare(totals.sums[rows[i]])
        for entry in range(leaves.start[leaf], leaves.start[leaf + 1]):
            sums[leaves.column[entry]] += leaves.value[entry] / leaves.weight[leaf]
        for output in range(n_outputs):
            first = output * n_classes
            votes[first + int(leaf_classes[leaf, output])] += 1
            winners[i, output] = leading_class(votes, sums, first, n_classes, hard_voting)


@helper
def _add_rows(
    tree: TreeVariants, reached: ReachedNodes, n_rows: int, totals: Totals, shape: tuple[int, int, int]
) -> None:
    n_variants, width, n_outputs = shape
    for i in range(n_rows):
        later = min(i + _LOOK_AHEAD, n_rows - 1)  # Leaves come in no order, so their entries would miss the cache.
        prefetch(tree.end_nodes, reached.nodes[later] * n_variants)
        prefetch(tree.values, reached.nodes[later] * width)
        end_nodes = ahead(tree.end_nodes, reached.nodes[i] * n_variants)
        for variant in range(n_variants):
            node, cell = end_nodes[variant], (reached.rows[i] * n_variants + variant) * width
            for place in range(width):
                totals.sums[cell + place] += tree.values[node * width + place]
            for output in range(n_outputs):
                totals.votes[cell + tree.voted_for[node * n_outputs + output]] += 1


@kernel
def add_variants(
    tree: TreeVariants, mask: np.ndarray, ends: np.ndarray, number: int, reached: ReachedNodes, totals: Totals
) -> None:
    """Add one tree's predictions, in every variant, for the rows in the mask. `ends[:, number]` are their leaves."""
    n_rows = 0
    n_variants, width, n_outputs = tree.end_nodes.shape[1], tree.values.shape[1], tree.voted_for.shape[1]
    for row in range(len(mask)):
        reached.rows[n_rows] = row
        n_rows += mask[row]
    for i in range(n_rows):
        reached.nodes[i] = int(ends[reached.rows[i], number])
    # With constants for the two commonest shapes, the compiler removes the innermost loops.
    if width == 1 and n_outputs == 0:
        _add_rows(bare(tree), bare(reached), n_rows, bare(totals), (n_variants, 1, 0))
    elif width == 2 and n_outputs == 1:
        _add_rows(bare(tree), bare(reached), n_rows, bare(totals), (n_variants, 2, 1))
    else:
        _add_rows(bare(tree), bare(reached), n_rows, bare(totals), (n_variants, width, n_outputs))


@kernel
def find_winners(totals: Totals, start: int, stop: int, hard_voting: bool, winners: np.ndarray) -> None:
    """Fill these rows of `winners`, of shape (variants, rows, outputs), with the classes that lead."""
    n_variants, _, n_outputs = winners.shape
    n_classes = totals.sums.shape[2] // n_outputs
    for row in range(start, stop):
        for variant in range(n_variants):
            votes, sums = bare(totals.votes[row, variant]), bare(totals.sums[row, variant])
            for output in range(n_outputs):
                winners[variant, row, output] = leading_class(votes, sums, output * n_classes, n_classes, hard_voting)
