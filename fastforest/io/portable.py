"""What the exports to ONNX and SQL both need to know of a model: its leaves' values, its labels and its levels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from fastforest.data.frames.cells import MIXED, NUMBER, TEXT
from fastforest.data.labels import as_scalars
from fastforest.data.schema import Schema
from fastforest.tree.compact import leaf_probabilities
from fastforest.tree.tree import Tree


def end_values(tree: Tree, output: int) -> sparse.csr_array:
    """One output's values, with a row for each node. The rows of nodes where no path can end are empty."""
    if tree.leaf_model.is_sparse:  # A dense table of nodes by classes could be far larger than this tree.
        compact = tree.to_compact()
        leaves, is_leaf = compact.leaves, compact.child < 0
        probabilities = leaf_probabilities(leaves)
        shape = tree.n_leaves + 1, tree.max_n_classes  # The last row is an empty one, for the splits.
        table = sparse.csr_array((probabilities, leaves.column, np.append(leaves.start, len(probabilities))), shape)
        return table[np.where(is_leaf, ~compact.child, tree.n_leaves)].sorted_indices()
    arrays = tree.arrays()
    can_end = (arrays["left"] < 0) | (tree.missing == "stop")
    return sparse.csr_array(arrays["value"][:, output, : tree.n_classes[output]] * can_end[:, None])


def has_pure_leaves(tree: Tree) -> bool:
    """Whether each leaf holds one class of each output, so that the tree's probabilities are its votes."""
    return all((end_values(tree, output).data == 1).all() for output in range(tree.n_outputs))


def likeliest_classes(probabilities: sparse.csr_array) -> np.ndarray:
    """The column of each row's highest probability; of equals the first, and 0 for an empty row."""
    entries = probabilities.tocoo()
    order = np.lexsort((entries.col, -entries.data, entries.row))
    is_filled, likeliest = np.diff(probabilities.indptr) > 0, np.zeros(probabilities.shape[0], np.int64)
    likeliest[is_filled] = entries.col[order[probabilities.indptr[:-1][is_filled]]]
    return likeliest


def plain_labels(classes: np.ndarray, target: str) -> list:
    """The labels as Python's own booleans, integers, floats or strings, all of one type."""
    labels = as_scalars(classes)
    for plain_type in (bool, int, float, str):
        if all(type(label.item() if isinstance(label, np.str_) else label) is plain_type for label in labels):
            if plain_type is int and not -(2**63) <= min(labels) <= max(labels) < 2**63:
                break
            return [check_text(str(label), "The class", target) for label in labels] if plain_type is str else labels
    types = " and ".join(sorted({type(label).__name__ for label in labels}))
    raise ValueError(
        f"An export to {target} needs class labels that are all text, all booleans or all 64-bit numbers, but these "
        f"are of type {types}. Fit on y.astype(str)."
    )


def is_text(schema: Schema, column: int) -> bool:
    return schema.kinds[column] in (TEXT, MIXED)


def present_levels(schema: Schema, column: int) -> tuple:
    """The levels of a column in the order of their codes, without the last one if that stands for a missing value."""
    return schema.categories.get(column, ())[: schema.missing_code(column)]


def level_texts(schema: Schema, column: int, target: str) -> list[str]:
    """The levels of a column as text, in the order of their codes."""
    subject = f"In column {schema.name(column)!r}, the level"
    levels: dict[str, Any] = {}
    for level in present_levels(schema, column):
        if (earlier := levels.setdefault(check_text(str(level), subject, target), level)) is not level:
            raise ValueError(
                f"{subject}s {earlier!r} and {level!r} are the same as text, so {target} cannot tell them apart. "
                "Give the column one type, and fit again."
            )
    return list(levels)


def is_compared_as_text(schema: Schema, column: int) -> bool:
    """Integer levels that float64 cannot hold, such as long codes, are compared as text too."""
    if schema.kinds[column] == NUMBER:
        return any(float(level) != level for level in present_levels(schema, column))
    return is_text(schema, column)


def float32_forms(numbers: Sequence) -> list[float]:
    """What the fractions among the numbers become in float32, and the short decimals that those stand for."""
    fractions = np.array([x for x in numbers if x % 1 and abs(x) < 2**24], np.float32)
    return sorted({*fractions.tolist(), *fractions.astype(str).astype(float).tolist()}.difference(numbers))


def number_aliases(schema: Schema, column: int) -> dict[float, float]:
    """The numbers that `predict` takes for a level of numbers because one is the other in float32, with that level."""
    levels = present_levels(schema, column)
    others = float32_forms(levels) if schema.kinds[column] == NUMBER else []
    codes = schema.find_codes(column, others).tolist()
    return {other: float(levels[code]) for other, code in zip(others, codes, strict=True) if code >= 0}


def column_name(schema: Schema, column: int, target: str) -> str:
    if not schema.name(column):
        raise ValueError(f"Column {column} has an empty name, which {target} does not allow. Rename it, and fit again.")
    return check_text(schema.name(column), "The column name", target)


def check_text(text: str, subject: str, target: str) -> str:
    if "\0" in text or text.encode(errors="replace").decode() != text:
        raise ValueError(
            f"{subject} {text!r} has a NUL or a lone surrogate, which an export to {target} cannot hold. Remove it, "
            "and fit again."
        )
    return text
