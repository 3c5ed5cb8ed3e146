"""The oblique forest's error on random 10% hold-outs, beside those reported for Breiman's Forest-RC (2001)."""

from typing import Any

import numpy as np
from sklearn.model_selection import ShuffleSplit

from benchmarks import cases
from benchmarks.libraries import FastForest
from benchmarks.options import make_parser, positive
from benchmarks.report import print_table

FOREST_RC_ERRORS = {"vehicle": 23.1, "ionosphere": 5.5, "diabetes": 23.0}


def percent_errors(X: np.ndarray, y: np.ndarray, n_holdouts: int, **settings: Any) -> np.ndarray:
    errors = []
    for seed, (train, test) in enumerate(ShuffleSplit(n_holdouts, test_size=0.1, random_state=0).split(X)):
        forest = FastForest(True, seed=seed, **settings).fit((X[train], y[train]))
        errors.append(100 * np.mean(forest.predict(X[test]) != y[test]))
    return np.array(errors)


def main(argv: list[str] | None = None) -> None:
    parser = make_parser(__doc__, cases=list(FOREST_RC_ERRORS), timed=False)
    parser.add_argument("--holdouts", type=positive(int), default=100, help="random splits to average over")
    args = parser.parse_args(argv)
    rows = []
    for name in cases.available(args.cases, args.data):
        frame, y = cases.load_table(name, args.data, scale=args.scale)
        if y.dtype.kind == "f":
            parser.error(f"{name} has a numeric target, and this benchmark counts wrong classes")
        X = cases.ordinal_codes(frame).to_numpy()
        plain, oblique = (
            percent_errors(X, y, args.holdouts, trees=args.trees, threads=args.threads, oblique=oblique)
            for oblique in (False, True)
        )
        means = [f"{each.mean():.1f} ± {each.std() / np.sqrt(len(each)):.1f}" for each in (plain, oblique)]
        reported = FOREST_RC_ERRORS.get(name)
        rows.append([name, *means, *([reported, f"{oblique.mean() - reported:+.1f}"] if reported else "--")])
    title = f"Error in %, {args.trees} trees: mean ± standard error over {args.holdouts} hold-outs"
    print_table(title, ["case", "axis-aligned", "oblique", "Forest-RC", "oblique - Forest-RC"], rows)


if __name__ == "__main__":
    main()
