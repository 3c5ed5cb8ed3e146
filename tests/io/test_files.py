import datetime as dt
import enum
import json
import os
import pickle
import subprocess
import sys
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

import fastforest as ff
from fastforest.forest.origins import Origin
from fastforest.io.model_file import ragged
from fastforest.io.model_file.container import VERSION, Reader, Writer
from tests.saved_models import FIXTURES, RECIPES, answers, fitted, kept, rows, training

X = np.arange(12.0).reshape(-1, 1)


@pytest.fixture
def again(tmp_path):
    def save_and_load(model, name="model.ff"):
        ff.save(model, tmp_path / name)
        return ff.load(tmp_path / name)

    return save_and_load


def assert_same(new, old):
    """The whole state, down to the types and the bits."""
    assert type(new) is type(old)
    if isinstance(old, ff.Tree):
        assert new.missing == old.missing
        assert_same(new.arrays(), old.arrays())
    elif isinstance(old, np.ndarray):
        assert (new.dtype, new.shape) == (old.dtype, old.shape)
        assert_same(new.tolist(), old.tolist()) if old.dtype == object else assert_same(new.tobytes(), old.tobytes())
    elif isinstance(old, dict):
        assert new.keys() == old.keys()
        assert_same([new[key] for key in old], list(old.values()))
    elif isinstance(old, list | tuple):
        for pair in zip(new, old, strict=True):
            assert_same(*pair)
    elif hasattr(old, "get_params"):
        assert_same(vars(new) | {"_cache": None}, vars(old) | {"_cache": None})
    elif isinstance(old, Origin):
        assert_same(*({name: getattr(each, name) for name in Origin.__slots__} for each in (new, old)))
    elif isinstance(old, ff.Schema):
        assert new.fields() == old.fields()
    elif hasattr(old, "fingerprint"):
        assert_same(new.__reduce__()[1], old.__reduce__()[1])
    else:
        assert new == old or new != new and old != old


@pytest.mark.parametrize("name", RECIPES)
def test_a_loaded_model_is_whole(name, again):
    model = fitted(name)
    loaded = again(model)
    assert_same(loaded, model)
    np.testing.assert_equal(answers(loaded, name), answers(model, name))
    assert_same(pickle.loads(pickle.dumps(loaded)), model)


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("format_*/*.[fc]*")), ids=lambda path: "/".join(path.parts[-2:]))
def test_files_of_every_version_give_their_answers(path):
    expected = json.loads((path.parent / "answers.json").read_text())[path.stem]
    found = answers(ff.load(path), path.stem)
    assert found.keys() == expected.keys()
    for key, value in expected.items():
        if np.asarray(value).dtype.kind == "f":  # another processor may fuse or order its sums otherwise
            np.testing.assert_allclose(found[key], value, rtol=1e-12)
        else:
            assert found[key] == value


def test_the_current_version_has_its_files():
    assert all(kept(name).exists() for name in RECIPES)
    assert len(list(FIXTURES.glob("format_*"))) == VERSION


def test_members_share_again_what_they_shared(again):
    members = again(fitted("merged_forest")).estimators_
    origins = [member._origin for member in members]
    assert [each.sampling is origins[0].sampling for each in origins] == [True] * 3 + [False] * 2
    assert origins[0].targets.values is origins[2].targets.values
    assert [member.max_depth for member in members] == [3] * 3 + [None] * 2


def test_a_loaded_forest_grows_on_as_the_original_would(again):
    data = training("entropy_forest")
    grown = again(fitted("entropy_forest")).set_params(warm_start=True, n_estimators=5).fit(*data)
    whole = ff.RandomForestClassifier(**grown.get_params()).fit(*data)
    assert_same(grown.predict_proba(data[0]), whole.predict_proba(data[0]))


def test_trees_in_several_blocks(again, monkeypatch):
    monkeypatch.setattr(ragged, "BLOCK_ITEMS", 20)
    assert_same(again(fitted("quantile_forest")), fitted("quantile_forest"))


def test_a_member_that_was_fitted_on_its_own(again):
    forest = again(fitted("entropy_forest"))
    forest.estimators_.insert(1, fitted("single_leaf"))
    assert_same(again(forest), forest)


def test_a_member_of_other_classes_is_refused(again):
    forest = again(fitted("entropy_forest"))
    forest.estimators_.append(fitted("multi_output_tree"))
    with pytest.raises(ValueError, match="fitted on other"):
        again(forest)


@pytest.mark.filterwarnings("ignore:The number of unique classes")
@pytest.mark.parametrize(("n_rows", "n_columns", "n_classes"), [(70_000, 1, None), (600, 1, 300), (4, 70_000, 2)])
def test_indices_past_the_narrow_types(n_rows, n_columns, n_classes, again):
    X = np.zeros((n_rows, n_columns))
    X[:, -1] = np.arange(n_rows)
    y = X[:, -1] if n_classes is None else np.arange(n_rows) % n_classes
    model = ff.DecisionTreeRegressor() if n_classes is None else ff.DecisionTreeClassifier()
    assert np.array_equal(again(model.fit(X, y)).predict(X), y)


@pytest.mark.parametrize("name", ["model.ff", "model.csv"])
@pytest.mark.parametrize(("scale", "weight"), [(1e99, 1e-300), (1e-99, 1e300), (1e99, 1e97)])
def test_extreme_numbers(scale, weight, name, again):
    model = ff.DecisionTreeRegressor().fit((X - 5) * scale, (X[:, 0] - 5) * scale, sample_weight=weight)
    assert_same(again(model, name).predict((X - 5) * scale), model.predict((X - 5) * scale))


LABELS = [
    *(np.array([0, 1, 100], dtype) for dtype in ("i1", "u2", ">i4", "f2", "f4", "f8", "M8[D]", "m8[ns]", "S5")),
    np.array([False, True]),
    np.array([0, 2**64 - 1], np.uint64),
    np.array(["", "a\0b", "\ud800", "😀"]),
    np.array([1, "1", b"1", 10**30, Decimal("1.5"), (1, "a")], object),
    np.array([dt.date(2020, 1, 1), dt.datetime(2020, 1, 1, tzinfo=dt.UTC), dt.time(3), dt.timedelta(1, 2, 3)], object),
]


@pytest.mark.parametrize("name", ["model.ff", "model.csv"])
@pytest.mark.parametrize("labels", LABELS, ids=lambda labels: labels.dtype.str)
def test_labels_keep_their_type(labels, name, again):
    model = ff.DecisionTreeClassifier().fit(X, labels[np.arange(12) % len(labels)])
    expected = model.predict(X)
    assert_same(again(model, name).predict(X), expected.astype(expected.dtype.newbyteorder("=")))


def test_labels_from_pandas_with_a_zone(again):
    y = pd.Series(pd.date_range("2024-03-30", periods=3, tz="UTC").repeat(4))
    assert again(ff.DecisionTreeClassifier().fit(X, y)).predict(X).tolist() == y.tolist()


@pytest.mark.parametrize("labels", [list(enum.Enum("Colour", "RED BLUE")), list(pd.interval_range(0, 2))])
def test_other_labels_are_refused(labels, again, tmp_path):
    with pytest.raises(TypeError, match=f"labels of type {type(labels[0]).__name__}.*astype"):
        again(ff.DecisionTreeClassifier().fit(X, np.array(labels * 6, object)))
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("name", ["model.ff", "model.csv"])
def test_parameters_keep_their_type(name, again):
    model = again(fitted("single_leaf")).set_params(
        max_depth=np.int16(3),
        max_features=1.0,
        min_samples_leaf=1,
        ccp_alpha=float("inf"),
        class_weight=[{np.str_("a"): 2, 1: 0.5, (1, 2): -0.0}],
        monotonic_cst=np.array([1, 0, -1], np.int8),
        categorical_features=[{"a"}, frozenset([1]), range(1, 5, 2)],
    )
    assert_same(again(model, name).get_params(), model.get_params())

    random = np.random.RandomState(1)
    random.normal()  # which leaves a second number in waiting
    loaded = again(model.set_params(random_state=random, categorical_features=pd.Index(["a"])), name)
    assert np.array_equal(loaded.random_state.normal(size=700), random.normal(size=700))
    assert loaded.categorical_features.tolist() == ["a"]


def test_what_a_file_cannot_hold_is_replaced_with_a_warning(again):
    forest = again(fitted("forest")).set_params(oob_score=lambda true, predicted: 0.5, random_state=np.random)
    forest.note_ = object()
    with pytest.warns(UserWarning) as caught:
        loaded = again(forest)
    assert [str(each.message).split(", so ")[1] for each in caught] == [
        f"{outcome}. Predictions are not affected."
        for outcome in ("it will load as True", "it will load as None", "it is left out")
    ]
    assert (loaded.oob_score, loaded.random_state, loaded.oob_score_) == (True, None, forest.oob_score_)


def test_only_fitted_estimators_of_ours_are_saved(again):
    class RandomForestClassifier(ff.RandomForestClassifier):
        pass

    for stranger in ("model.ff", fitted("id3").tree_, RandomForestClassifier()):
        with pytest.raises(TypeError, match="own estimators"):
            again(stranger)
    with pytest.raises(NotFittedError):
        again(ff.RandomForestClassifier())


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i4", "u4", "i8", "u8", "f2", "f4", "f8"])
def test_arrays_come_back_bit_for_bit(dtype, tmp_path):
    random = np.random.default_rng(0)
    edges = [0, 1, -1, 127, 128, 255, 256, -129, 2**15, 2**16, 2**31, 2**32, 2**53 + 2, -0.0, 0.1, np.nan, np.inf]
    with warnings.catch_warnings(action="ignore"):
        # An odd one comes last, past the items that are tried first.
        arrays = [np.append(random.integers(0, 2, 300), edge).astype(dtype) for edge in edges]
        arrays += [random.choice(edges, size).astype(dtype) for size in (0, 1, 9, 1000)]
    with open(tmp_path / "arrays", "wb") as file:
        writer = Writer(file)
        writer.finish({"all": list(map(writer.put, arrays))})
    with open(tmp_path / "arrays", "rb") as file:
        reader = Reader(file)
    assert_same([reader.get(reference, dtype) for reference in reader.index["all"]], arrays)
    assert reader.index["all"][0][0] == "bit"
    assert ("table" in reader.index["all"][-1]) == (dtype == "f8")


@pytest.mark.parametrize("name", ["model.ff", "model.csv"])
def test_a_failed_save_leaves_the_old_file(name, tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError("No space left on device")

    (tmp_path / name).write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        ff.save(fitted("id3"), tmp_path / name)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_a_killed_save_leaves_the_old_file(tmp_path):
    (path := tmp_path / "model.ff").write_bytes(b"old")
    script = (
        "import os, sys, fastforest as ff; from fastforest.io.model_file.container import Writer\n"
        "Writer.finish = lambda writer, index: (writer.file.flush(), os._exit(9))\n"
        "ff.save(ff.load(sys.argv[1]), sys.argv[2])"
    )
    assert subprocess.run([sys.executable, "-c", script, kept("id3"), path], cwd=FIXTURES.parents[1]).returncode == 9
    assert path.read_bytes() == b"old"


@pytest.mark.skipif(os.name != "posix", reason="links, modes and pipes")
def test_saving_respects_what_is_at_the_path(tmp_path):
    target, link, model = tmp_path / ("m" * 250), tmp_path / "link", fitted("id3")
    target.touch(0o600)
    link.symlink_to(target)
    ff.save(model, str(link))
    assert link.is_symlink() and target.stat().st_mode & 0o777 == 0o600
    assert_same(ff.load(target).predict(rows("id3")), model.predict(rows("id3")))

    os.mkfifo(tmp_path / "pipe")
    for name, error in (("pipe", ValueError), (".", IsADirectoryError), ("absent/model", FileNotFoundError)):
        with pytest.raises(error, match="Cannot save to"):
            ff.save(model, tmp_path / name)
