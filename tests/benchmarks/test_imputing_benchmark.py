"""The imputer's benchmark runs, and measures errors on the blanked cells alone."""

import json

import numpy as np
import pandas as pd
import pytest

from benchmarks import imputing
from tests.mixed_tables import mixed_table


def test_errors_count_only_cells_that_were_blanked_and_known():
    whole = pd.DataFrame({"x": [0, 2, 4, np.nan], "level": pd.Categorical(["a", "b", "a", None])})
    blanked = whole.mask(np.array([[False, False], [False, True], [True, True], [True, True]]))
    filled = pd.DataFrame({"x": [9, 9, 3, 9], "level": pd.Categorical(["b", "b", "b", "b"])})
    assert imputing.errors_of(filled, whole, blanked) == pytest.approx({"numbers": 0.5, "levels": 0.5})


def test_it_keeps_the_figures_of_a_peer_and_repeats_its_own(tmp_path, capsys):
    X, targets = mixed_table(100)
    X.assign(target=targets["number"]).to_parquet(tmp_path / "mixed.parquet")
    stale = {"seconds": 1000.0, "numbers": 9.0, "levels": 1.0}
    (output := tmp_path / "results.json").write_text(json.dumps({"mixed": dict.fromkeys(imputing.ENTRANTS, stale)}))
    imputing.main(["--cases", "mixed", "--data", str(tmp_path), "--output", str(output), "--growth"])
    found = json.loads(output.read_text())["mixed"]
    assert found["IterativeImputer"] == stale and 0 < found["fastforest"]["numbers"] < 1.5
    assert "IterativeImputer" in capsys.readouterr().out
