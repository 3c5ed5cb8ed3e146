"""Gives regression trees other leaves, in the form that takes the least room in a file.

A file stores an array of few distinct numbers as a table and short codes. So the numbers here keep few significant
bits, and the variance within a leaf, on which no prediction and no importance depends, is left at 0.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from fastforest.forest.origins import Origin
from fastforest.predict.pack import pack_trees, walked_form
from fastforest.tree.compact import NO_LEAVES, CompactTree
from fastforest.tree.fields import SplitArrays
from fastforest.tree.tree import Tree

_WEIGHT_BITS = 11  # Whole weights up to 2,048 stay exact.
_VALUE_BITS = 8  # This moves a leaf by 0.4% at most, which is far below its noise.
_IMPURITY_BITS = 8


def keep_bits(values: np.ndarray, n_bits: int) -> np.ndarray:
    """The nearest numbers of so many significant bits. They are in the same order as the values, or tie."""
    fractions, exponents = np.frexp(values)
    return np.ldexp(np.rint(fractions * 2.0**n_bits), exponents - n_bits)


def rewrite_leaves(
    origins: Sequence[Origin], rising: Callable[[np.ndarray], np.ndarray] = lambda means: means
) -> list[Origin]:
    """The same trees, whose leaves hold a rising function of their means, rounded. So a `monotonic_cst` still holds."""
    trees, first = [walked_form(origin.tree) for origin in origins], origins[0].tree
    means = np.concatenate([tree.leaves.value for tree in trees]).reshape(-1, first.n_outputs)
    weights = np.concatenate([tree.leaves.weight for tree in trees])
    rewritten = with_leaves(trees, keep_bits(rising(means), _VALUE_BITS), weights, first.n_levels, _VALUE_BITS)
    return [replace(origin, tree=tree) for origin, tree in zip(origins, rewritten, strict=True)]


def with_leaves(
    trees: Sequence[CompactTree], values: np.ndarray, weights: np.ndarray, n_levels: np.ndarray, n_bits: int
) -> list[Tree]:
    """Trees with the same splits. The (leaves, outputs) `values` and the `weights` list their leaves, end to end.

    With several outputs, every node needs a value, and those of the splits keep `n_bits`.
    """
    weights = keep_bits(weights, _WEIGHT_BITS)
    sizes = np.array([len(tree.leaves.weight) for tree in trees])
    starts, zeros = np.cumsum(sizes) - sizes, np.zeros(sizes.max())
    if has_outputs := values.shape[1] > 1:
        node_values, impurities = _pool_leaves(trees, starts, values, weights)
        node_values, impurities = node_values[:, :, None], keep_bits(impurities, _IMPURITY_BITS)
        is_split = np.concatenate([tree.child for tree in trees]) >= 0
        node_values[is_split] = keep_bits(node_values[is_split], n_bits)
    new_trees = []
    for number, (tree, start, size) in enumerate(zip(trees, starts.tolist(), sizes.tolist(), strict=True)):
        # With copies, the new tree does not keep alive the bundle of all that were grown beside the old one.
        child, splits = tree.child.copy(), SplitArrays(*map(np.copy, tree.split_arrays))
        leaves = NO_LEAVES._replace(n_samples=tree.leaves.n_samples.copy(), weight=weights[start : start + size])
        if has_outputs:
            nodes = slice(2 * start - number, 2 * start - number + len(child))
            compact = CompactTree(child, splits, leaves, "stored", node_values[nodes], impurities[nodes])
        else:
            leaves = leaves._replace(value=values[start : start + size, 0], impurity=zeros[:size])
            compact = CompactTree(child, splits, leaves, "squared_error")
        new_trees.append(Tree.from_compact(compact, n_levels, None))
    pack_trees(new_trees)
    return new_trees


def _pool_leaves(
    trees: Sequence[CompactTree], first_leaves: np.ndarray, values: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For the nodes of all trees, end to end: the mean of their leaves' values, and the variance among these."""
    child, roots = np.concatenate([tree.child for tree in trees]), 2 * first_leaves - np.arange(len(trees))
    tree_of = np.repeat(np.arange(len(trees)), [len(tree.child) for tree in trees])
    left, leaf = child + roots[tree_of], np.where(child < 0, ~child + first_leaves[tree_of], 0)
    means, weights, variances = values[leaf], weights[leaf], np.zeros(len(child))
    splits_by_depth, nodes = [], roots
    while len(splits := nodes[child[nodes] >= 0]):
        splits_by_depth.append(splits)
        nodes = np.concatenate([left[splits], left[splits] + 1])
    for splits in reversed(splits_by_depth):
        first, second = left[splits], left[splits] + 1
        weights[splits] = weights[first] + weights[second]
        fractions, gaps = weights[second] / weights[splits], means[second] - means[first]
        means[splits] = means[first] + fractions[:, None] * gaps
        between = fractions * (1 - fractions) * np.square(gaps).mean(axis=1)
        variances[splits] = (1 - fractions) * variances[first] + fractions * variances[second] + between
    return means, variances
