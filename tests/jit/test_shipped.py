"""Kernels that ship in the package serve only the source, the switches and the processors that they were built for."""

import os
import shutil

import pytest

from fastforest.jit import processors
from tests.jit.forks import DAMAGE, SCALE

V3 = processors.LEVELS.get("x86-64-v3")
needs_avx2 = pytest.mark.skipif(V3 not in processors.levels_of(processors.host()), reason="there is no AVX2 here")


def test_a_shipped_kernel_runs_without_importing_numba_or_writing_a_file(tiny):
    tiny.ship(SCALE)
    assert tiny.start(f"{SCALE}; import sys; print('numba' in sys.modules)").splitlines() == ["42 loaded", "False"]
    assert not tiny.cache.exists()


def test_what_is_not_shipped_is_compiled_into_the_cache(tiny):
    tiny.ship(SCALE)
    assert tiny.run(f"{SCALE}; call(scale, 0.25)").splitlines() == ["42 loaded", "0.5 compiled"]
    assert tiny.run("call(scale, 0.25)") == "0.5 loaded"
    assert len(tiny.entries()) == 1


@pytest.mark.parametrize(
    "module, old, new, answer", [("constants", "2", "3", 63), ("jit/compiler/entry_point", "_PY_EQ", "_EQUAL", 42)]
)
@pytest.mark.parametrize("keeps_sources", [True, False], ids=["with sources", ".pyc only"])
def test_an_edit_is_compiled_once(tiny, module, old, new, answer, keeps_sources):
    tiny.ship(SCALE)
    tiny.edit(module, old, new)
    if not keeps_sources:
        tiny.delete_sources()
    assert [tiny.run(SCALE), tiny.run(SCALE)] == [f"{answer} compiled", f"{answer} loaded"]


@pytest.mark.parametrize("optimize", [0, 2])
def test_an_install_of_pyc_files_uses_the_shipped_kernels_and_the_cache(tiny, optimize):
    tiny.ship(SCALE)
    tiny.delete_sources(optimize)
    script = f"{SCALE}; call(scale, 0.25)"
    assert tiny.run(script).splitlines() == ["42 loaded", "0.5 compiled"]
    assert tiny.run(script).splitlines() == ["42 loaded", "0.5 loaded"]


def test_python_without_docstrings_shares_the_kernels(tiny):
    tiny.ship(SCALE)
    assert tiny.start(f"{SCALE}; call(scale, 0.25)", "-OO").splitlines() == ["42 loaded", "0.5 compiled"]
    assert tiny.run("call(scale, 0.25)") == "0.5 loaded"


def test_a_frozen_program_has_its_kernels_with_no_folder_of_modules_on_disk(tiny):
    """As under PyInstaller, the modules come from an archive, and the package's folder holds only its data."""
    tiny.ship(SCALE)
    tiny.delete_sources()
    archive = shutil.make_archive(tiny.folder / "modules", "zip", tiny.folder, "fastforest")
    shutil.rmtree(tiny.folder / "fastforest" / "jit")
    before = f"""
        import importlib.resources, pathlib, sys
        sys.path.insert(0, {archive!r})
        importlib.resources.files = lambda package: pathlib.Path({str(tiny.folder)!r}, package)
    """
    assert tiny.run(SCALE, before=before) == "42 loaded"


def test_a_package_in_a_zip_file_has_its_kernels(tiny):
    tiny.ship(SCALE)
    archive = shutil.make_archive(tiny.folder / "zipped", "zip", tiny.folder, "fastforest")
    shutil.rmtree(tiny.folder / "fastforest")
    assert tiny.run(SCALE, before=f"import sys; sys.path.insert(0, {archive!r})") == "42 loaded"


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_compiled_once(tiny, damage):
    tiny.ship(f"{SCALE}; call(scale, 0.25)")
    first, second = tiny.shipped.glob("*.kernel")
    sound = first.read_bytes(), second.read_bytes()
    first.write_bytes(DAMAGE[damage](*sound))
    second.write_bytes(DAMAGE[damage](*reversed(sound)))
    assert [tiny.run(SCALE), tiny.run(SCALE)] == ["42 compiled", "42 loaded"]


def test_a_switch_is_obeyed_from_the_environment_a_file_or_the_program(tiny):
    script = "try: call(element, np.arange(9)[:2], 5)\nexcept IndexError: print('checked')"
    tiny.ship(script)
    assert tiny.run(script) == "5 loaded"
    assert tiny.run(script, NUMBA_BOUNDSCHECK="1") == "checked"
    assert tiny.run(script, before="import numba; numba.config.BOUNDSCHECK = 1") == "checked"
    pytest.importorskip("yaml")
    (tiny.folder / ".numba_config.yaml").write_text("boundscheck: 1")
    assert tiny.start(script) == "checked"


@needs_avx2
def test_a_level_serves_only_processors_with_all_its_features(tiny):
    tiny.ship(SCALE, **V3.environment())
    assert tiny.run(SCALE) == "42 loaded"
    lesser = processors.Processor("x86-64", V3.features.replace("+fma", "-fma"))
    assert tiny.run(SCALE, **lesser.environment()) == "42 compiled"


@needs_avx2
def test_the_best_level_that_the_processor_has_is_taken():
    levels = processors.LEVELS
    assert processors.levels_of(levels["x86-64-v4-vbmi"]) == list(levels.values())
    assert processors.levels_of(levels["x86-64-v4"]) == [levels["x86-64-v4"], V3]
    assert processors.levels_of(processors.Processor("x86-64", f"{V3.features},+avx512f,-avx512bw")) == [V3]


@needs_avx2
def test_a_native_kernel_comes_before_a_portable_one(tiny):
    tiny.run(SCALE)
    (native,) = tiny.entries()
    assert tiny.run(SCALE, **V3.environment()) == "42 compiled"
    for entry in tiny.entries():
        os.utime(entry, (0, 0))
    assert tiny.run(SCALE) == "42 loaded"
    assert [entry for entry in tiny.entries() if entry.stat().st_mtime] == [native]


@needs_avx2
def test_code_for_a_feature_that_this_machine_lacks_is_not_run(tiny):
    lacking = next(feature[1:] for feature in processors.host().features.split(",") if feature[0] == "-")
    (outcome,) = tiny.race(f"from fastforest.kernels import *; {SCALE}", NUMBA_CPU_FEATURES=f"+{lacking}")
    assert outcome.exit_code == 1 and "a feature that this processor lacks" in outcome.output


@pytest.mark.parametrize(
    "watcher, n_lines",
    [("", 0), ("sys.stderr = None", 0), ("sys.modules['ipykernel'] = sys", 1), ("sys.stderr.isatty = lambda: True", 1)],
    ids=["a log", "no console", "a notebook", "a terminal"],
)
def test_compiling_shows_one_line_to_whoever_is_watching(tiny, watcher, n_lines):
    script, before = f"{SCALE}; call(scale, 0.25)", f"import sys; {watcher}"
    assert tiny.run(script, before=before).count("fastforest is compiling") == n_lines
    assert tiny.run(script, before=before).splitlines() == ["42 loaded", "0.5 loaded"]
