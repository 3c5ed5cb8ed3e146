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
from fastforest.models.registry import stored_parts


def write_model_file(model: Any, file: BinaryIO) -> None:
    writer = Writer(file)
    writer.finish({"release": fastforest.__version__} | _write_sections(model, writer, has_columns=True))


def _write_sections(model: Any, writer: Writer, *, has_columns: bool) -> dict[str, Any]:
    sections: dict[str, Any] = {"model": write_model(model, writer, has_columns=has_columns)}
    if stored_parts(model) == "forests_":
        if hasattr(model, "error_forest_"):
            sections["error_forest"] = _write_sections(model.error_forest_, writer, has_columns=False)
        return sections | {"forests": [_write_sections(each, writer, has_columns=False) for each in model.forests_]}
    ensemble = ensemble_of(model)
    if stored_parts(model) == "estimators_":
        sections["members"] = write_members(model, writer)
        for name, write in (("sampling", write_sampling), ("targets", write_targets)):
            if (section := write(ensemble.origins, writer)) is not None:
                sections[name] = section
    return sections | {"trees": write_trees(ensemble, writer)}


def read_model_file(file: BinaryIO) -> Any:
    """Sections that this release does not know are passed over."""
    reader = Reader(file)
    model, fitted = read_model(reader.index["model"], reader)
    read = {"tree_": _read_tree, "estimators_": _read_forest, "forests_": _read_forests}[stored_parts(model)]
    return read(model, fitted, reader.index, reader)


def _read_tree(model: Any, fitted: dict[str, Any], sections: dict[str, Any], reader: Reader) -> Any:
    trees = read_trees(sections["trees"], TreeBuilder.of(model, fitted), reader)
    require(len(trees) == 1, f"it has {len(trees)} trees for a model of one")
    return model._become_fitted(fitted | {"tree_": trees[0]})


def _read_forests(model: Any, fitted: dict[str, Any], sections: dict[str, Any], reader: Reader) -> Any:
    """Any model that holds a list of forests on its own columns. What it does with them is in its attributes."""

    def read_part(own_sections: dict[str, Any]) -> Any:
        forest, own_fitted = read_model(own_sections["model"], reader, fitted["schema_"])
        require(stored_parts(forest) == "estimators_", "its forests_ can hold forests only")
        # A copy of the names in each of an imputer's forests would grow with the square of the columns.
        names = {name: fitted[name] for name in fitted.keys() & {"feature_names_in_"}}
        return _read_forest(forest, own_fitted | names, own_sections, reader)

    forests = list(map(read_part, sections["forests"]))
    if "error_forest" in sections:
        fitted = fitted | {"error_forest_": read_part(sections["error_forest"])}
    model._become_fitted(fitted | {"forests_": forests})._check_parts()
    return model


def _read_forest(model: Any, fitted: dict[str, Any], sections: dict[str, Any], reader: Reader) -> Any:
    trees = read_trees(sections["trees"], TreeBuilder.of(model, fitted), reader)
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
    model._become_fitted(fitted | {"estimators_": members})
    model.estimator_ = model.estimator  # An isolation forest's depends on its fitted attributes.
    model._check_parts()
    return model
