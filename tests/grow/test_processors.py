"""One `random_state` gives the same bits on every processor."""

import ast
import math
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import fastforest as ff
from fastforest.jit.decorators import kernel
from fastforest.tree.elementary import expm1, x_log2_x

PACKAGE = Path(ff.__file__).parent
# With these, neither the kernels nor the C library have a fused multiply-add.
PLAIN_PROCESSOR = {
    "NUMBA_CPU_NAME": "generic",
    "NUMBA_CPU_FEATURES": "",
    "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-FMA,-AVX2",
}
DIGESTS = """
import hashlib
import numpy as np
import fastforest as ff

random = np.random.RandomState(0)
X, y = random.randint(30, size=(3000, 6)).astype(float), random.randint(3, size=3000)
for forest in (
    ff.RandomForestClassifier(20, criterion="entropy", random_state=0).fit(X, y),
    ff.RandomForestClassifier(20, criterion="entropy", ccp_alpha=1e-3, random_state=0).fit(X, y, 1 + X[:, 0] / 7),
):
    arrays = [array for member in forest for array in member.tree_.arrays().values()]
    print(hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest())
"""
# The results of these depend on the processor, in the C library, in NumPy or in SciPy.
UNPORTABLE = {
    "log",
    "log2",
    "log10",
    "log1p",
    "exp",
    "exp2",
    "expm1",
    "pow",
    "power",
    "tanh",
    "einsum",
    "dot",
    "linalg",
}


def test_entropy_grows_the_same_forest_without_fused_multiply_add():
    def digests(settings):
        command = [sys.executable, "-c", DIGESTS]
        return subprocess.run(command, env=os.environ | settings, check=True, stdout=subprocess.PIPE).stdout.split()

    here = digests({})
    assert len(here) == 2
    assert digests(PLAIN_PROCESSOR) == here


def test_trees_are_grown_and_pruned_with_portable_arithmetic_only():
    found = set()
    for path in [*(PACKAGE / "grow").rglob("*.py"), *(PACKAGE / "tree").rglob("*.py")]:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Attribute) and node.attr in UNPORTABLE:
                found.add(ast.unparse(node))
            elif isinstance(node, ast.ImportFrom) and node.module in ("math", "scipy.special"):
                found.update(alias.name for alias in node.names)
    assert found == {"ndtri"}  # C4.5 rounds this one.


def test_logarithm_matches_the_c_library():
    random = np.random.RandomState(0)
    values = np.concatenate([10 ** random.uniform(-305, 290, 5000), 1 + random.uniform(-0.5, 1, 5000) ** 5])
    np.testing.assert_allclose(x_log2_x(values), [x * math.log2(x) for x in values], rtol=1e-15)
    assert x_log2_x(np.array([0, 2.0**-1070, 0.5, 1, 1024])).tolist() == [0, -1070 * 2.0**-1070, -0.5, 0, 10240]


@kernel
def compiled(x):
    return expm1(x)


def test_exponential_matches_the_c_library():
    for x in [*np.linspace(-50, 40, 2001).tolist(), 1e-300, -1e-9, -math.inf]:
        assert compiled(x) == pytest.approx(math.expm1(x), rel=1e-15, abs=0)
    assert compiled(math.inf) == compiled(40.0)
    assert math.isnan(compiled(math.nan))
