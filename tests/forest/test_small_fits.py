"""The steps that a fit shortens for the sake of small tables give what the long way gives."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.datasets import load_iris

from fastforest import RandomForestClassifier
from fastforest.forest.sampling import draw_seeds
from fastforest.grow import collector

X, y = load_iris(return_X_y=True)


def test_an_integer_gives_the_seeds_of_a_new_random_state_on_every_thread():
    integers = [0, 1, 0, 2**32 - 1] * 50
    with ThreadPoolExecutor(4) as threads:
        drawn = list(threads.map(lambda integer: draw_seeds(integer, 700), integers))
    assert drawn == [draw_seeds(np.random.RandomState(integer), 700) for integer in integers]


@pytest.mark.parametrize(("name", "value"), [("n_estimators", 100.0), ("min_samples_split", 2.0), ("bootstrap", 1)])
def test_a_parameter_that_only_equals_its_default_is_still_checked(name, value):
    with pytest.raises(ValueError, match=f"'{name}' parameter of RandomForestClassifier"):
        RandomForestClassifier(**{name: value}).fit(X, y)


def test_each_member_has_attributes_of_its_own():
    first, second = RandomForestClassifier(2, random_state=0).fit(X, y)
    first.set_params(max_depth=1).fit(X, y)
    assert (first.get_depth(), second.max_depth) == (1, None) and second.get_depth() > 1


def test_a_bundle_that_is_copied_is_the_one_that_is_shrunk(monkeypatch):
    forest = RandomForestClassifier(20, random_state=0)
    size, copied = forest.fit(X, y)[0].tree_.bundled.bundle.buffer.nbytes, forest.predict_proba(X)
    monkeypatch.setattr(collector, "_COPIED_BYTES", 0)
    assert forest.fit(X, y)[0].tree_.bundled.bundle.buffer.nbytes == size
    np.testing.assert_array_equal(forest.predict_proba(X), copied)
