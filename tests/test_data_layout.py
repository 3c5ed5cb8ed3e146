"""The groups of `data` import each other in one direction."""

import graphlib
from pathlib import Path

from tests.test_layout import imports_of

DATA = Path(__file__).parents[1] / "fastforest" / "data"
GROUPS = ["frames", "encoding", "inference", "schema", "partitioned", "ranks"]
MODULES = {path.relative_to(DATA).with_suffix("").parts: path for path in DATA.rglob("*.py")}


def imported_modules(path):
    names = [tuple(name.split(".")[2:]) for name, _ in imports_of(path) if name.startswith("fastforest.data.")]
    return {module for name in names for module in (name, name[:-1]) if module in MODULES}


def test_a_group_imports_only_the_groups_before_it():
    edges = {
        (GROUPS.index(module[0]), GROUPS.index(imported[0]))
        for module, path in MODULES.items()
        for imported in imported_modules(path)
        if module[0] in GROUPS and imported[0] in GROUPS
    }
    assert edges and all(importer >= imported for importer, imported in edges)


def test_the_modules_of_the_groups_have_no_import_circle():
    graph = {module: imported_modules(path) for module, path in MODULES.items() if module[0] in (*GROUPS, "schema")}
    assert graph.keys() <= set(graphlib.TopologicalSorter(graph).static_order())
