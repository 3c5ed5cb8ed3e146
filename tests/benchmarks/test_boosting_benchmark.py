import json

import numpy as np
import pandas as pd

from benchmarks import boosting


def test_it_compares_the_entrants_and_a_later_run_adds_to_the_file(tmp_path, capsys):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"size": rng.normal(size=200), "colour": rng.choice(["red", "blue"], 200)})
    amounts = X["size"] + rng.normal(size=200) / 4
    X.assign(target=amounts).to_parquet(tmp_path / "amounts.parquet")
    X.assign(target=np.where(amounts > 0, "high", "low")).to_parquet(tmp_path / "labels.parquet")
    options = ["--data", str(tmp_path), "--splits", "1", "--output", str(output := tmp_path / "results.json")]

    boosting.main([*options, "--entrants", "forest", "calibrated", "intervals"])
    first = json.loads(output.read_text())
    boosting.main([*options, "--entrants", "forest", "boosted", "scikit-learn"])
    results, printed = json.loads(output.read_text()), capsys.readouterr().out
    assert results["labels"]["forest"] == first["labels"]["forest"]
    assert 0.2 < results["amounts"]["boosted"][0]["loss"] < 0.4
    assert all(
        words in printed for words in ("| boosted    | scikit-learn ", "| calibrated | forest ", "covered at 90%")
    )
