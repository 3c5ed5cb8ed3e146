"""Out-of-bag predictions of the smaller forests that lie within a grown one, all from one walk of each tree.

Each node draws from a random stream of its own. So a tree that is grown with a lower `max_depth` or a higher
`min_samples_split` is the full tree truncated, and a row ends in it at an ancestor of its leaf in the full tree.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fastforest.forest.out_of_bag import OutOfBag, OutOfBagPrediction, mean_over_trees
from fastforest.jit.decorators import frozen, helper, kernel
from fastforest.jit.pointers import ahead, bare, choose, prefetch
from fastforest.jit.threads import count_threads, map_threads, row_blocks
from fastforest.predict.votes import leading_class
from fastforest.predict.walk import LEAVES
from fastforest.tree.statistics import node_sizes, node_values
from fastforest.tree.tree import Tree

_MOST_CELLS = 1 << 23  # the most sums that one pass holds, unless a single rule needs more
_TREES_PER_THREAD = 8
_LOOK_AHEAD = 8


class StopRule(NamedTuple):
    """A node stays a split if it is less deep than `max_depth`, and has at least `min_split_rows`."""

    max_depth: int
    min_split_rows: int


class _TruncatedTree(NamedTuple):
    end_nodes: np.ndarray  # (nodes, rules): where a row that reaches the node ends under each rule
    values: np.ndarray  # (nodes, width)
    choices: np.ndarray  # (nodes, outputs, or none in regression): the place in the width that the node votes for


class _Reached(NamedTuple):
    """The rows that a tree left out, and the node where each ends in the full tree."""

    rows: np.ndarray
    nodes: np.ndarray


class _Totals(NamedTuple):
    sums: np.ndarray  # (rows, rules, width)
    votes: np.ndarray  # the same, or empty in regression


def predict_truncated(
    out_of_bag: OutOfBag, rules: Sequence[StopRule], tree_counts: Sequence[int], hard_voting: bool
) -> Iterator[tuple[int, StopRule, OutOfBagPrediction]]:
    """The prediction under each rule, for each of the rising `tree_counts`. It lasts until the next is asked for."""
    ensemble, n_rows, n_jobs = out_of_bag.ensemble, out_of_bag.n_rows, out_of_bag.n_jobs
    is_classifier = ensemble.classes is not None
    per_pass = max(_MOST_CELLS // (n_rows * ensemble.width), 1)
    for some in (rules[start : start + per_pass] for start in range(0, len(rules), per_pass)):
        shape = n_rows, len(some), ensemble.width
        totals = _Totals(np.zeros(shape), np.zeros(shape if is_classifier else (n_rows, 0, 0), np.int32))
        n_votes = np.zeros(n_rows)
        largest = max(tree.node_count for tree in ensemble.trees) * (len(some) + ensemble.width)
        step = count_threads(n_jobs) * min(_MOST_CELLS // max(largest, n_rows) + 1, _TREES_PER_THREAD)
        for before, n_trees in zip([0, *tree_counts], tree_counts, strict=False):
            for start in range(before, n_trees, step):
                batch = slice(start, min(start + step, n_trees))
                n_votes += _add_trees(out_of_bag, batch, some, totals)
            predicted = _predictions(totals, n_votes, ensemble.n_outputs, hard_voting, n_jobs)
            for number, rule in enumerate(some):
                get_means = partial(mean_over_trees, totals.sums[:, number], n_votes)
                yield n_trees, rule, OutOfBagPrediction(predicted[number], n_votes, get_means)


def _add_trees(out_of_bag: OutOfBag, batch: slice, rules: Sequence[StopRule], totals: _Totals) -> np.ndarray:
    """Add a batch of trees to the totals, and return how many of them left each row out."""
    part = replace(out_of_bag.ensemble, trees=out_of_bag.ensemble.trees[batch], origins=())
    masks, n_jobs = out_of_bag.masks(0, batch), out_of_bag.n_jobs
    ends = part.sums(out_of_bag.matrix, LEAVES, n_jobs, masks)
    trees = map_threads(partial(_truncate, rules=frozen(rules, np.int64)), part.trees, n_jobs)

    def add_block(rows: slice) -> None:  # Threads share out rows, so that every sum keeps the order of the trees.
        block = _Totals(*(each[rows] for each in totals))
        scratch = _Reached(*np.empty((2, rows.stop - rows.start + 1), np.intp))
        for number, (tree, mask) in enumerate(zip(trees, masks(rows), strict=True)):
            _add_tree(tree, frozen(mask), frozen(ends[rows]), number, scratch, block)

    map_threads(add_block, row_blocks(len(ends), n_jobs, least=2048, most=1 << 13), n_jobs)
    return masks(slice(0, len(ends))).sum(axis=0, dtype=np.int32)


def _truncate(tree: Tree, rules: np.ndarray) -> _TruncatedTree:
    compact, n_nodes, n_classes = tree.to_compact(), tree.node_count, tree.max_n_classes
    n_samples, weight = node_sizes(compact)
    values = frozen(node_values(compact, weight, n_classes).reshape(n_nodes, -1))
    choices = np.empty((n_nodes, tree.n_outputs * tree.is_classifier), np.int32)
    truncated = _TruncatedTree(np.empty((n_nodes, len(rules)), np.int32), values, choices)
    _fill_truncated_tree(frozen(compact.child), n_samples, rules, n_classes, np.empty(n_nodes, np.int32), truncated)
    return truncated


def _predictions(
    totals: _Totals, n_votes: np.ndarray, n_outputs: int, hard_voting: bool, n_jobs: int | None
) -> np.ndarray:
    """As (rules, rows, outputs)."""
    if not totals.votes.size:
        return np.ascontiguousarray(totals.sums.transpose(1, 0, 2)) / np.maximum(n_votes, 1)[:, None]
    winners = np.empty((totals.sums.shape[1], len(n_votes), n_outputs), np.intp)
    blocks = row_blocks(len(n_votes), n_jobs, least=2048)
    map_threads(lambda rows: _find_winners(totals, rows.start, rows.stop, hard_voting, winners), blocks, n_jobs)
    return winners


@kernel
def _fill_truncated_tree(
    child: np.ndarray,
    n_samples: np.ndarray,
    rules: np.ndarray,
    n_classes: int,
    depths: np.ndarray,
    tree: _TruncatedTree,
) -> None:
    """Going down, depths rise and rows fall. So a node is in a truncated tree if its parent alone passes the rule."""
    depths[0] = 0
    for rule in range(len(rules)):
        tree.end_nodes[0, rule] = 0
    for node in range(len(child)):
        for output in range(tree.choices.shape[1]):
            best = first = output * n_classes
            for place in range(first + 1, first + n_classes):
                best = choose(tree.values[node, place] > tree.values[node, best], place, best)
            tree.choices[node, output] = best
        left = child[node]
        if left >= 0:
            depths[left] = depths[left + 1] = depths[node] + 1
            for rule in range(len(rules)):
                is_split = (depths[node] < rules[rule, 0]) & (n_samples[node] >= rules[rule, 1])
                tree.end_nodes[left, rule] = choose(is_split, left, tree.end_nodes[node, rule])
                tree.end_nodes[left + 1, rule] = choose(is_split, left + 1, tree.end_nodes[node, rule])


@helper
def _add_rows(
    tree: _TruncatedTree, reached: _Reached, n_rows: int, totals: _Totals, shape: tuple[int, int, int]
) -> None:
    n_rules, width, n_outputs = shape
    for i in range(n_rows):
        later = min(i + _LOOK_AHEAD, n_rows - 1)  # Leaves come in no order, so their entries would miss the cache.
        prefetch(tree.end_nodes, reached.nodes[later] * n_rules)
        prefetch(tree.values, reached.nodes[later] * width)
        end_nodes = ahead(tree.end_nodes, reached.nodes[i] * n_rules)
        for rule in range(n_rules):
            node, cell = end_nodes[rule], (reached.rows[i] * n_rules + rule) * width
            for place in range(width):
                totals.sums[cell + place] += tree.values[node * width + place]
            for output in range(n_outputs):
                totals.votes[cell + tree.choices[node * n_outputs + output]] += 1


@kernel
def _add_tree(
    tree: _TruncatedTree, mask: np.ndarray, ends: np.ndarray, number: int, reached: _Reached, totals: _Totals
) -> None:
    """Add one tree's predictions, under every rule, for the rows in the mask. `ends[:, number]` are their leaves."""
    n_rows, n_rules, width, n_outputs = 0, tree.end_nodes.shape[1], tree.values.shape[1], tree.choices.shape[1]
    for row in range(len(mask)):
        reached.rows[n_rows] = row
        n_rows += mask[row]
    for i in range(n_rows):
        reached.nodes[i] = int(ends[reached.rows[i], number])
    # With constants for the two commonest shapes, the compiler removes the innermost loops.
    if width == 1 and n_outputs == 0:
        _add_rows(bare(tree), bare(reached), n_rows, bare(totals), (n_rules, 1, 0))
    elif width == 2 and n_outputs == 1:
        _add_rows(bare(tree), bare(reached), n_rows, bare(totals), (n_rules, 2, 1))
    else:
        _add_rows(bare(tree), bare(reached), n_rows, bare(totals), (n_rules, width, n_outputs))


@kernel
def _find_winners(totals: _Totals, start: int, stop: int, hard_voting: bool, winners: np.ndarray) -> None:
    n_rules, _, n_outputs = winners.shape
    n_classes = totals.sums.shape[2] // n_outputs
    for row in range(start, stop):
        for rule in range(n_rules):
            votes, shares = bare(totals.votes[row, rule]), bare(totals.sums[row, rule])
            for output in range(n_outputs):
                winners[rule, row, output] = leading_class(votes, shares, output * n_classes, n_classes, hard_voting)
