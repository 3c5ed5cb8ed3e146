"""A tree on Fisher's irises, and the regions of a tree and a forest. Writes its pictures in the current folder."""

from pathlib import Path

from matplotlib import pyplot
from sklearn.datasets import load_iris
from sklearn.model_selection import train_test_split

from fastforest import (
    DecisionTreeClassifier,
    RandomForestClassifier,
    export_graphviz,
    export_text,
    plot_decision_regions,
    plot_tree,
)

iris = load_iris(as_frame=True)
X, y = iris.data[["petal length (cm)", "petal width (cm)"]], iris.target_names[iris.target]
train, test = train_test_split(range(len(X)), test_size=0.3, stratify=y, random_state=1)

tree = DecisionTreeClassifier(max_depth=3, random_state=0).fit(X.iloc[train], y[train])
forest = RandomForestClassifier(random_state=0).fit(X.iloc[train], y[train])

print(export_text(tree))
plot_tree(tree).figure.savefig("iris_tree.png")
Path("iris_tree.dot").write_text(export_graphviz(tree), encoding="utf-8")

figure, axes = pyplot.subplots(1, 2, figsize=(10, 3.9), layout="constrained")
for ax, name, model in zip(axes, ["One tree", "100 trees"], [tree, forest], strict=True):
    title = f"{name}: {model.score(X.iloc[test], y[test]):.1%} test accuracy"
    plot_decision_regions(model, X, y, test_idx=test, ax=ax).set_title(title)
    print(title)
axes[0].get_legend().remove()
figure.savefig("iris_regions.png")
print("Wrote iris_tree.png, iris_regions.png and iris_tree.dot, which `dot -Tsvg -O iris_tree.dot` renders")
