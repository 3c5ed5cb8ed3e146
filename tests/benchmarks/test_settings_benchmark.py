import numpy as np
import pandas as pd

from benchmarks import growth, settings

QUICK = ["--trees", "2", "--threads", "1", "--repeats", "1"]


def row_of(printed, name):
    line = next(line for line in printed.splitlines() if line.startswith(f"| {name} "))
    return [cell.strip() for cell in line.strip("|").split("|")]


def test_a_setting_and_a_raw_frame_are_raced_with_their_scores(tmp_path, capsys):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"size": rng.random(300), "colour": rng.choice(["red", "blue"], 300)})
    frame = frame.assign(target=1 + frame["size"] + (frame["colour"] == "red"))
    for name in ("bike_hourly", "ames"):
        frame.to_parquet(tmp_path / f"{name}.parquet")
    settings.main([*QUICK, "--data", str(tmp_path), "--only", "poisson", "ccp_alpha", "frames"])
    printed = capsys.readouterr().out
    cells = row_of(printed, "poisson")[2:4] + row_of(printed, "ames")[1:4]
    assert all(float(cell.split(", ")[1]) > 0.99 for cell in cells)
    assert "Skipping magic" in printed


def test_growth_fits_ten_times_the_rows(capsys):
    growth.main([*QUICK, "--scale", "0.01", "--only", "gini", "categories"])
    printed = capsys.readouterr().out
    assert row_of(printed, "setting")[1:3] == ["200 rows", "2,000 rows"]
    for name in ("gini", "categories"):
        few, many = map(float, row_of(printed, name)[-1].split(", "))
        assert 1 < few < many
