import datetime as dt
from collections import Counter
from math import log2
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from fastforest import entropy, gain_ratio, gini, gini_index, information_gain

WATERMELON = Path(__file__).parents[2] / "examples" / "data" / "watermelon.csv"


@pytest.mark.parametrize("convert", [pd.Series, list, np.array, pl.Series, pa.array, pd.Categorical])
def test_watermelon_figures(convert):
    table = pd.read_csv(WATERMELON)
    colour, texture, good = (convert(table[name].tolist()) for name in ("色泽", "纹理", "好瓜"))
    assert round(entropy(good), 3) == 0.998
    assert gini(good) == pytest.approx(2 * 8 * 9 / 17**2)
    assert round(information_gain(colour, good), 3) == 0.108
    assert round(information_gain(texture, good), 3) == 0.381
    assert round(gain_ratio(texture, good), 3) == 0.263
    assert round(gini_index(texture, good), 3) == 0.277


def slow_entropy(values):
    return -sum(count / len(values) * log2(count / len(values)) for count in Counter(values).values())


def slow_gini(values):
    return 1 - sum((count / len(values)) ** 2 for count in Counter(values).values())


@pytest.mark.parametrize("threshold", [None, 2, 3.5])
@pytest.mark.parametrize("seed", range(10))
def test_measures_match_their_definitions(seed, threshold):
    rng = np.random.default_rng(seed)
    x = [None if rng.random() < seed / 20 else int(value) for value in rng.integers(0, 7, 60)]
    y = rng.integers(0, 2 + seed, 60).tolist()
    keys = [value if value is None or threshold is None else value <= threshold for value in x]
    branches = [[label for key, label in zip(keys, y, strict=True) if key == own] for own in set(keys) - {None}]
    known = sum(branches, [])
    after = sum(len(branch) / len(known) * slow_entropy(branch) for branch in branches)
    gain = len(known) / len(y) * (slow_entropy(known) - after)
    assert information_gain(x, y, threshold=threshold) == pytest.approx(gain)
    assert gain_ratio(x, y, threshold=threshold) == pytest.approx(gain / slow_entropy(keys))
    index = sum(len(branch) / len(known) * slow_gini(branch) for branch in branches)
    assert gini_index(x, y, threshold=threshold) == pytest.approx(index)


@pytest.mark.parametrize("threshold", [None, 9])
@pytest.mark.parametrize("x", [[5, 5, 5], [None] * 3, [np.nan] * 3])
def test_a_column_that_splits_nothing(x, threshold):
    y = [0, 1, 1]
    assert information_gain(x, y, threshold=threshold) == gain_ratio(x, y, threshold=threshold) == 0
    assert gini_index(x, y, threshold=threshold) == pytest.approx(gini(y))


def test_one_class_has_no_impurity():
    assert repr(entropy(["a", "a"])) == repr(gini(["a", "a"])) == "0.0"


def test_cuts_are_exact_and_take_dates():
    assert information_gain(np.float32([0.1, 0.0]), [0, 1], threshold=0.1) == 1  # float32's 0.1 is above float64's
    assert information_gain(pd.date_range("2020-01-01", periods=4), [0, 0, 1, 1], threshold=dt.date(2020, 1, 2)) == 1


def test_many_values_and_classes_need_no_square_table():
    ids = np.arange(2**17)
    assert information_gain(ids, ids) == pytest.approx(17)


@pytest.mark.parametrize(
    ("x", "y", "threshold", "message"),
    [
        ([], [], None, "y is empty"),
        ([1], [0, 1], None, "x has 1 values, but y has 2"),
        ([1, 2], [0, None], None, "y contains NaN"),
        ([[1, 2], [3, 4]], [0, 1], None, "x must be one column"),
        ([1, 2], [[0, 1], [1, 0]], None, "2 outputs"),
        (["a", "b"], [0, 1], 1, "x is categorical"),
        ([1, 2], [0, 1], np.nan, "threshold nan"),
        ([1, 2], [0, 1], "a", "threshold 'a'"),
        ([1, np.inf], [0, 1], 1, "infinity"),
        ([1, np.inf], [0, 1], None, "infinity"),
    ],
)
def test_bad_input(x, y, threshold, message):
    with pytest.raises(ValueError, match=message):
        information_gain(x, y, threshold=threshold)
