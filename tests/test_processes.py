"""What only a fresh process can show: Ctrl-C, the cache under real fits, Numba's switch, and what gets imported."""

import ast
import json
import os
import pickle
import re
import select
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import fastforest
from fastforest import RandomForestClassifier, save
from fastforest.jit import cache as kernel_cache

ROOT = Path(__file__).parents[1]

# Alternating labels make each split peel off one row, so a tree takes time quadratic in the rows: minutes here.
ENDLESS_FITS = """
import numpy as np, time
from fastforest import DecisionTreeClassifier, DecisionTreeRegressor, RandomForestClassifier

X, y = np.arange(300_000.0)[:, None], np.arange(300_000) % 2
for model, y in (
    (DecisionTreeClassifier(), y),
    (DecisionTreeClassifier(criterion="entropy"), np.arange(300_000) % 50_000),
    (DecisionTreeRegressor(criterion="poisson", min_samples_leaf=3), y),
    (RandomForestClassifier(4, bootstrap=False, n_jobs=2), y),
    (RandomForestClassifier(100, bootstrap=False, n_jobs=2, verbose=1), y),
):
    type(model)(**model.get_params()).fit(X[:50], y[:50])  # compiles
    try:
        print("fitting", flush=True)
        model.fit(X, y)
    except KeyboardInterrupt:
        print("fitted" if hasattr(model, "n_features_in_") else "stopped", flush=True)
    for _ in range(20):
        start = time.process_time()
        time.sleep(0.1)
        if is_idle := time.process_time() - start < 0.002:
            break
    print("idle" if is_idle else "busy", flush=True)
"""

EVERYDAY_USE = """
import json, pickle, sys
import numpy as np
import fastforest
from fastforest.jit import loader

X = np.random.default_rng(0).normal(size=(300, 4))
y = X[:, 0] > 0
for kind in (fastforest.RandomForestClassifier, fastforest.RandomForestRegressor):
    model = pickle.loads(pickle.dumps(kind(30, oob_score=True, random_state=0).fit(X, y)))
    model.predict(X), model.predict(X[:1]), model.decision_path(X), model.feature_importances_, model.score(X, y)
    model[0].get_depth()
for_a_fit = list(sys.modules)
fastforest.export_text(model, tree_index=0)
for name in sys.argv[1:]:
    getattr(fastforest, name)

report = {
    "loaded": [kernel.function.__name__ for kernel in loader.addresses],
    "compiled": list(map(str, loader.compiled)),
    "modules for a fit": for_a_fit,
    "modules": list(sys.modules),
}
fastforest.to_sklearn(model)
print(json.dumps(report | {"modules after to_sklearn": list(sys.modules)}))
"""

STUMP = """
from fastforest import DecisionTreeRegressor

tree = DecisionTreeRegressor().fit([[0.0], [1.0], [2.0], [3.0]], [0, 0, 1, 1]).tree_
print(tree.threshold[0], tree.impurity[0])
"""

STOP_AT_THE_COMPILER = """
import os
from fastforest.jit.compiler import object_code

def stop(kernel, symbol):
    print("compiles", kernel, flush=True)
    os._exit(0)

object_code.compile_kernel = stop
"""

WITHOUT_THE_COMPILER = """
import pickle, sys
from fastforest import *

X, y = [[0.0], [1.0], [2.0], [3.0]], [0, 0, 1, 1]
calls = [
    lambda: DecisionTreeRegressor().fit(X, y),
    lambda: RandomForestClassifier(4, n_jobs=2).fit(X, y),
    lambda: C45Classifier().fit(X, y),
    lambda: pickle.load(sys.stdin.buffer).predict(X),
    lambda: load(sys.argv[1]).predict(X),
]
for call in calls:
    try:
        call()
    except RuntimeError as error:
        print(error)
"""
PUBLIC_FUNCTIONS = [
    *("ID3Classifier", "C45Classifier", "evaluate", "oob_curve", "oob_permutation_importance", "shap_values"),
    *("proximity", "merge", "export_graphviz", "plot_tree", "plot_decision_regions", "save", "load", "to_sklearn"),
]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send Ctrl-C to one process")
def test_ctrl_c_stops_a_fit_inside_a_huge_tree():
    # A test runner may ignore SIGINT, and a child would inherit that.
    script = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)" + ENDLESS_FITS
    with subprocess.Popen([sys.executable, "-c", script], cwd=ROOT, stdout=subprocess.PIPE, text=True) as child:
        try:
            for _ in range(5):
                assert child.stdout.readline() == "fitting\n"
                time.sleep(0.5)
                child.send_signal(signal.SIGINT)
                assert select.select([child.stdout], [], [], 2)[0], "no answer within 2 s"
                assert child.stdout.readline() == "stopped\n"
                assert child.stdout.readline() == "idle\n"  # no thread grows on
            assert child.wait(30) == 0
        finally:
            child.kill()


@pytest.fixture(scope="module")
def second_process():
    command = [sys.executable, "-c", EVERYDAY_USE, *PUBLIC_FUNCTIONS]
    runs = [subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True) for _ in range(2)]
    return json.loads(runs[1].stdout)


def test_a_second_process_compiles_nothing(second_process):
    assert second_process["compiled"] == []
    assert any(name.startswith("grow") for name in second_process["loaded"])


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no limit on the size of files")
def test_fits_work_after_an_edit_a_full_disk_and_a_race(tmp_path):
    def start(cache, before=""):
        command = [sys.executable, "-c", before + STUMP]
        environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
        return subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, text=True)

    def output_of(process):
        output, _ = process.communicate()
        assert process.returncode == 0
        return output

    def edit(module):
        with open(tmp_path / "fastforest" / module, "a", encoding="utf-8") as file:
            file.write("EDITED = True\n")

    # The first fit shares the suite's cache, and the others go on from a copy of it.
    shutil.copytree(ROOT / "fastforest", tmp_path / "fastforest", ignore=shutil.ignore_patterns("__pycache__"))
    shared, cache = kernel_cache.folders()[0], tmp_path / "cache"
    assert output_of(start(cache=shared.parent)) == "1.5 0.25\n"
    shutil.copytree(shared, cache / shared.name, ignore=shutil.ignore_patterns("*.partial", "probe.*"))
    edit("tree/statistics.py")  # Its kernels find the impurity, and are small enough to compile three times.

    # Python would leave its own .pyc files cut short.
    full_disk = "import resource, sys; sys.dont_write_bytecode = True\n"
    full_disk += "resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))"
    assert output_of(start(cache=cache, before=full_disk)) == "1.5 0.25\n"
    after_full_disk = set(cache.rglob("*"))
    racers = [start(cache=cache) for _ in range(2)]
    assert list(map(output_of, racers)) == ["1.5 0.25\n"] * 2
    after_race = set(cache.rglob("*"))
    assert output_of(start(cache=cache)) == "1.5 0.25\n"
    assert after_full_disk < after_race == set(cache.rglob("*"))

    edit("grow/criteria/squared_error.py")
    assert output_of(start(cache=cache, before=STOP_AT_THE_COMPILER)).startswith("compiles fastforest.grow.")


def test_without_the_compiler_the_import_works_and_each_call_names_the_switch(tmp_path):
    model = RandomForestClassifier(2).fit([[0.0], [1.0]], [0, 1])
    save(model, tmp_path / "model.ff")
    output = subprocess.check_output(
        [sys.executable, "-c", WITHOUT_THE_COMPILER, tmp_path / "model.ff"],
        input=pickle.dumps(model),
        cwd=ROOT,
        env=os.environ | {"NUMBA_DISABLE_JIT": "1"},
    )
    assert [b"Unset NUMBA_DISABLE_JIT" in line for line in output.splitlines()] == [True] * 5


def test_only_to_sklearn_imports_scikit_learns_trees(second_process):
    assert not {"sklearn.tree", "sklearn.ensemble"} & set(second_process["modules"])
    assert "sklearn.ensemble" in second_process["modules after to_sklearn"]


def test_no_extra_is_imported_until_it_is_used(second_process):
    assert not {"matplotlib", "graphviz", "dask", "distributed"} & set(second_process["modules"])


def test_a_fit_imports_neither_numba_nor_the_tools(second_process):
    specialised = ("boosted", "causal", "embedding", "imputer", "isolation", "survival")
    later = (
        "numba",
        *(f"fastforest.{name}" for name in ("plot", "io", "dask", "explain", "selection", "jit.compiler")),
        *(f"fastforest.models.{name}" for name in specialised),
    )
    assert [name for name in second_process["modules for a fit"] if name.startswith(later)] == []


def test_dir_help_and_type_checkers_see_every_name_before_its_first_use():
    script = "import fastforest as ff, pydoc; print(*dir(ff)); print(pydoc.render_doc(ff, renderer=pydoc.plaintext))"
    listed, manual = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split("\n", 1)
    source = ast.parse(Path(fastforest.__file__).read_text("utf-8"))
    imported = {alias.name for node in ast.walk(source) if isinstance(node, ast.ImportFrom) for alias in node.names}
    assert {*fastforest.__all__, "dask"} <= set(listed.split()) & imported
    assert [name for name in fastforest.__all__ if f" {name}(" not in manual] == []
    with pytest.raises(AttributeError, match="no attribute 'RandomForest'"):
        _ = fastforest.RandomForest


def test_every_name_imports_and_fits_without_docstrings():
    script = f"from fastforest import *\n{STUMP}"
    assert subprocess.check_output([sys.executable, "-OO", "-c", script], cwd=ROOT, text=True) == "1.5 0.25\n"


def test_no_other_source_file_imports_scikit_learns_trees():
    """This also covers imports inside functions that the process above does not call."""
    pattern = re.compile(r"^\s*(from|import) sklearn(\.| import .*\b)(tree|ensemble)\b", re.MULTILINE)
    importers = {path.name for path in (ROOT / "fastforest").rglob("*.py") if pattern.search(path.read_text("utf-8"))}
    assert importers == {"scikit_learn.py"}
