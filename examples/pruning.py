"""Ways to prune a tree, compared on the breast cancer table that scikit-learn ships."""

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

from fastforest import C45Classifier, DecisionTreeClassifier

N_SPLITS = 10  # the test rows of one split are too few to rank the methods


def cart(**options):
    return DecisionTreeClassifier(random_state=0, **options)


def fit_each_way(X, y, X_val, y_val):
    alphas = cart().cost_complexity_pruning_path(X, y).ccp_alphas
    smallest_first = [cart(ccp_alpha=alpha).fit(X, y) for alpha in alphas[::-1]]
    return {
        "not pruned": cart().fit(X, y),
        "before: max_depth=3": cart(max_depth=3).fit(X, y),
        "before: by validation rows": cart().fit(X, y, X_val=X_val, y_val=y_val),
        "after: reduced error": cart().fit(X, y).prune(X_val, y_val),
        "after: cost complexity": max(smallest_first, key=lambda tree: tree.score(X_val, y_val)),
        "C4.5, not pruned": C45Classifier(confidence=None).fit(X, y),
        "C4.5, error-based": C45Classifier().fit(X, y),
    }


X_all, y_all = load_breast_cancer(return_X_y=True)
results = {}
for seed in range(N_SPLITS):
    X, X_test, y, y_test = train_test_split(X_all, y_all, test_size=0.25, random_state=seed)
    X, X_val, y, y_val = train_test_split(X, y, test_size=1 / 3, random_state=seed)
    for name, tree in fit_each_way(X, y, X_val, y_val).items():
        results.setdefault(name, []).append((tree.get_n_leaves(), tree.score(X, y), tree.score(X_test, y_test)))

print(f"Means over {N_SPLITS} splits into {len(y)} training, {len(y_val)} validation and {len(y_test)} test rows\n")
print(f"{'':28}leaves  training   test")
for name, figures in results.items():
    leaves, training, test = np.mean(figures, axis=0)
    print(f"{name:28}{leaves:6.1f}{training:10.3f}{test:7.3f}")
