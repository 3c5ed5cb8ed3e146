"""The registry of criteria, their arithmetic, and the shape of the trees that they grow on noise."""

import decimal

import numpy as np
import pytest

from fastforest import DecisionTreeClassifier, DecisionTreeRegressor, export_graphviz, load, save
from fastforest.grow.criteria import CRITERIA
from fastforest.grow.criteria.class_sums import ClassSums
from fastforest.grow.criteria.divergence import divergence
from fastforest.jit import lane_memory, lanes
from fastforest.jit.decorators import kernel
from fastforest.models.parameter_constraints import CLASS_CRITERIA


class Variance(ClassSums):
    """Half of Gini impurity, written as the architecture page says."""

    impurity_label, in_scikit_learn = "variance", "gini"
    score, may_beat = ClassSums.squares_score, ClassSums.squares_may_beat

    def gain_scale(self, node):
        return node.weight / 2

    def impurity(self, totals, n_classes, weight):
        squares = 0.0
        for label in range(n_classes):
            squares += (totals[label] / weight) ** 2
        return (1 - squares) / 2


def test_a_new_criterion_is_one_class_and_one_line(monkeypatch, tmp_path):
    monkeypatch.setitem(CRITERIA, "variance", Variance)
    monkeypatch.setattr(CLASS_CRITERIA, "options", CLASS_CRITERIA.options | {"variance"})  # The import does this.
    rng = np.random.default_rng(0)
    X, y, w = rng.normal(size=(800, 5)), rng.integers(3, size=800), rng.lognormal(size=800)
    options = {"max_depth": 4, "random_state": 0}
    new = DecisionTreeClassifier(criterion="variance", min_impurity_decrease=0.002, **options).fit(X, y, w)
    gini = DecisionTreeClassifier(min_impurity_decrease=0.004, **options).fit(X, y, w)
    assert 3 < new.tree_.n_leaves < 16
    np.testing.assert_allclose(new.tree_.impurity, gini.tree_.impurity / 2, atol=1e-12)
    save(new, tmp_path / "model.ff")
    np.testing.assert_allclose(load(tmp_path / "model.ff").predict_proba(X), gini.predict_proba(X))
    assert "variance" in export_graphviz(new)


@kernel
def divergences(expected, excess, out):
    for start in range(0, len(out), lanes.LANES):
        lane_memory.store(out, start, divergence(lane_memory.load(expected, start), lane_memory.load(excess, start)))


def test_divergence_keeps_its_digits_however_small_it_is():
    rng = np.random.default_rng(0)
    expected = 10.0 ** rng.uniform(-30, 30, 800)
    excess, out = expected * np.r_[10.0 ** rng.uniform(-14, 9, 400), -(10.0 ** rng.uniform(-14, 0, 400))], np.empty(800)
    divergences(expected, excess, out)
    with decimal.localcontext(prec=80):
        pairs = zip(map(decimal.Decimal, expected), map(decimal.Decimal, excess), strict=True)
        exact = [float((base + more) * ((base + more) / base).ln() - more) for base, more in pairs]
    np.testing.assert_allclose(out, exact, rtol=1e-12)


@pytest.mark.parametrize("name", sorted(set(CRITERIA) - {"log_loss"}))
def test_no_criterion_peels_noise_off_row_by_row(name):
    """The time of a fit follows the rows' mean depth, which would be in the hundreds."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(10_000, 6))
    y = (X[:, 0] + 2 * rng.normal(size=len(X)) > 0).astype(int)
    kind = DecisionTreeClassifier if CRITERIA[name].task == "classes" else DecisionTreeRegressor
    tree = kind(criterion=name, random_state=0).fit(X, y + 1).tree_
    assert tree.n_samples[tree.left >= 0].sum() / len(X) < 60
