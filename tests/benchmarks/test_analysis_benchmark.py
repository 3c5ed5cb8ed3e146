import numpy as np
import pandas as pd
import pytest

from benchmarks import analysis


def test_it_compares_with_the_peers_on_the_same_data(tmp_path, capsys):
    pytest.importorskip("shap")
    frame = pd.DataFrame(np.random.default_rng(0).integers(9, size=(200, 3)), columns=list("abc"))
    frame.assign(target=np.where(frame["a"] > frame["b"], "up", "down")).to_parquet(tmp_path / "covertype_93k.parquet")
    analysis.main(["--data", str(tmp_path), "--trees", "2", "--repeats", "1", "--only", "importance", "shap"])
    printed = capsys.readouterr().out
    assert printed.count("rank correlation") == 2 and "Skipping california_housing" in printed
    assert float(printed.split("values differ by ")[1].split()[0]) < 1e-9
