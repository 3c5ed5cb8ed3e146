import numpy as np
import pandas as pd

from benchmarks import dependent_tables, out_of_bag


def test_no_held_out_row_is_a_copy_of_a_training_row():
    numbers, classes = dependent_tables.noisy_numbers(100, 0), dependent_tables.rare_class(100, 0.05, 0)
    for case in (dependent_tables.with_copies(numbers, 0), balanced := dependent_tables.oversampled(classes, 0)):
        assert len(np.unique(case.X[:, 0])) == 100 < len(case.y)
        assert not np.isin(case.X_test[:, 0], case.X[:, 0]).any()
    assert balanced.y.mean() == 0.5


def test_every_part_prints_its_rows_beside_their_targets(tmp_path, capsys):
    rng = np.random.default_rng(0)
    claims = pd.DataFrame({"BonusMalus": rng.random(3000), "Area": rng.random(3000), "Exposure": rng.random(3000) + 1})
    claims.assign(target=rng.poisson(20 * claims.BonusMalus * claims.Exposure)).to_parquet(
        tmp_path / "motor_claims.parquet"
    )
    out_of_bag.main(["--data", str(tmp_path), "--scale", "0.02", "--trees", "30", "--seeds", "1", "--threads", "1"])
    lines = capsys.readouterr().out.splitlines()
    assert all(f"{part}: done" in lines for part in out_of_bag.PARTS)
    assert any(line.startswith("Skipping") and "bike_timed" in line for line in lines)
    rows = {cells[0]: cells[1:] for line in lines if (cells := [cell.strip() for cell in line.split("|")[1:-1]])}
    assert rows["the most important column there, by deviance"] == ["BonusMalus", "BonusMalus", "yes"]
    assert rows["ends below 0 where no target is"] == ["0", "0", "yes"]
