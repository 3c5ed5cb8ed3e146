"""The measures of impurity. A criterion is one class, and one line in `CRITERIA`."""

from fastforest.grow.criteria.absolute_error import AbsoluteError
from fastforest.grow.criteria.base import Criterion
from fastforest.grow.criteria.entropy import Entropy
from fastforest.grow.criteria.gain_ratio import GainRatio
from fastforest.grow.criteria.gini import Gini
from fastforest.grow.criteria.misclassification import Misclassification
from fastforest.grow.criteria.poisson import Poisson
from fastforest.grow.criteria.squared_error import SquaredError

CRITERIA: dict[str, type[Criterion]] = {
    "gini": Gini,
    "entropy": Entropy,
    "log_loss": Entropy,
    "gain_ratio": GainRatio,
    "misclassification": Misclassification,
    "squared_error": SquaredError,
    "absolute_error": AbsoluteError,
    "poisson": Poisson,
}


def names_for(task: str) -> set[str]:
    """The criteria for "classes" or for "numbers"."""
    return {name for name, criterion in CRITERIA.items() if criterion.task == task}
