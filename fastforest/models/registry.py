"""Every model of the package. Model files, `fastforest.compile` and the shared tests follow this list."""

from typing import Any

from fastforest.models.base import Model
from fastforest.models.boosted import BoostedForestClassifier, BoostedForestRegressor
from fastforest.models.c45 import C45Classifier
from fastforest.models.cart import DecisionTreeClassifier, DecisionTreeRegressor
from fastforest.models.causal import CausalForest
from fastforest.models.embedding import RandomTreesEmbedding
from fastforest.models.forests import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from fastforest.models.id3 import ID3Classifier
from fastforest.models.imputer import ForestImputer
from fastforest.models.isolation import IsolationForest
from fastforest.models.survival import RandomSurvivalForest

# A file names its model by the key, so a key must never change.
MODELS: dict[str, type[Model]] = {
    "DecisionTreeClassifier": DecisionTreeClassifier,
    "DecisionTreeRegressor": DecisionTreeRegressor,
    "ID3Classifier": ID3Classifier,
    "C45Classifier": C45Classifier,
    "RandomForestClassifier": RandomForestClassifier,
    "RandomForestRegressor": RandomForestRegressor,
    "ExtraTreesClassifier": ExtraTreesClassifier,
    "ExtraTreesRegressor": ExtraTreesRegressor,
    "BoostedForestClassifier": BoostedForestClassifier,
    "BoostedForestRegressor": BoostedForestRegressor,
    "IsolationForest": IsolationForest,
    "RandomTreesEmbedding": RandomTreesEmbedding,
    "RandomSurvivalForest": RandomSurvivalForest,
    "ForestImputer": ForestImputer,
    "CausalForest": CausalForest,
}


def stored_parts(model: Any) -> str:
    """The attribute that holds the trees of a model or of its class: "tree_", "estimators_" or "forests_".

    A file stores those trees, the parameters, and every other attribute whose name ends in an underscore.
    """
    return model._parts
