"""Serving a forest that was fitted on a raw frame: a batch, one row of a frame and one dict, against the peers.

Every clock starts at the frame or the dict, so each library's own conversion is timed with its prediction.
"""

import argparse
import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle, islice
from statistics import geometric_mean, median
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

import fastforest as ff
from benchmarks import cases
from benchmarks.cases import Case
from benchmarks.libraries import BASELINE, OURS, YDF, FastForest, Library, ScikitLearn, installed
from benchmarks.options import make_parser, positive
from benchmarks.report import duration, machine, print_table, times
from benchmarks.runtimes import RUNTIMES
from benchmarks.tables import TABLES

LEVEL_DTYPES = ["category", "str", "object"]
PEERS = [BASELINE, "YDF", "ONNX Runtime"]
DICT, ARRAY = "one dict", "one array row"
N_SINGLE_ROWS = 100

Seconds = dict[str, float]  # of one call, by who or what was timed


class EncodedScikitLearn(ScikitLearn):
    def training_data(self, X: pd.DataFrame, y: np.ndarray) -> Any:
        return X, y

    def fit(self, data: Any) -> Any:
        encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan)
        columns = make_column_transformer((encoder, _text_columns(data[0])), remainder="passthrough")
        return make_pipeline(columns, self.estimator()).fit(*data)


class FrameYDF(YDF):
    """Keeps the frame's own names, so that `predict` takes the frame."""

    @staticmethod
    def _columns(X: Any) -> dict[str, np.ndarray]:
        return dict(zip(X, YDF._columns(cases.plain_columns(X)).values(), strict=True))


ENTRANTS: dict[str, type[Library]] = {OURS: FastForest, BASELINE: EncodedScikitLearn, "YDF": FrameYDF}


class Job(NamedTuple):
    """A call, and the inputs that it takes in turn."""

    call: Callable[[Any], Any]
    inputs: Sequence[Any]


def _text_columns(frame: pd.DataFrame) -> list[str]:
    return list(frame.select_dtypes(exclude="number"))


def time_calls(job: Job, n_calls: int) -> float:
    """The mean seconds of a call."""
    call, inputs = job.call, list(islice(cycle(job.inputs), n_calls))
    start = perf_counter()
    for each in inputs:
        call(each)
    return (perf_counter() - start) / n_calls


def time_in_turns(jobs: dict[str, Job], args: argparse.Namespace) -> Seconds:
    """The median of each job's turns. The jobs take turns, so that a busy machine slows them alike."""
    counts = {name: math.ceil(args.turn / min(time_calls(job, 1), time_calls(job, 1))) for name, job in jobs.items()}
    turns = [{name: time_calls(jobs[name], count) for name, count in counts.items()} for _ in range(args.repeats)]
    return {name: median(turn[name] for turn in turns) for name in jobs}


def fit(library: Library, case: Case) -> Any:
    return library.fit(library.training_data(case.X, case.y))


def with_levels_as(dtype: str, frame: pd.DataFrame) -> pd.DataFrame:
    return frame.astype(dict.fromkeys(_text_columns(frame), dtype))


def single_rows(table: Any) -> list[Any]:
    return [table[row : row + 1].copy() for row in range(min(len(table), N_SINGLE_ROWS))]


def frame_jobs(models: dict[str, Any], frames: list[pd.DataFrame], threads: int) -> dict[str, Job]:
    jobs = {name: Job(model.predict, frames) for name, model in models.items()}
    if BASELINE in models:
        models[BASELINE][-1].n_jobs = threads
    if "YDF" in models:
        # YDF refuses a column of pandas' categories that has missing values, so it gets those columns as text.
        gaps = {name for frame in frames for name in frame.select_dtypes("category") if frame[name].hasnans}
        texts = [frame.astype(dict.fromkeys(gaps, "str")) for frame in frames]
        jobs["YDF"] = Job(partial(models["YDF"].predict, num_threads=threads), texts)
    return jobs


def onnx_job(forest: Any, records: list[dict[str, Any]]) -> Job:
    """ONNX Runtime on the forest's own export, for its first output only. The inputs are made beforehand."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(ff.to_onnx(forest).SerializeToString(), options)

    def tensor(cell: Any, kind: str) -> np.ndarray:
        return np.array([cell or ""], object) if "string" in kind else np.array([cell], float)

    inputs = [(each.name, each.type) for each in session.get_inputs()]
    feeds = [{name: tensor(record[name], kind) for name, kind in inputs} for record in records]
    return Job(partial(session.run, [session.get_outputs()[0].name]), feeds)


def record_jobs(library: Library, forest: Any, case: Case, arrays: Case, runtimes: list[str]) -> dict[str, Job]:
    """The array row is the race's: a forest of its own on the same table, with levels as numbers in a float32 array."""
    rows = case.X_test[:N_SINGLE_ROWS]
    records = rows.astype(object).where(rows.notna(), None).to_dict("records")
    jobs = {DICT: Job(forest.predict, records), ARRAY: Job(fit(library, arrays).predict, single_rows(arrays.X_test))}
    return jobs | {name: onnx_job(forest, records) for name in runtimes}


def measure(table: str, entrants: list[str], runtimes: list[str], args: argparse.Namespace) -> dict[str, Seconds]:
    """The times on one table, by the title of the comparison."""
    case = cases.load_frames(table, args.data, scale=args.scale)
    libraries = {name: ENTRANTS[name](case.classify, trees=args.trees, threads=args.threads) for name in entrants}
    models = {name: fit(library, case) for name, library in libraries.items()}
    results = {}
    for dtype in args.levels_as:
        batch = with_levels_as(dtype, case.X_test)
        jobs = frame_jobs(models, [batch], args.threads)
        results[f"A batch, levels as {dtype}"] = time_in_turns(jobs, args)
        # One thread is the peers' quickest setting for one row.
        results[f"One row of a frame, levels as {dtype}"] = time_in_turns(
            frame_jobs(models, single_rows(batch), 1), args
        )
    scores = (
        f"{name} {libraries[name].score(models[name], call(frames[0]), case.y_test):.4f}"
        for name, (call, frames) in jobs.items()
    )
    print(f"{table}, held-out {'accuracy' if case.classify else 'R²'}: {', '.join(scores)}", flush=True)
    arrays = cases.load(table, args.data, scale=args.scale)
    return results | {
        "One dict": time_in_turns(record_jobs(libraries[OURS], models[OURS], case, arrays, runtimes), args)
    }


def ratios_of(seconds: Seconds) -> dict[str, float]:
    if DICT in seconds:
        others = {f"over {name}": seconds[name] / seconds[DICT] for name in seconds.keys() - {DICT, ARRAY}}
        return {"in array rows": seconds[DICT] / seconds[ARRAY]} | others
    peers = [time for name, time in seconds.items() if name != OURS]
    return {"over the faster peer": min(peers) / seconds[OURS]} if peers else {}


def print_comparison(title: str, by_table: dict[str, Seconds]) -> None:
    ratios = {table: ratios_of(seconds) for table, seconds in by_table.items()}
    names, ratio_names = next(iter(by_table.values())), next(iter(ratios.values()))
    rows = [
        [table, *map(duration, seconds.values()), *map(times, ratios[table].values())]
        for table, seconds in by_table.items()
    ]
    means = [times(geometric_mean(each[name] for each in ratios.values())) for name in ratio_names]
    print_table(title, ["table", *names, *ratio_names], [*rows, ["geometric mean", *[""] * len(names), *means]])


def main(argv: list[str] | None = None) -> None:
    parser = make_parser(__doc__, cases=TABLES, timed=False)
    add = parser.add_argument
    add("--levels-as", nargs="+", choices=LEVEL_DTYPES, default=LEVEL_DTYPES[:2], help="dtypes of the text columns")
    add("--peers", nargs="*", choices=PEERS, default=PEERS, help="who takes part")
    add("--repeats", type=positive(int), default=5, help="turns of each library")
    add("--turn", type=positive(float), default=0.03, help="seconds that a turn of quick calls lasts")
    args = parser.parse_args(argv)
    peers = installed(args.peers, ENTRANTS | RUNTIMES)
    entrants, runtimes = [OURS, *filter(ENTRANTS.get, peers)], list(filter(RUNTIMES.get, peers))
    print(f"{machine()}; {args.trees} trees, {args.threads} threads")
    results = {table: measure(table, entrants, runtimes, args) for table in cases.available(args.cases, args.data)}
    for title in next(iter(results.values()), ()):
        print_comparison(title, {table: result[title] for table, result in results.items()})


if __name__ == "__main__":
    main()
