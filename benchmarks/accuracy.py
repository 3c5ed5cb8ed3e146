"""Held-out accuracy or R² against scikit-learn, as means over seeds."""

from typing import Any

import numpy as np

from benchmarks import cases
from benchmarks.cases import Case
from benchmarks.libraries import BASELINE, LIBRARIES, OURS
from benchmarks.options import make_parser, positive
from benchmarks.report import print_table
from benchmarks.trial import held_out_score
from benchmarks.variants import VARIANTS, variant_case

SMALL_CASES = ["letter", "adult", "diamonds", "california_housing"]


def seed_scores(name: str, case: Case, n_seeds: int, **settings: Any) -> np.ndarray:
    libraries = (LIBRARIES[name](case.classify, seed=seed, **settings) for seed in range(n_seeds))
    return np.array([held_out_score(library, library.fit((case.X, case.y)), case) for library in libraries])


def main(argv: list[str] | None = None) -> None:
    parser = make_parser(__doc__, cases=SMALL_CASES, timed=False)
    parser.add_argument("--seeds", type=positive(int), default=10, help="forests a library and case")
    parser.add_argument("--variant", choices=VARIANTS, help="as in benchmarks.variants")
    args = parser.parse_args(argv)
    title, params = VARIANTS.get(args.variant, ("default parameters", {}))
    settings = {"trees": args.trees, "threads": args.threads, **params}
    rows = []
    for name in cases.available(args.cases, args.data):
        if case := variant_case(args.variant, name, args):
            ours, theirs = (seed_scores(library, case, args.seeds, **settings) for library in (OURS, BASELINE))
            difference = f"{ours.mean() - theirs.mean():+.4f}"
            rows.append([name, *(f"{each.mean():.4f} ± {each.std():.4f}" for each in (ours, theirs)), difference])
            print(f"{name}: {difference}", flush=True)
    heading = f"{args.trees} trees, {title}: mean ± standard deviation over {args.seeds} seeds"
    print_table(heading, ["case", OURS, BASELINE, "difference"], rows)


if __name__ == "__main__":
    main()
