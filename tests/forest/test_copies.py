"""Copies of rows are found, and rows that repeat by nature are not."""

import struct

import numpy as np
import pytest
from scipy import sparse

from fastforest import RandomForestRegressor
from fastforest.forest import copies
from fastforest.forest.copies import find_copies, hash_rows

SEEDS = range(5)
LAYOUTS = {
    "float32": lambda X: X.astype(np.float32),
    "by column": np.asfortranarray,
    "strided": lambda X: np.repeat(X[::-1], 2, axis=1)[::-1, ::2],
    "csr": sparse.csr_array,
    "csc": lambda X: sparse.csc_array(X.astype(np.float32)),
}


def slow_groups(X):
    seen = {}
    return [seen.setdefault(tuple("nan" if x != x else x for x in row), len(seen)) for row in X.tolist()]


def slow_hash(row):
    def scramble(bits):
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
        return bits ^ bits >> 31

    total = 0
    for column, value in enumerate(row, 1):
        bits = struct.unpack("Q", struct.pack("d", value))[0] if value == value else 0x7FF8 << 48
        total += scramble((scramble(bits) + column * 0x9E3779B97F4A7C15) % 2**64) if value != 0 else 0
    return total % 2**64


def with_gaps(random):
    X = random.normal(size=(600, 6))
    X[random.random(X.shape) < 0.3] = np.nan
    return X


ORIGINALS = {
    "numbers": lambda random: random.normal(size=(1000, 8)),
    "one column": lambda random: random.normal(size=(400, 1)),
    "two columns": lambda random: random.normal(size=(20_000, 2)),
    "few rows": lambda random: random.normal(size=(30, 4)),
    "wide": lambda random: random.normal(size=(60, 2000)),
    "missing values": with_gaps,
    "20 flags": lambda random: random.integers(2, size=(1000, 20)).astype(float),
    "10 columns of four values": lambda random: random.integers(4, size=(1000, 10)).astype(float),
    "rare words": lambda random: (random.random((400, 1500)) < 0.01).astype(float),
}


def noisy_answers(random):
    return random.integers(2, size=(5000, 1)) ^ (random.random((5000, 25)) < 0.05)


def derived_columns(random):
    a, b, c = random.integers(4, size=(3, 5000))
    return np.column_stack([a, b, c, a + b, a * c, b - c, a + b + c, a > b])


NATURAL = {
    "three columns of four values": lambda random: random.integers(4, size=(5000, 3)),
    "six columns of four values": lambda random: random.integers(4, size=(5000, 6)),
    "14 flags": lambda random: random.integers(2, size=(5000, 14)),
    "rare flags": lambda random: random.random((5000, 30)) < 0.04,
    "one column of 1,000 values": lambda random: random.integers(1000, size=(5000, 1)),
    "one-hot": lambda random: np.eye(8)[random.integers(8, size=(5000, 4))].reshape(5000, -1),
    "each column four times": lambda random: np.tile(random.integers(5, size=(5000, 5)), 4),
    "noisy answers to one question": noisy_answers,
    "a chain": lambda random: np.cumsum(random.random((5000, 20)) < 0.15, axis=1),
    "derived columns": derived_columns,
    "counts": lambda random: random.poisson(random.gamma(1, size=(5000, 1)), size=(5000, 6)),
    "a common row of zeros": lambda random: random.normal(size=(5000, 5)) * (random.random((5000, 1)) < 0.6),
    "constant": lambda random: np.zeros((100, 3)),
    "no repeats": lambda random: random.normal(size=(500, 400)),
    "one row": lambda random: np.ones((1, 3)),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_hashes_equal_those_of_a_slow_twin(layout):
    values = [0.0, -0.0, 1.0, -1.0, 2.5, 2.0**100] + ([] if layout in ("csr", "csc") else [np.nan, -np.nan])
    X = np.random.default_rng(0).choice(values, (300, 7))
    matrix = LAYOUTS[layout](X)
    assert hash_rows(matrix.tocsr() if layout == "csc" else matrix).tolist() == list(map(slow_hash, X.tolist()))


@pytest.mark.parametrize("kind", ORIGINALS)
@pytest.mark.parametrize("fewest, most", [(1, 6), (5, 5), (1, 2)])
def test_copied_rows_are_grouped(kind, fewest, most):
    for random in map(np.random.default_rng, SEEDS):
        X = ORIGINALS[kind](random)
        X = random.permutation(np.repeat(X, random.integers(fewest, most + 1, len(X)), axis=0))
        np.testing.assert_array_equal(find_copies(X), slow_groups(X))


@pytest.mark.parametrize("kind", ORIGINALS)
def test_a_class_that_was_oversampled_to_balance_is_grouped(kind):
    for random in map(np.random.default_rng, SEEDS):
        X = ORIGINALS[kind](random)
        X = np.vstack([X, X[random.integers(max(len(X) // 50, 4), size=len(X))]])
        np.testing.assert_array_equal(find_copies(X), slow_groups(X))


def test_copies_count_if_they_fill_a_small_class():
    X = np.random.default_rng(0).normal(size=(3000, 5))
    rows = np.r_[:3000, :30, :30]
    assert find_copies(X[rows]) is None
    np.testing.assert_array_equal(find_copies(X[rows], rows < 30), rows)


@pytest.mark.parametrize("kind", NATURAL)
def test_rows_that_repeat_by_nature_are_left_alone(kind):
    for random in map(np.random.default_rng, SEEDS):
        X = NATURAL[kind](random).astype(float)
        assert find_copies(X) is None
        assert find_copies(X, random.random(len(X)) < 0.05) is None
        assert find_copies(sparse.csr_array(X)) is None


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_groups(layout):
    random = np.random.default_rng(0)
    X = random.integers(-2, 3, (300, 40)).astype(float)[random.integers(300, size=900)]
    X[::2] = np.where(X[::2] == 0, -0.0, X[::2])
    np.testing.assert_array_equal(find_copies(LAYOUTS[layout](X)), slow_groups(X))


def test_the_order_of_rows_does_not_decide_a_close_case():
    random, outcomes = np.random.default_rng(0), set()
    for n_columns in range(11, 19):
        X = np.repeat(random.integers(2, size=(500, n_columns)), 3, axis=0).astype(float)
        (outcome,) = {find_copies(random.permutation(X)) is None for _ in range(5)}
        outcomes.add(outcome)
    assert outcomes == {True, False}


@pytest.mark.parametrize("layout", ["float32", "csr"])
def test_a_hash_collision_merges_no_rows(layout, monkeypatch):
    X = np.repeat(np.random.default_rng(0).normal(size=(500, 5)), 3, axis=0)
    monkeypatch.setattr(copies, "hash_rows", lambda matrix: hash_rows(matrix) % np.uint64(1000))
    groups = find_copies(LAYOUTS[layout](X))
    assert 500 < groups.max() + 1 < 1000
    assert len(set(zip(groups, slow_groups(X), strict=True))) == groups.max() + 1


def test_the_groups_make_the_out_of_bag_score_that_of_new_rows():
    random = np.random.default_rng(0)
    X = random.normal(size=(4000, 5))
    y = X[:, 0] + random.normal(size=4000)
    rows = np.repeat(np.arange(2000), random.integers(1, 7, 2000))
    forest = RandomForestRegressor(40, oob_score=True, random_state=0)
    forest.fit(X[rows], y[rows], groups=find_copies(X[rows]))
    assert forest.oob_score_ == pytest.approx(forest.score(X[2000:], y[2000:]), abs=0.05)
