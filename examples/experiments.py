"""Vary the number of trees, max_features and the sampling on scikit-learn's handwritten digits, and plot the results.

Every score is out of bag, so no rows are held out. Give a file name to save the picture instead of showing it.
"""

import sys

from matplotlib import pyplot
from sklearn.datasets import load_digits

from fastforest import ExtraTreesClassifier, RandomForestClassifier, oob_curve, oob_permutation_importance

X, y = load_digits(return_X_y=True, as_frame=True)
shared = {"n_estimators": 200, "n_jobs": -1, "random_state": 0}
figure, ((by_features, by_sampling), (trade, pixels)) = pyplot.subplots(2, 2, figsize=(10, 7), layout="constrained")


def try_out(name, forest, ax):
    curve = oob_curve(forest.fit(X, y), X, y)
    curve.plot(ax=ax, label=name)
    print(f"{name:20} {curve.scores[24]:9.3f} {curve.scores[-1]:9.3f} {curve.strength:9.3f} {curve.correlation:12.3f}")
    return curve


print(f"{'':20} {'25 trees':>9} {'200 trees':>9} {'strength':>9} {'correlation':>12}")
counts = [1, 3, 8, 24, 64]
curves = [try_out(f"max_features={n}", RandomForestClassifier(max_features=n, **shared), by_features) for n in counts]
for share in (0.1, 0.3, 1.0):
    try_out(f"max_samples={share}", RandomForestClassifier(max_samples=share, **shared), by_sampling)
try_out("random cuts", ExtraTreesClassifier(bootstrap=True, **shared), by_sampling)
for ax, title in ((by_features, "Features drawn at each node"), (by_sampling, "Rows and cuts drawn for each tree")):
    ax.set(title=title, ylim=(0.9, 0.99))
    ax.legend(loc="lower right")

trade.plot(counts, [curve.strength for curve in curves], marker="o", label="strength")
trade.plot(counts, [curve.correlation for curve in curves], marker="o", label="correlation")
trade.set(title="More features make trees stronger, and more alike", xlabel="max_features", xscale="log")
trade.set_xticks(counts, counts)
trade.legend()

forest = RandomForestClassifier(**shared).fit(X, y)
oob_permutation_importance(forest, X, y, random_state=0).plot(max_features=10, ax=pixels)
pixels.set_title("The pixels that the trees depend on most")

if len(sys.argv) > 1:
    figure.savefig(sys.argv[1], dpi=90)
else:
    pyplot.show()
