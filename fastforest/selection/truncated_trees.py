"""Out-of-bag predictions of the smaller forests that lie within a grown one, all from one walk of each tree.

Each node draws from a random stream of its own. So a tree that is grown with a lower `max_depth` or a higher
`min_samples_split` is the full tree truncated, and a row ends in it at an ancestor of its leaf in the full tree.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from fastforest.forest.out_of_bag import OutOfBag, OutOfBagPrediction
from fastforest.forest.totals import TreeVariants
from fastforest.jit.decorators import frozen, kernel
from fastforest.jit.pointers import choose
from fastforest.tree.statistics import node_sizes, node_values
from fastforest.tree.tree import Tree

_MOST_CELLS = 1 << 23  # the most sums that one pass holds, unless a single rule needs more


class StopRule(NamedTuple):
    """A node stays a split if it is less deep than `max_depth`, and has at least `min_split_rows`."""

    max_depth: int
    min_split_rows: int


def predict_truncated(
    out_of_bag: OutOfBag, rules: Sequence[StopRule], tree_counts: Sequence[int], hard_voting: bool
) -> Iterator[tuple[int, StopRule, OutOfBagPrediction]]:
    """The prediction under each rule, for each of the rising `tree_counts`. It lasts until the next is asked for."""
    per_pass = max(_MOST_CELLS // (out_of_bag.n_rows * out_of_bag.ensemble.width), 1)
    for some in (rules[start : start + per_pass] for start in range(0, len(rules), per_pass)):
        truncate = partial(_truncate, rules=frozen(some, np.int64))
        for n_trees, predictions in out_of_bag.predict_variants(truncate, len(some), tree_counts, hard_voting):
            for rule, prediction in zip(some, predictions, strict=True):
                yield n_trees, rule, prediction


def _truncate(tree: Tree, rules: np.ndarray) -> TreeVariants:
    compact, n_nodes, n_classes = tree.to_compact(), tree.node_count, tree.max_n_classes
    n_samples, weight = node_sizes(compact)
    values = frozen(node_values(compact, weight, n_classes).reshape(n_nodes, -1))
    voted_for = np.empty((n_nodes, tree.n_outputs * tree.is_classifier), np.int32)
    truncated = TreeVariants(np.empty((n_nodes, len(rules)), np.int32), values, voted_for)
    _fill_truncated_tree(frozen(compact.child), n_samples, rules, n_classes, np.empty(n_nodes, np.int32), truncated)
    return truncated


@kernel
def _fill_truncated_tree(
    child: np.ndarray,
    n_samples: np.ndarray,
    rules: np.ndarray,
    n_classes: int,
    depths: np.ndarray,
    tree: TreeVariants,
) -> None:
    """Going down, depths rise and rows fall. So a node is in a truncated tree if its parent alone passes the rule."""
    depths[0] = 0
    for rule in range(len(rules)):
        tree.end_nodes[0, rule] = 0
    for node in range(len(child)):
        for output in range(tree.voted_for.shape[1]):
            best = first = output * n_classes
            for place in range(first + 1, first + n_classes):
                best = choose(tree.values[node, place] > tree.values[node, best], place, best)
            tree.voted_for[node, output] = best
        left = child[node]
        if left >= 0:
            depths[left] = depths[left + 1] = depths[node] + 1
            for rule in range(len(rules)):
                is_split = (depths[node] < rules[rule, 0]) & (n_samples[node] >= rules[rule, 1])
                tree.end_nodes[left, rule] = choose(is_split, left, tree.end_nodes[node, rule])
                tree.end_nodes[left + 1, rule] = choose(is_split, left + 1, tree.end_nodes[node, rule])
