"""A whole model in the binary format, section by section."""

from typing import Any, BinaryIO

import fastforest
from fastforest.estimators.bagging import Forest
from fastforest.estimators.base import ensemble_of
from fastforest.estimators.origins import Origin
from fastforest.io.model_file.container import Reader, Writer
from fastforest.io.model_file.members import (
    read_members,
    read_sampling,
    read_targets,
    write_members,
    write_sampling,
    write_targets,
)
from fastforest.io.model_file.trees import read_trees, write_trees
from fastforest.io.storage.description import Traits, read_model, write_model
from fastforest.io.storage.faults import require


def write_model_file(model: Any, file: BinaryIO) -> None:
    writer, ensemble = Writer(file), ensemble_of(model)
    index: dict[str, Any] = {"release": fastforest.__version__, "model": write_model(model, writer)}
    if isinstance(model, Forest):
        index["members"] = write_members(model, writer)
        for name, write in (("sampling", write_sampling), ("targets", write_targets)):
            if (section := write(ensemble.origins, writer)) is not None:
                index[name] = section
    index["trees"] = write_trees(ensemble, writer)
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
    unknown: list[Any] = [None] * len(trees)
    samplings, seeds = (
        read_sampling(index["sampling"], len(trees), reader) if "sampling" in index else (unknown, unknown)
    )
    kept = read_targets(index["targets"], trees, reader) if "targets" in index else unknown
    for member, sampling, seed, targets in zip(members, samplings, seeds, kept, strict=True):
        if sampling or targets:
            member._origin = Origin(
                tree=member.tree_, sampling=sampling, seed=seed if sampling else None, targets=targets
            )
    model._become_fitted(fitted | {"estimators_": members, "estimator_": model.estimator})
    if "calibration_" in fitted:
        ensemble_of(model)  # This checks it.
    return model
