import re

import pandas as pd

from benchmarks import isolation


def test_it_compares_with_scikit_learn_on_the_same_data(tmp_path, capsys):
    X, y = isolation.generate(500)
    (tmp_path / "anomaly").mkdir()
    pd.DataFrame(X * (1 + 9 * y[:, None])).rename(columns=str).assign(target=y).to_parquet(
        tmp_path / "anomaly/own.parquet"
    )
    isolation.main(["--data", str(tmp_path), "--trees", "5", "--scale", "0.003", "--repeats", "1", "--seeds", "2"])
    printed = capsys.readouterr().out
    assert re.search(r"\| own +\| (1\.0|0\.9)\d+ +\| (1\.0|0\.9)", printed)
    assert printed.count("\n| scikit-learn") == 2 and "3,000 rows" in printed
