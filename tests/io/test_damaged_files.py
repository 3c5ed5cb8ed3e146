"""A checksum stops accidents, so most of these files get a fresh one, and reach the checks behind it."""

import contextlib
import copy
import json
import pickle
import random
import struct
import tracemalloc
import zlib

import numpy as np
import pytest

import fastforest as ff
from fastforest.io.model_file.container import VERSION
from fastforest.io.model_file.shape_bits import bits_to_children, children_to_bits
from fastforest.io.model_file.trees import _COMPACT_TYPES, _NODE_TYPES
from fastforest.jit.decorators import frozen
from fastforest.tree.checks import is_linked
from fastforest.tree.leaves import LEAF_MODELS
from tests.saved_models import RECIPES, TREES, kept, predictions, rows

ODD_VALUES = [None, True, -1, 0, 1, 2, 3, 40, 2**31 - 1, 2**32, 2**63, 10**30, 0.5, "", "bit", "f8", "nodes", "stored"]
ODD_VALUES += [[], [[]], {}, {"float": "nan"}, {"range": [0, 10**15, 1]}, ["u1", 2**40, 36], ["bit", 64, 36]]


class Opened:
    """A model file taken apart by docs/contributing/format.md alone."""

    def __init__(self, name):
        content = kept(name).read_bytes()
        (start,) = struct.unpack_from("<Q", content, 20)
        self.arrays, self.index = bytearray(content[36:start]), json.loads(content[start:])

    def add(self, items):
        items = np.asarray(items)
        self.arrays += items.tobytes()
        return [items.dtype.str[1:], items.size, 36 + len(self.arrays) - items.nbytes]

    def read(self, reference):
        if isinstance(reference, dict):
            return self.read(reference["table"])[self.read(reference["codes"])]
        kind, count, start = reference
        rest = np.frombuffer(bytes(self.arrays[start - 36 :]), np.uint8)
        if kind == "bit":
            return np.unpackbits(rest, count=count, bitorder="little")
        return np.frombuffer(rest, "<" + kind, count)

    def sealed(self, version=VERSION, text=None):
        body = self.arrays + (text or json.dumps(self.index).encode())
        fields = struct.pack(
            "<8sIQQI", b"\x89FFOREST", version, 36 + len(body), 36 + len(self.arrays), zlib.crc32(body)
        )
        return fields + struct.pack("<I", zlib.crc32(fields)) + body


@pytest.fixture
def load(tmp_path):
    def load_bytes(content, suffix=".ff"):
        (path := tmp_path / f"model{suffix}").write_bytes(content)
        return ff.load(path)

    return load_bytes


def test_every_cut_and_every_changed_byte_is_named(load):
    content = kept("single_leaf").read_bytes()
    for place in range(len(content)):
        with pytest.raises(ValueError, match="model.ff is cut short" if place else "model.ff is empty"):
            load(content[:place])
        with pytest.raises(ValueError, match="damaged"):
            load(content[:place] + bytes([content[place] ^ 1 << place % 8]) + content[place + 1 :])
    with pytest.raises(ValueError, match="damaged: it has .* was saved with"):
        load(content + b"\n")


def test_the_kept_files_have_every_form_array_and_section():
    indexes = [Opened(name).index for name in RECIPES]
    blocks = [block for index in indexes for block in index.get("trees", ())]
    assert {block["form"] for block in blocks} == {"nodes", "stored", *LEAF_MODELS}
    assert set().union(*(block["arrays"] for block in blocks)) == _COMPACT_TYPES.keys() | _NODE_TYPES.keys()
    sections = {"release", "model", "trees", "members", "sampling", "targets", "forests", "error_forest"}
    assert set().union(*indexes) == sections
    assert '"table": [' in json.dumps(indexes) and '"n_rounds_"' in json.dumps(indexes)


def test_other_files_are_named(load):
    with pytest.raises(ValueError, match="looks like a pickle"):
        load(pickle.dumps({}))
    with pytest.raises(ValueError, match="ends in .csv"):
        load(kept("id3", ".csv").read_bytes())
    with pytest.raises(ValueError, match="damaged"):
        load(Opened("id3").sealed(text=b"[" * 100_000))


def test_a_newer_file_says_so(load):
    file = Opened("forest")
    with pytest.raises(ValueError, match=f"newer.*version {VERSION + 1}"):
        load(file.sealed(VERSION + 1))
    file.index["model"]["class"] = "save"
    with pytest.raises(ValueError, match="newer.*has no 'save'"):
        load(file.sealed())


def test_parameters_and_sections_may_come_and_go(load):
    file = Opened("forest")
    expected = load(file.sealed()).predict_proba(rows("forest"))
    del file.index["model"]["parameters"]["voting"], file.index["sampling"]
    file.index["model"]["parameters"]["novelty"] = file.index["later"] = {"unknown tag": 1}
    with pytest.warns(UserWarning, match="no novelty"):
        model = load(file.sealed())
    assert model.voting == "hard" and not hasattr(model, "novelty")
    assert np.array_equal(model.predict_proba(rows("forest")), expected)


@pytest.mark.parametrize(
    ("name", "array", "wrong", "message"),
    [
        ("forest", "feature", 5, "column that does not exist"),
        ("forest", "feature", -1, "column that does not exist"),
        ("forest", "threshold", np.nan, "threshold is NaN"),
        ("forest", "level_start", 10**6, "positions are out of range"),
        ("forest", "level_start", -2, "positions are out of range"),
        ("forest", "column", 3, "class that does not exist"),
        ("forest", "n_entries", 0, "one class or more"),
        ("forest", "n_entries", 2**31 - 1, "one class or more"),
        ("forest", "weight", 0.0, "no weight"),
        ("forest", "n_samples", -1, "size is out of range"),
        ("forest", "value", np.inf, "weight is out of range"),
        ("regression_tree", "value", np.nan, "not finite"),
        ("multi_output_tree", "value", np.nan, "not finite"),
        ("oblique_tree", "oblique_feature", 3, "term is out of range"),
        ("oblique_tree", "oblique_start", 1, "rise from 0"),
        ("merged_forest", "child", 0, "no parent or two"),
        ("id3", "left", 0, "follow their parent"),
        ("c45", "right", 10**6, "no parent"),
        ("quantile_forest", "ranks", 48, "do not fit their tree"),
        ("quantile_forest", "counts", -1, "do not fit their tree"),
    ],
)
def test_each_index_is_checked(name, array, wrong, message, load):
    file = Opened(name)
    blocks = [block["arrays"] for block in file.index["trees"]] + file.index.get("targets", {}).get("blocks", [])
    entry = next(block[array] for block in blocks if array in block)
    items = file.read(entry["items"]).astype(np.float64 if isinstance(wrong, float) else np.int32)
    items[0] = wrong
    entry["items"] = file.add(items)
    with pytest.raises(ValueError, match=f"is damaged: .*{message}"):
        load(file.sealed())


@pytest.mark.parametrize(
    ("field", "wrong"),
    [("rows", 47), ("draws", 0), ("groups", np.full(48, -1, "i1")), ("weights", np.zeros(48)), ("weights", np.ones(2))],
)
def test_the_sampling_is_checked(field, wrong, load):
    file = Opened("forest")
    file.index["sampling"]["recipes"][0][field] = file.add(wrong) if isinstance(wrong, np.ndarray) else wrong
    with pytest.raises(ValueError, match="is damaged: (a sample|the rows)"):
        load(file.sealed())


def test_bytes_cannot_be_used_over_and_over(load):
    file = Opened("id3")
    file.index["model"]["attributes"]["many_"] = [{"array": ["f8", [1000], file.add(np.ones(1000))]}] * 1000
    with pytest.raises(ValueError, match="larger than the file has room for"):
        load(file.sealed())


def slots(entry):
    for key in entry if isinstance(entry, dict) else range(len(entry)) if isinstance(entry, list) else ():
        yield entry, key
        yield from slots(entry[key]) if key != "parameters" else ()


def mutate(file, chance):
    holder, key = chance.choice(list(slots(file.index)))
    match chance.randrange(5):
        case 0:
            del holder[key]
        case 1:
            holder[key] = copy.deepcopy(chance.choice(ODD_VALUES))
        case 2:
            other, other_key = chance.choice(list(slots(file.index)))
            is_number = type(holder[key]) is int
            holder[key] = holder[key] + chance.choice([-1, 1]) if is_number else copy.deepcopy(other[other_key])
        case _:
            for _ in range(chance.choice([1, 1, 4])):
                file.arrays[chance.randrange(len(file.arrays))] = chance.choice([0, 1, 127, 255, chance.randrange(256)])


def assert_sound(model, name):
    """Whatever loads must pass the separate checks of a `Tree`, and must run."""
    forests = getattr(model, "forests_", [model])
    for tree in (member.tree_ for forest in forests for member in getattr(forest, "estimators_", [forest])):
        if np.isfinite((arrays := tree.arrays())["value"]).all() and np.isfinite(arrays["weight"]).all():
            ff.Tree(n_levels=tree.n_levels, n_classes=tree.classes_per_output, missing=tree.missing, **arrays)
    with contextlib.suppress(ValueError):  # the columns may be others now
        answer = model.predict(rows(name)) if hasattr(model, "predict") else model.transform(rows(name))
        assert answer.shape[0] == len(rows(name))
        with contextlib.suppress(AttributeError):  # A file may lack an attribute that no prediction needs.
            predictions(model, name)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", RECIPES)
def test_fuzzed_files_load_soundly_or_are_refused(name, load, rounds=80):
    chance, outcomes = random.Random(name), set()
    assert_sound(ff.load(kept(name)), name)  # which compiles, before memory is watched
    for _ in range(rounds):
        mutate(file := Opened(name), chance)
        tracemalloc.start()
        try:
            model = load(file.sealed())
        except ValueError as error:
            assert "model.ff is " in str(error)
            model = None
        finally:
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        assert peak < 20_000_000  # Python's table of interned strings, of several MB, may be resized at any moment
        outcomes.add(model is None)
        if model is not None:
            assert_sound(model, name)
    assert outcomes == {True, False}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", TREES)
def test_fuzzed_tables_load_soundly_or_are_refused(name, load, rounds=60):
    chance, content, n_refused = random.Random(name), kept(name, ".csv").read_bytes(), 0
    for _ in range(rounds):
        place = chance.randrange(len(content))
        filling = chance.choice([b"", b"0", b"9" * 12, b"-", b",", b'"', b"\n", b"\0", b"e999", b"[", b"\xff", b"nan"])
        try:
            model = load(content[:place] + filling + content[place + chance.choice([0, 1, 1, 5, 10**6]) :], ".csv")
        except ValueError as error:
            assert "model.csv is " in str(error)
            n_refused += 1
        else:
            assert_sound(model, name)
    assert n_refused


def slow_links(shape):
    """The depth-first links of these bits, or None if they are not a tree."""
    child, pending, n_splits, n_leaves = {}, [0], 0, 0
    for is_split in shape:
        if not pending:
            return None
        child[pending.pop()] = 2 * n_splits + 1 if is_split else ~n_leaves
        pending += [2 * n_splits + 2, 2 * n_splits + 1] * is_split
        n_splits, n_leaves = n_splits + is_split, n_leaves + 1 - is_split
    return None if pending else [child[node] for node in range(len(shape))]


@pytest.mark.parametrize("n_nodes", [1, 3, 5, 11])
def test_every_shape_is_linked_or_refused(n_nodes):
    for number in range(2**n_nodes):
        shape = [number >> bit & 1 for bit in range(n_nodes)]
        child, traced, stack = np.empty(n_nodes, np.int32), np.empty(n_nodes, bool), np.empty(n_nodes + 2, np.int32)
        assert bits_to_children(frozen(shape, bool), child, stack) == (slow_links(shape) is not None)
        if slow_links(shape) is not None:
            assert child.tolist() == slow_links(shape)
            assert children_to_bits(frozen(child), traced, stack) and traced.tolist() == shape


def test_every_set_of_links_is_judged_rightly():
    for child in np.stack(np.meshgrid(*[np.arange(-4, 6)] * 4, [-1, -3, 3]), axis=-1).reshape(-1, 5).tolist():
        is_tree = sorted(child) == [-3, -2, -1, 1, 3] and all(not 0 <= link <= at for at, link in enumerate(child))
        assert is_linked(frozen(child, np.int32), np.zeros(5, bool)) == is_tree
