"""What only a fresh process can show: Ctrl-C, Numba's cache, and what gets imported."""

import json
import re
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

# Alternating labels make each split peel off one row, so a tree takes time quadratic in the rows: minutes here.
ENDLESS_FITS = """
import numpy as np, time
from fastforest import DecisionTreeClassifier, DecisionTreeRegressor, RandomForestClassifier

X, y = np.arange(300_000.0)[:, None], np.arange(300_000) % 2
for model in (
    DecisionTreeClassifier(),
    DecisionTreeRegressor(criterion="poisson", min_samples_leaf=3),
    RandomForestClassifier(4, bootstrap=False, n_jobs=2),
    RandomForestClassifier(100, bootstrap=False, n_jobs=2, verbose=1),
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
from numba.core.dispatcher import Dispatcher
import fastforest

X = np.random.default_rng(0).normal(size=(300, 4))
y = X[:, 0] > 0
for kind in (fastforest.RandomForestClassifier, fastforest.RandomForestRegressor):
    model = pickle.loads(pickle.dumps(kind(30, oob_score=True, random_state=0).fit(X, y)))
    model.predict(X), model.predict(X[:1]), model.decision_path(X), model.feature_importances_, model.score(X, y)
    model[0].get_depth(), fastforest.export_text(model, tree_index=0)
for name in sys.argv[1:]:
    getattr(fastforest, name)

ours = [module for name, module in list(sys.modules.items()) if name.startswith("fastforest")]
kernels = {item for module in ours for item in vars(module).values() if isinstance(item, Dispatcher)}
report = {
    "loaded": sorted(kernel.__name__ for kernel in kernels if kernel.stats.cache_hits),
    "compiled": sorted(kernel.__name__ for kernel in kernels if kernel.stats.cache_misses),
    "modules": list(sys.modules),
}
fastforest.to_sklearn(model)
print(json.dumps(report | {"modules after to_sklearn": list(sys.modules)}))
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
            for _ in range(4):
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
    assert "grow" in second_process["loaded"]


def test_only_to_sklearn_imports_scikit_learns_trees(second_process):
    assert not {"sklearn.tree", "sklearn.ensemble"} & set(second_process["modules"])
    assert "sklearn.ensemble" in second_process["modules after to_sklearn"]


def test_no_extra_is_imported_until_it_is_used(second_process):
    assert not {"matplotlib", "graphviz", "dask", "distributed"} & set(second_process["modules"])


def test_no_other_source_file_imports_scikit_learns_trees():
    """This also covers imports inside functions that the process above does not call."""
    pattern = re.compile(r"^\s*(from|import) sklearn(\.| import .*\b)(tree|ensemble)\b", re.MULTILINE)
    importers = {path.name for path in (ROOT / "fastforest").rglob("*.py") if pattern.search(path.read_text("utf-8"))}
    assert importers == {"scikit_learn.py"}
