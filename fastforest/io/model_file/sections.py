"""A whole model in the binary format, section by section."""

from typing import Any, BinaryIO

import fastforest
from fastforest.forest.origins import Origin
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
from fastforest.io.storage.description import TreeBuilder, read_model, write_model
from fastforest.io.storage.errors import require
from fastforest.models.base import ensemble_of
from fastforest.models.boosted import BoostedForest, blend_of
from fastforest.models.forest_base import Forest
from fastforest.predict.calibration import has_shape


def write_model_file(model: Any, file: BinaryIO) -> None:
    writer = Writer(file)
    index: dict[str, Any] = {"release": fastforest.__version__, "model": write_model(model, writer)}
    if isinstance(model, BoostedForest):
        index["forests"] = [
            {"model": write_model(forest, writer, has_columns=False)} | _write_trees(forest, writer)
            for forest in model.forests_
        ]
    else:
        index |= _write_trees(model, writer)
    writer.finish(index)


def _write_trees(model: Any, writer: Writer) -> dict[str, Any]:
    """The sections of one tree or forest, other than `model`."""
    ensemble, sections = ensemble_of(model), dict[str, Any]()
    if isinstance(model, Forest):
        sections["members"] = write_members(model, writer)
        for name, write in (("sampling", write_sampling), ("targets", write_targets)):
            if (section := write(ensemble.origins, writer)) is not None:
                sections[name] = section
    return sections | {"trees": write_trees(ensemble, writer)}


def read_model_file(file: BinaryIO) -> Any:
    """Sections that this release does not know are passed over."""
    reader = Reader(file)
    model, fitted = read_model(reader.index["model"], reader)
    if not isinstance(model, BoostedForest):
        return _read_trees(model, fitted, reader.index, reader)
    forests = []
    for sections in reader.index["forests"]:
        forest, own = read_model(sections["model"], reader, fitted["schema_"])
        require(isinstance(forest, Forest), "a boosted forest can hold forests only")
        forests.append(_read_trees(forest, own, sections, reader))
    require(has_shape(fitted["influences_"], len(forests)), "each forest needs its influence")
    blend_of(model._become_fitted(fitted | {"forests_": forests}))  # This checks the weights.
    return model


def _read_trees(model: Any, fitted: dict[str, Any], sections: dict[str, Any], reader: Reader) -> Any:
    """Make one tree or forest fitted, with these attributes and its trees."""
    trees = read_trees(sections["trees"], TreeBuilder.of(model, fitted), reader)
    if not isinstance(model, Forest):
        require(len(trees) == 1, f"it has {len(trees)} trees for a model of one")
        return model._become_fitted(fitted | {"tree_": trees[0]})
    require(trees, "it has no trees")
    members = read_members(sections["members"], model, fitted, trees, reader)
    unknown: list[Any] = [None] * len(trees)
    samplings, seeds = (
        read_sampling(sections["sampling"], len(trees), reader) if "sampling" in sections else (unknown, unknown)
    )
    kept = read_targets(sections["targets"], trees, reader) if "targets" in sections else unknown
    for member, sampling, seed, targets in zip(members, samplings, seeds, kept, strict=True):
        if sampling or targets:
            member._origin = Origin(
                tree=member.tree_, sampling=sampling, seed=seed if sampling else None, targets=targets
            )
    model._become_fitted(fitted | {"estimators_": members, "estimator_": model.estimator})
    if "calibration_" in fitted:
        ensemble_of(model)  # This checks it.
    return model
