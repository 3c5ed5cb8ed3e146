"""The examples in the docstrings of the reports, plots and exports, and on two pages of the manual."""

import doctest
import importlib
import re
from pathlib import Path

import pytest
from matplotlib import pyplot

MODULES = [
    *(f"evaluation.{name}" for name in ("confusion", "evaluate", "measures", "reports")),
    *(f"io.{name}" for name in ("onnx.export", "scikit_learn", "sql.export")),
    *(f"plot.{name}" for name in ("dot", "regions", "rules", "tree_plot")),
]


@pytest.mark.parametrize("name", MODULES)
def test_the_examples_of_a_module(name):
    results = doctest.testmod(importlib.import_module(f"fastforest.{name}"))
    pyplot.close("all")
    assert results.attempted and not results.failed


def test_the_page_about_serving_prints_what_it_shows(tmp_path, monkeypatch, capsys):
    page, names = (Path(__file__).parents[1] / "docs" / "serving.md").read_text("utf-8"), {}
    monkeypatch.chdir(tmp_path)
    for code, shown in re.findall(r"```python\n(.*?)```(?:\n\n```text\n(.*?)```)?", page, re.DOTALL):
        exec(code, names)
        assert capsys.readouterr().out == shown
    assert "session" in names


def test_the_page_about_experiments_runs():
    page, names = (Path(__file__).parents[1] / "docs" / "experiments.md").read_text("utf-8"), {}
    for code in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        if "import shap" not in code:  # That package is slow to import, and test_shapley.py draws with it.
            exec(code, names)
    pyplot.close("all")
    assert (len(names["search"].cv_results_["params"]), names["answers"].shape) == (24, (5, 200))
