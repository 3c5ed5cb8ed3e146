"""`BorutaSelector`: keeps the columns that matter more to a forest than their shuffled copies do."""

from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Self

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_pandas_dataframe
from scipy import sparse
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval
from sklearn.utils._set_output import _get_output_config
from sklearn.utils.validation import check_is_fitted

from fastforest.data.frames.records import as_records, record_columns
from fastforest.data.frames.series import as_array
from fastforest.data.frames.tables import as_frame, open_like_fitted, without_index
from fastforest.data.frames.writing import in_library
from fastforest.exceptions import warn_at_caller
from fastforest.forest.sampling import draw_seeds
from fastforest.models.checks import check_is_forest, check_rows_to_spare
from fastforest.models.docstrings import with_shared_docs
from fastforest.selection.boruta_report import CONFIRMED, DECISIONS, TENTATIVE
from fastforest.selection.boruta_rounds import run_boruta

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


class BorutaSelector(SelectorMixin, MetaEstimatorMixin, BaseEstimator):
    """Select all the columns that bear on the target, by Boruta (Kursa and Rudnicki, 2010).

    Each round adds shadows, which are shuffled copies of the columns, and fits the forest. A column scores a hit if the
    Z-score of its out-of-bag permutation importance beats that of every shadow. A binomial test confirms a column with
    many hits, and rejects one with few, which then leaves the table.

    Parameters
    ----------
    forest : one of the four forests
        It needs `bootstrap=True`, and is left as it is. Its `n_jobs` and `verbose` serve the selector.
    max_iter : int, default=100
        The most rounds. Columns that are undecided by then stay tentative.
    alpha : float, default=0.01
        The level of the tests, which is corrected for the number of columns.
    keep_tentative : bool, default=False
        Whether the selection includes the tentative columns.
    random_state : int, RandomState or None, default=None
        The seed of the shuffles and the forests; by default, the forest's own.

    Attributes
    ----------
    confirmed_, tentative_, rejected_ : list of str
        The names of the columns with each decision.
    support_ : ndarray of shape (features,)
        Whether each column is selected.
    report_ : BorutaReport
        Each column's decision, hits and Z-scores. It prints as a table.
    n_iter_ : int
        The rounds that were run.
    n_features_in_, feature_names_in_
        The number of columns, and their names if X had any.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from fastforest import BorutaSelector, RandomForestClassifier
    >>> X = pd.DataFrame(np.random.RandomState(0).normal(size=(300, 4)), columns=["a", "b", "c", "d"])
    >>> selector = BorutaSelector(RandomForestClassifier(random_state=0)).fit(X, X["b"] + X["d"] > 0)
    >>> selector.confirmed_, selector.transform(X).columns.tolist()
    (['b', 'd'], ['b', 'd'])
    """

    __module__ = "fastforest"  # Pickles then name the public path.
    # Under metadata routing, `groups` is for the splitter alone, unless set_fit_request(groups=True) asks for it.
    __metadata_request__fit = {"groups": False}
    _labels: tuple[str, ...] | None = None  # the fit's column labels, if they were no strings
    _parameter_constraints = {
        "forest": "no_validation",
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "alpha": [Interval(Real, 0, 0.5, closed="neither")],
        "keep_tentative": ["boolean"],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        forest: Any,
        *,
        max_iter: int = 100,
        alpha: float = 0.01,
        keep_tentative: bool = False,
        random_state: Any = None,
    ) -> None:
        self.forest, self.max_iter, self.alpha = forest, max_iter, alpha
        self.keep_tentative, self.random_state = keep_tentative, random_state

    @with_shared_docs
    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Decide on each column.

        Parameters
        ----------
        {X}
        {y}
        {sample_weight}
        groups : array-like of shape (rows,), optional
            A label for each row. A column then has to matter for groups that a tree never saw, and its shadow is
            shuffled a group at a time.

        Returns
        -------
        self

        Examples
        --------
        >>> from fastforest import BorutaSelector, RandomForestRegressor
        >>> selector = BorutaSelector(RandomForestRegressor(20, random_state=0))
        >>> selector.fit([[x, 0] for x in range(60)], range(60)).support_
        array([ True, False])
        """
        self._validate_params()
        check_is_forest(self.forest, "BorutaSelector")
        forest = clone(self.forest)
        forest._check_parameters()
        if not forest.bootstrap:
            raise ValueError("BorutaSelector needs a forest with bootstrap=True: without it, no row is out of bag.")
        data = forest._read_data(X, y, sample_weight, groups)
        data.schema.refuse_infinity(data.matrix)
        check_rows_to_spare(data.matrix, "BorutaSelector")
        seeds = draw_seeds(forest.random_state if self.random_state is None else self.random_state, self.max_iter)
        report, schema = run_boruta(forest, data, alpha=self.alpha, seeds=seeds), data.schema
        self.report_, self.n_iter_, self.n_features_in_ = report, len(report.z_scores), schema.n_features
        self.confirmed_, self.tentative_, self.rejected_ = (
            [report.feature_names[j] for j in np.flatnonzero(report.decisions == name)] for name in DECISIONS
        )
        self._labels = schema.labels
        self.__dict__.pop("feature_names_in_", None)
        if schema.names is not None:
            self.feature_names_in_ = schema.names.copy()
        return self

    @property
    def support_(self) -> np.ndarray:
        check_is_fitted(self)
        decisions = self.report_.decisions
        return (decisions == CONFIRMED) | (decisions == TENTATIVE) & bool(self.keep_tentative)

    def _get_support_mask(self) -> np.ndarray:
        return self.support_

    @with_shared_docs
    def transform(self, X: Any) -> Any:
        """The selected columns of X, untouched.

        Parameters
        ----------
        {X}

        Returns
        -------
        frame, records, sparse matrix or ndarray
            A frame stays one of its own library, with its types and its index, unless `set_output` names another.

        Examples
        --------
        >>> from fastforest import BorutaSelector, RandomForestRegressor
        >>> X = [{"age": x, "city": "Oslo"} for x in range(60)]
        >>> BorutaSelector(RandomForestRegressor(20, random_state=0)).fit(X, range(60)).transform(X[:2])
        [{'age': 0}, {'age': 1}]
        """
        chosen, owner = np.flatnonzero(self.support_), type(self).__name__
        names = tuple(self.feature_names_in_) if hasattr(self, "feature_names_in_") else None
        if not len(chosen):
            warn_at_caller(UserWarning("No features were selected: no column did better than its shuffled copies."))
        if records := as_records(X):
            if names is None:
                raise ValueError(f"{owner} was fitted without feature names, so it cannot match a record's keys.")
            keys = tuple(names[j] for j in chosen)
            record_columns(records, keys)  # This names a key that is missing.
            return [{key: record[key] for key in keys} for record in records]
        open_like_fitted(X, names, self.n_features_in_, owner, self._labels)
        return in_library(_take_columns(X, chosen, names), _get_output_config("transform", self)["dense"], names)

    def to_frame(self) -> "pd.DataFrame":
        """A row for each column, in the order of X, with its `decision`, `median_z`, `hits` and `rounds`.

        Returns
        -------
        pandas.DataFrame

        Examples
        --------
        >>> from fastforest import BorutaSelector, RandomForestRegressor
        >>> selector = BorutaSelector(RandomForestRegressor(20, random_state=0))
        >>> selector.fit([[x, 0] for x in range(60)], range(60)).to_frame()["decision"].to_dict()
        {'x0': 'confirmed', 'x1': 'rejected'}
        """
        check_is_fitted(self)
        return self.report_.to_frame()

    def plot(self, *, max_features: int | None = 30, ax: "Axes | None" = None) -> "Axes":
        """Draw a box of Z-scores for each of the best columns, in the colour of its decision, and for the best shadow.

        Parameters
        ----------
        max_features : int or None, default=30
            How many columns to show; None for all.
        ax : matplotlib Axes, optional
            Where to draw; by default, in a new figure.

        Returns
        -------
        matplotlib Axes

        Examples
        --------
        >>> from fastforest import BorutaSelector, RandomForestRegressor
        >>> selector = BorutaSelector(RandomForestRegressor(20, random_state=0))
        >>> selector.fit([[x, 0] for x in range(60)], range(60)).plot().get_xlabel()
        'Z-score of the permutation importance'
        """
        check_is_fitted(self)
        return self.report_.plot(max_features=max_features, ax=ax)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _take_columns(X: Any, chosen: np.ndarray, names: tuple[str, ...] | None) -> Any:
    if is_pandas_dataframe(X):
        return X.iloc[:, chosen]
    if (frame := as_frame(X)) is not None:
        columns = nw.from_native(without_index(frame, names))
        return columns.select([columns.columns[j] for j in chosen]).to_native()
    if sparse.issparse(X):
        return (X if X.format in ("csr", "csc") else X.tocsr())[:, chosen]
    array = X if isinstance(X, np.ndarray) else as_array(X, "X")
    return array[[array.dtype.names[j] for j in chosen]] if array.dtype.names else array[:, chosen]
