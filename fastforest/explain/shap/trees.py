"""The exact SHAP values of the mean of some trees: prepares each tree for the kernel, and divides the work."""

import functools
import itertools
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import roots_legendre

from fastforest.data.schema import Matrix
from fastforest.explain.shap.kernels import (
    NodeValues,
    Quadrature,
    compute_covers,
    explain_rows,
    mark_needed,
    new_path_stack,
)
from fastforest.jit.decorators import frozen
from fastforest.jit.lanes import LANES
from fastforest.jit.threads import count_threads, map_threads
from fastforest.predict.tree_group import TreeGroup
from fastforest.tree.batches import CALL_STEPS, short_blocks
from fastforest.tree.compact import leaf_nodes, leaf_probabilities
from fastforest.tree.tree import Tree

OutputClass = tuple[int, int]  # an output and one of its classes; the class is 0 in regression
_POINTS = 32  # One pass over a tree takes at most this many quadrature points, which bounds the memory for a deep tree.
_BLOCK_TILES = 64
_TREES_PER_THREAD = 2  # This many trees are held in expanded form at a time.


class Attribution(NamedTuple):
    """Some numbers for each row, each as a base plus a part for every feature."""

    values: np.ndarray  # (rows, features, classes or outputs)
    base: np.ndarray  # (rows, classes or outputs)

    def total(self) -> np.ndarray:
        return self.base + self.values.sum(axis=1)


def as_tiles(matrix: Matrix) -> np.ndarray:
    """The rows as (tiles, `LANES`, features), padded with zeros. The kernel explains the rows of a tile at once."""
    n_rows, n_features = matrix.shape
    tiles = np.zeros((-(-n_rows // LANES), LANES, n_features))
    tiles.reshape(-1, n_features)[:n_rows] = matrix.toarray() if sparse.issparse(matrix) else matrix
    return tiles


def explain_group(group: TreeGroup, tiles: np.ndarray, n_rows: int, n_jobs: int | None) -> Attribution:
    """The attribution of the group's means, for the first `n_rows` of the tiles."""
    trees, classes, n_features = group.trees, group.classes, tiles.shape[2]
    widths = [1] * group.n_outputs if classes is None else list(map(len, classes))
    columns = [(output, k) for output, width in enumerate(widths) for k in range(width)]
    # Probabilities add up to 1, so one class of each output follows from the others. The heaviest would be slowest.
    implied = [] if classes is None else list(enumerate(trees[0].node_predictions()[0].tolist()))
    credits, base = np.zeros((len(columns), len(tiles), n_features, LANES)), np.zeros(len(columns))
    wanted = {column: credits[place] for place, column in enumerate(columns) if column not in implied}

    step = _TREES_PER_THREAD * count_threads(n_jobs)
    for start in range(0, len(trees), step):
        batch = map_threads(_TreeExplainer, trees[start : start + step], n_jobs)
        _explain(batch, frozen(tiles), wanted, n_jobs)
        for explainer in batch:
            base += explainer.base[tuple(np.transpose(columns))]
    for output, k in implied:
        first = sum(widths[:output])
        credits[first + k] -= credits[first : first + widths[output]].sum(axis=0)

    values = np.ascontiguousarray(credits.transpose(1, 3, 2, 0)).reshape(-1, n_features, len(columns))[:n_rows]
    values /= len(trees)
    return Attribution(values, np.tile(base / len(trees), (n_rows, 1)))


def _explain(
    batch: list["_TreeExplainer"], tiles: np.ndarray, credits: dict[OutputClass, np.ndarray], n_jobs: int | None
) -> None:
    """Add the values of some trees. Each task has its own rows and columns, and is short enough for Ctrl-C."""
    tile_steps, columns = sum(explainer.tile_steps for explainer in batch), list(credits)
    blocks = short_blocks(len(tiles), n_jobs, tile_steps, least=1, most=_BLOCK_TILES)
    size = max(CALL_STEPS // (tile_steps * (blocks[0].stop + 1)), 1)
    groups = [{column: credits[column] for column in columns[at : at + size]} for at in range(0, len(columns), size)]

    def explain(task: tuple[slice, dict[OutputClass, np.ndarray]]) -> None:
        for explainer in batch:
            explainer.add_credits(tiles, *task)

    map_threads(explain, itertools.product(blocks, groups), n_jobs)


@functools.cache
def _quadratures(n_points: int) -> list[Quadrature]:
    """Gauss-Legendre quadrature, in parts whose results add up."""
    roots, weights = roots_legendre(n_points)
    parts = np.array_split(np.array([1 + roots, 1 - roots, weights]) / 2, -(-n_points // _POINTS), axis=1)
    return [Quadrature(part.shape[1], *map(frozen, part)) for part in parts]


class _TreeExplainer:
    """One tree, expanded for the kernel."""

    def __init__(self, tree: Tree) -> None:
        self.nodes, self.stops_at_missing = tree.node_arrays(), tree.missing == "stop"
        if len(self.nodes.split_arrays.oblique_feature):
            raise ValueError(
                "shap_values cannot explain oblique splits, since one test reads several columns: fit with "
                "oblique=False, or use oob_permutation_importance."
            )
        (parent, depth), (self.fraction, root_fraction) = tree.ancestry(), np.empty((2, tree.node_count))
        n_distinct = compute_covers(self.nodes, tree.statistic("weight"), parent, self.fraction, root_fraction)
        self.max_depth, self.quadratures = int(depth.max()), _quadratures((n_distinct + 1) // 2) if n_distinct else []
        self.tile_steps = tree.node_count * (20 + 3 * n_distinct)  # an upper bound for one tile and one column
        self.leaf_probabilities: Any = None
        if tree.leaf_model.is_sparse:  # Only the leaves' values count, and a leaf has few of the classes.
            child, _, leaves = tree.to_compact()[:3]
            leaf = np.repeat(np.arange(tree.n_leaves), np.diff(leaves.start))
            entries = leaf_probabilities(leaves), (leaves.column, leaf_nodes(child)[leaf])
            self.leaf_probabilities = sparse.csr_array(entries, shape=(tree.max_n_classes, tree.node_count))
            self.base = (self.leaf_probabilities @ root_fraction)[None]
            return
        # A shift changes no Shapley value. Numbers keep their digits when centred, and probabilities keep their zeros.
        value = tree.statistic("value")
        centre = 0.0 if tree.is_classifier else value[0]
        self.value = frozen((value - centre).transpose(1, 2, 0))
        self.base = centre + np.einsum("okn,n->ok", self.value, root_fraction * (self.nodes.left < 0))

    def add_credits(self, tiles: np.ndarray, block: slice, credits: dict[OutputClass, np.ndarray]) -> None:
        """Add the values of a block of tiles, for each of these columns."""
        is_needed = np.empty(len(self.fraction), bool)
        for quadrature in self.quadratures:
            path = new_path_stack(tiles.shape[2], self.max_depth, quadrature.n_points)
            for column, out in credits.items():
                value = self._node_values(column)
                mark_needed(self.nodes, value, self.stops_at_missing, is_needed)
                node_values = NodeValues(
                    fraction=self.fraction, value=value, is_needed=is_needed, stops_at_missing=self.stops_at_missing
                )
                explain_rows(self.nodes, node_values, quadrature, path, tiles[block], out[block])

    def _node_values(self, column: OutputClass) -> np.ndarray:
        if (probabilities := self.leaf_probabilities) is None:
            return self.value[column]
        values, run = np.zeros(len(self.fraction)), slice(*probabilities.indptr[column[1] : column[1] + 2])
        values[probabilities.indices[run]] = probabilities.data[run]
        return frozen(values)
