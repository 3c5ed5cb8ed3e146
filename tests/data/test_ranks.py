"""The table of ranks against `np.unique`."""

import numpy as np
import pytest

from fastforest.data.ranks import dense
from fastforest.data.schema import learn_schema


def make_columns(rng, n_rows):
    normal, whole = rng.normal(size=n_rows), rng.integers(n_rows, size=n_rows)
    columns = [
        whole % 7,  # the codes of levels
        normal,
        normal.round(1),
        np.ones(n_rows),
        np.where(whole % 2, -0.0, 0.0),
        whole // 9,  # These are about as many as the hash table takes.
        np.sort(whole // 4),  # These prove too many only halfway.
        -np.exp(20 * normal.clip(-4, 4)),
        normal * 1e-42,  # In float32, these are subnormal.
        # The next two differ in their last bits only, in one long run of ties and in many short ones.
        np.where(whole % 50, 1 + whole * 2.0**-52, -1e30),
        rng.normal(size=n_rows)[whole // 5] * (1 + whole % 3 * 2.0**-52),
    ]
    complete = np.column_stack(columns)
    return np.column_stack([complete, np.where(rng.random(complete.shape) < 0.1, np.nan, complete)])


def unpacked(ranks, n_rows):
    firsts = np.arange(n_rows)[:, None] * ranks.row_bytes + ranks.offsets
    words = ranks.by_row[firsts[:, :, None] + np.arange(4)].copy().view("<u4")[:, :, 0]
    return (words >> ranks.shifts & ranks.masks) + ranks.rank_offsets


def assert_ranked(X, n_jobs, levels=()):
    schema, matrix = learn_schema(X, categorical_features=list(levels), keep_order=True, owner="test")
    ranks, expected = dense.rank_columns(matrix, schema, n_jobs), np.zeros(X.shape, int)
    for column, values in enumerate(matrix.T):
        known = ~np.isnan(values)
        expected[known, column] = np.unique(values[known], return_inverse=True)[1] + 1
    np.testing.assert_array_equal(unpacked(ranks, len(X)), expected)
    np.testing.assert_array_equal(ranks.highest, expected.max(axis=0))
    assert ranks.checksum == dense.checksum(matrix, n_jobs) == dense.checksum(np.ascontiguousarray(matrix, np.float64))


@pytest.mark.parametrize(("dtype", "order", "n_jobs"), [("f8", "C", 1), ("f8", "F", 3), ("f4", "C", 2)])
@pytest.mark.parametrize("n_rows", [1, 2, 17, 121, 2047, 2048, 40_000])
def test_each_value_gets_its_rank(n_rows, dtype, order, n_jobs):
    X = np.array(make_columns(np.random.default_rng(n_rows), n_rows), dtype, order=order)
    assert_ranked(X, n_jobs, levels=(0, 11))


@pytest.mark.parametrize("seed", range(20))
def test_blocks_of_any_width_are_joined(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(dense, "_BLOCK_CELLS", int(rng.integers(500, 9000)))
    monkeypatch.setattr(dense, "_MAX_SHIFTED_BITS", 25 if seed % 4 else 5)
    assert_ranked(rng.integers(2 ** rng.integers(11, size=2 * seed + 1), size=(700, 2 * seed + 1)).astype(float), 3)
