"""Path-dependent Shapley values of one tree, by Gauss-Legendre quadrature, with a row in each lane.

On the path to a leaf, the tests of feature j let through a fraction z of the training weight (its cover) and a
fraction o of the row (1 or 0, or in between for C4.5). Shapley's weight of a coalition is a beta integral, so a leaf of
value v gives feature i

    v * integral over t from 0 to 1 of  G(t) * r_i(t),   G = product of f_j,  f = (1 - t) z + t o,  r = (o - z) / f.

With D distinct features on the path, G * r is a polynomial of degree D - 1, which ceil(D / 2) points integrate exactly.
Every f and every weight is positive, so nothing cancels at any depth.

Each branch credits its feature with (the sum of v * G over the leaves below) * (its r - the r of the feature's previous
test on the path). For each leaf these telescope to the r of the last test, so a branch costs one step a point.

The interaction of features i and j is half the integral of v * G * r_i * r_j, whose degree is lower. It telescopes in
the same way. What the branches of a split credit to its feature at each point, times the r of another feature above, is
that pair's credit. So a split costs one more step a point for each distinct feature above it.
"""

from typing import NamedTuple

import numpy as np

from fastforest.jit.decorators import helper, kernel
from fastforest.jit.lane_memory import load, store
from fastforest.jit.lanes import LANES, floats, maximum, pick, where
from fastforest.jit.pointers import Pointer, ahead, bare
from fastforest.tree.route import NodeArrays, next_node

_TINY = 1e-300  # This stands in for an f of 0, under which G is 0 too.


class NodeValues(NamedTuple):
    """One of the numbers that a tree predicts, by node."""

    fraction: Pointer  # each node's fraction of its parent's weight
    value: Pointer
    is_needed: Pointer  # whether a path through the node can end in a value other than 0
    stops_at_missing: bool  # If True, a missing value ends the path, as if by one more branch of no weight.


class Quadrature(NamedTuple):
    """Quadrature on [0, 1]."""

    n_points: int
    points: Pointer
    complements: Pointer  # 1 - t
    weights: Pointer


class PathStack(NamedTuple):
    """The branches from the root to the current node, by depth. Depth 0 stands for "no test yet"."""

    latest: Pointer  # by feature: the depth of its latest test
    node: Pointer
    next_child: Pointer
    previous: Pointer  # the depth of the same feature's test before this one
    cover: Pointer  # z
    taken: Pointer  # for each lane: the child that each row goes to, or -1
    row_fraction: Pointer  # for each lane: o
    inverse: Pointer  # for each point and lane: 1 / f
    product: Pointer  # for each point and lane: G times the point's weight
    below: Pointer  # for each point and lane: the sum of v * product over the leaves so far
    # The rest is for interactions.
    features: Pointer  # the distinct features on the path
    n_features: Pointer  # how many of them are tested above this depth
    credit: Pointer  # for each point and lane: what the branches so far of the split at this depth have credited


class PairSums(NamedTuple):
    """Where the interactions of some rows are added up. A pair has one cell, with its lower feature first."""

    cells: Pointer  # (rows, features, features)
    n_rows: int  # 0 if no interactions are wanted
    weight: float


def new_path_stack(n_features: int, max_depth: int, n_points: int) -> PathStack:
    size = max_depth + 2
    node, next_child, previous, features, n_distinct = np.zeros((5, size), np.intp)
    inverse, product, below = by_point = np.empty((3, size * n_points * LANES))
    by_point[:, : n_points * LANES] = 1
    return PathStack(
        latest=np.zeros(n_features, np.intp),
        node=node,
        next_child=next_child,
        previous=previous,
        cover=np.ones(size),
        taken=np.empty(size * LANES, np.int32),
        row_fraction=np.ones(size * LANES),
        inverse=inverse,
        product=product,
        below=below,
        features=features,
        n_features=n_distinct,
        credit=np.zeros(size * n_points * LANES),
    )


@kernel
def compute_covers(
    nodes: NodeArrays, weight: np.ndarray, parent: np.ndarray, fraction: np.ndarray, root_fraction: np.ndarray
) -> int:
    """Note each node's fraction of its parent's and of the root's weight.

    Returns the most distinct features on a path. `parent` is overwritten.
    """
    feature = nodes.split_arrays.feature
    fraction[0] = root_fraction[0] = 1.0
    for node in range(len(weight)):
        first, stop, total = nodes.left[node], nodes.right[node] + (nodes.left[node] >= 0), 0.0
        for child in range(first, stop):
            total += weight[child]
        for child in range(first, stop):
            fraction[child] = weight[child] / total if total > 0 else 1 / (stop - first)
            root_fraction[child] = root_fraction[node] * fraction[child]
    # From here on, a split's link skips the ancestors that repeat a feature, so a climb has at most D steps.
    most = 0
    for node in range(len(weight)):
        if nodes.left[node] >= 0:
            above, n_distinct, is_new = parent[node], 0, True
            while above >= 0:
                is_new &= feature[above] != feature[node]
                above, n_distinct = parent[above], n_distinct + 1
            most = max(most, n_distinct + is_new)
            for child in range(nodes.left[node], nodes.right[node] + 1):
                parent[child] = node if is_new else parent[node]
    return most


@kernel
def mark_needed(nodes: NodeArrays, value: np.ndarray, stops_at_missing: bool, is_needed: np.ndarray) -> None:
    for node in range(len(value) - 1, -1, -1):
        is_needed[node] = (value[node] != 0) & (stops_at_missing | (nodes.left[node] < 0))
        for child in range(nodes.left[node], nodes.right[node] + (nodes.left[node] >= 0)):
            is_needed[node] |= is_needed[child]


@helper
def _open_split(nodes: NodeArrays, path: PathStack, depth: int, node: int, rows: Pointer, n_features: int) -> None:
    path.node[depth], path.next_child[depth] = node, nodes.left[node]
    feature = path.features[path.n_features[depth]] = nodes.split_arrays.feature[node]
    path.n_features[depth + 1] = path.n_features[depth] + (path.latest[feature] == 0)
    path.previous[depth + 1], path.latest[feature] = path.latest[feature], depth + 1
    for lane in range(LANES):
        path.taken[depth * LANES + lane] = next_node(nodes, node, ahead(rows, lane * n_features))


@helper
def _descend(quadrature: Quadrature, path: PathStack, depth: int, value: float) -> None:
    """Work out the branch at this depth, whose cover and row_fraction are known."""
    cover, row_fraction, step = path.cover[depth], load(path.row_fraction, depth * LANES), quadrature.n_points * LANES
    for point in range(quadrature.n_points):
        here, before = depth * step + point * LANES, path.previous[depth] * step + point * LANES
        factor = row_fraction * quadrature.points[point] + cover * quadrature.complements[point]
        product = load(path.product, here - step) * (factor * load(path.inverse, before))
        store(path.inverse, here, 1.0 / maximum(factor, _TINY))
        store(path.product, here, product)
        store(path.below, here, product * value)


@helper
def _ascend(quadrature: Quadrature, path: PathStack, depth: int, credits: Pointer, has_pairs: bool) -> None:
    """Leave the branch at this depth, and credit its feature."""
    previous, step, credit = path.previous[depth], quadrature.n_points * LANES, floats(0.0)
    gap = load(path.row_fraction, depth * LANES) - path.cover[depth]
    gap_before = load(path.row_fraction, previous * LANES) - path.cover[previous]
    for point in range(quadrature.n_points):
        here, before = depth * step + point * LANES, previous * step + point * LANES
        below = load(path.below, here)
        term = below * (gap * load(path.inverse, here) - gap_before * load(path.inverse, before))
        credit += term
        if has_pairs:
            store(path.credit, here - step, load(path.credit, here - step) + term)
        store(path.below, here - step, load(path.below, here - step) + below)
    store(credits, 0, load(credits, 0) + credit)


@helper
def _credit_pairs(
    quadrature: Quadrature, path: PathStack, depth: int, feature: int, width: int, pairs: PairSums
) -> None:
    """Leave the split at this depth, and credit the pairs of its feature with each other feature above."""
    step = quadrature.n_points * LANES
    for number in range(path.n_features[depth]):
        other = path.features[number]
        if other == feature:
            continue
        above, total = path.latest[other], floats(0.0)
        for place in range(0, step, LANES):
            total += load(path.credit, depth * step + place) * load(path.inverse, above * step + place)
        total *= (load(path.row_fraction, above * LANES) - path.cover[above]) * (pairs.weight / 2)
        cells = ahead(pairs.cells, min(feature, other) * width + max(feature, other))
        for lane in range(LANES):
            if lane < pairs.n_rows:
                cells[lane * width * width] += pick(total, lane)
    for place in range(0, step, LANES):
        store(path.credit, depth * step + place, floats(0.0))


@helper
def _explain_tile(
    nodes: NodeArrays,
    values: NodeValues,
    quadrature: Quadrature,
    path: PathStack,
    rows: np.ndarray,
    credits: Pointer,
    pairs: PairSums,
) -> None:
    depth, entered = 0, 0
    while True:
        if entered >= 0:
            _open_split(nodes, path, depth, entered, bare(rows), rows.shape[1])
        node, child, entered = path.node[depth], path.next_child[depth], -1
        path.next_child[depth] += 1
        is_stop, previous = child > nodes.right[node], path.previous[depth + 1]
        if child > nodes.right[node] + values.stops_at_missing:
            path.latest[nodes.split_arrays.feature[node]] = previous
            if pairs.n_rows > 0:
                _credit_pairs(quadrature, path, depth, nodes.split_arrays.feature[node], rows.shape[1], pairs)
            if depth == 0:
                return
        elif is_stop or values.is_needed[child]:
            fraction, end = (0.0, node) if is_stop else (values.fraction[child], np.int64(child))
            if_missing = np.float64(is_stop) if values.stops_at_missing else fraction
            taken = load(path.taken, depth * LANES)
            passes = where(taken == child, floats(1.0), where(taken < 0, floats(if_missing), 0.0))
            depth += 1
            path.cover[depth] = path.cover[previous] * fraction
            store(path.row_fraction, depth * LANES, load(path.row_fraction, previous * LANES) * passes)
            is_end = is_stop or nodes.left[child] < 0
            _descend(quadrature, path, depth, values.value[end] if is_end else 0.0)
            if not is_end:
                entered = child
                continue
        else:
            continue
        feature = nodes.split_arrays.feature[path.node[depth - 1]]
        _ascend(quadrature, path, depth, ahead(credits, feature * LANES), pairs.n_rows > 0)
        depth -= 1


@kernel
def explain_rows(
    nodes: NodeArrays,
    values: NodeValues,
    quadrature: Quadrature,
    path: PathStack,
    tiles: np.ndarray,
    credits: np.ndarray,
    pairs: PairSums,
) -> None:
    """Add to `credits` (tiles, features, LANES) the values of `tiles` (tiles, LANES, features). The root is a split."""
    for point in range(quadrature.n_points):
        store(path.product, point * LANES, floats(quadrature.weights[point]))
    for tile in range(len(tiles)):
        first = min(tile * LANES, pairs.n_rows)
        own = PairSums(ahead(bare(pairs.cells), first * tiles.shape[2] ** 2), pairs.n_rows - first, pairs.weight)
        _explain_tile(nodes, bare(values), bare(quadrature), bare(path), tiles[tile], bare(credits[tile]), own)
