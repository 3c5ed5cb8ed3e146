"""The examples in the manual and in the docstrings of the reports, plots and exports, and the manual's links."""

import doctest
import importlib
import re
import shutil
from pathlib import Path

import pytest
from matplotlib import pyplot

ROOT = Path(__file__).parents[1]
USER_PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
ALL_PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
SHELL_PAGES = ("installing.md", "performance.md")  # Their examples build a wheel and run the benchmarks.
MODULES = [
    *(f"evaluation.{name}" for name in ("confusion", "evaluate", "measures", "reports")),
    *(f"io.{name}" for name in ("onnx.export", "scikit_learn", "sql.export")),
    *(f"plot.{name}" for name in ("dot", "regions", "rules", "tree_plot")),
]


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def prose_of(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text("utf-8"))


def anchors_of(page):
    """The anchors that GitHub gives the page's headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose_of(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    """The file and the anchor of each relative link."""
    for target, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose_of(page)):
        yield ((page.parent / target).resolve() if target else page), anchor


@pytest.mark.parametrize("name", MODULES)
def test_the_examples_of_a_module(name):
    results = doctest.testmod(importlib.import_module(f"fastforest.{name}"))
    pyplot.close("all")
    assert results.attempted and not results.failed


@pytest.mark.parametrize("page", USER_PAGES[1:], ids=name_of)
def test_a_page_opens_with_its_example(page):
    assert re.match(rf"# .*\n\n```{'sh' if page.name in SHELL_PAGES else 'python'}\n", page.read_text("utf-8"))


@pytest.mark.parametrize("page", [page for page in USER_PAGES if page.name not in SHELL_PAGES], ids=name_of)
def test_the_examples_of_a_page_run_and_print_what_it_shows(page, tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "examples" / "data", tmp_path / "examples" / "data")
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"(?s)```python\n(.*?)```(?:\n\n```text\n(.*?)```)?", page.read_text("utf-8"))
    assert examples
    names = {}
    for code, shown in examples:
        exec(code, names)
        pyplot.close("all")
        printed = capsys.readouterr().out
        assert not shown or printed == shown


@pytest.mark.parametrize("page", ALL_PAGES, ids=name_of)
def test_every_relative_link_and_anchor_resolves(page):
    links = links_of(page)
    assert not [
        (file, anchor) for file, anchor in links if not file.exists() or anchor and anchor not in anchors_of(file)
    ]


def test_the_readme_links_to_every_page():
    assert set(ALL_PAGES[1:]) <= {file for file, _ in links_of(ROOT / "README.md")}
