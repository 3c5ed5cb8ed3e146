"""Leaves that keep their training rows, for quantiles. They lie beside a tree, whose own leaves hold means."""

from typing import NamedTuple

import numpy as np

from fastforest.tree.tree import Tree


class LeafTargets(NamedTuple):
    """The rows that one tree grew on, as entries grouped by leaf."""

    starts: np.ndarray  # int32 (nodes + 1,): a node's entries run from here to the next node's; a split has none
    ranks: np.ndarray  # int32 (outputs, entries): where the entry's target stands in `values`
    weight_fractions: np.ndarray  # float64 (entries,): the entry's fraction of its leaf's weight
    values: np.ndarray  # float64 (outputs, rows): the sorted targets; one array for all the trees of a fit


def check_leaf_targets(kept: LeafTargets, tree: Tree) -> None:
    """Refuse arrays from outside that would lead the kernel astray. It does not pass over the shared `values`."""
    starts, ranks, weight_fractions, values = kept
    if not (
        [(array.dtype, array.ndim) for array in kept] == [("i4", 1), ("i4", 2), ("f8", 1), ("f8", 2)]
        and len(starts) == tree.node_count + 1
        and ranks.shape == (tree.n_outputs, len(weight_fractions))
        and len(values) == tree.n_outputs
        and starts[0] == 0 < starts[-1] == len(weight_fractions)
        and (starts[:-1] <= starts[1:]).all()
        and 0 <= ranks.min() <= ranks.max() < values.shape[1]
        and ((weight_fractions >= 0) & (weight_fractions <= 1)).all()
    ):
        raise ValueError("The targets that were kept for predict_quantiles do not fit their tree.")
