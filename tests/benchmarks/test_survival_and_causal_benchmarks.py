"""The two benchmarks run without their peers, and say that they skip them."""

import numpy as np
import pandas as pd
import pytest

from benchmarks import causal, survival

WITHOUT_PEERS = ["--rscript", "no-such-program", "--peer-python", "no-such-program", "--repeats", "1", "--threads", "1"]


def test_the_survival_benchmark(tmp_path, capsys):
    random = np.random.default_rng(0)
    (tmp_path / "survival").mkdir()
    frame = pd.DataFrame({"x": random.random(300), "event": random.random(300) < 0.7})
    frame.assign(time=frame["x"] + random.random(300)).to_parquet(tmp_path / "survival" / "own.parquet")
    survival.main([*WITHOUT_PEERS, "--data", str(tmp_path), "--cases", "own", "absent", "--trees", "5"])
    output = capsys.readouterr().out
    assert all(f"Skipping {name}" in output for name in ("grf", "scikit-survival", "absent"))
    assert output.count("| own") == 3


def test_the_brier_score_of_a_coin_is_a_quarter_whatever_the_censoring():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"event": random.random(300) < 0.6, "time": random.integers(20, size=300)})
    split = survival.Split(frame, frame)
    assert survival.integrated_brier_score(split, np.full((300, len(split.times)), 0.5)) == pytest.approx(
        0.25, abs=0.01
    )


def test_the_causal_benchmark(tmp_path, capsys):
    causal.main([*WITHOUT_PEERS, "--data", str(tmp_path), "--trees", "80", "--scale", "0.04", "--tables", "1"])
    output = capsys.readouterr().out
    assert all(f"Skipping {name}" in output for name in ("grf", "EconML", "ihdp", "hillstrom"))
    assert "nie_wager_d" in output and "ten times the rows" in output
