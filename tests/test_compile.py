"""`python -m fastforest.compile`."""

import errno
import json
import os
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

from benchmarks.startup import IMPORTS, NOTEBOOK
from fastforest import RandomForestClassifier
from fastforest import compile as command
from fastforest.jit import cache, loader, processors
from fastforest.tree.complexity import sum_leaves

ROOT = Path(__file__).parents[1]

COMMAND_THEN_NOTEBOOK = """
import gc, json, pkgutil, runpy, sys
import fastforest
from fastforest.jit import calls, loader

notebook, sys.argv[1:] = sys.argv[1], []
runpy.run_module("fastforest.compile", run_name="__main__")
listed = set(loader.addresses)
for module in pkgutil.walk_packages(fastforest.__path__, "fastforest."):
    __import__(module.name)
dispatch = calls.dispatcher(len).__code__
functions = {item for item in gc.get_objects() if type(item) is type(calls.dispatcher) and item.__code__ is dispatch}
ours = {function for function in functions if function.__module__.startswith("fastforest")}
exec(notebook)
report = {
    "functions": len(ours),
    "never compiled": [function.__name__ for function in ours - {kernel.function for kernel in listed}],
    "listed": list(map(str, listed)),
    "asked for": list(map(str, loader.addresses.keys() - listed)),
}
print(json.dumps(report))
"""
MORE_USES = """
from scipy import sparse
many = np.digitize(amount, [-1, 0, 1, 2])
RandomForestClassifier(n_jobs=2, class_weight="balanced", **ten).fit(frame, many).predict_proba(frame[:1])
RandomForestRegressor(criterion="poisson", **ten).fit(np.asfortranarray(X, np.float32), amount**2).predict(X[:1])
words = sparse.random(1000, 300, density=0.01, format="csr", random_state=0)
RandomForestClassifier(criterion="entropy", **ten).fit(words.tocsc(), y).predict(words)
DecisionTreeClassifier(oblique=True).fit(X, many).predict(X)
forest.predict(frame.iloc[0].to_dict())
DecisionTreeClassifier(ccp_alpha=0.01).fit(frame, y).predict(frame)
from fastforest import BoostedForestClassifier, BoostedForestRegressor
for kind, target in [(BoostedForestClassifier, y), (BoostedForestClassifier, many), (BoostedForestRegressor, amount)]:
    kind(**ten).fit(frame, target).predict(frame)
ID3Classifier().fit(frame[["sex", "port"]], y).predict(frame[["sex", "port"]])
"""


def test_it_compiles_every_kernel_and_all_that_a_notebook_needs(tmp_path, record_property):
    notebook = "\n".join([*IMPORTS.values(), *NOTEBOOK.values(), MORE_USES])
    notebook = notebook.replace('os.environ["NUMBA_CACHE_DIR"]', repr(str(tmp_path)))
    done = subprocess.run(
        [sys.executable, "-c", COMMAND_THEN_NOTEBOOK, notebook], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-2000:]
    assert "Compiling: 100%" in done.stderr
    message, report = done.stdout.splitlines()
    assert message in (f"The kernels are in {cache.folders()[0]}", "Every kernel was compiled already.")
    report = json.loads(report)
    record_property("shipped kernels", report["listed"])  # tests/kernel_coverage.py compares the other tests' kernels.
    assert report["functions"] > 20
    assert report["never compiled"] == []
    assert report["asked for"] == []


def test_help_lists_the_groups_and_another_name_is_refused(capsys):
    with pytest.raises(SystemExit, match="0"):
        command._main(["--help"])
    output = capsys.readouterr().out
    assert all(f"\n  {group} " in output for group in ("forests", "criteria", "analysis", "files"))
    assert all(level in output for level in processors.LEVELS)
    with pytest.raises(SystemExit, match="2"):
        command._main(["woods"])
    assert "unknown group 'woods' (choose from forests, " in capsys.readouterr().err


def test_a_new_criterion_is_compiled_with_no_change_here(monkeypatch):
    (rule,) = RandomForestClassifier._parameter_constraints["criterion"]
    monkeypatch.setattr(rule, "options", {*rule.options, "twoing"})
    assert any("criterion=twoing" in label for label, _ in command.GROUPS["criteria"]())


def test_it_fails_at_once_if_no_folder_is_writable(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr(cache, "folders", lambda: [tmp_path / "file" / "cache"])
    with pytest.raises(SystemExit, match=r"Cannot write to the cache \(.*file.cache: .*Set NUMBA_CACHE_DIR"):
        command._main([])


def test_it_fails_if_a_kernel_cannot_be_stored(tmp_path, monkeypatch):
    def fill_the_disk_and_compile():
        monkeypatch.setattr(Path, "write_bytes", Mock(side_effect=OSError(errno.ENOSPC, "No space left on device")))
        sum_leaves(np.array([-1], np.int8), np.array([-1]), np.ones(1))  # No other call has this type.

    monkeypatch.setattr(cache, "folders", lambda: [tmp_path])
    monkeypatch.setattr(loader, "unstored", [])
    monkeypatch.setattr(loader, "addresses", {})
    monkeypatch.setitem(command.GROUPS, "files", lambda: [("a tiny kernel", fill_the_disk_and_compile)])
    with pytest.raises(SystemExit, match="Cannot store a kernel in .*_add_to_ancestors: .*No space left"):
        command._main(["files"])


def test_a_portable_level_is_compiled_by_a_process_that_targets_it(monkeypatch):
    monkeypatch.setattr(subprocess, "call", call := Mock(return_value=3))
    level = processors.Processor("x86-64-v3", "+avx2")
    monkeypatch.setattr(processors, "LEVELS", {"x86-64-v3": level})
    monkeypatch.setattr(processors, "host", lambda: processors.Processor("nehalem", "-avx2"))
    with pytest.raises(SystemExit, match="this processor lacks that level"):
        command._main(["--cpu", "x86-64-v3"])
    monkeypatch.setattr(processors, "host", lambda: level)
    with pytest.raises(SystemExit, match="3"):
        command._main(["forests", "--cpu", "x86-64-v3"])
    call.assert_called_once_with(
        [sys.executable, "-m", "fastforest.compile", "forests"],
        env=os.environ | level.environment(),
    )
