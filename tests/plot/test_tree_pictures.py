"""Pictures of trees, judged by what Graphviz and matplotlib really draw."""

import io
import pickle
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import graphviz
import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import fastforest as ff
from fastforest.plot.axes import text_style
from fastforest.plot.layout import place
from tests.drawn_models import KINDS, ODD_NAMES, chain, fitted, odd_model

needs_dot = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def svg_texts(svg):
    return [element.text.strip() for element in ElementTree.fromstring(svg).findall(".//{*}text") if element.text]


def render(model, **options):
    return graphviz.Source(ff.export_graphviz(model, **options)).pipe("svg")


def extents(artists):
    return np.array([artist.get_window_extent().extents for artist in artists]).reshape(-1, 4)


def overlaps(first, second):
    return ((first[:, None, :2] < second[None, :, 2:]) & (second[None, :, :2] < first[:, None, 2:])).all(axis=2)


def contains(outer, inner):
    return ((outer[:, None, :2] <= inner[None, :, :2]) & (inner[None, :, 2:] <= outer[:, None, 2:])).all(axis=2)


def assert_tidy(ax):
    """Nothing overlaps or sticks out; each box holds its two texts, and each edge has a label outside all boxes."""
    ax.figure.draw_without_rendering()
    boxes, texts = extents(ax.patches), extents(ax.texts)
    assert overlaps(boxes, boxes).sum() == len(boxes)
    assert overlaps(texts, texts).sum() == len(texts) == 3 * len(boxes) - 1
    assert (contains(boxes, texts) == overlaps(boxes, texts)).all()
    assert (contains(boxes, texts).sum(axis=1) == 2).all()
    assert contains(extents([ax]), np.r_[boxes, texts]).all()


@needs_dot
@pytest.mark.parametrize("kind", KINDS)
def test_graphviz_draws_every_node_and_edge(kind):
    model, index, _ = fitted(kind)
    tree = (model if index is None else model.estimators_[index]).tree_
    groups = ElementTree.fromstring(render(model, tree_index=index)).findall(".//{*}g[@class='edge']")
    edges = {group.find("{*}title").text for group in groups if group.find("{*}text") is not None}
    assert edges == {f"{parent}->{child}" for child, parent in enumerate(tree.ancestry()[0]) if child}


@needs_dot
def test_graphviz_shows_names_as_they_are():
    assert set(ODD_NAMES) <= set(svg_texts(render(odd_model())))
    model = ff.DecisionTreeClassifier().fit([[0], [1]], ["\0\n\ud800", "🌲"])
    texts = svg_texts(render(model, feature_names=["long " * 10_000 + "end"]))
    assert {r"\x00\n\ud800", "🌲"} <= set(texts) and any(text.endswith("end") for text in texts)


def test_dot_is_filled_rounded_exact_and_marks_a_cut():
    model = ff.DecisionTreeClassifier().fit(1_700_000_000 + np.arange(20)[:, None], np.arange(20) >= 10)
    dot = ff.export_graphviz(model, class_names=["old", "new"])
    assert 'style="filled,rounded"' in dot and "<= 1700000009.5" in dot and 'label="old' in dot
    assert "dashed" not in dot
    cut = ff.export_graphviz(chain(5), max_depth=2)
    assert cut.count("dashed") == cut.count("... 6 more nodes") == 1
    assert ff.export_graphviz(chain(5000)).count("->") == 10_000


@pytest.mark.parametrize("step, offset, shown", [(1, 1e9, '"1000000001\\n'), (1e-10, 0, '"1e-10\\n')])
def test_leaves_show_the_digits_in_which_they_differ(step, offset, shown):
    x = np.arange(8)
    assert shown in ff.export_graphviz(ff.DecisionTreeRegressor().fit(x[:, None], offset + step * (x >= 4)))


def test_long_lists_of_levels_are_abridged():
    model = ff.DecisionTreeClassifier().fit([[f"id{k}"] for k in range(2000)] * 5, list(np.arange(2000) >= 900) * 5)
    dot = ff.export_graphviz(model, max_depth=1)
    assert "more levels" in dot and len(dot) < 2000


@pytest.mark.parametrize("export", ["export_graphviz", "plot_tree"])
def test_a_forest_needs_a_tree_index(export):
    with pytest.raises(ValueError, match="needs tree_index, from 0 to 1"):
        getattr(ff, export)(fitted("extra trees")[0])
    assert not pyplot.get_fignums()


@pytest.mark.parametrize("kind", KINDS)
def test_nothing_overlaps(kind):
    model, index, _ = fitted(kind)
    assert_tidy(ff.plot_tree(model, tree_index=index, max_depth=2 if kind == "id3" else 3))


def test_nothing_overlaps_after_resizing_or_zooming():
    ax = pyplot.subplots()[1]
    assert ff.plot_tree(fitted("regressor")[0], max_depth=3, ax=ax) is ax
    for size, dpi in [((6.4, 4.8), 100), ((9, 12), 72), ((11, 5), 100), ((3, 2), 300), ((16, 9), 100)]:
        ax.figure.set(size_inches=size, dpi=dpi)
        assert_tidy(ax)
    before = ax.texts[0].get_fontsize()
    ax.set(xlim=np.array(ax.get_xlim()) / 2, ylim=np.array(ax.get_ylim()) / 2)
    ax.figure.draw_without_rendering()
    assert ax.texts[0].get_fontsize() == pytest.approx(2 * before)


def test_the_default_depth_is_what_stays_legible():
    model, shown = fitted("regressor")[0], []
    for size in [(6, 4), (14, 9)]:
        ax = ff.plot_tree(model, digits=3, ax=pyplot.subplots(figsize=size)[1])
        hidden = [int(text.get_text().split()[-3]) for text in ax.texts if text.get_text().endswith("more nodes")]
        assert len(ax.patches) + sum(hidden) == model.tree_.node_count
        assert sum(patch.get_linestyle() == "--" for patch in ax.patches) == len(hidden) > 0
        assert ax.texts[0].get_fontsize() >= 6
        shown.append(len(ax.patches))
    assert shown[0] < shown[1]
    assert len(ff.plot_tree(chain(4)).patches) == 9
    assert_tidy(ff.plot_tree(chain(0)))


def test_depth_is_no_limit_to_a_plot():
    assert not place(range(-1, 2999), [1] * 3000).any()
    ax = ff.plot_tree(chain(100), max_depth=100)
    assert len(ax.patches) == 201 and max(ax.figure.get_size_inches()) < 61


@pytest.mark.parametrize("seed", range(20))
def test_the_layout_keeps_order_and_centres_parents(seed):
    rng = np.random.default_rng(seed)
    parents, paths = [-1], [()]
    for box in range(1, 60):
        parents.append(rng.integers(max(0, box - 9), box))
        paths.append((*paths[parents[-1]], box))
    widths = rng.uniform(1, 30, 60)
    centres = place(parents, widths)
    for box in range(60):
        to_the_right = [
            other for other in range(60) if len(paths[other]) == len(paths[box]) and paths[other] > paths[box]
        ]
        assert (centres[box] + widths[box] / 2 <= (centres - widths / 2)[to_the_right] + 1e-9).all()
        if len(children := centres[np.array(parents) == box]):
            assert centres[box] == pytest.approx((children[0] + children[-1]) / 2, abs=1e-9)


@pytest.mark.filterwarnings("ignore:Glyph")
def test_matplotlib_shows_names_as_they_are():
    svg = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ff.plot_tree(odd_model(), max_depth=20).figure.savefig(svg, format="svg")
    assert set(ODD_NAMES) <= set(svg_texts(svg.getvalue()))


@pytest.mark.filterwarnings("error")  # as for a missing glyph
def test_chinese_renders():
    if len(text_style()["fontfamily"]) == 1:
        pytest.skip("no CJK font is installed")
    X, y = pd.DataFrame({"纹理": ["清晰", "模糊"], "密度": [0.1, 0.2]}), ["是", "否"]
    model = ff.ID3Classifier().fit(X[["纹理"]], y)
    assert_tidy(ff.plot_tree(model))
    ff.evaluate(model, X[["纹理"]], y).plot().figure.canvas.draw()
    ff.plot_decision_regions(ff.DecisionTreeClassifier().fit(X, y), X, y).figure.canvas.draw()


def test_only_plots_need_matplotlib():
    program = """
import pickle, sys
sys.modules["matplotlib"] = sys.modules["graphviz"] = None
import fastforest as ff
model = pickle.load(sys.stdin.buffer)
print(ff.export_text(model), ff.export_graphviz(model), ff.evaluate(model, [[0], [1]], [0, 1]))
ff.plot_tree(model)
"""
    model = pickle.dumps(ff.DecisionTreeClassifier().fit([[0], [1]], [0, 1]))
    result = subprocess.run([sys.executable, "-c", program], input=model, capture_output=True)
    assert b"Accuracy 1.000" in result.stdout
    assert b"ImportError: Plots need matplotlib: install it, or the `plot` extra" in result.stderr
