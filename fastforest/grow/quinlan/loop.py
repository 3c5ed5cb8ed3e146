"""Grows an ID3 or C4.5 tree, in stretches between which Python makes room."""

import numpy as np

from fastforest.grow.quinlan.parcels import ARRIVED, EFFORT, Descent, enter_child, sort_by_branch, weigh_classes
from fastforest.grow.quinlan.search import NEARLY, Rules, Scratch, choose_column
from fastforest.jit.decorators import lean_kernel
from fastforest.jit.pointers import ahead, bare


@lean_kernel
def grow_on(
    arrays: Descent, rule_arrays: Rules, scratch_arrays: Scratch, path: np.ndarray, depth: int, n_nodes: int, room: int
) -> tuple[int, int]:
    """Go on from `path[depth]`. Returns the new depth, -1 when the tree is finished, and the number of nodes.

    The draft's new nodes are empty leaves. While it has at most `room` nodes, any split fits.
    """
    descent, rules, scratch = bare(arrays), bare(rule_arrays), bare(scratch_arrays)
    table, draft, effort = descent.table, descent.draft, 0
    last_free = len(arrays.parcels.rows) - table.n_rows
    while depth >= 0 and effort < EFFORT and n_nodes <= room and path[depth].free <= last_free:
        visit = path[depth]
        if visit.stage == ARRIVED:
            node, feature = visit.node, -1
            effort += (visit.end - visit.start) * table.n_features + table.n_classes
            weight = weigh_classes(descent, visit, ahead(draft.class_weights, node * table.n_classes))
            draft.n_samples[node] = visit.end - visit.start
            if depth < rules.max_depth and weight >= rules.min_split_weight * NEARLY:
                feature = choose_column(descent, rules, scratch, visit, depth)
            if feature < 0:
                depth -= 1
                continue
            draft.feature[node], draft.left[node] = feature, n_nodes
            if not table.n_levels[feature]:
                draft.threshold[node] = scratch.thresholds[feature]
            n_nodes += max(table.n_levels[feature], 2)
            draft.right[node] = n_nodes - 1
            sort_by_branch(descent, visit)
        elif visit.cursor < visit.known_end:
            enter_child(descent, visit, path[depth + 1])
            depth += 1
        else:
            depth -= 1
    return depth, n_nodes
