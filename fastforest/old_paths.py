"""The migration that opens the pickles of earlier releases, which name classes by the paths that they had then."""

import functools
import pkgutil
import sys
from types import ModuleType
from typing import Any

_REPORTS = "ClassificationReport RegressionReport MultiOutputReport MultiClassificationReport MultiRegressionReport"
_FORESTS = "RandomForestClassifier RandomForestRegressor ExtraTreesClassifier ExtraTreesRegressor"

# Each released path of a class, and where that class is now. Paths start below `fastforest`.
MOVED = {
    "analysis.confusion.ConfusionMatrix": "evaluation.confusion.ConfusionMatrix",
    "analysis.curve.OobCurve": "evaluation.oob_curve.OobCurve",
    "analysis.dependence.PartialDependence": "explain.partial_dependence.dependence.PartialDependence",
    "analysis.importance.Importances": "explain.permutation.importance.Importances",
    **{f"analysis.reports.{name}": f"evaluation.reports.{name}" for name in _REPORTS.split()},
    "analysis.search.SearchResults": "selection.oob_search.SearchResults",
    "analysis.shapley.ShapValues": "explain.shap.values.ShapValues",
    "analysis.shapley._Time": "explain.shap.values._Time",
    "analysis.verdicts.Verdicts": "selection.boruta_report.BorutaReport",
    "compact.Compact": "tree.compact.CompactTree",
    "estimators.base.PredictorCache": "models.base.EnsembleCache",
    "estimators.c45.C45Classifier": "C45Classifier",
    "estimators.cart.DecisionTreeClassifier": "DecisionTreeClassifier",
    "estimators.cart.DecisionTreeRegressor": "DecisionTreeRegressor",
    **{f"estimators.forests.{name}": name for name in _FORESTS.split()},
    "estimators.id3.ID3Classifier": "ID3Classifier",
    "estimators.quantiles.LeafTargets": "tree.leaves.rows.LeafTargets",
    "estimators.sampling.Sampling": "forest.sampling.Sampling",
    "kernels.records.Leaves": "tree.fields.LeafArrays",
    "kernels.records.Tests": "tree.fields.SplitArrays",
    "tree.Tree": "Tree",
}


def _find_moved(module: str, name: str) -> Any:
    path = f"{module}.{name}".removeprefix("fastforest.")
    if path not in MOVED:
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    return pkgutil.resolve_name(f"fastforest.{MOVED[path]}")


def keep_old_paths() -> None:
    """Let pickle find every path in `MOVED`. It imports `fastforest` before any of them, and that calls this."""
    for path in MOVED:
        name = "fastforest"
        for part in path.split(".")[:-1]:
            if (name := f"{name}.{part}") not in sys.modules:
                sys.modules[name] = ModuleType(name)  # The module is gone, so an empty one stands in for it.
        sys.modules[name].__getattr__ = functools.partial(_find_moved, name)  # type: ignore[method-assign]
