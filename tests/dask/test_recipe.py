"""The recipe in docs/clusters.md, run as it stands there."""

import re
import textwrap
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import fastforest as ff

PAGE = Path(__file__).parents[2] / "docs" / "clusters.md"
ROWS = pd.DataFrame({"x": np.arange(60.0), "key": np.arange(60) % 3, "label": ["low"] * 30 + ["high"] * 30})
KEYS = pd.DataFrame({"key": range(3), "name": list("abc")})


@pytest.mark.parametrize(
    "change",
    [
        lambda table: table,
        lambda table: table.repartition(npartitions=2),
        lambda table: table.merge(dd.from_pandas(KEYS, npartitions=2), on="key"),
        lambda table: table[table["x"] > 25],
    ],
    ids=["plain", "repartition", "merge", "empty partitions"],
)
def test_predictions_join_the_rows_of_any_frame(change, tmp_path, monkeypatch):
    recipe = re.search(r"(?s)    def with_predictions.*?(?=```)", PAGE.read_text("utf-8"))[0]
    forest = ff.RandomForestClassifier(5, bootstrap=False).fit(ROWS[["x", "key"]], ROWS["label"])
    table = change(dd.from_pandas(ROWS, npartitions=6))
    monkeypatch.chdir(tmp_path)
    exec(textwrap.dedent(recipe), {"forest": forest, "table": table})
    result = pd.read_parquet("predicted")
    assert len(result) == len(table) and result["predicted"].tolist() == result["label"].tolist()
