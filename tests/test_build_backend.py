"""What the build backend does around the kernels. `.ci/run` builds and installs real wheels."""

import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PROJECT = """
[project]
name = "tiny"
version = "1"
dependencies = ["numba"]

[tool.setuptools]
packages = ["fastforest"]
"""
IMPORT = f"import sys; sys.path.append({str(ROOT / 'tools')!r}); from build_backend import *"


@pytest.fixture
def backend(tmp_path):
    """Calls the backend in a project whose kernels cannot be built."""
    (tmp_path / "fastforest").mkdir()
    (tmp_path / "fastforest" / "__init__.py").touch()
    (tmp_path / "pyproject.toml").write_text(PROJECT)

    def call(expression):
        script = f"{IMPORT}; print({expression})"
        return subprocess.run([sys.executable, "-B", "-c", script], cwd=tmp_path, capture_output=True, text=True)

    return call


def test_an_install_succeeds_without_kernels_if_they_cannot_be_built(backend, tmp_path):
    done = backend("build_wheel('.')")
    assert done.stdout.splitlines()[-1] == "tiny-1-py3-none-any.whl"
    assert "they will compile on first use" in done.stderr
    assert "fastforest/__init__.py" in zipfile.ZipFile(tmp_path / "tiny-1-py3-none-any.whl").namelist()


def test_a_wheel_for_others_is_not_built_without_its_kernels(backend, tmp_path):
    assert "CalledProcessError" in backend("build_wheel('.', {'kernels': 'all'})").stderr
    assert not list(tmp_path.glob("*.whl"))


def test_an_editable_install_needs_no_compiler(backend):
    done = backend("['numba' in hook() for hook in (get_requires_for_build_wheel, get_requires_for_build_editable)]")
    assert done.stdout.splitlines()[-1] == "[True, False]"
