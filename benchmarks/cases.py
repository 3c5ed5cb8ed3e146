"""The data sets, as arrays that are the same for every library."""

import gzip
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification, make_friedman1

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
DATA = ROOT.parent / "shared" / "data"
FASHION = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist


class Case(NamedTuple):
    """Training and held-out rows. Classes are integers from 0, and a regression target is floating-point."""

    X: Any
    y: np.ndarray
    X_test: Any
    y_test: np.ndarray

    @property
    def classify(self) -> bool:
        return self.y.dtype.kind != "f"


def available(names: Iterable[str], folder: Path = DATA) -> list[str]:
    """The cases whose data is here; says which are skipped."""
    found = []
    for name in names:
        source = FASHION if name == "fashion" else _parquet_path(name, folder)
        if name in ("dense", "friedman") or source.exists():
            found.append(name)
        else:
            print(f"Skipping {name}: {source} does not exist.")
    return found


def load(name: str, folder: Path = DATA, *, scale: float = 1.0, dtype: type = np.float32) -> Case:
    """A case of the suite, or a Parquet file by name or path. `scale` keeps that share of the rows."""
    if name == "dense":
        X, y = make_classification(
            300_000, 28, n_informative=14, n_redundant=4, n_clusters_per_class=8, flip_y=0.1, random_state=0
        )
        n_train = 200_000
    elif name == "friedman":
        X, y = make_friedman1(150_000, 20, noise=1, random_state=0)
        n_train = 100_000
    elif name == "fashion":
        X = _fashion_bytes("images-idx3", 16).reshape(-1, 784)
        y = _fashion_bytes("labels-idx1", 8).astype(int)
        n_train = 60_000
    else:
        frame, y = load_table(name, folder)
        codes = ordinal_codes(frame)
        X = codes.fillna(codes.median()).to_numpy(float)  # given NaN, oneDAL would hand the fit to scikit-learn
        n_train = int(0.8 * len(y))
    train = slice(scaled(n_train, scale))
    test = slice(n_train, n_train + scaled(len(y) - n_train, scale))
    return Case(np.ascontiguousarray(X[train], dtype), y[train], np.ascontiguousarray(X[test], dtype), y[test])


def load_table(name: str, folder: Path = DATA, *, scale: float = 1.0) -> tuple[pd.DataFrame, np.ndarray]:
    """A Parquet file's shuffled rows as a raw frame and a target. A numeric `target` means regression."""
    path = _parquet_path(name, folder)
    frame = pd.read_parquet(path)
    if "target" not in frame:
        raise ValueError(f"{path} has no column named 'target'")
    frame = frame.dropna(subset="target").sample(frac=1, random_state=0).reset_index(drop=True)
    frame = frame.astype(dict.fromkeys(frame.select_dtypes(exclude=["number", "category"]), "category"))
    frame = frame.head(scaled(len(frame), scale))
    target = frame.pop("target")
    return frame, target.cat.codes.to_numpy(int) if target.dtype == "category" else target.to_numpy(float)


def ordinal_codes(frame: pd.DataFrame) -> pd.DataFrame:
    """Each category as its level's number, -1 where it is missing. Missing numbers stay NaN."""
    columns = {name: column.cat.codes if column.dtype == "category" else column for name, column in frame.items()}
    return pd.DataFrame(columns).astype(float)


def scaled(n_rows: int, scale: float) -> int:
    return min(n_rows, max(50, round(n_rows * scale)))


@contextmanager
def on_disk(case: Case) -> Iterator[Path]:
    """A file in a temporary folder, from which other processes `read` the case."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "case.npz")
        np.savez(path, **case._asdict())
        yield path


def read(path: Path) -> Case:
    with np.load(path) as arrays:
        return Case(**arrays)


def _parquet_path(name: str, folder: Path) -> Path:
    return Path(name) if name.endswith(".parquet") else folder / f"{name}.parquet"


def _fashion_bytes(kind: str, header_size: int) -> np.ndarray:
    files = (gzip.decompress((FASHION / f"{part}-{kind}-ubyte.gz").read_bytes()) for part in ("train", "t10k"))
    return np.concatenate([np.frombuffer(content, np.uint8, offset=header_size) for content in files])
