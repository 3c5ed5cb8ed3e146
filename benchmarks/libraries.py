"""The libraries behind one interface, with equal settings. Only `fit` and `predict` are ever timed."""

import logging
import math
import pickle
from collections.abc import Iterable
from importlib import import_module
from importlib.util import find_spec
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import accuracy_score, r2_score

from benchmarks.cases import ordinal_codes

OURS, BASELINE = "fastforest", "scikit-learn"


class Library:
    """Fully grown bootstrap trees that draw the square root of the features for classes, and all for regression."""

    module: str
    distribution: str

    def __init__(self, classify: bool, *, trees: int, threads: int, seed: int = 0, **params: Any) -> None:
        self.api = import_module(self.module)
        self.classify, self.trees, self.threads, self.seed, self.params = classify, trees, threads, seed, params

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

    def positive_share(self, model: Any, data: Any) -> np.ndarray:
        """The probability of class 1, of two."""
        return model.predict_proba(data)[:, 1]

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

    def fit(self, data: Any) -> Any:
        model = super().fit(data)
        if not hasattr(model, "_onedal_estimator"):
            raise RuntimeError("oneDAL handed the fit to scikit-learn")
        return model

    def test_data(self, model: Any, X: Any) -> Any:
        X = super().test_data(model, X)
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
        learner = self.api.RandomForestLearner(
            label="target",
            task=self.api.Task.CLASSIFICATION if self.classify else self.api.Task.REGRESSION,
            num_trees=self.trees,
            num_threads=self.threads,
            random_seed=self.seed,
            max_depth=-1,
            min_examples=1,
            num_candidate_attributes=math.isqrt(n_features) if self.classify else n_features,
            compute_oob_performances=False,
            winner_take_all=False,
            **self.params,
        )
        return learner.train(table)

    def predict(self, model: Any, data: Any) -> Any:
        return model.predict(data, num_threads=self.threads)

    def labels(self, model: Any, output: Any) -> np.ndarray:
        if not self.classify:
            return output
        winners = output.argmax(axis=1) if output.ndim == 2 else (output > 0.5).astype(int)
        return np.array(model.label_classes(), int)[winners]

    def positive_share(self, model: Any, data: Any) -> np.ndarray:
        second = self.predict(model, data)
        return second if model.label_classes()[1] == "1" else 1 - second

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


LIBRARIES: dict[str, type[Library]] = {OURS: FastForest, BASELINE: ScikitLearn, "oneDAL": OneDAL, "YDF": YDF}


def installed(names: Iterable[str], registry: dict[str, Any] = LIBRARIES) -> list[str]:
    """The libraries that are here; says which are skipped."""
    found = []
    for name in names:
        if find_spec(registry[name].module.partition(".")[0]):
            found.append(name)
        else:
            print(f'Skipping {name}: {registry[name].distribution} is not installed (pip install ".[bench]").')
    return found
