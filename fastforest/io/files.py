"""`save` and `load`: models in files that hold no code."""

import os
from pathlib import Path
from typing import Any

from fastforest.io.storage.atomic import replacing
from fastforest.io.storage.description import check_savable
from fastforest.io.storage.faults import naming_faults
from fastforest.io.storage.model_file import read_model_file, write_model_file
from fastforest.io.storage.table_reader import read_node_table
from fastforest.io.storage.table_writer import write_node_table


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted tree or forest to one file. If this fails or is killed, a file already there stays whole.

    A path that ends in ".csv" gets a single tree as a readable table, one row a node.

    A parameter that a file cannot hold, such as a callable `oob_score`, is replaced with a warning. Class labels that
    it cannot hold raise a TypeError. docs/files.md lists the types.
    """
    check_savable(model)
    write = write_node_table if _is_table(path) else write_model_file
    with replacing(Path(path)) as file:
        write(model, file)


def load(path: str | os.PathLike[str]) -> Any:
    """The model that `save` wrote, whose predictions are the same bit for bit.

    A file that is cut short, damaged, or in a newer format raises a ValueError that says which.
    """
    read = read_node_table if _is_table(path) else read_model_file
    with Path(path).open("rb") as file, naming_faults(os.fspath(path)):
        return read(file)


def _is_table(path: str | os.PathLike[str]) -> bool:
    return Path(path).name.lower().endswith(".csv")
