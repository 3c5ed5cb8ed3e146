"""Find the most unusual rows of a raw table, and say which cells make them so.

python examples/anomalies.py              # made-up orders, with four planted anomalies
python examples/anomalies.py table.csv    # your own
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from fastforest import IsolationForest, shap_values


def made_up_orders(n_rows=5000):
    random = np.random.default_rng(0)
    orders = pd.DataFrame(
        {
            "placed": pd.Timestamp("2024-06-01") + pd.to_timedelta(random.normal(0, 20, n_rows).round(), "D"),
            "amount": random.normal(60, 15, n_rows).round(2),
            "weight": random.normal(3, 0.6, n_rows).round(1),
            "country": random.choice(["France", "Italy", "Spain"], n_rows),
            "coupon": random.choice([None, "SPRING", "WELCOME"], n_rows),  # Here a missing value is ordinary.
        }
    )
    orders.loc[100, "amount"] = 6000.0
    orders.loc[200, "country"] = "Atlantis"
    orders.loc[300, "weight"] = np.nan
    orders.loc[400, "placed"] = pd.Timestamp("1970-01-01")
    return orders


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("table", nargs="?", type=Path, help="a CSV file with a header")
parser.add_argument("--top", type=int, default=8, help="how many rows to show")
arguments = parser.parse_args()
if arguments.top < 1:
    parser.error("--top must be 1 or more")

try:
    table = made_up_orders() if arguments.table is None else pd.read_csv(arguments.table)
    # A single wild number stands out most in the trees that drew it, so the samples are large.
    forest = IsolationForest(n_estimators=300, max_samples=min(len(table), 5000), random_state=0).fit(table)
except (OSError, TypeError, ValueError) as error:
    parser.exit(1, f"{arguments.table}: {error}\n")

scores = forest.score_samples(table)
unusual = np.argsort(scores, kind="stable")[: arguments.top]
explanation = shap_values(forest, table.iloc[unusual])
print(f"An average row takes {explanation.base_values[0]:.1f} random cuts to isolate. These take the fewest:")
for row, (_, values) in zip(unusual, explanation.to_frame().iterrows(), strict=True):
    # A negative value is the number of cuts that a cell saved.
    reasons = [
        f"{name} = {table[name].iloc[row]} ({value:.1f})" for name, value in values.nsmallest(2).items() if value < 0
    ]
    print(f"row {row}, score {scores[row]:.3f}: {', '.join(reasons)}")
