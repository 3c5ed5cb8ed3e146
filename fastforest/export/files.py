"""`save` and `load`: models in files that hold no code."""

import os
from pathlib import Path
from typing import Any

from fastforest.export.storage.atomic import replacing
from fastforest.export.storage.description import check_savable
from fastforest.export.storage.faults import naming_faults
from fastforest.export.storage.model_file import read_model_file, write_model_file


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted tree or forest to one file. If this fails or is killed, a file already there stays whole.

    A path that ends in ".csv" gets a single tree as a readable table, one row a node.

    A parameter that a file cannot hold, such as a callable `oob_score`, is replaced with a warning. Class labels that
    it cannot hold raise a TypeError. docs/files.md lists the types.
    """
    check_savable(model)
    with replacing(Path(path)) as file:
        write_model_file(model, file)


def load(path: str | os.PathLike[str]) -> Any:
    """The model that `save` wrote, whose predictions are the same bit for bit.

    A file that is cut short, damaged, or in a newer format raises a ValueError that says which.
    """
    with Path(path).open("rb") as file, naming_faults(os.fspath(path)):
        return read_model_file(file)
