"""What happens when Numba has moved an internal, and that the table of internals is complete."""

import ast
import re

import pytest

from fastforest.jit import hooks
from tests.jit.forks import PACKAGE

# Takes a name from a module or a class, or renames it in a function's code. It returns a function that undoes this.
HIDE = """
import pkgutil, sys, warnings

def hide(path, name):
    owner = pkgutil.resolve_name(path.removesuffix("()"))
    if path.endswith("()"):
        owner = getattr(owner, "__func__", owner)
        code = owner.__code__
        owner.__code__ = code.replace(co_names=tuple("moved" if used == name else used for used in code.co_names))
        return lambda: setattr(owner, "__code__", code)
    holders = [(base, vars(base)[name]) for base in getattr(owner, "__mro__", [owner]) if name in vars(base)]
    for holder, _ in holders:
        delattr(holder, name)
    return lambda: [setattr(holder, name, value) for holder, value in holders]
"""
# Numba compiles nothing without these, so they come back once fastforest has been imported without them.
NEEDED_BY_NUMBA = {
    *("refresh", "FunctionIdentity", "_unique_ids", "type_annotation", "dumps", "normalize_signature"),
    *("reload_config", "CPU_NAME", "CPU_FEATURES", "_cache", "load_overload", "save_overload", "has_dynamic_globals"),
}


def hooks_in(*tables):
    return [(path, name) for table in tables for path, names in table.items() for name in names.split()]


def test_without_an_essential_hook_the_import_names_it_and_the_versions_that_work(tiny):
    essential = hooks_in(hooks.ESSENTIAL)
    # Linkage is an enumeration, whose members cannot be deleted, so it goes as a whole.
    hidden = [
        ("llvmlite.binding:", "Linkage") if path.endswith("Linkage") else (path, name) for path, name in essential
    ]
    script = f"""{HIDE}
for path, name in {hidden}:
    restore = hide(path, name)
    try:
        import fastforest.kernels
    except ImportError as error:
        print(error)
    restore()
"""
    (outcome,) = tiny.race(script)
    assert outcome.exit_code == 0, outcome.output
    for (path, name), message in zip(essential, outcome.output.splitlines(), strict=True):
        assert f"{name} in {path.rstrip(':')}" in message
        assert message.endswith(f"It works with {hooks.WORKING_VERSIONS}.")


@pytest.mark.parametrize("path, name", hooks_in(hooks.FOR_THE_CACHE, hooks.FOR_ADDRESSES))
def test_without_an_optional_hook_kernels_run_after_one_warning(tiny, path, name):
    before = f"{HIDE}\nwarnings.simplefilter('always', RuntimeWarning)\nrestore = hide({path!r}, {name!r})\n"
    if name in NEEDED_BY_NUMBA:
        before += "import fastforest.jit.hooks\nrestore()"
    script = """
        from fastforest.jit.decorators import address_of
        array = np.arange(3)
        assert address_of(array) == array.ctypes.data
        call(scale, 21)
    """
    output = tiny.run(script, before=before)
    assert output.count("RuntimeWarning:") == 1
    assert f"{name} in {path.rstrip(':')}" in output
    assert output.endswith("42 compiled")
    assert len(tiny.entries()) == (path in hooks.FOR_ADDRESSES)


def test_a_module_that_is_gone_is_reported_like_a_name(tiny):
    (outcome,) = tiny.race("import sys; sys.modules['numba.core.typed_passes'] = None; import fastforest.kernels")
    assert "ImportError: fastforest cannot compile" in outcome.output
    output = tiny.run("call(scale, 21)", before="import sys; sys.modules['numba.core.caching'] = None")
    assert "compiles again in every process" in output
    assert output.endswith("42 compiled")


def internals_used_by(path):
    """What a file imports from Numba's inner modules or takes from them, calls on a context, or reads in private."""
    tree, modules = ast.parse(path.read_text("utf-8")), {"context"}
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module == "numba.core":
            modules.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and re.match(r"numba\.(?!extending)", node.module):
            yield from (alias.name for alias in node.names)
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            is_private_to_numba = path.name == "linking.py" and re.match("_[a-z]", node.attr)
            if is_private_to_numba or getattr(node.value, "id", None) in modules:
                yield node.attr


def test_the_table_lists_every_internal_that_is_used():
    listed = {name for _, name in hooks_in(hooks.ESSENTIAL, hooks.FOR_THE_CACHE, hooks.FOR_ADDRESSES)}
    documented = {"builder", "pyapi"}  # Numba's manual gives these attributes of an unboxing context.
    used = {name for path in (PACKAGE / "jit").glob("*.py") for name in internals_used_by(path)}
    assert {"_final_module", "make_array", "cpu_target"} <= used
    assert used - listed - documented == set()


def test_only_jit_imports_numba_or_llvmlite():
    pattern = re.compile(r"^\s*(from|import) (numba|llvmlite)\b", re.MULTILINE)
    assert {path.parent.name for path in PACKAGE.rglob("*.py") if pattern.search(path.read_text("utf-8"))} == {"jit"}
