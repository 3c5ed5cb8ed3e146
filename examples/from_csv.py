"""Train a forest on a CSV table, evaluate it, save it in the current folder, and load it again.

python examples/from_csv.py                     # a small table of education and experience
python examples/from_csv.py table.csv LABEL     # your own, with the name of the column to predict
"""

import argparse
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

try:
    table = pd.read_csv(arguments.table, encoding=arguments.encoding)
except (OSError, ValueError, LookupError) as error:
    parser.error(f"cannot read {arguments.table} as a CSV table in {arguments.encoding}: {error}")
label = arguments.label or table.columns[-1]
if label not in table or table.shape[1] < 2:
    parser.error(f"the table needs a label and other columns, separated by commas, but has {list(table)}")

X, X_test, y, y_test = train_test_split(table.drop(columns=label), table[label], test_size=0.25, random_state=0)
forest = (RandomForestRegressor if arguments.regression else RandomForestClassifier)(n_jobs=-1, random_state=0)
print(evaluate(forest.fit(X, y), X_test, y_test))

path = Path(f"{arguments.table.stem}.fastforest")
save(forest, path)
is_same = (load(path).predict(X_test) == forest.predict(X_test)).all()
print(f"\nSaved {path} ({path.stat().st_size:,} bytes). The loaded forest predicts the same: {is_same}")
