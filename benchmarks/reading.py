"""Reading a raw table: the time to learn its schema, and to encode a batch, one row of a frame and one dict.

It also times numbers that come as text, at two sizes, to show that their time grows with the rows and no faster.
"""

import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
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
        best_time(schema.encode, batch),
        best_time(schema.encode, batch, warn=None),
        best_time(schema.encode, row),
        best_time(schema.encode, row.to_dict("records")[0]),
    ]


def time_numbers_as_text(n_rows: int) -> float:
    texts = ["?", *map(repr, np.random.default_rng(0).normal(size=n_rows).tolist())]
    return min(timeit.repeat(partial(learn_schema, pd.DataFrame({"x": texts})), number=1, repeat=2))


def main(argv: list[str] | None = None) -> None:
    args = make_parser(__doc__, cases=TABLES, timed=False).parse_args(argv)
    rows = []
    for table in cases.available(args.cases, args.data):
        frame, _ = cases.load_table(table, args.data, scale=args.scale)
        for dtype in DTYPES:
            typed = frame.astype(dict.fromkeys(frame.select_dtypes("category"), dtype))
            rows.append([table, dtype, *map(duration, time_reading(typed))])
    header = ["table", "levels as", "fit", "batch", "without checks", "one row", "one dict"]
    print_table("Reading a pandas frame", header, rows)
    sizes = [cases.scaled(n_rows, args.scale) for n_rows in (100_000, 1_000_000)]
    seconds = {n_rows: time_numbers_as_text(n_rows) for n_rows in sizes}
    rows = [[f"{n_rows:,}", duration(time), duration(time / n_rows)] for n_rows, time in seconds.items()]
    print_table("Reading a column of numbers as text", ["rows", "fit", "for each row"], rows)


if __name__ == "__main__":
    main()
