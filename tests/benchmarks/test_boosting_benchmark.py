import json
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import boosting


def test_it_compares_the_entrants_and_a_later_run_takes_the_kept_losses(tmp_path, capsys):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"size": rng.normal(size=200), "colour": rng.choice(["red", "blue"], 200)})
    amounts = X["size"] + rng.normal(size=200) / 4
    (tmp_path / "boosting").mkdir()
    X.assign(target=amounts).to_parquet(tmp_path / "amounts.parquet")
    X.assign(target=amounts).to_parquet(tmp_path / "boosting" / "bike_timed.parquet")
    X.assign(target=np.where(amounts > 0, "high", "low")).to_parquet(tmp_path / "labels.parquet")
    options = ["--data", str(tmp_path), "--splits", "1", "--keep", str(tmp_path / "kept")]

    entrants = ["--entrants", "forest", "calibrated", "boosted", "scikit-learn"]
    boosting.main([*options, *entrants, "--parts", "tables", "claims", "forecast"])
    printed = capsys.readouterr().out
    for words in ("Earlier tables", "Later tables", "| calibrated | forest ", "Skipping claims", "the first 80%"):
        assert words in printed
    kept = Path(tmp_path, "kept", "amounts-20000", "scikit-learn", "0.json")
    assert 0.2 < json.loads(kept.read_text())["loss"] < 0.4 and not (kept.parents[1] / "boosted").exists()

    kept.write_text(json.dumps({"loss": 1234.0, "fit": 1.0, "bytes": 1}))
    boosting.main([*options, "--entrants", "boosted", "scikit-learn", "--parts", "tables", "--cases", "amounts"])
    assert "| 1234 (1) " in capsys.readouterr().out
