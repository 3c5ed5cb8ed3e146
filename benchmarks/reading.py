"""Reading a raw table: the time to learn its schema, and to encode a batch, one row of a frame and one dict."""

import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd

from benchmarks import cases
from benchmarks.options import make_parser
from benchmarks.report import duration, print_table
from benchmarks.tables import TABLES
from fastforest.data.schema import learn_schema

DTYPES = ["category", "str", "object"]


def best_time(function: Callable[..., Any], *args: Any, **options: Any) -> float:
    call = partial(function, *args, **options)
    number = max(1, int(0.005 / min(timeit.repeat(call, number=1, repeat=2))))
    return min(timeit.repeat(call, number=number, repeat=5)) / number


def time_reading(frame: pd.DataFrame) -> list[float]:
    """The fit reads four rows in five, and the batch holds the others."""
    batch, train = frame.iloc[::5].copy(), frame.drop(frame.index[::5])
    schema = learn_schema(train)[0]
    row = batch.iloc[[0]]
    return [
        best_time(learn_schema, train),
        best_time(learn_schema, train, warn=None),
        best_time(schema.encode, batch),
        best_time(schema.encode, batch, warn=None),
        best_time(schema.encode, row),
        best_time(schema.encode, row.to_dict("records")[0]),
    ]


def main(argv: list[str] | None = None) -> None:
    args = make_parser(__doc__, cases=TABLES, timed=False).parse_args(argv)
    rows = []
    for table in cases.available(args.cases, args.data):
        frame, _ = cases.load_table(table, args.data, scale=args.scale)
        for dtype in DTYPES:
            typed = frame.astype(dict.fromkeys(frame.select_dtypes("category"), dtype))
            rows.append([table, dtype, *map(duration, time_reading(typed))])
    header = ["table", "levels as", "fit", "without checks", "batch", "without checks", "one row", "one dict"]
    print_table("Reading a pandas frame", header, rows)


if __name__ == "__main__":
    main()
