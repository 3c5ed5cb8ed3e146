import numpy as np
import pandas as pd
import pytest

from benchmarks import analysis, experiments


def test_it_compares_with_the_peers_on_the_same_data(tmp_path, capsys):
    pytest.importorskip("shap")
    frame = pd.DataFrame(np.random.default_rng(0).integers(9, size=(200, 3)), columns=list("abc"))
    frame.assign(target=np.where(frame["a"] > frame["b"], "up", "down")).to_parquet(tmp_path / "covertype_93k.parquet")
    parts = ["importance", "shap", "interactions"]
    analysis.main(["--data", str(tmp_path), "--trees", "2", "--repeats", "1", "--only", *parts])
    printed = capsys.readouterr().out
    assert printed.count("rank correlation") == 2 and "Skipping california_housing" in printed
    assert [float(rest.split()[0]) < 1e-9 for rest in printed.split("values differ by ")[1:]] == [True, True]


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")
def test_the_search_and_partial_dependence_are_compared_with_scikit_learns(tmp_path, capsys):
    pytest.importorskip("sklearn", minversion="1.7")  # Since then, its partial dependence takes a grid.
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(150, 2)), columns=list("ab"))
    frame.assign(target=frame["a"]).to_parquet(tmp_path / "own.parquet")
    options = ["--data", str(tmp_path), "--cases", "own", "--trees", "2", "--threads", "1", "--repeats", "1"]
    experiments.main([*options, "--only", "search", "choice", "dependence"])
    printed = capsys.readouterr().out
    assert "108 candidates" in printed and "at most 0.9" in printed
    assert float(printed.split("within ")[1].split()[0]) < 1e-12
