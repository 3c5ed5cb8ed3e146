"""`save` and `load`: models in files that hold no code."""

import os
from pathlib import Path
from typing import Any

from fastforest.io.model_file.sections import read_model_file, write_model_file
from fastforest.io.node_table.reader import read_node_table
from fastforest.io.node_table.writer import write_node_table
from fastforest.io.storage.atomic import replacing
from fastforest.io.storage.description import savable_copy
from fastforest.io.storage.faults import naming_faults


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted tree or forest to one file. If this fails or is killed, a file already there stays whole.

    Parameters
    ----------
    model : a fitted tree or forest
        A parameter that a file cannot hold, such as a callable `oob_score`, is replaced with a warning. Class labels
        that it cannot hold raise a TypeError. For a subclass or a pipeline, use pickle.
    path : str or path
        A name that ends in ".csv" gets a single tree as a readable table, with one row for each node.

    Examples
    --------
    >>> import os, tempfile
    >>> from fastforest import DecisionTreeRegressor, save
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(DecisionTreeRegressor().fit([[0], [1]], [10, 20]), f"{folder}/tree.ff")
    ...     os.listdir(folder)
    ['tree.ff']
    """
    model = savable_copy(model)
    write = write_node_table if _is_table(path) else write_model_file
    with replacing(Path(path)) as file:
        write(model, file)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote. No code in the file is run.

    Parameters
    ----------
    path : str or path
        A file that is cut short, damaged, or in a newer format raises a ValueError that says which.

    Returns
    -------
    estimator
        Its predictions are those of the saved model, bit for bit.

    Examples
    --------
    >>> import tempfile
    >>> from fastforest import DecisionTreeRegressor, load, save
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(DecisionTreeRegressor().fit([[0], [1]], [10, 20]), f"{folder}/tree.csv")
    ...     load(f"{folder}/tree.csv").predict([[1]])
    array([20.])
    """
    read = read_node_table if _is_table(path) else read_model_file
    with Path(path).open("rb") as file, naming_faults(os.fspath(path)):
        return read(file)


def _is_table(path: str | os.PathLike[str]) -> bool:
    return Path(path).name.lower().endswith(".csv")
