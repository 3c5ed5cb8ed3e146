"""A whole model in the binary format, section by section."""

from typing import Any, BinaryIO

import fastforest
from fastforest.estimators.forest import Forest
from fastforest.io.storage.container import Reader, Writer
from fastforest.io.storage.description import read_model, write_model
from fastforest.io.storage.faults import require
from fastforest.io.storage.members import (
    read_members,
    read_sampling,
    read_targets,
    write_members,
    write_sampling,
    write_targets,
)
from fastforest.io.storage.trees import Traits, read_trees, write_trees

_OPTIONAL = {"sampling": (write_sampling, read_sampling), "targets": (write_targets, read_targets)}


def write_model_file(model: Any, file: BinaryIO) -> None:
    writer = Writer(file)
    index: dict[str, Any] = {"release": fastforest.__version__, "model": write_model(model, writer)}
    if isinstance(model, Forest):
        model._predictor()  # which refuses members that read columns or classes in another way than the forest
        index["members"] = write_members(model, writer)
        for name, (write, _) in _OPTIONAL.items():
            if (section := write(model.estimators_, writer)) is not None:
                index[name] = section
    index["trees"] = write_trees(model._trees(), Traits.of(model, vars(model)), writer)
    writer.finish(index)


def read_model_file(file: BinaryIO) -> Any:
    """Sections that this release does not know are passed over."""
    reader = Reader(file)
    index = reader.index
    model, fitted = read_model(index["model"], reader)
    trees = read_trees(index["trees"], Traits.of(model, fitted), reader)
    if not isinstance(model, Forest):
        require(len(trees) == 1, f"it has {len(trees)} trees for a model of one")
        return model._become_fitted(fitted | {"tree_": trees[0]})
    require(trees, "it has no trees")
    members = read_members(index["members"], model, fitted, trees, reader)
    for name, (_, read) in _OPTIONAL.items():
        if name in index:
            read(index[name], members, reader)
    return model._become_fitted(fitted | {"estimators_": members, "estimator_": model.estimator})
