"""The graph's inputs, and their encoding as one float64 matrix, in which a level is its code and NaN is missing."""

import numpy as np

from fastforest.data.frames.cells import BOOLEAN, DATETIME, DURATION
from fastforest.data.schema import Schema
from fastforest.io.onnx.graph import ML_DOMAIN, Graph
from fastforest.io.portable import column_name, is_compared_as_text, level_texts, number_aliases, present_levels

TEXT_DESCRIPTION = "Text. Any text that is not one of the model's levels counts as missing."
# ONNX has no missing text. Where an isolation forest tells one from an unseen level, these stand for it.
MISSING_TEXTS = ("", "nan", "None", "<NA>")
LEVEL_DESCRIPTION = (
    "Text, with '' for missing. Any other text that is not one of the model's levels is an unseen level."
)
NUMBER_WORDS = {BOOLEAN: "0 or 1", DATETIME: "Microseconds since 1970-01-01 UTC", DURATION: "Microseconds"}
NUMBER_OR_NAN = r"(?i) *[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan) *"


def add_inputs(graph: Graph, schema: Schema, columns: np.ndarray) -> str:
    """Declare an input for every column of the model, and return the encoded matrix of the given ones."""
    text_columns = {column for column in schema.categories if is_compared_as_text(schema, column)}
    if schema.names is None:
        description = "Text, with numbers written out and 'nan' for missing." if text_columns else "NaN is missing."
        X = graph.add_input("X", object if text_columns else np.float64, schema.n_features, description=description)
        if not schema.categories:
            return _finite(graph, X if len(columns) == schema.n_features else graph.add("Gather", X, columns, axis=1))
        inputs = {column: graph.add("Gather", X, column, axis=1) for column in columns.tolist()}
        for column in sorted(inputs.keys() - text_columns) if text_columns else ():
            inputs[column] = _read_numbers(graph, inputs[column])
    else:
        inputs = {j: _add_column(graph, schema, j, j in text_columns) for j in range(schema.n_features)}
    encoded = [_encode(graph, schema, column, inputs[column], column in text_columns) for column in columns.tolist()]
    joined = _finite(graph, graph.add("Concat", *encoded, axis=0))
    return graph.add("Transpose", graph.add("Reshape", joined, [len(encoded), -1]))


def _finite(graph: Graph, numbers: str) -> str:
    return graph.refuse_where(
        graph.add("IsInf", numbers), numbers, "An input holds infinity. Use NaN for a missing value"
    )


def _read_numbers(graph: Graph, texts: str) -> str:
    """A cast alone would stop at the first letter that it does not know, and so read "1,234" as 1."""
    is_bad = graph.add("Not", graph.add("RegexFullMatch", texts, pattern=NUMBER_OR_NAN))
    return graph.refuse_where(is_bad, graph.cast(texts, np.float64), "A column of numbers in X holds other text")


def _add_column(graph: Graph, schema: Schema, column: int, comes_as_text: bool) -> str:
    name = column_name(schema, column, "ONNX")
    if comes_as_text:
        description = TEXT_DESCRIPTION if schema.missing_code(column) is None else LEVEL_DESCRIPTION
        return graph.add_input(name, object, description=description)
    meaning = NUMBER_WORDS.get(schema.kinds[column], "A number")
    return graph.add_input(name, np.float64, description=f"{meaning}. NaN is missing.")


def _encode(graph: Graph, schema: Schema, column: int, values: str, comes_as_text: bool) -> str:
    if not (levels := present_levels(schema, column)):
        # No split tests a column of text without levels, but a tree of one leaf still needs a column.
        return graph.cast(graph.add("Equal", values, values), np.float64) if comes_as_text else values
    codes, missing = np.arange(len(levels), dtype=np.float64), np.array([np.nan])
    missing_code = schema.missing_code(column)
    if comes_as_text:
        texts = level_texts(schema, column, "ONNX")
        blanks = [] if missing_code is None else [text for text in MISSING_TEXTS if text not in texts]
        keys, codes = np.array(texts + blanks, object), np.append(codes, np.full(len(blanks), missing_code, float))
    else:
        aliases = number_aliases(schema, column)
        code_of = dict(zip(levels, codes, strict=True))
        keys = np.array([*levels, *aliases, np.inf, -np.inf], np.float64)  # Infinity is kept, to be refused later.
        codes = np.array([*codes, *map(code_of.get, aliases.values()), np.inf, np.inf])
    found = graph.add(
        "LabelEncoder", values, domain=ML_DOMAIN, keys_tensor=keys, values_tensor=codes, default_tensor=missing
    )
    if comes_as_text or missing_code is None:
        return found
    return graph.add("Where", graph.add("IsNaN", values), np.array([missing_code], np.float64), found)
