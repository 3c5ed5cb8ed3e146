"""What the survival and the causal forest share: trees that cut relabelled rows by squared error."""

from fastforest.models.cart import DecisionTreeRegressor
from fastforest.models.forest_base import Forest


class RelabelledForest(Forest):
    """The parameters of other forests that a subclass does not take are constants here."""

    _tree_class = DecisionTreeRegressor
    criterion = "squared_error"
    monotonic_cst = stratify = None

    @property
    def estimator_params(self) -> tuple[str, ...]:
        """The parameters that the forest hands to its trees."""
        own = self._get_param_names()
        return tuple(name for name in super().estimator_params if name in own)
