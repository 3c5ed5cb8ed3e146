"""The peers of benchmarks/boosting.py. Each fits a case on one thread, and gives its answers for the held-out rows."""

import pickle
from collections.abc import Callable
from time import process_time
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import KFold, StratifiedKFold

from benchmarks import cases
from benchmarks.cases import Case

N_FOLDS, MAX_ROUNDS, PATIENCE = 5, 5_000, 50  # for LightGBM with early stopping


class Outcome(NamedTuple):
    answers: np.ndarray  # probabilities, or numbers
    fit_seconds: float  # of the processor
    n_bytes: int


def answers_of(model: Any, X: Any) -> np.ndarray:
    return getattr(model, "predict_proba", model.predict)(X)


def task_of(case: Case) -> str:
    return "Classifier" if case.classify else "Regressor"


def fit_one(model: Any, X: Any, y: np.ndarray, X_test: Any, **fit_options: Any) -> Outcome:
    start = process_time()
    model.fit(X, y, **fit_options)
    seconds = process_time() - start
    return Outcome(answers_of(model, X_test), seconds, len(pickle.dumps(model)))


def _lightgbm(case: Case, seed: int, **options: Any) -> Any:
    import lightgbm

    return getattr(lightgbm, f"LGBM{task_of(case)}")(n_jobs=1, verbose=-1, random_state=seed, **options)


def fit_lightgbm(case: Case, seed: int, exposure: np.ndarray | None = None) -> Outcome:
    """With its defaults, or given an exposure, with the Poisson objective."""
    model = _lightgbm(case, seed) if exposure is None else _lightgbm(case, seed, objective="poisson")
    return fit_one(model, case.X, case.y, case.X_test, sample_weight=exposure)


def fit_bagged_lightgbm(case: Case, seed: int) -> Outcome:
    """The mean of five models, each stopped early on the fifth of the rows that it did not see."""
    import lightgbm

    X, y, outcomes = case.X, case.y, []
    folds = (StratifiedKFold if case.classify else KFold)(N_FOLDS, shuffle=True, random_state=seed)
    for seen, unseen in folds.split(X, y):
        model, stop = _lightgbm(case, seed, n_estimators=MAX_ROUNDS), lightgbm.early_stopping(PATIENCE, verbose=False)
        options = {"eval_set": [(X.iloc[unseen], y[unseen])], "callbacks": [stop]}
        outcomes.append(fit_one(model, X.iloc[seen], y[seen], case.X_test, **options))
    answers, seconds, n_bytes = zip(*outcomes, strict=True)
    return Outcome(np.mean(answers, axis=0), sum(seconds), sum(n_bytes))


def fit_catboost(case: Case, seed: int) -> Outcome:
    import catboost

    levels = list(case.X.select_dtypes("category"))
    options = {"cat_features": levels, "thread_count": 1, "verbose": False, "allow_writing_files": False}
    model = getattr(catboost, f"CatBoost{task_of(case)}")(random_state=seed, **options)
    X, X_test = (X.assign(**{name: X[name].cat.codes for name in levels}) for X in (case.X, case.X_test))
    return fit_one(model, X, case.y, X_test)


def fit_scikit_learn(case: Case, seed: int) -> Outcome:
    import sklearn.ensemble

    model = getattr(sklearn.ensemble, f"RandomForest{task_of(case)}")(random_state=seed)
    return fit_one(model, cases.ordinal_codes(case.X), case.y, cases.ordinal_codes(case.X_test))


# By name: the package that a peer needs, and its fit.
PEERS: dict[str, tuple[str, Callable[..., Outcome]]] = {
    "CatBoost": ("catboost", fit_catboost),
    "LightGBM": ("lightgbm", fit_lightgbm),
    "bagged-LightGBM": ("lightgbm", fit_bagged_lightgbm),
    "scikit-learn": ("sklearn", fit_scikit_learn),
}
