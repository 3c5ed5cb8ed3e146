"""A causal forest on simulated patients, for whom the true effect of a drug is known. It draws causal.png."""

import numpy as np
import pandas as pd
from matplotlib import pyplot

import fastforest as ff


def true_effect(age):
    return -2 - 8 / (1 + np.exp((60 - age) / 5))


random, n_rows = np.random.default_rng(0), 4000
X = pd.DataFrame({"age": random.uniform(30, 90, n_rows), "smoker": random.choice(["yes", "no"], n_rows)})
X["weight"] = np.where(random.random(n_rows) < 0.2, np.nan, random.normal(75, 12, n_rows))
# Smokers have a higher blood pressure and get the drug more often, so the plain difference misleads.
is_treated = random.random(n_rows) < np.where(X["smoker"] == "yes", 0.75, 0.25)
pressure = 120 + 15 * (X["smoker"] == "yes") + is_treated * true_effect(X["age"]) + random.normal(0, 5, n_rows)
print(f"Treated less untreated: {pressure[is_treated].mean() - pressure[~is_treated].mean():.2f}")
print(f"True average effect: {true_effect(X['age']).mean():.2f}\n")

forest = ff.CausalForest(random_state=0).fit(X, pressure, treatment=np.where(is_treated, "drug", "no drug"))
print(forest.summary())

new = pd.DataFrame({"age": np.linspace(30, 90, 121), "smoker": "no", "weight": 75.0})
figure, ax = pyplot.subplots(layout="constrained")
ax.fill_between(new["age"], *forest.predict_interval(new, coverage=0.95).T, alpha=0.25, label="95% interval")
ax.plot(new["age"], forest.predict(new), label="predicted")
ax.plot(new["age"], true_effect(new["age"]), color="black", linestyle=":", label="true")
ax.set(xlabel="age", ylabel="effect on blood pressure")
ax.legend()
figure.savefig("causal.png", dpi=90)
