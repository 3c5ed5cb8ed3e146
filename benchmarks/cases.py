"""The data sets, as arrays that are the same for every library, or as the frames that a file holds."""

import gzip
import pickle
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.datasets import load_iris, load_wine, make_classification, make_friedman1
from sklearn.utils import shuffle

from benchmarks import ROOT

SUITE = [
    "dense",
    "friedman",
    "fashion",
    "covertype_93k",
    "letter",
    "adult",
    "flights",
    "diamonds",
    "california_housing",
]
GROUPS = {"small": ["letter", "adult", "magic", "electricity", "bike_hourly", "vehicle"]}
DENSE_ROWS = {"dense": 200_000, "million": 1_000_000}
BUNDLED = {"iris": load_iris, "wine": load_wine}  # These come with scikit-learn.
TASKS = ["classification", "regression"]
DATA = ROOT.parent / "shared" / "data"
FASHION = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist


class UnfitTable(ValueError):
    """A file cannot serve as a case."""


class Case(NamedTuple):
    """Training and held-out rows. Classes are integers from 0, and a regression target is floating-point."""

    X: Any
    y: np.ndarray
    X_test: Any
    y_test: np.ndarray

    @property
    def classify(self) -> bool:
        return self.y.dtype.kind != "f"

    def for_peers(self) -> "Case":
        """With frames as `plain_columns` makes them, and the same levels in both."""
        if not isinstance(self.X, pd.DataFrame):
            return self
        whole = plain_columns(pd.concat([self.X, self.X_test]))
        return self._replace(X=whole[: len(self.y)], X_test=whole[len(self.y) :])


def available(names: Iterable[str], folder: Path = DATA) -> list[str]:
    """The cases whose data is here, with a group's members in place of its name; says which are skipped."""
    found = []
    for name in (member for each in names for member in GROUPS.get(each, [each])):
        source = FASHION if name == "fashion" else _table_path(name, folder)
        if name in (*DENSE_ROWS, *BUNDLED, "friedman") or source.exists():
            found.append(name)
        else:
            print(f"Skipping {name}: {source} does not exist.")
    return found


def load(name: str, folder: Path = DATA, *, scale: float = 1.0, dtype: type = np.float32, **reading: Any) -> Case:
    """Any case as arrays. `scale` keeps that share of the rows, and `reading` is for `load_table`."""
    if name in DENSE_ROWS:
        n_train = DENSE_ROWS[name]
        X, y = make_classification(
            n_train + 100_000, 28, n_informative=14, n_redundant=4, n_clusters_per_class=8, flip_y=0.1, random_state=0
        )
    elif name == "friedman":
        X, y = make_friedman1(150_000, 20, noise=1, random_state=0)
        n_train = 100_000
    elif name in BUNDLED:
        X, y = shuffle(*BUNDLED[name](return_X_y=True), random_state=0)
        n_train = int(0.8 * len(y))
    elif name == "fashion":
        X = _fashion_bytes("images-idx3", 16).reshape(-1, 784)
        y = _fashion_bytes("labels-idx1", 8).astype(int)
        n_train = 60_000
    else:
        frame, y = load_table(name, folder, **reading)
        X, n_train = without_gaps(ordinal_codes(plain_columns(frame))).to_numpy(float), int(0.8 * len(y))
    case = _split(X, y, n_train, scale)
    return case._replace(X=np.ascontiguousarray(case.X, dtype), X_test=np.ascontiguousarray(case.X_test, dtype))


def load_frames(name: str, folder: Path = DATA, *, scale: float = 1.0, **reading: Any) -> Case:
    """The rows that `load` gives for a table, as raw frames."""
    frame, y = load_table(name, folder, **reading)
    return _split(frame, y, int(0.8 * len(y)), scale)


def load_table(
    name: str, folder: Path = DATA, *, scale: float = 1.0, target: str = "target", task: str | None = None
) -> tuple[pd.DataFrame, np.ndarray]:
    """A file's shuffled rows as a raw frame and a target. By default, over two distinct numbers mean regression."""
    path = _table_path(name, folder)
    try:
        # Arrow's reader finds the columns of ISO dates, which pandas' own would leave as text.
        frame = pd.read_csv(path, engine="pyarrow") if path.suffix.lower() == ".csv" else pd.read_parquet(path)
    except (OSError, ValueError) as error:
        raise UnfitTable(f"cannot read {path}: {error}") from error
    if target not in frame:
        raise UnfitTable(f"{path} has no column named {target!r}, but {list(frame)[:30]}. Name one with --target.")
    frame = frame.dropna(subset=target).sample(frac=1, random_state=0).reset_index(drop=True)
    labels = frame.pop(target)
    is_numeric, kept = pd.api.types.is_numeric_dtype(labels), slice(scaled(len(frame), scale))
    if task == "classification" or not task and (not is_numeric or labels.nunique() <= 2):
        return frame[kept], pd.factorize(labels[kept], sort=True)[0]
    if not is_numeric:
        raise UnfitTable(f"regression needs numbers, but the column {target!r} of {path} holds {labels.dtype}.")
    return frame[kept], labels[kept].to_numpy(float)


def is_path(name: str) -> bool:
    return name.lower().endswith((".parquet", ".csv"))


def plain_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """For the peers, which take only numbers and categories: times become seconds since the earliest."""

    def convert(column: pd.Series) -> pd.Series:
        held = pd.api.types.infer_dtype(column)
        if held.startswith("date"):
            column = pd.to_datetime(column, utc=True)
        elif held == "time":
            column = pd.to_timedelta(column.map(str, na_action="ignore"))
        if column.dtype.kind in "mM":
            return (column - column.min()).dt.total_seconds()
        is_number = held in ("boolean", "decimal", "empty") or pd.api.types.is_numeric_dtype(column)
        return column.astype("Float64").astype(float) if is_number else column.astype("category")

    return pd.DataFrame({name: convert(column) for name, column in frame.items()})


def ordinal_codes(frame: pd.DataFrame) -> pd.DataFrame:
    """Each category as its level's number, -1 where it is missing. Missing numbers stay NaN."""
    columns = {name: column.cat.codes if column.dtype == "category" else column for name, column in frame.items()}
    return pd.DataFrame(columns).astype(float)


def without_gaps(codes: pd.DataFrame, training: pd.DataFrame | None = None) -> pd.DataFrame:
    """With the median, by default its own, for a missing number. oneDAL and ranger do not take NaN."""
    return codes.fillna((codes if training is None else training).median().fillna(0))


def scaled(n_rows: int, scale: float) -> int:
    return min(n_rows, max(50, round(n_rows * scale)))


@contextmanager
def on_disk(case: Case) -> Iterator[Path]:
    """A file in a temporary folder, from which other processes `read` the case."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "case.pickle")
        path.write_bytes(pickle.dumps(case))
        yield path


def read(path: Path) -> Case:
    return pickle.loads(path.read_bytes())


def _split(X: Any, y: np.ndarray, n_train: int, scale: float) -> Case:
    train, test = slice(scaled(n_train, scale)), slice(n_train, n_train + scaled(len(y) - n_train, scale))
    return Case(X[train], y[train], X[test], y[test])


def _table_path(name: str, folder: Path) -> Path:
    return Path(name) if is_path(name) else folder / f"{name}.parquet"


def _fashion_bytes(kind: str, header_size: int) -> np.ndarray:
    files = (gzip.decompress((FASHION / f"{part}-{kind}-ubyte.gz").read_bytes()) for part in ("train", "t10k"))
    return np.concatenate([np.frombuffer(content, np.uint8, offset=header_size) for content in files])
