"""Grows an ID3 or C4.5 tree, in short calls between which Python enlarges the buffers and sees Ctrl-C."""

import numpy as np

from fastforest.grow.quinlan.cases import ARRIVED, STEPS_PER_CALL, Traversal, enter_child, sort_by_branch, weigh_classes
from fastforest.grow.quinlan.search import NEARLY, QuinlanParameters, SearchBuffers, choose_column
from fastforest.jit.decorators import kernel
from fastforest.jit.pointers import ahead, bare


@kernel
def resume_growth(
    arrays: Traversal,
    parameter_arrays: QuinlanParameters,
    buffer_arrays: SearchBuffers,
    path: np.ndarray,
    depth: int,
    n_nodes: int,
    capacity: int,
) -> tuple[int, int]:
    """Go on from `path[depth]`. Returns the new depth, -1 when the tree is finished, and the number of nodes.

    Unused nodes are empty leaves. While the tree has at most `capacity` nodes, any split fits.
    """
    traversal, parameters, buffers = bare(arrays), bare(parameter_arrays), bare(buffer_arrays)
    table, nodes, n_steps = traversal.table, traversal.nodes, 0
    last_free = len(arrays.cases.rows) - table.n_rows
    while depth >= 0 and n_steps < STEPS_PER_CALL and n_nodes <= capacity and path[depth].free <= last_free:
        visit = path[depth]
        if visit.stage == ARRIVED:
            node, feature = visit.node, -1
            n_steps += (visit.end - visit.start) * table.n_features + table.n_classes
            weight = weigh_classes(traversal, visit, ahead(nodes.class_weights, node * table.n_classes))
            nodes.n_samples[node] = visit.end - visit.start
            if depth < parameters.max_depth and weight >= parameters.min_split_weight * NEARLY:
                feature = choose_column(traversal, parameters, buffers, visit, depth)
            if feature < 0:
                depth -= 1
                continue
            nodes.feature[node], nodes.left[node] = feature, n_nodes
            if not table.n_levels[feature]:
                nodes.threshold[node] = buffers.thresholds[feature]
            n_nodes += max(table.n_levels[feature], 2)
            nodes.right[node] = n_nodes - 1
            sort_by_branch(traversal, visit)
        elif visit.cursor < visit.known_end:
            enter_child(traversal, visit, path[depth + 1])
            depth += 1
        else:
            depth -= 1
    return depth, n_nodes
