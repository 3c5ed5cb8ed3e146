"""`export_sql`, which joins the trees' expressions as the model joins their predictions."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse

from fastforest.estimators.base import ensemble_of
from fastforest.estimators.boosted import refuse_boosted
from fastforest.io.portable import end_values, heaviest_classes, plain_labels, votes_by_majority
from fastforest.io.sql.cases import TreeWriter
from fastforest.io.sql.conditions import Columns
from fastforest.io.sql.dialects import DIALECTS, Dialect
from fastforest.predict.ensemble import Ensemble

SPARE_DEPTH = 100  # This much of the limit is left for a tree's own expression, and for the query around the whole.
TREES_IN_A_GROUP = 100


def export_sql(model: Any, *, dialect: str = "sqlite") -> str:
    """Write a fitted tree or forest as one SQL expression that gives what `predict` gives.

    NULL, NaN and unseen levels go where `predict` sends them. In SQLite, dates must be ISO text and durations must be
    microseconds. The other databases take their own types for both.

    Parameters
    ----------
    model : estimator
        A fitted fastforest tree or forest of one output.
    dialect : {"sqlite", "duckdb", "postgresql"}, default="sqlite"
        The database that will run the expression.

    Returns
    -------
    str
        An expression over the columns' names, or over x0, x1, ... if the model was fitted without names.

    Raises
    ------
    ValueError
        If the model has several outputs, if the database cannot hold a name, a level or a label, or if the
        expression would pass its limits on depth or size.

    Examples
    --------
    >>> import pandas as pd, sqlite3
    >>> from fastforest import DecisionTreeClassifier
    >>> tree = DecisionTreeClassifier().fit(pd.DataFrame({"size": [1, 3, 4]}), ["cherry", "apple", "apple"])
    >>> expression = export_sql(tree)
    >>> print(expression)
    CASE WHEN CAST(NULLIF(`size`, '') AS REAL) <= 2.0 THEN 'cherry' ELSE 'apple' END
    >>> database = sqlite3.connect(":memory:")
    >>> database.execute(f"SELECT {expression} FROM (SELECT 1.5 AS size)").fetchone()
    ('cherry',)
    >>> database.close()
    """
    refuse_boosted(model, "export_sql")
    ensemble = ensemble_of(model)
    ensemble.refuse_calibration("export_sql")
    if not isinstance(dialect, str) or dialect not in DIALECTS:
        raise ValueError(f"dialect must be one of {', '.join(map(repr, DIALECTS))}, not {dialect!r}.")
    if ensemble.n_outputs > 1:
        raise ValueError(
            f"A SQL expression has one value, but this model has {ensemble.n_outputs} outputs. Fit a model for each, "
            "or use to_onnx."
        )
    writer = ModelWriter(ensemble, DIALECTS[dialect])
    if ensemble.classes is None:
        return writer.write_regressor()
    labels = list(map(writer.dialect.literal, plain_labels(ensemble.classes[0], writer.dialect.name)))
    if ensemble.trees[0].missing == "share":
        return writer.write_fractions(labels)
    return (
        writer.write_tree(labels) if len(ensemble.trees) == 1 else writer.write_forest(labels, votes_by_majority(model))
    )


class ModelWriter:
    """Writes the expression of each kind of model, and keeps it within the database's limits."""

    def __init__(self, ensemble: Ensemble, dialect: Dialect) -> None:
        self.trees, self.dialect, self.columns = ensemble.trees, dialect, Columns(ensemble.schema, dialect)
        self.number, self.add, self._n_bytes = cache(dialect.number), dialect.add, 0

    def write_regressor(self) -> str:
        terms = []
        for writer, values in self._writers():
            numbers = dict(enumerate(values.toarray()[:, 0].tolist()))
            results = {node: self.dialect.nearly(x) for node, x in numbers.items() if node not in writer.choices}
            terms.append(self._measured(writer.case(results, self.number(0.0))))
        # Groups keep the expression shallow. They change the sum by no more than rounding.
        while len(terms) > TREES_IN_A_GROUP:
            starts = range(0, len(terms), TREES_IN_A_GROUP)
            terms = [self.add(terms[start : start + TREES_IN_A_GROUP]) for start in starts]
        return terms[0] if len(self.trees) == 1 else f"({self.add(terms)} / {len(self.trees)})"

    def write_tree(self, labels: list[str]) -> str:
        [(writer, shares)] = self._writers()
        winners = enumerate(heaviest_classes(shares).tolist())
        return self._measured(writer.case({node: labels[winner] for node, winner in winners}, labels[0]))

    def write_fractions(self, labels: list[str]) -> str:
        [(writer, shares)] = self._writers()
        n_terms = np.bincount(shares.indices).max() + writer.tree.max_depth
        self._check_depth(int(n_terms), "leaves of one class", "Prune it by confidence, min_samples_leaf or max_depth")
        terms: list[list[str]] = [[] for _ in labels]
        for label, term in writer.fraction_terms(shares):
            terms[label].append(self._measured(term))
        return self.dialect.best_label(labels, [[self.add(own)] for own in terms])

    def write_forest(self, labels: list[str], by_majority: bool) -> str:
        """Each class's votes and shares are sums over the trees, in their order, since rounding may settle a tie."""
        n_trees, is_binary = len(self.trees), len(labels) == 2
        self._check_depth(n_trees, "trees", "Use fewer trees")
        is_pure = all((end_values(tree, 0).data == 1).all() for tree in self.trees)
        counts_votes = by_majority or is_pure
        # The shares are not needed if they equal the votes, or if the votes cannot tie.
        adds_shares = not is_pure and not (by_majority and is_binary and n_trees % 2)
        votes: list[list[str]] = [[] for _ in labels]
        sums: list[list[str]] = [[] for _ in labels]
        for writer, shares in self._writers():
            if counts_votes:
                leaves = np.flatnonzero(np.diff(shares.indptr))
                winners = heaviest_classes(shares)[leaves]
                ballots = sparse.coo_array((np.ones(len(leaves), int), (leaves, winners)), shape=shares.shape)
                self._add_terms(votes, writer, ballots, first_class=int(is_binary))
            if adds_shares:
                self._add_terms(sums, writer, shares, first_class=0)
        strengths = [self.add(own) if by_majority else f"{self.add(own)} / {n_trees}" for own in sums]
        if not is_binary:
            scores = [
                [self.add(own)] * counts_votes + [last] * adds_shares
                for own, last in zip(votes, strengths, strict=True)
            ]
            return self.dialect.best_label(labels, scores)

        first, second = labels
        if_tied = f"CASE WHEN {strengths[1]} > {strengths[0]} THEN {second} ELSE {first} END" if adds_shares else first
        if not counts_votes:
            return if_tied
        if not adds_shares:
            return f"CASE WHEN 2 * {self.add(votes[1])} > {n_trees} THEN {second} ELSE {first} END"
        lead = f"sign(2 * {self.add(votes[1])} - {n_trees})"
        return f"CASE {lead} WHEN 1 THEN {second} WHEN 0 THEN {if_tied} ELSE {first} END"

    def _writers(self) -> Iterator[tuple[TreeWriter, sparse.csr_array]]:
        return ((TreeWriter(tree, self.columns), end_values(tree, 0)) for tree in self.trees)

    def _add_terms(self, terms: list[list[str]], writer: TreeWriter, amounts: Any, first_class: int) -> None:
        """Append one tree's term to the list of each class. `amounts` is a sparse (nodes, classes) table."""
        by_class = amounts.tocsc()
        for label in range(first_class, len(terms)):
            entries = np.s_[by_class.indptr[label] : by_class.indptr[label + 1]]
            texts = map(str if amounts.dtype.kind == "i" else self.number, by_class.data[entries].tolist())
            if results := dict(zip(by_class.indices[entries].tolist(), texts, strict=True)):
                terms[label].append(self._measured(writer.case(results, "0")))

    def _measured(self, text: str) -> str:
        self._n_bytes += len(text.encode()) + len("\n+ ")
        if self._n_bytes > self.dialect.max_bytes:
            raise ValueError(
                f"The expression would pass the limit of {self.dialect.max_bytes:,} bytes for a statement of "
                f"{self.dialect.name}. Use fewer trees, smaller ones by max_depth or min_samples_leaf, or to_onnx."
            )
        return text

    def _check_depth(self, n_terms: int, things: str, remedy: str) -> None:
        if self.dialect.max_depth and n_terms > (most := self.dialect.max_depth - SPARE_DEPTH):
            raise ValueError(
                f"{self.dialect.name} limits the depth of an expression to about {self.dialect.max_depth:,}, which "
                f"allows a sum over {most:,} {things}, but this model needs {n_terms:,}. {remedy}, or use to_onnx."
            )
