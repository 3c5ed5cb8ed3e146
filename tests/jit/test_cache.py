"""The cache, in real processes that are killed, starved and raced. The kernels are tiny, and the package is a copy."""

import os
import shutil
import signal
import time

import pytest

from fastforest.jit import cache
from tests.jit.forks import DAMAGE, SCALE, TinyPackage

MEASURE = "from fastforest.shapes import Square; call(measure, (Square(side=3),))"
KERNELS = "from fastforest.kernels import *\n"


def test_a_second_process_loads_each_signature(tiny):
    script = f"{SCALE}; call(scale, 0.25); call(element, np.ones(2), 1)"
    assert tiny.run(script).splitlines() == ["42 compiled", "0.5 compiled", "1.0 compiled"]
    assert tiny.run(script).splitlines() == ["42 loaded", "0.5 loaded", "1.0 loaded"]
    assert len(list(tiny.cache.iterdir())) == 3


def test_neither_the_install_path_nor_dates_nor_other_modules_matter(tiny, tmp_path_factory):
    tiny.run(SCALE)
    moved = TinyPackage(tmp_path_factory.mktemp("moved"), tiny.server)
    shutil.copytree(tiny.cache, moved.cache)
    os.utime(moved.path("kernels"), (0, 0))
    moved.edit("unrelated", "1", "2")
    assert moved.run(f"import fastforest.unrelated; {SCALE}") == "42 loaded"


@pytest.mark.parametrize(
    "module, old, new, script, answer",
    [
        ("kernels", "scaled(number)", "scaled(number) + 1", SCALE, "43"),
        ("helpers", "FACTOR * number", "FACTOR + number", SCALE, "23"),
        ("constants", "2", "3", SCALE, "63"),
        ("shapes", "self.side * self.side", "self.side", MEASURE, "3"),
        ("shapes", "Square", "Tile", MEASURE, "9"),
    ],
    ids=["the kernel", "a helper", "a constant", "an argument's method", "a renamed class"],
)
def test_an_edit_is_compiled(tiny, module, old, new, script, answer):
    tiny.run(script)
    tiny.edit(module, old, new)
    assert tiny.run(script.replace(old, new) if old == "Square" else script) == f"{answer} compiled"


def test_an_edit_behind_a_packages_init_file_is_compiled(tiny):
    tiny.path("numbers/__init__").parent.mkdir()
    tiny.path("numbers/__init__").write_text("from fastforest.constants import FACTOR\n")
    tiny.edit("helpers", "fastforest.constants", "fastforest.numbers")
    tiny.run(SCALE)
    tiny.edit("constants", "2", "3")
    assert tiny.run(SCALE) == "63 compiled"


def test_an_edit_to_the_base_of_an_arguments_class_is_compiled(tiny):
    tiny.path("unrelated").write_text("from fastforest.shapes import Square\nclass Tile(Square): pass\n")
    tiny.path("bases").write_text("class Base: SIZE = 1\n")
    script = """
        from fastforest.bases import Base
        from fastforest.unrelated import Tile
        Tile.__bases__ += (Base,)
        call(measure, (Tile(side=3),))
    """
    assert [tiny.run(script), tiny.run(script)] == ["9 compiled", "9 loaded"]
    tiny.edit("bases", "1", "2")
    assert tiny.run(script) == "9 compiled"


def test_a_source_that_changes_under_a_process_neither_reaches_it_nor_names_its_code(tiny):
    edit = f"import pathlib; pathlib.Path({str(tiny.path('constants'))!r}).write_text('FACTOR = 3')"
    assert tiny.run(SCALE, before=f"import fastforest.constants; {edit}") == "42 compiled"
    assert tiny.run(SCALE) == "63 compiled"
    tiny.path("constants").write_text("FACTOR = 2\n")
    assert tiny.run(SCALE, before=f"import fastforest.constants; {edit}") == "42 compiled"
    assert tiny.run(SCALE) == "63 loaded"


def test_a_stale_pyc_file_does_not_store_old_code_under_the_new_text(tiny):
    before, path = "import sys; sys.dont_write_bytecode = False", tiny.path("constants")
    tiny.run("", before=before)
    status = path.stat()
    tiny.edit("constants", "2", "3")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert tiny.run(SCALE, before=before) == "42 compiled"  # Python itself misses such an edit.
    shutil.rmtree(path.parent / "__pycache__")
    assert tiny.run(SCALE, before=before) == "63 compiled"


def test_nothing_is_stored_after_an_edited_module_is_reloaded(tiny):
    reload = f"""
        import importlib, fastforest.constants
        open({str(tiny.path("constants"))!r}, "w").write("FACTOR = 3")
        importlib.reload(fastforest.constants)
        {SCALE}
    """
    assert tiny.run(reload) == "42 compiled"
    assert tiny.run(SCALE) == "63 compiled"


def test_a_kernel_with_a_closure_is_not_stored(tiny):
    tiny.path("unrelated").write_text("def adder(step):\n    return lambda number: number + step\n")
    script = "from fastforest.unrelated import adder; call(kernel(adder({})), 1)"
    assert [tiny.run(script.format(step)) for step in (1, 2)] == ["2 compiled", "3 compiled"]


def test_bounds_checks_are_made_on_a_warm_cache(tiny):
    script = "call(element, np.arange(9)[:2], 5)"
    assert tiny.run(script) == "5 compiled"
    (checked,) = tiny.race(KERNELS + script, NUMBA_BOUNDSCHECK="1")
    assert "IndexError" in checked.output
    assert tiny.run(script) == "5 loaded"


def test_a_switch_that_is_set_after_the_first_kernel_leaves_the_cache_alone(tiny):
    tiny.run(f"{SCALE}; call(scale, 0.25)")
    stored = tiny.entries()
    script = f"call(scale, 0.25); import os; os.environ['NUMBA_BOUNDSCHECK'] = '1'; {SCALE}"
    assert tiny.run(script).splitlines() == ["0.5 loaded", "42 compiled"]
    assert tiny.entries() == stored


def test_each_switch_has_its_own_entry_and_versions_share_one(tiny):
    tiny.run(SCALE)
    for switch in ("OPT=1", "LOOP_VECTORIZE=0", "SLP_VECTORIZE=1", "DEBUGINFO=1", "CPU_NAME=generic"):
        name, value = switch.split("=")
        assert tiny.run(SCALE, **{f"NUMBA_{name}": value}) == "42 compiled", switch
    for library in ("numba", "llvmlite", "numpy"):
        assert tiny.run(SCALE, before=f"import {library}; {library}.__version__ += '1'") == "42 loaded", library


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_compiled_again_and_replaced(tiny, damage):
    tiny.run(SCALE)
    (entry,) = tiny.entries()
    tiny.edit("constants", "2", "3")
    tiny.run(SCALE)
    (other,) = set(tiny.entries()) - {entry}
    other.write_bytes(DAMAGE[damage](other.read_bytes(), entry.read_bytes()))
    assert [tiny.run(SCALE), tiny.run(SCALE)] == ["63 compiled", "63 loaded"]


def test_a_full_disk_loses_only_the_entry(tiny):
    tiny.run(SCALE)
    stored = tiny.entries()
    tiny.edit("constants", "2", "3")
    assert tiny.run(SCALE, before="from resource import *; setrlimit(RLIMIT_FSIZE, (999, 999))") == "63 compiled"
    assert sorted(tiny.cache.iterdir()) == stored
    assert tiny.run(SCALE) == "63 compiled"


@pytest.mark.parametrize(
    "trap, killer",
    [
        (
            "signal.signal(signal.SIGXFSZ, signal.SIG_DFL); setrlimit(RLIMIT_CORE, (0, 0)); "
            "setrlimit(RLIMIT_FSIZE, (999, 999))",
            "SIGXFSZ",
        ),
        ("sys.addaudithook(lambda event, _: event == 'os.rename' and signal.raise_signal(signal.SIGKILL))", "SIGKILL"),
    ],
    ids=["while it writes", "before it renames"],
)
def test_a_killed_writer_leaves_only_a_file_that_is_pruned_later(tiny, trap, killer):
    (killed,) = tiny.race(f"import signal, sys; from resource import *; {trap}\n{KERNELS}{SCALE}")
    assert killed.exit_code == -getattr(signal, killer)
    (orphan,) = tiny.cache.iterdir()
    assert tiny.run(SCALE) == "42 compiled"
    assert orphan.exists()  # Its writer might still be at work.
    os.utime(orphan, (0, time.time() - 7200))
    tiny.run("call(scale, 0.5)")
    assert not orphan.exists()


def test_processes_that_write_and_prune_at_once_leave_sound_entries(tiny):
    # Each writer waits with its file written until all the others have theirs.
    meet = f"""
import os, sys, time
def wait_for_all(event, _):
    if event == "os.rename":
        os.mkdir("{tiny.folder}/%d.ready" % os.getpid())
        deadline = time.time() + 120
        while sum(name.endswith(".ready") for name in os.listdir("{tiny.folder}")) < 4 and time.time() < deadline:
            time.sleep(0.001)
sys.addaudithook(wait_for_all)
{KERNELS}"""
    outcomes = tiny.race(*(f"{meet}call(scale, {number})" for number in (21, 21, 0.25, 0.25)))
    assert outcomes == [(0, "42 compiled")] * 2 + [(0, "0.5 compiled")] * 2
    assert tiny.run(f"{SCALE}; call(scale, 0.25)").splitlines() == ["42 loaded", "0.5 loaded"]

    churn = """
        from fastforest.jit import cache
        cache.MAX_FOLDER_BYTES = 100_000
        for turn in range(300):
            name = str(turn % 3)
            cache.write(name, name.encode() * 40_000)
            assert cache.read(name) in (None, name.encode() * 40_000)
            cache.prune(cache.folders()[0])
    """
    assert tiny.race(churn, churn, churn) == [(0, "")] * 3


def test_entries_from_different_processes_do_not_share_symbols(tiny):
    """Numba's own names for these two would be equal: they hold a class's name but not its module."""
    tiny.path("other_shapes").write_text(tiny.path("shapes").read_text().replace("side * self", "side + self"))
    other = MEASURE.replace("shapes", "other_shapes")
    assert [tiny.run(MEASURE), tiny.run(other)] == ["9 compiled", "6 compiled"]
    both = """
        from fastforest import other_shapes, shapes
        for module in (shapes, other_shapes):
            call(measure, (module.Square(side=3),))
    """
    assert tiny.run(both).splitlines() == ["9 loaded", "6 loaded"]


def test_pruning_keeps_the_entries_that_were_used_last(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "folders", lambda: [tmp_path])
    monkeypatch.setattr(cache, "MAX_FOLDER_BYTES", 2500)
    for age, name in enumerate("abcd"):
        cache.write(name, bytes(1000))
        os.utime(tmp_path / f"{name}.kernel", (0, 1000 - age))
    (tmp_path / "notes.txt").write_bytes(bytes(5000))
    cache.read("d")
    cache.prune(tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.kernel", "d.kernel", "notes.txt"]


def test_the_package_folder_comes_first_and_then_the_users(tiny):
    user_cache, package_cache = tiny.folder / "home", tiny.folder / "fastforest" / "__pycache__"
    tiny.environment = {"XDG_CACHE_HOME": str(user_cache)}
    assert tiny.run(SCALE) == "42 compiled"
    (entry,) = package_cache.glob("kernels/*.kernel")
    assert (
        entry.stat().st_mode == tiny.path("kernels").stat().st_mode
    )  # Other users can read it, as they do the source.
    assert not user_cache.exists()

    # Permission bits do not stop root, so the process refuses its own writes to these folders.
    def read_only(*folders):
        return f"""
            import os, sys
            def refuse(event, arguments):
                writes = event in ("os.mkdir", "os.utime") or event == "open" and arguments[2] & os.O_WRONLY
                if writes and str(arguments[0]).startswith({tuple(map(str, folders))}):
                    raise PermissionError
            sys.addaudithook(refuse)
        """

    script = f"{SCALE}; call(scale, 0.25)"
    assert tiny.run(script, before=read_only(package_cache, user_cache)).splitlines() == ["42 loaded", "0.5 compiled"]
    assert tiny.run(script, before=read_only(package_cache)).splitlines() == ["42 loaded", "0.5 compiled"]
    assert len(list(user_cache.glob("fastforest/*.kernel"))) == 1
    assert tiny.run(script, before=read_only(package_cache, user_cache)).splitlines() == ["42 loaded", "0.5 loaded"]
