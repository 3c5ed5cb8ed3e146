"""scikit-learn's own tests of its trees and forests, run from where they are installed, on our classes.

`python tests/models/test_scikit_learn_suite.py` runs them and prints the counts that docs/scikit-learn.md quotes.
"""

import functools
import importlib.util
import re
import sys
import types
from collections import Counter
from unittest import mock

import numpy as np
import pytest
import sklearn.ensemble
import sklearn.tree

import fastforest

pytestmark = pytest.mark.filterwarnings(
    "ignore::pytest.PytestDeprecationWarning", "ignore:overflow encountered in cast"
)

PRIVATE, STREAM, DIFFERENCE, NOT_OURS = "private internals", "random stream", "difference", "not about our classes"

# Patterns of test names. A test listed as PRIVATE or DIFFERENCE must fail. One listed as STREAM holds for some seeds
# only, so it may pass. One that is NOT_OURS would pass, but would prove nothing, so it is skipped.
LISTED = {
    "test_tree": {
        r"test_almost_constant_feature\[": (DIFFERENCE, "it wants values within 1e-7 treated as equal"),
        r"test_big_input$": (DIFFERENCE, "it wants 1e40 refused because float32 cannot hold it"),
        r"test_random_splitter_missing_values_uses_non_missing_min_max\[single": (
            DIFFERENCE,
            "it wants a finite threshold where we split missing against present",
        ),
        r"test_random_splitter_missing_values_uses_non_missing_min_max\[multiple": (
            STREAM,
            "it wants the random cut to beat that of missing against present",
        ),
        r"test_huge_allocations$": (PRIVATE, "it wants their builder's allocation for max_leaf_nodes=2**63 to fail"),
        r"test_build_pruned_tree_": (PRIVATE, "it hands tree_ to the Cython function _build_pruned_tree_py"),
        r"test_(absolute_errors_precomputation_function|criterion_copy|realloc|splitter_serializable)\b": (
            NOT_OURS,
            "it calls their Cython code only",
        ),
        r"test_check_(n_classes|node_ndarray|value_ndarray)$": (NOT_OURS, "it calls their Cython code only"),
    },
    "test_forest": {
        r"test_distribution$": (DIFFERENCE, "it spells out a tree's nodes in depth-first order"),
        r"test_forest_regressor_oob\[True-X0-y0-0.7-.*RandomForestRegressor": (
            STREAM,
            "it wants a score of 0.7, which both libraries miss for about one seed in four",
        ),
        r"test_validate_y_class_weight\[": (PRIVATE, "it calls _validate_y_class_weight"),
        r"test_class_weights_forest\[": (PRIVATE, "it reads _sample_weight"),
        r"test_oob_not_computed_twice\[": (PRIVATE, "it patches _set_oob_score_and_attributes"),
        r"test_max_samples_geq_one\[": (PRIVATE, "it reads _n_samples_bootstrap"),
        r"test_mse_criterion_object_segfault": (PRIVATE, "it passes a Cython Criterion object"),
        r"test_forest_multioutput_integral_regression_target\[": (
            PRIVATE,
            "it redraws the samples with _generate_unsampled_indices",
        ),
        r"test_random_trees_embedding_raise_error_oob\[": (PRIVATE, "it calls _set_oob_score_and_attributes"),
        r"test_random_trees_embedding_feature_names_out$": (DIFFERENCE, "it numbers the leaves in depth-first order"),
    },
    "test_iforest": {
        r"test_max_samples_consistency$": (PRIVATE, "it reads _max_samples"),
        r"test_iforest_chunks_works": (PRIVATE, "it counts the calls of their get_chunk_n_rows"),
        r"test_iforest_average_path_length$": (NOT_OURS, "it calls their _average_path_length only"),
    },
    "test_monotonic_tree": {},
    "test_split": {},
}


def with_defaults(cls, name, **defaults):
    """We have no classes for single extra trees, which are CART trees with other defaults."""
    return type(name, (cls,), {"__init__": functools.partialmethod(cls.__init__, **defaults), "__module__": __name__})


ExtraTreeClassifier = with_defaults(
    fastforest.DecisionTreeClassifier, "ExtraTreeClassifier", splitter="random", max_features="sqrt"
)
ExtraTreeRegressor = with_defaults(
    fastforest.DecisionTreeRegressor, "ExtraTreeRegressor", splitter="random", max_features=1.0
)
TREES = [fastforest.DecisionTreeClassifier, fastforest.DecisionTreeRegressor, ExtraTreeClassifier, ExtraTreeRegressor]
FORESTS = [
    fastforest.RandomForestClassifier,
    fastforest.RandomForestRegressor,
    fastforest.ExtraTreesClassifier,
    fastforest.ExtraTreesRegressor,
    fastforest.IsolationForest,
    fastforest.RandomTreesEmbedding,
]


def load_tests(package, name):
    """A class that holds the tests of one of their files, imported while our classes stood in place of theirs."""
    trees, forests = ({cls.__name__: cls for cls in classes} for classes in (TREES, FORESTS))
    spec = importlib.util.find_spec(f"sklearn.{package}.tests.{name}")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    with mock.patch.multiple(sklearn.tree, **trees), mock.patch.multiple(sklearn.ensemble, **forests):
        spec.loader.exec_module(module)
    module.tree = types.ModuleType("tree")  # some tests say tree.DecisionTreeClassifier
    vars(module.tree).update(vars(sklearn.tree) | trees)
    tests = {key: staticmethod(test) for key, test in vars(module).items() if key.startswith("test_")}
    return type(name, (), tests)


TestTree = load_tests("tree", "test_tree")
TestForest = load_tests("ensemble", "test_forest")
TestIsolation = load_tests("ensemble", "test_iforest")
TestMonotonic = load_tests("tree", "test_monotonic_tree")
TestSplit = load_tests("tree", "test_split")


def listing(item):
    entries = LISTED[item.cls.__name__].items()
    return next((entry for pattern, entry in entries if re.match(pattern, item.name)), (None, None))


@pytest.fixture
def global_random_seed():
    return 42  # the default of their conftest.py


@pytest.fixture(autouse=True)
def on_our_classes(request):
    kind, reason = listing(request.node)
    if kind == NOT_OURS:
        pytest.skip(f"{kind}: {reason}")
    if kind:
        request.applymarker(pytest.mark.xfail(reason=f"{kind}: {reason}", strict=kind != STREAM))
    np.random.seed(0)  # some of them give no random_state
    with mock.patch.object(sklearn.tree.BaseDecisionTree, "_fit", side_effect=AssertionError("their tree was fitted")):
        yield


class Tally:
    """A pytest plugin that counts outcomes by file."""

    def __init__(self):
        self.counts = {name: Counter() for name in LISTED}

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item):
        report = yield
        if report.when == "call" or not report.passed:
            outcome = listing(item)[0] or "skipped by scikit-learn" if report.skipped else report.outcome
            self.counts[item.cls.__name__][outcome] += 1
        return report


if __name__ == "__main__":
    tally = Tally()
    status = pytest.main(["-q", __file__, *sys.argv[1:]], plugins=[tally])
    for name, counts in tally.counts.items():
        print(f"{name}.py: {counts.total()} tests;", ", ".join(f"{n} {kind}" for kind, n in counts.most_common()))
    sys.exit(status)
