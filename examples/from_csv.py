"""Train a forest on a CSV table, evaluate it, save it in the current folder, and load it again.

python examples/from_csv.py                     # a small table of education and experience
python examples/from_csv.py table.csv LABEL     # your own, with the name of the column to predict
"""

import argparse
import csv
import unicodedata
from pathlib import Path

import pandas as pd
from sklearn.model_selection import train_test_split

from fastforest import RandomForestClassifier, RandomForestRegressor, evaluate, load, save

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("table", nargs="?", type=Path, default=Path(__file__).parent / "data" / "edu_exp.csv")
parser.add_argument("label", nargs="?", help="the column to predict; by default the last")
parser.add_argument("--regression", action="store_true", help="predict a number, not a class")
parser.add_argument("--encoding", default="utf-8", help="of the table, such as gbk or cp1252")
arguments = parser.parse_args()


def tidy(cell):
    return unicodedata.normalize("NFC", cell.strip()) if isinstance(cell, str) else cell


def read_table(path, encoding):
    """The table, without the blank rows, blank columns and outer spaces that spreadsheets leave."""
    try:
        table = pd.read_csv(path, encoding=encoding, sep=None, engine="python", skipinitialspace=True)
    except (OSError, ValueError, LookupError, csv.Error) as error:
        raise ValueError(f"cannot read {path} as a CSV table in {encoding}: {error}") from None
    has_surplus_cells = not isinstance(table.index, pd.RangeIndex)  # pandas makes an index of them.
    unnamed = {name for name in table if name.startswith("Unnamed: ")}
    # A first column without a name is the index that `to_csv` writes.
    unused = {name for name in unnamed if name == "Unnamed: 0" or table[name].isna().all()}
    table = table.drop(columns=list(unused)).dropna(how="all")
    if has_surplus_cells or unnamed != unused or table.shape[1] < 2 or table.empty:
        raise ValueError(f"{path} needs a first line that names each of two or more columns, and rows below it")
    return table.rename(columns=tidy).map(tidy).convert_dtypes()


def refuse_stray_text(table, names):
    """A unit or a typing error among numbers would turn them all into levels, and one in a word adds a level."""
    for name in names:
        cells = table[name].dropna()
        stray = cells[pd.to_numeric(cells, errors="coerce").isna()]
        if 0 < len(stray) <= len(cells) / 10:
            raise ValueError(f"{name!r} holds numbers, but {stray.iloc[0]!r} in row {stray.index[0] + 1}: correct it")
        words = cells.astype(str)
        plain = words.str.normalize("NFKC").str.casefold().str.rstrip(".")
        stray = words[words.map(words.value_counts()) <= plain.map(plain.value_counts()) / 10]
        if len(stray):
            raise ValueError(
                f"{name!r} has {stray.iloc[0]!r} in row {stray.index[0] + 1}, but mostly spells it otherwise"
            )


try:
    table = read_table(arguments.table, arguments.encoding)
    label = arguments.label or table.columns[-1]
    if label not in table:
        raise ValueError(f"the table has no column {label!r}, but {list(table)}")
    if table[label].isna().any():
        raise ValueError(f"row {table[label].isna().idxmax() + 1} has no {label!r}: fill it in, or delete the row")

    X, X_test, y, y_test = train_test_split(table.drop(columns=label), table[label], test_size=0.25, random_state=0)
    forest = (RandomForestRegressor if arguments.regression else RandomForestClassifier)(n_jobs=-1, random_state=0)
    forest.fit(X, y)
    refuse_stray_text(table, [label, *X.columns[list(forest.schema_.categories)]])
    print(evaluate(forest, X_test, y_test))
    save(forest, path := Path(f"{arguments.table.stem}.fastforest"))
except (OSError, ValueError) as error:
    parser.exit(2, f"{parser.prog}: {' '.join(str(error).split())}\n")

is_same = (load(path).predict(X_test) == forest.predict(X_test)).all()
print(f"\nSaved {path} ({path.stat().st_size:,} bytes). The loaded forest predicts the same: {is_same}")
