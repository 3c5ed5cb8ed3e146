"""What holds for every estimator: clear errors, no half-fitted model, untouched input, and the same bits everywhere."""

import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
import sklearn.tree
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError

import fastforest

NAMES = ["DecisionTree", "RandomForest", "ExtraTrees"]
KINDS = [getattr(fastforest, name + task) for name in NAMES for task in ("Classifier", "Regressor")]
every_estimator = pytest.mark.parametrize("kind", KINDS)
METHODS = ["predict", "predict_proba", "predict_log_proba", "predict_votes", "apply", "decision_path"]


def small(kind, **parameters):
    return kind(**{"random_state": 0} | ({} if "Decision" in kind.__name__ else {"n_estimators": 3}) | parameters)


def make_data(n_rows=60):
    rng = np.random.default_rng(0)
    return rng.normal(size=(n_rows, 4)), rng.integers(0, 2, n_rows), rng.random(n_rows)


def theirs(kind):
    return getattr(sklearn.tree if "Decision" in kind.__name__ else sklearn.ensemble, kind.__name__)


def public_names(model):
    return {name for name in dir(model) if not name.startswith("_") and hasattr(model, name)}


@every_estimator
def test_scikit_learns_names_and_defaults_are_ours(kind):
    assert theirs(kind)().get_params().items() <= kind().get_params().items()
    X, y, _ = make_data()
    X = pd.DataFrame(X, columns=list("pqrs"))
    options = {} if "Decision" in kind.__name__ else {"n_estimators": 40, "bootstrap": True, "oob_score": True}
    ours, reference = (cls(random_state=0, **options).fit(X, y) for cls in (kind, theirs(kind)))
    unused = {"class_weight"} if not is_classifier(ours) else set()  # their regressors inherit it, as None
    assert public_names(reference) - public_names(ours) == unused
    for name in public_names(reference) - unused:
        if isinstance(expected := getattr(reference, name), np.ndarray):
            assert (getattr(ours, name).shape, getattr(ours, name).dtype) == (expected.shape, expected.dtype)
    assert ours.__sklearn_tags__() == reference.__sklearn_tags__()


def replaced(array, value):
    array = array.astype(type(value))
    array.flat[5] = value
    return array


X, y, weights = make_data()
BAD_DATA = {
    "X of one dimension": ((X[:, 0], y), "X has shape"),
    "X of three dimensions": ((X[:, :, None], y), "X must have 2 dimensions"),
    "no rows": ((X[:0], y[:0]), "0 sample"),
    "no columns": ((X[:, :0], y), "0 feature"),
    "ragged rows": (([[0, 1], [2]], [0, 1]), "X"),
    "complex X": ((replaced(X, 1j), y), "X holds complex"),
    "infinite X": ((replaced(X, np.inf), y), "Column 1"),
    "NaN in a sparse X": ((sparse.csr_array(replaced(X, np.nan)), y), "Column 1"),
    "too many rows": ((np.broadcast_to(0.0, (10**9 + 1, 1)), y), "rows, and the limit"),
    "too many columns": ((np.broadcast_to(0.0, (60, 10**8 + 1)), y), "columns, and the limit"),
    "no y": ((X, None), "y is None"),
    "short y": ((X, y[1:]), "y has 59"),
    "y of three dimensions": ((X, y[:, None, None]), "y should be"),
    "NaN in y": ((X, replaced(y, np.nan)), "y contains NaN"),
    "infinite y": ((X, replaced(y, np.inf)), "y contains infinity"),
    "short weights": ((X, y, weights[1:]), "sample_weight"),
    "negative weights": ((X, y, replaced(weights, -1.0)), "sample_weight"),
    "NaN weights": ((X, y, replaced(weights, np.nan)), "sample_weight"),
    "no weight at all": ((X, y, 0 * weights), "sample_weight"),
}
BAD_PARAMETERS = {
    "criterion": ["mse", None],
    "splitter": ["worst"],
    "max_depth": [0, 1.5, "3"],
    "min_samples_split": [1, 1.5, np.nan],
    "min_samples_leaf": [0, 1.0],
    "min_weight_fraction_leaf": [0.6, -0.1],
    "max_features": [0, 1.5, "auto"],
    "max_leaf_nodes": [1, 2.0],
    "min_impurity_decrease": [-1, np.nan, np.inf],
    "ccp_alpha": [-1, np.nan],
    "random_state": [-1, 2**32, "seed"],
    "monotonic_cst": [[1], [2, 0, 0, 0], [[1, 0, 0, 0]], ["up"] * 4, [0.5] * 4, [[1], 0, 0, 0], {0: 2}, [None] * 4],
    "categorical_features": [[4], ["p"], [True], [0.5]],
    "class_weight": ["even", {0: -1}, {0: np.nan}, {0: 0, 1: 0}, {7: 1}, [{}, {}], [1, 2]],
    "reuse_features": ["no"],
    "oblique": [None],
    "n_estimators": [0, 2.0],
    "bootstrap": ["yes"],
    "max_samples": [0, -0.5, 2**40, 1e300],
    "oob_score": ["precise"],
    "n_jobs": [0, 1.5],
    "verbose": [-1],
    "warm_start": ["yes"],
    "calibrate": ["yes"],
    "voting": ["loud"],
    "keep_targets": ["yes"],
    "replace": ["yes"],
    "stratify": ["evenly", True],
    "feature_weights": [[1, 2], [-1, 1, 1, 1]],
}


def assert_fit_fails_cleanly(kind, parameters, data, message):
    parameters = ({"bootstrap": True} if "Extra" in kind.__name__ else {}) | parameters
    fresh, fitted = small(kind, **parameters), small(kind).fit(X[:, :2], 1 - y)
    good, before = fitted.get_params(), fitted.predict(X[:, :2])
    for model in (fresh, fitted.set_params(**parameters)):
        with pytest.raises((ValueError, TypeError), match=message):
            model.fit(*data)
    assert vars(fresh).keys() == fresh.get_params().keys()
    assert_array_equal(fitted.set_params(**good).predict(X[:, :2]), before)


@every_estimator
@pytest.mark.parametrize("case", BAD_DATA)
def test_bad_data_is_named_and_changes_nothing(kind, case):
    assert_fit_fails_cleanly(kind, {}, *BAD_DATA[case])


@every_estimator
def test_bad_parameters_are_named_and_change_nothing(kind):
    for name in kind().get_params():
        for value in BAD_PARAMETERS[name]:
            assert_fit_fails_cleanly(kind, {name: value}, (X, y), name)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"bootstrap": False, "oob_score": True}, "bootstrap=True"),
        ({"bootstrap": False, "max_samples": 5}, "bootstrap=False"),
        ({"monotonic_cst": [1, 0, 0, 0], "oblique": True}, "oblique"),
        ({"monotonic_cst": [1, 0, 0, 0], "categorical_features": [0]}, "categorical"),
        ({"n_estimators": 40, "oob_score": lambda true, predicted: float("the last step")}, "the last step"),
    ],
)
def test_parameters_that_do_not_go_together(parameters, message):
    assert_fit_fails_cleanly(fastforest.RandomForestClassifier, parameters, (X, y), message)


@every_estimator
def test_extreme_parameters_are_no_errors(kind):
    for name in ("max_depth", "max_features", "max_leaf_nodes"):
        assert_array_equal(small(kind, **{name: 2**70}).fit(X, y).predict(X).shape, y.shape)
    for limit in ({"min_samples_split": 2**70}, {"min_samples_leaf": 2**70}, {"min_impurity_decrease": 1e308}):
        assert not small(kind, **limit).fit(X, y).apply(X).any()
    narrow = {"max_depth": np.int8(127), "min_samples_leaf": np.uint8(2), "max_leaf_nodes": np.int8(127)}
    plain = {name: int(value) for name, value in narrow.items()}
    assert_array_equal(small(kind, **narrow).fit(X, y).apply(X), small(kind, **plain).fit(X, y).apply(X))


@every_estimator
def test_every_prediction_checks_its_input(kind):
    unfitted, fitted = small(kind), small(kind).fit(X, y)
    for method in filter(lambda name: hasattr(fitted, name), METHODS):
        with pytest.raises(NotFittedError):
            getattr(unfitted, method)(X)
        for bad in (X[0], X[:0], X[:1, :3], np.tile(X, 2), X[None], sparse.csr_array(X[:, :3]), [["a"] * 4], None):
            with pytest.raises((ValueError, TypeError), match="X|0 sample"):
                getattr(fitted, method)(bad)


def unaligned(array):
    room = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    room[...] = array
    return room


LAYOUTS = {
    "C": np.array,
    "Fortran": np.asfortranarray,
    "strided": lambda array: array.repeat(2, axis=-1)[..., ::2],
    "reversed": lambda array: np.flip(np.flip(array).copy()),
    "big-endian": lambda array: array.astype(array.dtype.newbyteorder(">")),
    "unaligned": unaligned,
    "objects": lambda array: array.astype(object),
    "lists": np.ndarray.tolist,
}


@every_estimator
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_any_layout_gives_the_same_model_and_is_not_written_to(kind, dtype):
    data = replaced(X, np.nan).astype(dtype), y, weights
    reference = small(kind).fit(*data)
    for layout in LAYOUTS.values():
        given = [layout(array) for array in data]
        model = small(kind).fit(*given)
        assert_array_equal(model.apply(given[0]), reference.apply(data[0]))
        assert_array_equal(model.predict(given[0]), reference.predict(data[0]))
        assert_array_equal(model.predict(given[0][1:2]), reference.predict(data[0])[1:2])
        for array, original in zip(given, data, strict=True):
            assert_array_equal(np.asarray(array, original.dtype), original)
            assert isinstance(array, list) or array.flags.writeable


@every_estimator
def test_a_model_keeps_no_view_of_its_data(kind):
    data = [array.copy() for array in (X, y.astype(float), weights)]
    model = small(kind).fit(*data)
    before = pickle.dumps(model)
    for array in data:
        array[...] = 7
    assert pickle.dumps(model) == before


def test_an_unsorted_sparse_matrix_is_not_written_to():
    matrix = sparse.csr_array(
        (np.array([1.0, 2, 3, 4]), np.array([1, 0, 1, 1]), np.array([0, 2, 4])), shape=(2, 99_999)
    )
    before = joblib.hash([matrix.data, matrix.indices, matrix.indptr])
    assert_array_equal(fastforest.DecisionTreeRegressor().fit(matrix, [0, 1]).predict(matrix), [0, 1])
    assert joblib.hash([matrix.data, matrix.indices, matrix.indptr]) == before


@pytest.mark.parametrize("kind", KINDS[2:])
def test_every_backend_grows_the_same_bits(kind):
    X, y, weights = make_data(3000)

    def digest(**parameters):
        forest = small(kind, n_estimators=5, **parameters).fit(X, y, weights)
        arrays = [array for member in forest for array in member.tree_.arrays().values()]
        return [array.tobytes() for array in (*arrays, forest.predict(X))]

    expected = digest()
    assert digest(n_jobs=-1) == digest(n_jobs=7) == expected
    for backend in ("sequential", "threading", "loky"):
        with joblib.parallel_config(backend=backend, n_jobs=2):
            assert digest() == expected
