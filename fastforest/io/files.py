"""`save` and `load`: models in files that hold no code."""

import io
import os
from pathlib import Path
from typing import Any, BinaryIO

from fastforest.io.model_file.sections import read_model_file, write_model_file
from fastforest.io.node_table.reader import read_node_table
from fastforest.io.node_table.writer import write_node_table
from fastforest.io.storage.atomic import replacing
from fastforest.io.storage.description import savable_copy
from fastforest.io.storage.errors import UnreadableFile, errors_naming_file


def save(model: Any, path: str | os.PathLike[str] | BinaryIO) -> None:
    """Write a fitted tree or forest to one file. If this fails or is killed, a file already there stays whole.

    Parameters
    ----------
    model : a fitted tree or forest
        A parameter that a file cannot hold, such as a callable `oob_score`, is replaced with a warning. Class labels
        that it cannot hold raise a TypeError. For a subclass or a pipeline, use pickle.
    path : str, path or open binary file
        A name that ends in ".csv" gets a single tree as a readable table, with one row for each node. An open file,
        such as a BytesIO, is written from its position and stays open. It need not be able to seek, and it is not
        protected against a write that fails halfway.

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
    if isinstance(path, str | os.PathLike):
        with replacing(Path(path)) as file:
            write(model, file)
    else:
        _check_open_file(path, "write")
        write(model, content := io.BytesIO())  # The writer goes back to the first bytes, which a stream cannot do.
        _write_all(content.getvalue(), path)


def load(path: str | os.PathLike[str] | BinaryIO) -> Any:
    """Read a model that `save` wrote. No code in the file is run.

    Parameters
    ----------
    path : str, path or open binary file
        A file that is cut short, damaged, or in a newer format raises a ValueError that says which. An open file is
        read from its position to its end, and stays open.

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
    if isinstance(path, str | os.PathLike):
        with Path(path).open("rb") as file, errors_naming_file(_name_of(path)):
            return read(file)
    _check_open_file(path, "read")
    content = path.read()  # The reader checks the size first, which a stream does not know.
    with errors_naming_file(_name_of(path)):
        if not content:
            raise UnreadableFile("is empty from its position on. After a save to the same file, call seek(0)")
        return read(io.BytesIO(content))


def _name_of(path: Any) -> str:
    if isinstance(path, str | os.PathLike):
        return os.fspath(path)
    name = getattr(path, "name", None)
    return name if isinstance(name, str) and name else "The open file"


def _is_table(path: Any) -> bool:
    return Path(_name_of(path)).name.lower().endswith(".csv")


def _check_open_file(file: Any, method: str) -> None:
    if isinstance(file, io.TextIOBase):
        raise TypeError(f"{_name_of(file)} is open for text, but a model is bytes. Open it with mode '{method[0]}b'.")
    if not hasattr(file, method):
        hint = " Wrap bytes in io.BytesIO." if isinstance(file, bytes) else ""
        raise TypeError(f"path must be a path or an open binary file, not {type(file).__name__}.{hint}")


def _write_all(content: bytes, file: BinaryIO) -> None:
    """An unbuffered file may take only a part of what it is given, so it gets a buffer for the time of the write."""
    if isinstance(file, io.RawIOBase):
        buffered = io.BufferedWriter(file)
        try:
            buffered.write(content)
        finally:
            buffered.detach()
    else:
        file.write(content)
