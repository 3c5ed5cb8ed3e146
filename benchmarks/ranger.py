"""ranger in the race. `time_ranger.R` takes the times inside R, so that starting R and passing data do not count."""

import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.cases import Case, ordinal_codes, without_gaps
from benchmarks.libraries import Library, score_shares, shape_of
from benchmarks.measure import Limits
from benchmarks.trial import SINGLE_ROWS, WARM_UP_ROWS, row_limits


class Ranger(Library):
    """Gets a matrix of numbers, with categories as their codes."""

    module, distribution, remedy = "benchmarks.ranger", "R's package ranger", "apt install r-cran-ranger"

    @classmethod
    def version(cls) -> str | None:
        if not shutil.which("Rscript"):
            return None
        command = ["Rscript", "-e", 'cat(format(packageVersion("ranger")))']
        return subprocess.run(command, capture_output=True, text=True).stdout or None

    def race(self, case: Case, limits: Limits) -> dict[str, Any]:
        """The figures that the race takes of any other library."""
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            for file, array in _inputs(case).items():
                np.asarray(array, np.float64).T.tofile(folder / file)  # R's matrices go by columns.
            settings = [f"{key}={value:.17g}" for key, value in self._settings(case, limits).items()]
            command = ["Rscript", Path(__file__).with_name("time_ranger.R"), *settings]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            if done.returncode:
                raise RuntimeError(f"R ended with status {done.returncode}: {done.stderr.strip()}")
            found = {path.stem: np.fromfile(path) for path in folder.glob("*.out")}
        result: dict[str, Any] = {key: found[key].item() for key in ("first_predict", "peak_bytes", "model_bytes")}
        for what in ("fit", "predict", "one_row"):
            result[what] = {"seconds": float(np.median(found[what])), "runs": len(found[what])}
        shares = found["shares"].reshape(-1, len(case.y_test)).T if case.classify else None
        share_score = None if shares is None else score_shares(shares, case)
        return result | {"score": self.score(None, found["labels"], case.y_test), "share_score": share_score}

    def _settings(self, case: Case, limits: Limits) -> dict[str, float]:
        shape = shape_of(self.params, self.classify, case.X.shape[1])
        return {
            "classify": self.classify,
            "trees": self.trees,
            "threads": self.threads,
            "seed": self.seed + 1,  # Its seed 0 means a random one.
            "mtry": shape.n_drawn,
            "max_depth": shape.max_depth or 0,
            "largest_unsplit": 2 * shape.min_samples_leaf - 1,  # Before 0.15 it has no limit on the size of leaves.
            "warm_up_rows": min(WARM_UP_ROWS, len(case.y)),
            "single_rows": min(SINGLE_ROWS, len(case.y_test)),
            **limits._asdict(),
            **{f"row_{name}": limit for name, limit in row_limits(limits)._asdict().items()},
        }


def _inputs(case: Case) -> dict[str, Any]:
    X, X_test = case.X, case.X_test
    if isinstance(X, pd.DataFrame):
        X, X_test = (without_gaps(ordinal_codes(each), ordinal_codes(X)) for each in (X, X_test))
    return {"x": X, "y": case.y, "x_test": X_test}
