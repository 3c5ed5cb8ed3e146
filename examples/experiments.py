"""A study of forests on scikit-learn's breast cancer table: sampling, features, selection, tuning and explanation.

Every choice is made out of bag, so the test rows serve only the last step. To study a table of your own, replace X and
y. Give a file name to save the picture instead of showing it.
"""

import sys

import numpy as np
from matplotlib import pyplot
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

import fastforest as ff

X, y = load_breast_cancer(return_X_y=True, as_frame=True)
y = y.map({0: "malignant", 1: "benign"})
random = np.random.default_rng(0)
X = X.assign(**{f"noise {number}": random.normal(size=len(X)) for number in range(10)})  # for Boruta to find
X, X_test, y, y_test = train_test_split(X, y, stratify=y, random_state=0)

figure, axes = pyplot.subplots(2, 3, figsize=(15, 8), layout="constrained")
by_sampling, trade, columns, one_column, two_columns, margins = axes.flat


def forest(**settings):
    return ff.RandomForestClassifier(150, n_jobs=-1, random_state=0, **settings)


print("1. How should each tree draw its rows?")
schemes = {
    "bootstrap": {},
    "without replacement": {"replace": False},
    "a fifth of the rows": {"max_samples": 0.2},
    "balanced classes": {"stratify": "balanced"},
}
for name, settings in schemes.items():
    curve = ff.oob_curve(forest(**settings).fit(X, y), X, y, scoring="roc_auc")
    curve.plot(ax=by_sampling, label=name)
    print(f"{name:20} AUC {curve.scores[24]:.3f} with 25 trees, {curve.scores[-1]:.3f} with all")
by_sampling.set(title="Rows drawn for each tree", ylim=(0.95, 1))
by_sampling.legend(loc="lower right")

print("\n2. How many columns should each node draw?")
counts = [1, 3, 6, 15, 40]
curves = [ff.oob_curve(forest(max_features=count).fit(X, y), X, y) for count in counts]
for n, curve in zip(counts, curves, strict=True):
    print(f"{n:2}: score {curve.scores[-1]:.3f}, strength {curve.strength:.3f}, correlation {curve.correlation:.3f}")
trade.plot(counts, [curve.strength for curve in curves], marker="o", label="strength")
trade.plot(counts, [curve.correlation for curve in curves], marker="o", label="correlation")
trade.set(title="More columns make trees stronger, and more alike", xlabel="max_features", xscale="log")
trade.set_xticks(counts, counts)
trade.legend()

print("\n3. Which columns matter?")
selector = ff.BorutaSelector(forest(), max_iter=25).fit(X, y)
print("Rejected:", ", ".join(selector.rejected_))
selector.plot(max_features=15, ax=columns).set_title("Boruta's best columns")
X, X_test = selector.transform(X), selector.transform(X_test)

print("\n4. Which settings are best on those columns?")
grid = {"max_features": [2, 5, 10], "max_depth": [3, 6, None], "min_samples_split": [2, 10, 30]}
search = ff.OOBSearch(forest(), grid, scoring="neg_brier_score").fit(X, y)
print(search.cv_results_)
best = search.best_estimator_

print("\n5. What has the forest learned?")
importance = ff.oob_permutation_importance(best, X, y, random_state=0).to_frame()["mean"]
first, second = importance.nlargest(2).index
dependence = ff.partial_dependence(best, X, first)
print(dependence)
dependence.plot(ax=one_column).set_title("The average, and single rows")
ff.partial_dependence(best, X, [first, second]).plot(ax=two_columns).set_title("The two most important columns")

print("\n6. Which rows does it get most wrong, and which rows are they like?")
curve, proximities = ff.oob_curve(best, X, y), ff.proximity(best, X, oob=True, n_neighbors=11)
margins.hist(curve.margins, bins=20, log=True)
margins.set(title="Rows below 0 are predicted wrongly", xlabel="out-of-bag margin", ylabel="rows")
for row in np.argsort(curve.margins)[:3]:
    n_alike = np.count_nonzero(y.iloc[proximities[row].indices] == y.iloc[row]) - 1
    print(f"row {X.index[row]} is {y.iloc[row]}, like {n_alike} of its 10 neighbours; margin {curve.margins[row]:.2f}")

print("\n7. How good is it on the test rows, and would fewer trees do?")
print(ff.evaluate(best, X_test, y_test))
print(f"\nOne tree is right for {np.mean(best.predict_each(X_test) == y_test.to_numpy()[:, None]):.1%} on average,")
print(f"and the first 15 together for {ff.subforest(best, slice(15)).score(X_test, y_test):.1%}.")

if len(sys.argv) > 1:
    figure.savefig(sys.argv[1], dpi=75)
else:
    pyplot.show()
