"""`ForestImputer`: fills the blanks of a table by missForest's method."""

from itertools import cycle
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils._param_validation import Interval
from sklearn.utils._set_output import _get_output_config

from fastforest.data.blanks import fill_blanks, learn_formats, record_keys
from fastforest.data.frames.cell_formats import CellFormat
from fastforest.data.frames.records import as_records
from fastforest.data.frames.writing import in_library
from fastforest.data.no_target import NO_TARGET
from fastforest.data.schema import Schema, learn_schema
from fastforest.exceptions import TableWarning, warn_at_caller
from fastforest.models.base import Model, describe_fit, ensemble_of
from fastforest.models.docstrings import public_estimator
from fastforest.models.imputer_rounds import FillingSteps, ImputerFit, holds_levels
from fastforest.models.parameter_constraints import FOREST_CONSTRAINTS
from fastforest.predict.links import has_shape
from fastforest.tree.checks import lies_in

_SHARED_PARAMETERS = ("n_estimators", "categorical_features", "n_jobs", "random_state", "verbose")
_MAX_NAMED_COLUMNS = 5


@public_estimator
class ForestImputer(OneToOneFeatureMixin, TransformerMixin, Model):
    """Fills each missing number, level or date from the other cells of its row, by missForest's method.

    Round after round, a forest for each column learns from the rows that have a value there, and predicts the blanks
    (Stekhoven and Bühlmann, 2012). A table comes back in its own library, with its dtypes and its index, and no cell
    that had a value changes. Ids, and columns that had no value at fit, keep their blanks.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    oob_errors_ : ndarray of shape (features,)
        The error to expect in each column's blanks, from cells that were hidden and predicted out of bag. For levels
        and booleans it is the fraction that are wrong. For numbers and times it is the RMSE in standard deviations, so
        1 is no better than the mean. It is NaN for a column that is not filled.
    n_iter_ : int
        The number of rounds.
    forests_ : list of forests
        Round after round, a forest for each column of `imputation_order_`. They predict encoded values.
    imputation_order_ : ndarray of int
        The positions of the columns that have forests, from the fewest blanks to the most.
    plain_values_ : ndarray of shape (features,)
        Each column's mean or commonest level, encoded. It fills a column that is constant, or is alone in varying.
    cell_formats_ : list of tuples
        The type and the precision of each column's cells at fit, for blanks whose dtype does not say them.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of str
        The names of the columns, if X had any.
    schema_ : Schema
        The kinds and levels of the columns.

    Examples
    --------
    >>> from fastforest import ForestImputer
    >>> animals = [{"animal": "hen", "legs": 2}, {"animal": "cow", "legs": 4}] * 10
    >>> ForestImputer(random_state=0).fit(animals).transform([{"animal": "cow", "legs": None}])
    [{'animal': 'cow', 'legs': 4}]
    """

    forests_: list[Any]
    _parts = "forests_"
    _task = NO_TARGET  # Each of its forests has the task that suits its column.
    _instead_of_predicting = "Fit a model on what its transform returns."
    _documented_attributes = ()
    _own_docs = {
        "n_estimators": ("int", "The trees for each column in the last round. Earlier rounds grow a tenth as many."),
        "max_iter": ("int", "The most rounds. The fit stops sooner once the filled values have settled."),
    }
    _parameter_constraints = {name: FOREST_CONSTRAINTS[name] for name in _SHARED_PARAMETERS} | {
        "max_iter": [Interval(Integral, 1, None, closed="left")]
    }

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_iter: int = 10,
        categorical_features: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._keep_parameters(locals())

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn to fill every column, also those without blanks. After an error or Ctrl-C, nothing has changed.

        Parameters
        ----------
        X : array, frame or records of shape (rows, features)
            It may hold numbers, text, categories, dates and missing values. Rows cannot have weights.
        y : ignored

        Returns
        -------
        self

        Examples
        --------
        >>> from fastforest import ForestImputer
        >>> ForestImputer(random_state=0).fit([["hen", "egg"], ["cow", "milk"]] * 10).oob_errors_
        array([0., 0.])
        """
        return self._become_fitted(self._learn(X).attributes)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """The same as `fit(X).transform(X)`, in less time.

        Parameters
        ----------
        X, y
            As in `fit`.

        Returns
        -------
        array, frame or records
            A filled copy of X.

        Examples
        --------
        >>> from fastforest import ForestImputer
        >>> ForestImputer(random_state=0).fit_transform([["hen", "egg"], ["cow", "milk"]] * 10 + [["hen", None]])[-1]
        array(['hen', 'egg'], dtype=object)
        """
        attributes, matrix, filled = self._learn(X)
        result = self._write(X, attributes, matrix, filled)
        self._become_fitted(attributes)
        return result

    def transform(self, X: Any) -> Any:
        """Fill the blanks of any rows, without refitting. A row gets the same values alone as in a table.

        Parameters
        ----------
        X : array, frame or records of shape (rows, features)
            Its columns must match the fit's. A level that the fit never saw stays, but predicts as a blank does.

        Returns
        -------
        array, frame or records
            A filled copy of X, in its own library unless `set_output` names another. A list of rows gives an array.

        Examples
        --------
        >>> from fastforest import ForestImputer
        >>> imputer = ForestImputer(random_state=0).fit([[0.0, 10.0], [1.0, 20.0]] * 10)
        >>> imputer.transform([[1.0, float("nan")]])
        array([[ 1., 20.]])
        """
        state = self._fitted_state()
        self._refuse_sparse(X)
        state["schema_"].refuse_infinity(matrix := state["schema_"].encode(X, type(self).__name__))
        return self._write(X, state, matrix, _steps_in(state).fill(matrix, self.n_jobs))

    def _learn(self, X: Any) -> "_Learned":
        self._validate_params()
        self._refuse_sparse(X)
        schema, matrix = learn_schema(
            X, categorical_features=self.categorical_features, keep_order=True, owner=type(self).__name__
        )
        schema.refuse_infinity(matrix)
        schema = schema.with_missing(np.isnan(matrix).any(axis=0))
        fit = ImputerFit(schema, matrix, check_random_state(self.random_state), self.n_jobs)
        _warn_of_empty_columns(schema, fit.plain_values)
        fit.run(self.n_estimators, self.max_iter, self.verbose)
        attributes = describe_fit(schema, None, schema.n_features) | {
            "forests_": fit.forests,
            "imputation_order_": fit.steps.order,
            "plain_values_": fit.plain_values,
            "cell_formats_": list(map(tuple, learn_formats(X, schema, matrix))),
            "oob_errors_": fit.errors,
            "n_iter_": fit.n_rounds,
        }
        return _Learned(attributes, matrix, fit.filled)

    def _write(self, X: Any, state: dict[str, Any], matrix: np.ndarray, filled: np.ndarray) -> Any:
        schema, library = state["schema_"], _get_output_config("transform", self)["dense"]
        result = fill_blanks(X, schema, [CellFormat(*each) for each in state["cell_formats_"]], matrix, filled)
        if library != "default" and (records := as_records(result)):
            keys = record_keys(schema)  # scikit-learn names the columns by their position.
            return [{key: record[key] for key in keys} for record in records]
        return in_library(result, library, schema.name_tuple)

    def _refuse_sparse(self, X: Any) -> None:
        if sparse.issparse(X):
            raise TypeError(f"{type(self).__name__} cannot fill a sparse X. Pass X.toarray(), with NaN for the blanks.")

    def _check_parts(self) -> None:
        """The walks have no bounds checks, so every value that a forest is given must be one of its column's."""
        state = self._fitted_state()
        schema, (forests, order, plain_values) = state["schema_"], _steps_in(state)
        formats = [CellFormat(*each) for each in state["cell_formats_"]]
        is_sound = (
            has_shape(np.nan_to_num(plain_values, posinf=np.inf, neginf=np.inf), schema.n_features)
            and isinstance(order, np.ndarray)
            and (order.ndim, order.dtype.kind, len(order) * state["n_iter_"]) == (1, "i", len(forests))
            and lies_in(order, 0, schema.n_features)
            and len(formats) == schema.n_features
            and all(map(CellFormat.is_sound, formats, schema.kinds))
            and all(np.isnan(plain_values[j]) or _are_codes(plain_values[[j]], schema, j) for j in schema.categories)
            and all(_fills_column(forest, schema, j) for forest, j in zip(forests, cycle(order.tolist())))
        )
        if not is_sound:
            raise ValueError(f"The fitted attributes of this {type(self).__name__} do not fit its columns.")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.multi_output = False
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class _Learned(NamedTuple):
    attributes: dict[str, Any]
    matrix: np.ndarray  # the table, encoded
    filled: np.ndarray


def _steps_in(state: dict[str, Any]) -> FillingSteps:
    return FillingSteps(state["forests_"], state["imputation_order_"], state["plain_values_"])


def _are_codes(values: np.ndarray, schema: Schema, column: int) -> bool:
    n_levels = len(schema.categories.get(column, (False, True)))
    return values.dtype.kind in "if" and lies_in(values, 0, n_levels)


def _fills_column(forest: Any, schema: Schema, column: int) -> bool:
    ensemble = ensemble_of(forest)
    if ensemble.schema != schema or ensemble.n_outputs != 1 or holds_levels(schema, column) != bool(ensemble.classes):
        return False
    return not ensemble.classes or _are_codes(ensemble.classes[0], schema, column)


def _warn_of_empty_columns(schema: Schema, plain_values: np.ndarray) -> None:
    """Ids have had a warning of their own."""
    empty = [repr(schema.name(j)) for j in np.flatnonzero(np.isnan(plain_values)).tolist() if not schema.is_id(j)]
    if empty:
        rest = f" and {len(empty) - _MAX_NAMED_COLUMNS:,} more" if len(empty) > _MAX_NAMED_COLUMNS else ""
        message = f"X has no value at all in {', '.join(empty[:_MAX_NAMED_COLUMNS])}{rest}, so blanks there stay blank."
        warn_at_caller(TableWarning(f"{message} Drop such columns, or fit on rows that have values in them."))
