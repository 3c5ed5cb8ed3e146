"""The fits of boosted forests and of calibration give the same bits on every processor."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import nnls
from scipy.special import logsumexp, softmax

from fastforest.forest.portable_math import inner_products, least_non_negative, log, softmax_by_column

# These take BLAS, NumPy and the C library down to the instructions of an old x86 processor. Others ignore them.
OLD_PROCESSOR = {
    "OPENBLAS_CORETYPE": "Nehalem",
    "NPY_DISABLE_CPU_FEATURES": " ".join(np.show_config("dicts")["SIMD Extensions"].get("found", [])),
    "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-FMA,-AVX2",
}
DIGESTS = """
import hashlib
import numpy as np
import fastforest as ff

X = np.random.RandomState(2).randint(1000, size=(1000, 5)) / 1000
y = 4 * X[:, 0] * X[:, 1] + 5 * X[:, 2] * X[:, 3] * X[:, 4]
fitted = [ff.RandomForestClassifier(30, calibrate=True, random_state=0).fit(X, y > 1.5).calibration_.values()]
for kind, targets in (ff.BoostedForestRegressor, y), (ff.BoostedForestClassifier, np.digitize(y, [1, 2])):
    model = kind(15, random_state=0).fit(X, targets)
    assert model.n_stages_ > 1
    fitted.append([model.weights_, model.biases_, *(tree.tree_.value for forest in model.forests_ for tree in forest)])
for arrays in fitted:
    print(hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest())
"""


def test_an_old_processor_fits_the_same_models():
    def digests(settings):
        command = [sys.executable, "-c", DIGESTS]
        return subprocess.run(command, env=os.environ | settings, check=True, stdout=subprocess.PIPE).stdout.split()

    here = digests({})
    assert len(here) == 3
    assert digests(OLD_PROCESSOR) == here


def test_the_functions_match_numpy_and_scipy():
    rng = np.random.default_rng(0)
    values, scores = 10 ** rng.uniform(-9, 9, (3, 50)).T, rng.normal(0, 20, (4, 101))
    assert_allclose(log(values), np.log(values), rtol=1e-14)
    assert np.isnan(log(np.array([np.nan]))).all()
    probabilities, log_totals = softmax_by_column(scores)
    assert_allclose(probabilities, softmax(scores, axis=0), rtol=0, atol=1e-15)
    assert_allclose(log_totals, logsumexp(scores, axis=0), rtol=1e-13)
    for n in (1, 4, 7, 101):
        assert_allclose(inner_products(scores[:, :n], scores[0, :n]), scores[:, :n] @ scores[0, :n], rtol=1e-12)


@pytest.mark.parametrize("spread", [1, 1e-3, 0])
def test_least_non_negative_is_as_good_as_scipys(spread):
    rng = np.random.default_rng(0)
    for n in [*range(1, 13)] * 10:
        columns = rng.normal(size=(30, 1)) + spread * rng.normal(size=(30, n))
        matrix, targets = np.vstack([columns, 1e-5 * np.eye(n)]), np.r_[rng.normal(size=30), np.zeros(n)]
        found = least_non_negative(matrix.T @ matrix, matrix.T @ targets)
        assert found.min() >= 0
        assert np.linalg.norm(matrix @ found - targets) == pytest.approx(nnls(matrix, targets)[1], rel=1e-9)
