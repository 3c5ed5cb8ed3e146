"""`help()` is enough for every public name: it lists the parameters, with an example."""

import doctest
import inspect
import re

import pytest
from matplotlib import pyplot

import fastforest as ff
from fastforest.evaluation.effect_summary import EffectSummary
from fastforest.evaluation.oob_curve import OobCurve
from fastforest.explain.partial_dependence.dependence import PartialDependence
from fastforest.explain.permutation.importance import Importances
from fastforest.explain.shap.interactions import ShapInteractionValues
from fastforest.explain.shap.values import ShapValues
from fastforest.selection.boruta_report import BorutaReport
from fastforest.selection.oob_search import SearchResults
from fastforest.uncertainty.average_effect import AverageEffect
from fastforest.uncertainty.survival_curves import StepFunction

PUBLIC = [getattr(ff, name) for name in ff.__all__ if not name.endswith("Warning")]
CLASSES = [
    *filter(inspect.isclass, PUBLIC),
    OobCurve,
    Importances,
    PartialDependence,
    SearchResults,
    ShapInteractionValues,
    ShapValues,
    BorutaReport,
    StepFunction,
    AverageEffect,
    EffectSummary,
]
FUNCTIONS = [*filter(inspect.isfunction, PUBLIC), ff.dask.fit, ff.dask.predict, ff.dask.predict_proba]
METHODS = {
    method
    for kind in CLASSES
    if kind is not ff.Schema  # Its methods are one-line accessors, which the class's own example shows.
    for name, method in inspect.getmembers(kind, inspect.isfunction)
    if not name.startswith("_") and method.__module__.startswith("fastforest")
}


def name_of(thing):
    return f"{thing.__module__}.{thing.__qualname__}"


@pytest.mark.parametrize("thing", sorted([*CLASSES, *FUNCTIONS, *METHODS], key=name_of), ids=name_of)
def test_a_docstring_names_every_parameter_and_its_example_runs(thing):
    text = inspect.getdoc(thing)
    entries = set(re.findall(r"\w+", " ".join(re.findall(r"(?m)^[*\w, ]+(?= :|$)", text))))
    # A tree's `check_input` does nothing, and methods that trees and forests share leave it out.
    assert {name for name in inspect.signature(thing).parameters if name[0] != "_"} - {"self", "check_input"} <= entries
    if thing in (ShapValues.to_shap, ShapInteractionValues.to_shap):
        pytest.importorskip("shap")
    example = doctest.DocTestParser().get_doctest(text, {thing.__name__: thing}, name_of(thing), None, 0)
    results = doctest.DocTestRunner().run(example)
    pyplot.close("all")
    assert results.attempted and not results.failed
