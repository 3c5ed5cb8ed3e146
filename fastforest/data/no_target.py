"""The task of forests that learn from X alone."""

from typing import Any

import numpy as np

from fastforest.data.targets import Targets
from fastforest.data.tasks import Task


class NoTarget(Task):
    """Any y is ignored, as scikit-learn's pipelines expect. The trees have one output, which is a path length."""

    default_criterion = "squared_error"

    def read(self, y: Any, n_rows: int, owner: str = "") -> Targets:
        return Targets(np.zeros((n_rows, 1)), None)

    def score(self, y: Any, predicted: np.ndarray, sample_weight: Any = None) -> float:
        raise TypeError("A forest without a target has no score against y.")


NO_TARGET = NoTarget()
