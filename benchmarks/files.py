"""A saved forest's size against YDF's, its memory against scikit-learn's, and loading against fitting."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import cases
from benchmarks.libraries import BASELINE, LIBRARIES, OURS, installed
from benchmarks.measure import Limits, in_fresh_process, repeat
from benchmarks.options import make_parser, positive
from benchmarks.report import digits, machine, megabytes, print_table, times, timing


def measure_ours(path: Path, trees: int, threads: int, limits: Limits) -> dict[str, Any]:
    case = cases.read(path)
    library = LIBRARIES[OURS](case.classify, trees=trees, threads=threads)
    data, api = library.training_data(case.X, case.y), library.api
    model = library.fit(data)
    output = model.predict(case.X_test)  # which builds the layout for serving
    found = {"memory": sum(member.tree_.nbytes for member in model), "fit": repeat(lambda: library.fit(data), limits)}
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "forest.ff")
        found["save"] = repeat(lambda: api.save(model, file), limits)
        found["load"] = repeat(lambda: api.load(file), limits)
        found["ready"] = repeat(lambda: api.load(file).predict(case.X_test[:1]), limits)
        if not np.array_equal(api.load(file).predict(case.X_test), output):
            raise RuntimeError("the loaded forest predicts otherwise")
        return found | {"file": file.stat().st_size, "score": library.score(model, output, case.y_test)}


def measure_peer(name: str, path: Path, trees: int, threads: int) -> dict[str, float]:
    """The bytes of one tree: YDF's in `serialize()`, and scikit-learn's in its arrays of nodes and values."""
    case = cases.read(path)
    library = LIBRARIES[name](case.classify, trees=trees, threads=threads)
    model = library.fit(library.training_data(case.X, case.y))
    score = library.score(model, library.predict(model, library.test_data(model, case.X_test)), case.y_test)
    if name == BASELINE:
        states = [member.tree_.__getstate__() for member in model]
        return {
            "bytes": sum(state["nodes"].nbytes + state["values"].nbytes for state in states) / trees,
            "score": score,
        }
    return {"bytes": len(model.serialize()) / trees, "score": score}


def main(argv: list[str] | None = None) -> None:
    parser = make_parser(__doc__, cases=["dense", "covertype_93k", "diamonds"], trees=20)
    parser.add_argument("--peer-trees", type=positive(int), help="fit fewer for the peers, and scale their bytes up")
    args = parser.parse_args(argv)
    peers, peer_trees = installed(["YDF", BASELINE]), args.peer_trees or args.trees
    sizes, speeds = [], []
    for name in cases.available(args.cases, args.data):
        with cases.on_disk(cases.load(name, args.data, scale=args.scale)) as path:
            ours = in_fresh_process(measure_ours, path, args.trees, args.threads, Limits(args.repeats, args.budget))
            theirs = {peer: in_fresh_process(measure_peer, peer, path, peer_trees, args.threads) for peer in peers}
        row = [name]
        for own, peer in (("file", "YDF"), ("memory", BASELINE)):
            size = theirs[peer]["bytes"] * args.trees if peer in theirs else None
            row += [megabytes(ours[own]), megabytes(size), digits(ours[own] / size) if size else "-"]
        sizes.append([*row, " / ".join(f"{each['score']:.4f}" for each in (ours, *theirs.values()))])
        ratios = [times(ours["fit"]["seconds"] / ours[step]["seconds"]) for step in ("load", "ready")]
        speeds.append([name, *(timing(ours[step]) for step in ("fit", "save", "load", "ready")), *ratios])

    settings = f"{args.trees} trees" + f" (the peers' scaled from {peer_trees})" * (peer_trees != args.trees)
    header = ["case", "file", "YDF", "ratio", "memory", BASELINE, "ratio", f"score: {' / '.join([OURS, *peers])}"]
    print_table(f"Size on disk, and in memory when ready to predict: {settings}", header, sizes)
    header = ["case", "fit", "save", "load", "load and predict a row", "fit / load", "fit / load and predict"]
    print_table(f"Time: {args.trees} trees, {args.threads} threads for the fit, {machine()}", header, speeds)


if __name__ == "__main__":
    main()
