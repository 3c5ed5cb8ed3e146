"""Every tree's own answer, from one walk of the forest."""

import numpy as np

from fastforest.data.schema import Matrix
from fastforest.jit.threads import map_threads, row_blocks
from fastforest.predict.ensemble import Ensemble
from fastforest.tree.batches import by_rows

_BLOCK_ROWS = 1 << 13


def predict_each(ensemble: Ensemble, matrix: Matrix, n_jobs: int | None) -> np.ndarray:
    """Labels or numbers of shape (rows, trees), and with several outputs (rows, trees, outputs)."""
    matrix, classes, compacts = by_rows(matrix), ensemble.classes, [tree.to_compact() for tree in ensemble.trees]
    ensemble.schema.refuse_infinity(matrix)  # A block's own error would count rows from the block's start.
    shape = matrix.shape[0], len(compacts), ensemble.n_outputs
    answers = np.empty(shape, np.float64 if classes is None else np.result_type(*classes))

    def answer(rows: slice) -> None:
        ends = np.ascontiguousarray(ensemble.ends(matrix[rows], 1).T)
        each = zip(ensemble.trees, compacts, ends, strict=True)
        choices = np.stack([tree.leaf_model.predictions_at_leaves(compact, nodes) for tree, compact, nodes in each])
        for output, own in enumerate(choices.T):
            answers[rows, :, output] = own if classes is None else classes[output][own]

    map_threads(answer, row_blocks(len(answers), n_jobs, least=1024, most=_BLOCK_ROWS), n_jobs)
    return answers[:, :, 0] if ensemble.n_outputs == 1 else answers
