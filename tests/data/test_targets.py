"""Targets, labels and weights, from every library."""

import datetime as dt
import enum
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.utils.class_weight import compute_sample_weight

from fastforest.data.frames.series import as_array
from fastforest.data.limits import MAX_CLASSES
from fastforest.data.targets import encode_classes, encode_numbers, match_classes, match_outputs
from fastforest.data.tasks import accuracy
from fastforest.data.weights import check_weights, class_weights

DAYS = [dt.datetime(2020, 1, day) for day in (9, 2, 9, 5)]
LABELS = [[7, -2, 7, 0], [7.0, -2.0, 7.0, 0.0], [True, False, True, True], ["z", "a", "z", "猫"], DAYS]


@pytest.mark.parametrize("labels", LABELS)
@pytest.mark.parametrize(
    "convert",
    [
        list,
        np.array,
        pd.Series,
        pd.array,
        pl.Series,
        pa.array,
        lambda labels: np.array(labels, dtype=object),
        lambda labels: np.array(labels)[:, None],
        lambda labels: pd.Series(labels).convert_dtypes(),
        lambda labels: pd.Series(labels, dtype=pd.CategoricalDtype(list(dict.fromkeys(labels)))),
        lambda labels: pa.chunked_array([labels[:1], labels[1:]]).dictionary_encode(),
        lambda labels: pd.DataFrame({"y": labels}),
        lambda labels: pl.DataFrame({"y": labels}),
        lambda labels: pa.table({"y": labels}),
    ],
)
def test_labels_of_any_type(labels, convert):
    values, (classes,), _ = encode_classes(convert(labels), 4)
    assert values.dtype == np.int32 and values.shape == (4, 1) and values.flags.c_contiguous
    assert list(classes) == sorted(set(labels))
    assert list(classes[values[:, 0]]) == labels
    assert_array_equal(match_classes(labels, classes, 4), values[:, 0])


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", ">i4", "i8", "u8", "f2", "f4", "f8", "?", "U4"])
def test_classes_are_those_of_numpy(dtype):
    rng = np.random.default_rng(0)
    pools = [[0, 1, 2], [-128, 127, 5], [2**31 - 1, 2**31 - 3], [-(2**63), 2**63 - 1], [-(2**31) + 1, 2**31 - 1]]
    for pool in pools[:2] if dtype == "f2" else pools:
        y = rng.choice(pool, 50).astype(dtype)
        y.flags.writeable = False
        values, (classes,), _ = encode_classes(y, 50)
        expected, codes = np.unique(y, return_inverse=True)
        assert_array_equal(classes, expected, strict=True)
        assert_array_equal(values[:, 0], codes)


def test_labels_without_an_order_come_back_unchanged():
    colour = enum.Enum("colour", "red blue")
    for labels in ([colour.red, colour.blue, colour.red], [1, "1", "a"], [2**70, 1, 2**70 + 1]):
        values, (classes,), _ = encode_classes(labels, 3)
        assert list(classes[values[:, 0]]) == labels


def test_several_outputs_keep_their_own_labels():
    values, classes, _ = encode_classes(pd.DataFrame({"a": [5, 3, 5], "b": ["x", "y", "z"]}), 3)
    assert values.tolist() == [[1, 0], [0, 1], [1, 2]]
    assert [labels.tolist() for labels in classes] == [[3, 5], ["x", "y", "z"]]
    assert classes[0].dtype == classes[1].dtype
    y = np.asfortranarray(np.arange(6).reshape(3, 2))
    assert encode_numbers(y, 3).values.flags.c_contiguous
    assert_array_equal(encode_numbers(y, 3).values, y.astype(float), strict=True)


@pytest.mark.parametrize("encode", [encode_classes, encode_numbers])
@pytest.mark.parametrize(
    ("y", "message"),
    [
        (None, "requires y to be passed, but the target y is None"),
        (3, "y should be a 1d array"),
        (np.zeros((2, 1, 1)), "y should be a 1d array"),
        (np.zeros((2, 0)), "y should be a 1d array"),
        ([1, 2, 3], "inconsistent numbers of samples"),
        ([[1], [2, 3]], "rows of y"),
        ([1, np.inf], "y contains infinity"),
        ([1, 1j], "Complex data not supported"),
        (sparse.eye_array(2), "sparse multilabel-indicator for y is not supported"),
        (pd.Series([[1], [2, 3]]), r"\by\b"),
        *[
            (y, "y contains NaN")
            for y in (
                [1, np.nan],
                [1, None],
                ["a", np.nan],
                ["a", pd.NA],
                [pd.NaT, 1],
                np.ma.array([1, 2], mask=[0, 1]),
                pd.Series([1, None], dtype="Int64"),
                pd.Series([True, None], dtype="boolean"),
                pd.Series(["a", None], dtype="category"),
                pl.Series(["a", None]),
                pl.Series([1, None]),
                pa.array([1, None]),
                pa.array(["a", None]).dictionary_encode(),
                pa.chunked_array([["a", None]]).dictionary_encode(),
                pa.chunked_array([[1, None]]).dictionary_encode(),
            )
        ],
    ],
)
def test_bad_targets(encode, y, message):
    with pytest.raises(ValueError, match=message):
        encode(y, 2)


@pytest.mark.parametrize("y", [[0.5, 1], np.array([0.5, 1], dtype=object), pd.Series([0.5, 1], dtype="Float64")])
def test_fractions_are_not_classes(y):
    with pytest.raises(ValueError, match="Unknown label type: continuous"):
        encode_classes(y, 2)


def test_too_many_classes():
    with pytest.warns(UserWarning, match="could represent a regression problem"):
        encode_classes(np.arange(30), 30)
    with pytest.raises(ValueError, match="1,000,001 classes"):
        encode_classes(np.arange(MAX_CLASSES + 1), MAX_CLASSES + 1)


def test_regression_targets():
    for y in ([1, 2.5], [Decimal(1), Decimal("2.5")], pl.Series([1, 2.5], strict=False), pd.array([1, 2.5])):
        assert encode_numbers(y, 2).values.tolist() == [[1], [2.5]]
    for y in (["a", "b"], pd.Series(DAYS[:2])):
        with pytest.raises(ValueError, match="y must hold numbers"):
            encode_numbers(y, 2)


def test_unknown_labels_match_no_class():
    assert match_classes([2.0, 9.0, 1.0], np.array([1, 2]), 3).tolist() == [1, -1, 0]
    assert match_classes(["1", "b"], np.array([1, 2]), 2).tolist() == [-1, -1]
    assert match_classes(np.array(DAYS, "M8[ns]"), np.array(DAYS[:1], "M8[D]"), 4).tolist() == [0, -1, 0, -1]


def test_weights():
    assert check_weights(None, 2) is None
    for weights in (2, [2, 2], np.float32([2, 0, 2])[::2], pd.Series([2, 2]), pl.Series([2, 2]), pa.array([2, 2])):
        checked = check_weights(weights, 2)
        assert_array_equal(checked, np.array([2.0, 2.0]), strict=True)
        assert checked.flags.c_contiguous


@pytest.mark.parametrize(
    "weights",
    [-1, 0, np.nan, [0, 0], [2, -1], [1, None], np.array([1, np.inf]), [1e308] * 2, [1], [[1], [1]], ["a", "b"], []],
)
def test_bad_weights(weights):
    with pytest.raises(ValueError, match="sample_weight"):
        check_weights(weights, 2)


@pytest.mark.parametrize(
    ("n_outputs", "class_weight"),
    [(1, "balanced"), (2, "balanced"), (1, {1: 3}), (1, {}), (1, {0: 0, 1: 1, 2: 2, 9: 5}), (2, [{0: 2}, {1: 0.5}])],
)
def test_class_weights_are_those_of_scikit_learn(n_outputs, class_weight):
    y = np.random.default_rng(0).integers(0, 3, (40, n_outputs))
    assert_allclose(class_weights(class_weight, encode_classes(y, 40)), compute_sample_weight(class_weight, y))


def test_balanced_classes_weigh_the_same():
    targets, weights = encode_classes(list("aabc"), 4), np.array([1.0, 5, 3, 0])
    assert_allclose(np.bincount(targets.values[:, 0], weights * class_weights("balanced", targets, weights)), [3, 3, 0])


def test_class_weights_of_digit_strings():
    assert class_weights({"1": 4}, encode_classes(["1", "2"], 2)).tolist() == [4, 1]


@pytest.mark.parametrize(
    "class_weight", ["even", 3, {0: -1}, {0: np.nan}, {0: np.inf}, {0: "a"}, {7: 1}, {0: 0, 1: 0}, [{}, {}], [1]]
)
def test_bad_class_weights(class_weight):
    with pytest.raises(ValueError, match="class_weight"):
        class_weights(class_weight, encode_classes([0, 1], 2))


NULL_IN_DICTIONARY = pa.DictionaryArray.from_arrays([0, 1], [1.0, None])
HIDDEN_NULLS = [
    pa.chunked_array([[1.0], [None]]).dictionary_encode(),
    pa.chunked_array([NULL_IN_DICTIONARY]),
    NULL_IN_DICTIONARY,
    pd.Series(pd.arrays.ArrowExtensionArray(pa.chunked_array([[1, None]]).dictionary_encode())),
    pd.Series(pd.arrays.ArrowExtensionArray(NULL_IN_DICTIONARY)),
    pd.Series([1, None], dtype="category"),
    pd.Series([1, None], dtype="Int64"),
    pd.Series([1, pd.NA], dtype=object),
    pl.Series([1, None]),
    pl.Series([1, None], dtype=pl.Int128),
    pl.Series([Decimal(1), None]),
    pl.Series([True, None]),
]


@pytest.mark.parametrize("column", HIDDEN_NULLS)
def test_a_null_is_never_lost(column):
    for given in (column, as_array(column, "y")):
        with pytest.raises(ValueError, match="sample_weight"):
            check_weights(given, 2)
        for encode in (encode_classes, encode_numbers):
            with pytest.raises(ValueError, match="missing value, first in row 1"):
                encode(given, 2)


COLOUR = enum.Enum("COLOUR", "red blue")
TOKYO = pd.Series(DAYS[:2]).dt.tz_localize("Asia/Tokyo")
CUT = pd.Series(pd.cut([1, 7], [0, 5, 10]))
FORMS_OF_TWO_LABELS = [
    [np.array([b"no", b"yes"]), pd.Series([b"no", b"yes"]), pa.array([b"no", b"yes"]), ["no", "yes"]],
    [np.array(DAYS[:2], "M8[ns]"), DAYS[:2], [day.date() for day in DAYS[:2]], pd.Series(DAYS[:2], dtype="category")],
    [TOKYO, pl.from_pandas(TOKYO), pa.array(TOKYO)],
    [pd.to_timedelta([1, 2], unit="D"), [dt.timedelta(1), dt.timedelta(2)]],
    [CUT, pa.array(CUT), pl.from_pandas(CUT), CUT.to_frame("y")],
    [pl.Series(["b", "a"], dtype=pl.Enum(["b", "a"])), pl.Series(["b", "a"], dtype=pl.Categorical), ["b", "a"]],
    [np.array([1, 2], dtype=object), [1.0, 2.0], pd.Series([1, 2], dtype="Int8"), [Decimal(1), Decimal(2)]],
    [[COLOUR.red, COLOUR.blue]],
    [pd.Series([(1, 2), (3, 4)])],
    [[1, "1"]],
]


@pytest.mark.parametrize("forms", FORMS_OF_TWO_LABELS)
def test_any_labels_of_a_fit_can_be_scored_in_any_form(forms):
    for fitted in forms:
        codes, classes, _ = encode_classes(fitted, 2)
        always_first = classes[0][codes[[0, 0], 0]]
        for y in forms:
            assert_array_equal(match_outputs(y, classes, 2), codes)
            assert accuracy(y, always_first, classes) == 0.5
            assert accuracy(y, always_first, classes, sample_weight=[3, 1]) == 0.75


def test_accuracy_needs_every_output_right():
    y = pd.DataFrame({"day": pd.Series(DAYS).dt.as_unit("ns"), "word": list("abab")})
    codes, classes, _ = encode_classes(y, 4)
    predicted = np.column_stack([classes[0][codes[:, 0]], classes[1][[0, 1, 0, 0]]])
    assert accuracy(y, predicted, classes) == 0.75


def test_accuracy_refuses_text_for_numbers_but_takes_new_classes():
    classes = [np.array([1, 2])]
    assert accuracy([3, 3], classes[0], classes) == 0
    with pytest.raises(ValueError, match="such as '1', but the classes are like 1"):
        accuracy(["1", "2"], classes[0], classes)
