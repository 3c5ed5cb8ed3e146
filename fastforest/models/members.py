"""What the members of one forest must agree on: the columns, the levels and the classes."""

from typing import Any

import numpy as np

from fastforest.data.schema import Schema
from fastforest.data.targets import Targets, match_classes
from fastforest.models.base import class_lists
from fastforest.predict.ensemble import Ensemble


def check_members(owner: str, forest: dict[str, Any], members: list[dict[str, Any]]) -> None:
    """A member from elsewhere may have as many levels and classes as the forest, and yet mean others by them."""
    schema, namings = forest["schema_"], [class_lists(forest), *forest.get("_former_classes", ())]
    for member in {(id(each.get("schema_")), id(each.get("classes_"))): each for each in members}.values():
        if not isinstance(own := member.get("schema_"), Schema):
            raise TypeError(f"estimators_ of this {owner} can hold fastforest's trees only, and they must be fitted.")
        labels = class_lists(member) or ()
        has_classes = any(all(map(np.array_equal, labels, naming or ())) for naming in namings)
        has_names = own.names is None or schema.names is None or np.array_equal(own.names, schema.names)
        if not (has_classes and has_names and own.categories == schema.categories):
            raise ValueError(f"This {owner} holds a tree that was fitted on other columns, levels or classes.")


def with_known_classes(targets: Targets, earlier: Ensemble) -> Targets:
    """The same targets, with the class codes that the earlier trees use."""
    if targets.values.shape[1] != earlier.n_outputs:
        raise ValueError(f"With warm_start, y needs {earlier.n_outputs} outputs, like the earlier trees.")
    known = earlier.classes
    if known is None or targets.classes is None:
        return targets
    codes = [match_classes(labels, old, len(labels)) for labels, old in zip(targets.classes, known, strict=True)]
    if min(map(np.min, codes)) < 0:
        raise ValueError("With warm_start, y cannot have classes that the earlier trees have never seen.")
    return Targets(np.column_stack([new[targets.values[:, output]] for output, new in enumerate(codes)]), known)
