"""Lazy predictions, a partition at a time."""

import operator
from typing import Any

import numpy as np

from fastforest.dask.partitions import Blocks, add_constant, add_task, feature_blocks, new_name, refer_to
from fastforest.models.base import Model, snapshot, task_of


def predict(forest: Any, X: Any) -> Any:
    """`forest.predict(X)` as a lazy Dask array.

    Parameters
    ----------
    forest : a fitted tree or forest
        A later fit or edit of it does not change the result.
    X : Dask array or DataFrame

    Returns
    -------
    Dask array
        It has a chunk for each partition of X.

    Examples
    --------
    >>> import dask.array as da
    >>> import fastforest
    >>> forest = fastforest.ExtraTreesClassifier(5).fit([[0], [1]], [10, 20])
    >>> fastforest.dask.predict(forest, da.arange(2.0, chunks=1)[:, None]).compute()
    array([10, 20])
    """
    return _map_method(forest, "predict", X)


def predict_proba(forest: Any, X: Any) -> Any:
    """`forest.predict_proba(X)` as a lazy Dask array.

    Parameters
    ----------
    forest : a fitted classifier
        A later fit or edit of it does not change the result.
    X : Dask array or DataFrame

    Returns
    -------
    Dask array, or with several outputs a list of them
        It has a chunk for each partition of X.

    Examples
    --------
    >>> import dask.array as da
    >>> import fastforest
    >>> forest = fastforest.ExtraTreesClassifier(5).fit([[0], [1]], [10, 20])
    >>> fastforest.dask.predict_proba(forest, da.arange(2.0, chunks=1)[:, None]).compute()
    array([[1., 0.],
           [0., 1.]])
    """
    if isinstance(forest, Model) and not task_of(forest).has_classes:
        raise TypeError(f"predict_proba needs a classifier, not a {type(forest).__name__}.")
    return _map_method(forest, "predict_proba", X)


def _map_method(forest: Any, method: str, X: Any) -> Any:
    if not isinstance(forest, Model):
        raise TypeError(
            f"The model must be one of fastforest's, not a {type(forest).__module__}.{type(forest).__name__}."
        )
    if not hasattr(forest, method):
        raise TypeError(f"fastforest.dask.{method} cannot take this {type(forest).__name__}, which has no {method}.")
    model, blocks = snapshot(forest), feature_blocks(X)  # A later fit must not change a lazy result.
    model.n_jobs = 1  # Dask has its own threads.
    # One row of missing values shows wrong columns now, and gives the result's dtype and width.
    example = getattr(model, method)(_blank_row(X))
    empty = [output[:0] for output in example] if isinstance(example, list) else example[:0]

    graph, name = blocks.graph, new_name(method)
    shared = add_constant(graph, "model", model)
    results = [
        add_task(graph, (name, n), _call, shared, method, refer_to(key), empty) for n, key in enumerate(blocks.keys)
    ]
    if isinstance(empty, list):
        return [_as_array(blocks, results, operator.itemgetter(output), meta) for output, meta in enumerate(empty)]
    return _as_array(blocks, results, np.asarray, empty)


def _blank_row(X: Any) -> Any:
    row = np.full((1, len(X.columns) if hasattr(X, "columns") else X.shape[1]), np.nan)
    return type(X._meta)(row, columns=X.columns) if hasattr(X, "columns") else row


def _call(model: Any, method: str, block: Any, empty: Any) -> Any:
    return getattr(model, method)(block) if block.shape[0] else empty


def _as_array(blocks: Blocks, results: list[Any], select: Any, meta: np.ndarray) -> Any:
    from dask.array import Array

    graph, name = dict(blocks.graph), new_name("prediction")
    for number, result in enumerate(results):
        add_task(graph, (name, number, *[0] * (meta.ndim - 1)), select, result)
    return Array(graph, name, (blocks.lengths, *((width,) for width in meta.shape[1:])), meta=meta)
