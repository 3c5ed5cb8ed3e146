"""Every result prints as a short table, in which users' text stays text, and has `to_frame`."""

import numpy as np
import pandas as pd
import pytest

import fastforest as ff

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")
NAME = "<b>\n$x$"
X = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 60)), columns=[NAME, *(f"c{j}" for j in range(59))])
Y = np.where(X[NAME] > 0, "<i>", "no")
GRID = {"max_depth": list(range(1, 40)), "feature_weights": [{NAME: 2}]}
RESULTS = {
    "report": lambda forest: ff.evaluate(forest, X, Y),
    "curve": lambda forest: ff.oob_curve(forest, X, Y),
    "importance": lambda forest: ff.oob_permutation_importance(forest, X, Y),
    "shap": lambda forest: ff.shap_values(forest, X),
    "one row's shap": lambda forest: ff.shap_values(forest, X[:1]),
    "dependence": lambda forest: ff.partial_dependence(forest, X, NAME),
    "dependence on two": lambda forest: ff.partial_dependence(forest, X, [NAME, 1]),
    "search": lambda forest: ff.OOBSearch(forest, GRID).fit(X, Y).cv_results_,
    "boruta": lambda forest: ff.BorutaSelector(forest, max_iter=2).fit(X, Y).report_,
}


def fit(**options):
    return ff.RandomForestClassifier(12, random_state=0, **options).fit(X, Y)


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_is_a_short_table(name):
    result = RESULTS[name](fit())
    lines, html = repr(result).splitlines(), result._repr_html_()
    assert 4 <= len(lines) <= 22 and max(map(len, lines)) <= 100 and str(result) == repr(result)
    assert not any(line.startswith("$x$") or "array(" in line for line in lines)
    assert "<table>" in html and "<b>" not in html and "<i>" not in html
    assert isinstance(result.to_frame(), pd.DataFrame)


def test_frames_hold_the_figures():
    forest = fit()
    curve, importance, shap = (RESULTS[name](forest) for name in ("curve", "importance", "shap"))
    assert curve.to_frame().loc[5].tolist() == [curve.scores[4], curve.n_rows[4]]
    assert importance.to_frame().loc["c0"].tolist() == [importance.importances_mean[1], importance.importances_std[1]]
    assert np.array_equal(shap.to_frame()["no"], shap.values[:, :, 1])
    pair = RESULTS["dependence on two"](forest)
    assert pair.to_frame().loc[(pair.grid[0][15], pair.grid[1][2])].tolist() == pair.average[15, 2].tolist()


@pytest.mark.parametrize("name", ["curve", "importance", "dependence", "search", "boruta"])
def test_a_verbose_forest_shows_one_bar_of_progress(name, capsys):
    forest = fit()
    RESULTS[name](forest)
    assert not capsys.readouterr().err
    RESULTS[name](forest.set_params(verbose=1))
    assert capsys.readouterr().err.count("\n") == 1 + (name == "search")  # The refit has a bar of its own.
