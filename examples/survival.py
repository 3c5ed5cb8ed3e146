"""A survival forest on simulated patients, whose true curves are known. It draws survival.png."""

import numpy as np
import pandas as pd

import fastforest as ff


def yearly_hazard(patients):
    return 0.05 * np.exp((patients["age"] - 60) / 25) * np.where(patients["stage"] == "late", 4, 1)


random, n_rows = np.random.default_rng(0), 5000
X = pd.DataFrame({"age": random.uniform(40, 85, n_rows), "stage": random.choice(["early", "late"], n_rows)})
X["weight"] = np.where(random.random(n_rows) < 0.2, np.nan, random.normal(75, 12, n_rows))
death, last_visit = random.exponential(1 / yearly_hazard(X)), random.uniform(2, 15, n_rows)
y = pd.DataFrame({"event": death <= last_visit, "time": np.minimum(death, last_visit)})

forest = ff.RandomSurvivalForest(min_samples_leaf=60, oob_score=True, random_state=0).fit(X, y)
print(f"{y['event'].mean():.0%} of the patients died while followed. Out-of-bag C: {forest.oob_score_:.3f}\n")
print(ff.oob_permutation_importance(forest, X, y, random_state=0))

new = pd.DataFrame({"age": [50, 50, 75], "stage": ["early", "late", "late"], "weight": 75.0})
years = np.linspace(0, 10, 201)
labels = [f"{age} years old, {stage} stage" for age, stage in zip(new["age"], new["stage"], strict=True)]
ax = ff.plot_survival_curves(forest.predict_survival_function(new, times=years), labels=labels)
ax.plot(years, np.exp(-np.outer(years, yearly_hazard(new))), color="grey", linestyle=":")
ax.set(xlabel="years", title="The forest's curves, and the true ones (dotted)")
ax.figure.savefig("survival.png", dpi=90)
