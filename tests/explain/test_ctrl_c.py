"""The long loops over a fitted model hear Ctrl-C."""

import _thread
import gc
import threading
import time

import numpy as np
import pytest

import fastforest as ff

X = np.random.RandomState(0).normal(size=(200_000, 8))


def stumps(**parameters):
    """Their leaves hold half of all rows."""
    return ff.RandomForestRegressor(20, max_depth=1, random_state=0, **parameters).fit(X[:50_000], X[:50_000, 0])


def chain():
    """Alternating targets make each split peel off one row, so that a row far to one side has a long path."""
    rows = np.c_[np.linspace(-9, 9, 6000), np.zeros((6000, 7))]
    forest = ff.RandomForestRegressor(1, bootstrap=False).fit(rows, np.arange(6000) % 2)
    forest.estimators_ *= 100
    return forest


@pytest.fixture
def without_collector():
    """Python drops an interrupt that arrives inside a finaliser or a collector's callback, such as Dask installs."""
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize(
    ("make_forest", "call", "n_jobs"),
    [
        (stumps, lambda forest, rows: ff.proximity(forest, rows, n_neighbors=5), 1),
        (stumps, lambda forest, rows: ff.proximity(forest, rows, n_neighbors=5), 2),
        (lambda: stumps(keep_targets=True), lambda forest, rows: forest.predict_quantiles(rows, 0.5), 1),
        (chain, ff.shap_values, 1),
        (chain, ff.shap_interaction_values, 1),
        (chain, lambda forest, rows: forest.predict(rows), 1),
    ],
    ids=["proximity", "proximity on threads", "quantiles", "shap", "interactions", "predict"],
)
def test_a_call_of_minutes_stops_at_ctrl_c(make_forest, call, n_jobs, without_collector):
    forest = make_forest().set_params(n_jobs=n_jobs)
    call(forest, X[:10])  # This compiles.
    # If the first press is lost, the second makes the test fail where it would else run for minutes.
    presses, start = [threading.Timer(wait, _thread.interrupt_main) for wait in (0.5, 20)], time.process_time()
    with pytest.raises(KeyboardInterrupt):
        try:
            for press in presses:
                press.start()
            call(forest, X)
        finally:
            for press in presses:
                press.cancel()
    assert time.process_time() - start < 2.5 * n_jobs  # The processor's time does not depend on other programs.
