"""The libraries behind one interface, with equal settings. Only `fit` and `predict` are ever timed."""

import logging
import math
import pickle
from collections.abc import Iterable
from importlib import import_module
from importlib.metadata import version
from importlib.util import find_spec
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import accuracy_score, log_loss, r2_score, roc_auc_score

from benchmarks.cases import Case, ordinal_codes, without_gaps

OURS, BASELINE = "fastforest", "scikit-learn"


class Shape(NamedTuple):
    """The trees' settings, for the peers that do not take them by scikit-learn's names."""

    max_depth: int | None
    min_samples_leaf: int
    n_drawn: int


def shape_of(params: dict[str, Any], classify: bool, n_features: int) -> Shape:
    drawn = params.get("max_features", math.isqrt(n_features) if classify else n_features)
    n_drawn = min(drawn, n_features) if isinstance(drawn, int) else max(int(drawn * n_features), 1)
    return Shape(params.get("max_depth"), params.get("min_samples_leaf", 1), n_drawn)


def share_metric(y: np.ndarray) -> str:
    """Accuracy says little on skewed labels, so classes are also scored by their shares."""
    return "AUC" if y.max() <= 1 else "log loss"


def score_shares(shares: np.ndarray, case: Case) -> float:
    """`shares` has a column for each class of the training rows. Any other class has the share 0."""
    labels = np.concatenate([case.y, case.y_test])
    table = np.zeros((len(shares), max(labels.max() + 1, 2)))
    table[:, np.unique(case.y)] = shares
    if share_metric(labels) == "AUC":
        return float(roc_auc_score(case.y_test, table[:, 1]))
    return float(log_loss(case.y_test, table / table.sum(axis=1, keepdims=True), labels=range(table.shape[1])))


class Library:
    """Fully grown bootstrap trees that draw the square root of the features for classes, and all for regression."""

    module: str
    distribution: str
    remedy = 'pip install ".[bench]"'

    def __init__(self, classify: bool, *, trees: int, threads: int, seed: int = 0, **params: Any) -> None:
        self.api = import_module(self.module)
        self.classify, self.trees, self.threads, self.seed, self.params = classify, trees, threads, seed, params

    @classmethod
    def version(cls) -> str | None:
        """None if the library is not installed."""
        return version(cls.distribution) if find_spec(cls.module.partition(".")[0]) else None

    def training_data(self, X: Any, y: np.ndarray) -> Any:
        return self.test_data(None, X), y

    def test_data(self, model: Any, X: Any) -> Any:
        return X

    def estimator(self) -> Any:
        forest = self.api.RandomForestClassifier if self.classify else self.api.RandomForestRegressor
        return forest(n_estimators=self.trees, n_jobs=self.threads, random_state=self.seed, **self.params)

    def fit(self, data: Any) -> Any:
        return self.estimator().fit(*data)

    def predict(self, model: Any, data: Any) -> Any:
        return model.predict(data)

    def labels(self, model: Any, output: Any) -> np.ndarray:
        """What `predict` gave, as classes or targets."""
        return output

    def shares(self, model: Any, data: Any) -> np.ndarray:
        """The probability of each class of the training rows, in rising order of the classes."""
        return model.predict_proba(data)

    def score(self, model: Any, output: Any, y: np.ndarray) -> float:
        """Accuracy or R² of what `predict` gave."""
        return float((accuracy_score if self.classify else r2_score)(y, self.labels(model, output)))

    def model_bytes(self, model: Any) -> int:
        """The size of the serialised model, which may be unusable afterwards."""
        sizes = []
        counter = SimpleNamespace(write=lambda chunk: sizes.append(memoryview(chunk).nbytes))
        pickle.dump(model, counter, protocol=5)
        return sum(sizes)


class FastForest(Library):
    module, distribution = "fastforest", "fastforest-numba"

    @classmethod
    def version(cls) -> str:
        return import_module(cls.module).__version__  # A checkout need not be installed.

    def estimator(self) -> Any:
        forest = super().estimator()
        # Where leaves are impure, scores compare only under the peers' way of voting.
        if self.classify and self.params.keys() & {"max_depth", "min_samples_leaf"}:
            forest.set_params(voting="soft")
        return forest


class ScikitLearn(Library):
    module, distribution = "sklearn.ensemble", "scikit-learn"

    def test_data(self, model: Any, X: Any) -> Any:
        return ordinal_codes(X).to_numpy(np.float32) if isinstance(X, pd.DataFrame) else X


class OneDAL(ScikitLearn):
    """Hands what it can't do to scikit-learn without a word, so both fit and predict are checked."""

    module, distribution = "sklearnex.ensemble", "scikit-learn-intelex"

    def training_data(self, X: Any, y: np.ndarray) -> Any:
        if isinstance(X, pd.DataFrame):
            self.medians = ordinal_codes(X).median().to_frame().T
        return super().training_data(X, y)

    def fit(self, data: Any) -> Any:
        model = super().fit(data)
        if not hasattr(model, "_onedal_estimator"):
            raise RuntimeError("oneDAL handed the fit to scikit-learn")
        return model

    def test_data(self, model: Any, X: Any) -> Any:
        if isinstance(X, pd.DataFrame):
            X = without_gaps(ordinal_codes(X), self.medians).to_numpy(np.float32)
        if model is not None and not model._onedal_cpu_supported("predict", X).get_status():
            raise RuntimeError("oneDAL would hand predict to scikit-learn")
        return X


class YDF(Library):
    """Gets tables as its own in-memory data set, built before the clock starts."""

    module, distribution = "ydf", "ydf"
    SIZED_TREES = 5

    def training_data(self, X: Any, y: np.ndarray) -> Any:
        self.api.verbose(0)
        logging.getLogger("absl").setLevel(logging.ERROR)  # or it remarks on being given its own data set
        semantic = self.api.Semantic.CATEGORICAL if self.classify else self.api.Semantic.NUMERICAL
        every_class = {"min_vocab_frequency": 1, "max_vocab_count": -1} if self.classify else {}
        label = self.api.Column("target", semantic, **every_class)
        columns = self._columns(X) | {"target": y}
        table = self.api.create_vertical_dataset(columns, columns=[label], include_all_columns=True, label="target")
        return table, X.shape[1]

    def test_data(self, model: Any, X: Any) -> Any:
        columns = self._columns(X)
        return self.api.create_vertical_dataset(columns, data_spec=model.data_spec(), required_columns=list(columns))

    def fit(self, data: Any) -> Any:
        table, n_features = data
        shape = shape_of(self.params, self.classify, n_features)
        own = {name: value for name, value in self.params.items() if name not in (*Shape._fields, "max_features")}
        learner = self.api.RandomForestLearner(
            label="target",
            task=self.api.Task.CLASSIFICATION if self.classify else self.api.Task.REGRESSION,
            num_trees=self.trees,
            num_threads=self.threads,
            random_seed=self.seed,
            max_depth=shape.max_depth + 1 if shape.max_depth else -1,  # Its root has the depth 1.
            min_examples=shape.min_samples_leaf,
            num_candidate_attributes=shape.n_drawn,
            compute_oob_performances=False,
            winner_take_all=False,
            **own,
        )
        return learner.train(table)

    def predict(self, model: Any, data: Any) -> Any:
        return model.predict(data, num_threads=self.threads)

    def labels(self, model: Any, output: Any) -> np.ndarray:
        if not self.classify:
            return output
        winners = output.argmax(axis=1) if output.ndim == 2 else (output > 0.5).astype(int)
        return np.array(model.label_classes(), int)[winners]

    def shares(self, model: Any, data: Any) -> np.ndarray:
        return _both_shares(self.predict(model, data))[:, np.argsort(np.array(model.label_classes(), int))]

    def model_bytes(self, model: Any) -> int:
        """Estimated from the first trees, since serialising them all takes a good part of a fit's time."""
        for index in reversed(range(self.SIZED_TREES, self.trees)):
            model.remove_tree(index)
        return len(model.serialize()) * self.trees // model.num_trees()

    @staticmethod
    def _columns(X: Any) -> dict[str, np.ndarray]:
        if not isinstance(X, pd.DataFrame):
            return {f"x{index}": np.ascontiguousarray(column) for index, column in enumerate(X.T)}
        return {
            f"x{index}": column.to_numpy(np.float32, na_value=np.nan)
            if column.dtype != "category"
            else column.astype("string").fillna("").to_numpy(str)  # YDF's missing level is ""
            for index, (_, column) in enumerate(X.items())
        }


class LightGBM(Library):
    """Its random-forest mode, which draws rows without replacement and grows a tree for each of over two classes."""

    module, distribution = "lightgbm", "lightgbm"
    MOST_LEAVES = 131_072

    def test_data(self, model: Any, X: Any) -> Any:
        # It refuses names with some punctuation.
        return X.set_axis([f"x{j}" for j in range(X.shape[1])], axis=1) if isinstance(X, pd.DataFrame) else X

    def fit(self, data: Any) -> Any:
        X, y = data
        shape, task = shape_of(self.params, self.classify, X.shape[1]), {"objective": "regression"}
        if self.classify:
            self.classes, y = np.unique(y, return_inverse=True)
            n_classes = len(self.classes)
            task = {"objective": "multiclass", "num_class": n_classes} if n_classes > 2 else {"objective": "binary"}
        most_leaves = min(0.7 * len(y) / shape.min_samples_leaf, 2 ** (shape.max_depth or 30), self.MOST_LEAVES)
        settings = {
            "boosting": "rf",
            "bagging_fraction": 0.632,
            "bagging_freq": 1,
            "feature_fraction_bynode": shape.n_drawn / X.shape[1],
            "num_leaves": max(int(most_leaves), 2),
            "max_depth": shape.max_depth or -1,
            "min_data_in_leaf": shape.min_samples_leaf,
            "min_gain_to_split": 1e-9,  # At 0, rounding errors make it split pure nodes.
            "histogram_pool_size": 1024,  # in MB; a histogram for every leaf would not fit in memory
            "num_threads": self.threads,
            "seed": self.seed,
            "verbose": -1,
        }
        return self.api.train(settings | task, self.api.Dataset(X, y), self.trees)

    def predict(self, model: Any, data: Any) -> Any:
        return model.predict(data, num_threads=self.threads)

    def labels(self, model: Any, output: Any) -> np.ndarray:
        return self.classes[_both_shares(output).argmax(axis=1)] if self.classify else output

    def shares(self, model: Any, data: Any) -> np.ndarray:
        return _both_shares(self.predict(model, data))


def _both_shares(output: np.ndarray) -> np.ndarray:
    """Of two classes, YDF and LightGBM give only the second one's share."""
    return output if output.ndim == 2 else np.column_stack([1 - output, output])


LIBRARIES: dict[str, type[Library]] = {
    OURS: FastForest,
    BASELINE: ScikitLearn,
    "oneDAL": OneDAL,
    "YDF": YDF,
    "LightGBM": LightGBM,
}


def installed(names: Iterable[str], registry: dict[str, Any] = LIBRARIES) -> list[str]:
    """The libraries that are here; says which are skipped."""
    found = []
    for name in names:
        if registry[name].version():
            found.append(name)
        else:
            print(f"Skipping {name}: {registry[name].distribution} is not installed ({registry[name].remedy}).")
    return found
