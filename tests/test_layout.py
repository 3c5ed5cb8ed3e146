"""The stages import each other in one direction, and only `jit` touches the compiler."""

import ast
import collections
import graphlib
import re
from pathlib import Path

import pytest

from fastforest import DecisionTreeRegressor

PACKAGE = Path(__file__).parents[1] / "fastforest"
STAGES = [
    *("__init__", "compile", "old_paths", "dask", "io", "plot", "selection", "explain", "evaluation", "models"),
    *("uncertainty", "forest", "predict", "grow", "tree", "data", "jit", "exceptions"),
]
# These reach upward from inside a function, because a released method or a user's joblib backend asks for it.
UPWARD = {
    ("forest/fit.py", "dask"),
    *((f"evaluation/{name}.py", "plot") for name in ("confusion", "oob_curve", "reports")),
    ("explain/partial_dependence/dependence.py", "plot"),
    ("explain/permutation/importance.py", "plot"),
    ("explain/shap/interactions.py", "plot"),
    ("selection/boruta_report.py", "plot"),
    ("models/causal.py", "evaluation"),
}


def imports_of(path):
    """Each imported module, and whether the import stands inside a function."""
    tree = ast.parse(path.read_text(encoding="utf-8"))
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    inside = {id(node) for function in functions for node in ast.walk(function)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.name, id(node) in inside) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from ((f"{node.module}.{alias.name}", id(node) in inside) for alias in node.names)


@pytest.fixture(scope="module")
def imports():
    """The file, its stage, the parts of the imported name, and whether the import waits for a call."""
    return [
        (path.relative_to(PACKAGE).as_posix(), path.relative_to(PACKAGE).parts[0].removesuffix(".py"), parts, is_late)
        for path in sorted(PACKAGE.rglob("*.py"))
        for name, is_late in imports_of(path)
        if (parts := name.split("."))
    ]


def test_every_part_of_the_package_is_a_stage():
    found = {path.stem for path in PACKAGE.iterdir() if path.suffix == ".py" or (path / "__init__.py").exists()}
    assert found == set(STAGES)


def test_imports_run_down_the_stages(imports):
    upward = {
        (file, parts[1], is_late)
        for file, stage, parts, is_late in imports
        if parts[0] == "fastforest" and parts[1:] and parts[1] in STAGES
        if STAGES.index(parts[1]) < STAGES.index(stage)
    }
    assert upward == {(file, stage, True) for file, stage in UPWARD}


def test_only_jit_imports_the_compiler(imports):
    assert {stage for _, stage, parts, _ in imports if parts[0] in ("numba", "llvmlite")} == {"jit"}


def test_only_dask_imports_dask(imports):
    assert {stage for _, stage, parts, _ in imports if parts[0] in ("dask", "distributed")} == {"dask"}


def module_of(parts):
    """The file that an imported name comes from, or None for the package's root."""
    files = ("/".join(parts[1:length]) + ".py" for length in range(len(parts), 1, -1))
    return next((file for file in files if (PACKAGE / file).is_file()), None)


def test_no_modules_import_each_other_in_a_circle(imports):
    graph = collections.defaultdict(set)
    for file, _, parts, _ in imports:
        if parts[0] == "fastforest" and (file, *parts[1:2]) not in UPWARD and (module := module_of(parts)):
            graph[file].add(module)
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) > 200  # A circle raises, and is named.


def nodes_in(*kinds):
    for path in sorted(PACKAGE.rglob("*.py")):
        nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        yield from ((path.relative_to(PACKAGE).parts[0], node) for node in nodes if isinstance(node, kinds))


def test_no_two_classes_share_a_name():
    counts = collections.Counter(node.name.lstrip("_") for _, node in nodes_in(ast.ClassDef))
    assert [name for name, count in counts.items() if count > 1] == []


def test_only_tree_uses_the_private_members_of_a_tree():
    tree = DecisionTreeRegressor().fit([[0], [1]], [0, 1]).tree_
    private = {name for name in dir(tree) if name[0] == "_" and name[1] != "_"}
    outside = (node for stage, node in nodes_in(ast.Attribute) if stage != "tree" and node.attr in private)
    assert [ast.unparse(node) for node in outside if re.search(r"trees?_?(\[.*\])?$", ast.unparse(node.value))] == []
