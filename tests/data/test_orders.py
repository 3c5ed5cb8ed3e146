"""What a schema records beside its levels: declared orders, and which columns had missing values."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

from fastforest.data.schema import Schema, combine_schemas, learn_schema

SIZES = ("XS", "S", "M", "L", "XL")


def sizes(values, order=SIZES, ordered=True):
    return pd.DataFrame({"size": pd.Categorical(values, order, ordered=ordered)})


def learn(X, **options):
    return learn_schema(X, keep_order=True, **options)[0]


@pytest.mark.parametrize("convert", [pd.DataFrame, pa.table, lambda X: pl.DataFrame(X).cast(pl.Enum(SIZES))])
def test_an_ordered_column_is_its_codes_as_numbers(convert):
    X = convert(sizes(["L", "XS", None]))
    schema, matrix = learn_schema(X, keep_order=True)
    assert schema.is_ordered(0) and schema.n_levels[0] == 0 and schema.levels(0) == SIZES
    assert schema.kind(0) == "category" and schema.format_value(0, 3) == "L"
    assert_array_equal(matrix[:, 0], [3, 0, nan])
    assert_array_equal(schema.encode(sizes(["XL", "XXL", "S"], ["XXL", "XL", "S"]))[:, 0], [4, nan, 1])
    for other in (learn_schema(X)[0], learn(X, categorical_features="size"), learn(X, all_categorical=True)):
        assert not other.is_ordered(0) and other.n_levels[0] == 5 and other != schema


def test_parts_must_declare_one_order():
    schema, empty = learn(sizes(["S"])), learn(pd.DataFrame({"size": [nan]}))
    assert combine_schemas([empty, schema, learn(sizes(["L"]))]) == schema
    for other in (sizes(["S"], SIZES[::-1]), sizes(["S"], SIZES[1:]), sizes(["S"], ordered=False)):
        with pytest.raises(ValueError, match="'size'.*same order"):
            combine_schemas([schema, learn(other)])


def test_missing_values_are_recorded_but_do_not_part_schemas():
    first, second = learn([["a", 1, None], ["a", 2, 1]]), learn([["a", None, 1], ["a", 2, 1]])
    assert first == second
    assert list(map(first.had_missing, range(3))) == [False, False, True]
    assert list(map(combine_schemas([first, second]).had_missing, range(3))) == [False, True, True]
    unknown = learn(np.eye(2))
    known = unknown.with_missing([False, True])
    assert unknown.had_missing(0) and not known.had_missing(0) and known.had_missing(1)
    assert combine_schemas([known, unknown]).had_missing(0)


def test_new_fields_are_stored_only_where_they_say_something():
    assert list(learn(np.eye(2)).fields()) == ["kinds", "names", "categories", "forced"]
    for schema in (learn(sizes(["S"])), learn_schema(sizes(["S"]))[0]):
        for copy in (pickle.loads(pickle.dumps(schema)), Schema(**json.loads(json.dumps(schema.fields())))):
            assert copy.fields() == schema.fields() and not copy.had_missing(0)


@pytest.mark.parametrize("fields", [{"ordered": [0]}, {"incomplete": [1]}, {"incomplete": ["0"]}])
def test_damaged_fields(fields):
    with pytest.raises(ValueError, match="schema"):
        Schema("n", **fields)
