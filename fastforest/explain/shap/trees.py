"""The exact SHAP values of the mean of some trees: prepares each tree for the kernel, and divides the work."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import roots_legendre

from fastforest.data.schema import Matrix
from fastforest.explain.shap.kernels import (
    NodeValues,
    PairSums,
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
from fastforest.tree.batches import CALL_STEPS, short_blocks, table_chunks
from fastforest.tree.compact import leaf_nodes, leaf_probabilities
from fastforest.tree.tree import Tree

OutputClass = tuple[int, int]  # an output and one of its classes; the class is 0 in regression
_POINTS = 32  # One pass over a tree takes at most this many quadrature points, which bounds the memory for a deep tree.
_BLOCK_TILES = 64
_TREES_PER_THREAD = 2  # This many trees are held in expanded form at a time,
_BATCH_NODES = 4096  # or as many small ones as have this many nodes.
_NO_PAIRS = PairSums(np.empty((0, 0, 0)), 0, 0.0)


class Attribution(NamedTuple):
    """Some numbers for each row, each as a base plus a part for every feature."""

    values: np.ndarray  # (rows, features, classes or outputs)
    base: np.ndarray  # (rows, classes or outputs)

    def total(self) -> np.ndarray:
        return self.base + self.values.sum(axis=1)


class _Sums(NamedTuple):
    """Where the values of one class or output are added up."""

    credits: np.ndarray  # (tiles, features, LANES)
    pairs: PairSums

    def of_tiles(self, block: slice) -> "_Sums":
        cells = self.pairs.cells[block.start * LANES : block.stop * LANES]
        return _Sums(self.credits[block], PairSums(cells, len(cells), self.pairs.weight))


def as_tiles(matrix: Matrix) -> np.ndarray:
    """The rows as (tiles, `LANES`, features), padded with zeros. The kernel explains the rows of a tile at once."""
    n_rows, n_features = matrix.shape
    tiles = np.zeros((-(-n_rows // LANES), LANES, n_features))
    tiles.reshape(-1, n_features)[:n_rows] = matrix.toarray() if sparse.issparse(matrix) else matrix
    return tiles


def explain_group(
    group: TreeGroup,
    tiles: np.ndarray,
    n_rows: int,
    n_jobs: int | None,
    pairs: np.ndarray | None = None,
    weight: float = 1.0,
) -> Attribution:
    """The attribution of the group's means, for the first `n_rows` of the tiles.

    `pairs` is (classes or outputs, rows, features, features). Above its diagonals, `weight` times the interactions are
    added. For a group of classes, it must start at 0.
    """
    trees, classes, n_features = group.trees, group.classes, tiles.shape[2]
    widths = [1] * group.n_outputs if classes is None else list(map(len, classes))
    columns = [(output, k) for output, width in enumerate(widths) for k in range(width)]
    # Probabilities add up to 1, so one class of each output follows from the others. The heaviest would be slowest.
    implied = [] if classes is None else list(enumerate(trees[0].node_predictions()[0].tolist()))
    credits, base = np.zeros((len(columns), len(tiles), n_features, LANES)), np.zeros(len(columns))
    wanted = {
        column: _Sums(
            credits[place], _NO_PAIRS if pairs is None else PairSums(pairs[place], n_rows, weight / len(trees))
        )
        for place, column in enumerate(columns)
        if column not in implied
    }

    for some_trees in _batches(trees, _TREES_PER_THREAD * count_threads(n_jobs)):
        batch = map_threads(_TreeExplainer, some_trees, n_jobs)
        _explain(batch, frozen(tiles), wanted, n_jobs)
        for explainer in batch:
            base += explainer.base[tuple(np.transpose(columns))]
    for output, k in implied:
        first = sum(widths[:output])
        credits[first + k] -= credits[first : first + widths[output]].sum(axis=0)
        if pairs is not None:
            for rows in table_chunks(n_rows, widths[output] * n_features**2):
                pairs[first + k, rows] -= pairs[first : first + widths[output], rows].sum(axis=0)

    values = np.ascontiguousarray(credits.transpose(1, 3, 2, 0)).reshape(-1, n_features, len(columns))[:n_rows]
    values /= len(trees)
    return Attribution(values, np.tile(base / len(trees), (n_rows, 1)))


def _batches(trees: Sequence[Tree], least: int) -> Iterator[list[Tree]]:
    batch, n_nodes = [], 0
    for tree in trees:
        batch.append(tree)
        n_nodes += tree.node_count
        if len(batch) >= least and n_nodes >= _BATCH_NODES:
            yield batch
            batch, n_nodes = [], 0
    if batch:
        yield batch


def _explain(
    batch: list["_TreeExplainer"], tiles: np.ndarray, sums: dict[OutputClass, _Sums], n_jobs: int | None
) -> None:
    """Add the values of some trees. Each task has its own rows and columns, and is short enough for Ctrl-C."""
    has_pairs, columns = any(each.pairs.n_rows for each in sums.values()), list(sums)
    tile_steps = sum(explainer.tile_steps(has_pairs) for explainer in batch)
    blocks = short_blocks(len(tiles), n_jobs, tile_steps, least=1, most=_BLOCK_TILES)
    size = max(CALL_STEPS // (tile_steps * (blocks[0].stop + 1)), 1)
    groups = [columns[at : at + size] for at in range(0, len(columns), size)]

    def explain(task: tuple[slice, list[OutputClass]]) -> None:
        block, some_columns = task
        own = {column: sums[column].of_tiles(block) for column in some_columns}
        for explainer in batch:
            explainer.add_credits(tiles[block], own)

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
        (parent, depth), (self.fraction, root_fraction) = tree.ancestry(), np.empty((2, tree.node_count))
        n_distinct = compute_covers(self.nodes, tree.statistic("weight"), parent, self.fraction, root_fraction)
        self.max_depth, self.quadratures = int(depth.max()), _quadratures((n_distinct + 1) // 2) if n_distinct else []
        self.n_distinct = n_distinct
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

    def tile_steps(self, has_pairs: bool) -> int:
        """An upper bound on the work for one tile and one column."""
        return len(self.fraction) * (20 + self.n_distinct * (3 + has_pairs * (4 + self.n_distinct // 4)))

    def add_credits(self, tiles: np.ndarray, sums: dict[OutputClass, _Sums]) -> None:
        """Add the values of a block of tiles, for each of these columns."""
        is_needed = np.empty(len(self.fraction), bool)
        for quadrature in self.quadratures:
            path = new_path_stack(tiles.shape[2], self.max_depth, quadrature.n_points)
            for column, (credits, pairs) in sums.items():
                value = self._node_values(column)
                mark_needed(self.nodes, value, self.stops_at_missing, is_needed)
                node_values = NodeValues(
                    fraction=self.fraction, value=value, is_needed=is_needed, stops_at_missing=self.stops_at_missing
                )
                explain_rows(self.nodes, node_values, quadrature, path, tiles, credits, pairs)

    def _node_values(self, column: OutputClass) -> np.ndarray:
        if (probabilities := self.leaf_probabilities) is None:
            return self.value[column]
        values, run = np.zeros(len(self.fraction)), slice(*probabilities.indptr[column[1] : column[1] + 2])
        values[probabilities.indices[run]] = probabilities.data[run]
        return frozen(values)
