"""`export_sql`, which joins the trees' expressions as the model joins their predictions."""

import reprlib
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse

from fastforest.data.labels import as_scalars
from fastforest.io.portable import end_values, has_pure_leaves, likeliest_classes, plain_labels
from fastforest.io.sql.cases import TreeWriter
from fastforest.io.sql.columns import Columns
from fastforest.io.sql.dialects import DIALECTS, Dialect
from fastforest.models.base import ensemble_of
from fastforest.predict.ensemble import Ensemble
from fastforest.predict.links import (
    EXP,
    IDENTITY,
    NON_NEGATIVE,
    OFFSETS,
    PROBABILITY_RANGE,
    SOFTMAX,
    VOTE,
    AnomalyScore,
    Calibration,
)
from fastforest.predict.tree_group import LOG_OFFSET, TreeGroup
from fastforest.tree.tree import Tree

SPARE_DEPTH = 100  # This much of the limit is left for a tree's own expression, and for the query around the whole.
TERMS_IN_A_SUM = 100
MAX_MEANS = 1_600  # Each mean that a link reads is a column of a subquery, and PostgreSQL allows few more.
LARGEST_EXPONENT = 700.0  # PostgreSQL raises an error where exp overflows or underflows.
ANOMALY_METHODS = ("predict", "score_samples", "decision_function")


def export_sql(model: Any, *, dialect: str = "sqlite", probability_of: Any = None, method: str = "predict") -> str:
    """Write a fitted model as one SQL expression that gives what `predict` gives.

    The table's columns may have any type that holds their values, text included. A cell that `predict` would refuse,
    or whose meaning is unclear, stops the query with an error that names its column. NULL, NaN and unseen levels go
    where `predict` sends them. A level's text must match exactly, in case and spaces too.

    Parameters
    ----------
    model : estimator
        A fitted fastforest tree, forest, boosted forest or isolation forest of one output.
    dialect : {"sqlite", "duckdb", "postgresql"}, default="sqlite"
        The database that will run the expression.
    probability_of : class label, default=None
        If given, the expression gives this class's column of `predict_proba`.
    method : {"predict", "score_samples", "decision_function"}, default="predict"
        The method of an isolation forest whose answer the expression gives.

    Returns
    -------
    str
        An expression over the columns' names, or over x0, x1, ... if the model was fitted without names.

    Raises
    ------
    ValueError
        If the model has several outputs or lacks that class, if the database cannot hold a name, a level or a label,
        or if the expression would pass its limits on depth or size.

    Examples
    --------
    >>> import pandas as pd, sqlite3
    >>> from fastforest import DecisionTreeClassifier
    >>> tree = DecisionTreeClassifier().fit(pd.DataFrame({"size": [1, 3, 4]}), ["cherry", "apple", "apple"])
    >>> label, probability = export_sql(tree), export_sql(tree, probability_of="apple")
    >>> database = sqlite3.connect(":memory:")
    >>> database.execute(f"SELECT {label}, {probability} FROM (SELECT 1.5 AS size)").fetchone()
    ('cherry', 0.0)
    >>> database.close()
    """
    ensemble = ensemble_of(model)
    ensemble.refuse("export_sql", anomalies=False)
    methods = ANOMALY_METHODS if ensemble.scores_anomalies else ANOMALY_METHODS[:1]
    if not isinstance(method, str) or method not in methods:
        advice = " For a probability, pass probability_of." * ensemble.task.has_classes
        raise ValueError(
            f"For this {ensemble.owner}, method must be {' or '.join(map(repr, methods))}, not {method!r}.{advice}"
        )
    if not isinstance(dialect, str) or dialect not in DIALECTS:
        raise ValueError(f"dialect must be one of {', '.join(map(repr, DIALECTS))}, not {dialect!r}.")
    if ensemble.n_outputs > 1:
        raise ValueError(
            f"A SQL expression has one value, but this model has {ensemble.n_outputs} outputs. Fit a model for each, "
            "or use to_onnx."
        )
    writer = ModelWriter(ensemble, DIALECTS[dialect])
    if probability_of is not None:
        body = writer.write_probability(_find_class(ensemble, probability_of))
    elif isinstance(ensemble.link, AnomalyScore):
        body = writer.write_anomalies(ensemble.link, method)
    elif ensemble.classes is None:
        body = writer.write_regressor()
    else:
        labels = list(map(writer.dialect.literal, plain_labels(ensemble.classes[0], writer.dialect.name)))
        body = writer.write_classifier(labels)
    return writer.columns.bind(body)


def _find_class(ensemble: Ensemble, label: Any) -> int:
    if ensemble.classes is None:
        raise ValueError(f"probability_of needs a classifier, but this is a {ensemble.owner}.")
    classes = as_scalars(ensemble.classes[0])
    if np.ndim(label) or label not in classes:
        raise ValueError(f"probability_of must be one of the classes {reprlib.repr(classes)}, not {label!r}.")
    return classes.index(label)


class ModelWriter:
    """Writes the expression of each kind of model, and keeps it within the database's limits."""

    def __init__(self, ensemble: Ensemble, dialect: Dialect) -> None:
        self.trees, self.dialect, self.columns = ensemble.trees, dialect, Columns(ensemble.schema, dialect)
        self.ensemble = ensemble
        self.number, self.add, self._n_bytes = cache(dialect.number), dialect.add, 0
        self.has_softmax = ensemble.is_calibrated or ensemble.link is SOFTMAX
        is_plain_mean = ensemble.link in (IDENTITY, VOTE) and not ensemble.is_weighted_sum
        if ensemble.task.has_classes and not (self.has_softmax or is_plain_mean):
            raise ensemble.unknown_link("export_sql")

    def write_regressor(self) -> str:
        if self.ensemble.is_weighted_sum:
            return self._with_scores(lambda scores: self._linked_number(scores[0]))
        return self._linked_number(self._mean_numbers(self.ensemble.groups[0])[0])

    def _linked_number(self, score: str) -> str:
        link = self.ensemble.link
        if link is IDENTITY:
            return score
        if link is EXP:
            return f"exp({self.dialect.clip(score, -LARGEST_EXPONENT, LARGEST_EXPONENT)})"
        if link is NON_NEGATIVE:
            return self.dialect.at_least(score, 0.0)
        raise self.ensemble.unknown_link("export_sql")

    def write_anomalies(self, link: AnomalyScore, method: str) -> str:
        length, average = self._mean_numbers(self.ensemble.groups[0])[0], link.average_path_length
        if method == "predict":
            return f"CASE WHEN {length} < {self.number(link.least_inlier_length())} THEN -1 ELSE 1 END"
        ratio = f"{length} / {self.number(average)}" if average else self.number(1.0)
        score = f"-power({self.number(0.5)}, {ratio})"
        return f"({score})" if method == "score_samples" else f"({score} - ({self.number(link.offset)}))"

    def write_classifier(self, labels: list[str]) -> str:
        if self.has_softmax:
            return self._with_scores(lambda scores: self.dialect.best_label(labels, [[score] for score in scores]))
        if self.trees[0].missing == "share":
            return self.write_fractions(labels)
        return self.write_tree(labels) if len(self.trees) == 1 else self.write_forest(labels)

    def write_probability(self, code: int) -> str:
        if not self.has_softmax:
            return self._mean_probabilities(self.ensemble.groups[0], [code])[0]

        def softmax(scores: list[str]) -> str:
            leads = (f"{score} - {scores[code]}" for score in scores)
            odds = [f"exp({self.dialect.clip(lead, -LARGEST_EXPONENT, LARGEST_EXPONENT)})" for lead in leads]
            return self.dialect.clip(f"1 / {self._add_in_chunks(odds)}", *PROBABILITY_RANGE)

        return self._with_scores(softmax)

    def write_tree(self, labels: list[str]) -> str:
        [(writer, probabilities)] = self._writers(self.trees)
        winners = enumerate(likeliest_classes(probabilities).tolist())
        return self._within_size_limit(writer.case({node: labels[winner] for node, winner in winners}, labels[0]))

    def write_fractions(self, labels: list[str]) -> str:
        [(writer, probabilities)] = self._writers(self.trees)
        n_terms = np.bincount(probabilities.indices).max() + writer.tree.max_depth
        self._check_depth(int(n_terms), "leaves of one class", "Prune it by confidence, min_samples_leaf or max_depth")
        terms: list[list[str]] = [[] for _ in labels]
        for label, term in writer.fraction_terms(probabilities):
            terms[label].append(self._within_size_limit(term))
        return self.dialect.best_label(labels, [[self.add(own)] for own in terms])

    def write_forest(self, labels: list[str]) -> str:
        """Each class's votes and probabilities are summed in the trees' order, since rounding may settle a tie."""
        n_trees, is_binary, by_majority = len(self.trees), len(labels) == 2, self.ensemble.link is VOTE
        self._check_depth(n_trees, "trees", "Use fewer trees")
        is_pure = all(map(has_pure_leaves, self.trees))
        counts_votes = by_majority or is_pure
        # The probabilities are not needed if they equal the votes, or if the votes cannot tie.
        adds_probabilities = not is_pure and not (by_majority and is_binary and n_trees % 2)
        votes: list[list[str]] = [[] for _ in labels]
        sums: list[list[str]] = [[] for _ in labels]
        for writer, probabilities in self._writers(self.trees):
            if counts_votes:
                leaves = np.flatnonzero(np.diff(probabilities.indptr))
                winners = likeliest_classes(probabilities)[leaves]
                tree_votes = sparse.coo_array((np.ones(len(leaves), int), (leaves, winners)), shape=probabilities.shape)
                self._add_terms(votes, writer, tree_votes, range(is_binary, len(labels)))
            if adds_probabilities:
                self._add_terms(sums, writer, probabilities, range(len(labels)))
        totals = [self.add(own) if by_majority else f"{self.add(own)} / {n_trees}" for own in sums]
        if not is_binary:
            scores = [
                [self.add(own)] * counts_votes + [last] * adds_probabilities
                for own, last in zip(votes, totals, strict=True)
            ]
            return self.dialect.best_label(labels, scores)

        first, second = labels
        if_tied = f"CASE WHEN {totals[1]} > {totals[0]} THEN {second} ELSE {first} END" if adds_probabilities else first
        if not counts_votes:
            return if_tied
        if not adds_probabilities:
            return f"CASE WHEN 2 * {self.add(votes[1])} > {n_trees} THEN {second} ELSE {first} END"
        lead = f"sign(2 * {self.add(votes[1])} - {n_trees})"
        return f"CASE {lead} WHEN 1 THEN {second} WHEN 0 THEN {if_tied} ELSE {first} END"

    def _mean_numbers(self, group: TreeGroup) -> list[str]:
        """The trees' mean of each output."""
        terms: list[list[str]] = [[] for _ in range(group.n_outputs)]
        for tree in group.trees:
            writer = TreeWriter(tree, self.columns)
            for output, own in enumerate(terms):
                numbers = enumerate(end_values(tree, output).toarray()[:, 0].tolist())
                results = {node: self.dialect.approximate(x) for node, x in numbers if node not in writer.splits}
                own.append(self._within_size_limit(writer.case(results, self.number(0.0))))
        return [own[0] if len(own) == 1 else f"({self._add_in_chunks(own)} / {len(own)})" for own in terms]

    def _mean_probabilities(self, group: TreeGroup, codes: Sequence[int]) -> list[str]:
        """The trees' mean probability of each of these classes."""
        terms: list[list[str]] = [[] for _ in range(group.width)]
        for writer, probabilities in self._writers(group.trees):
            if writer.tree.missing == "share":
                for code, term in writer.fraction_terms(probabilities):
                    terms[code] += [self._within_size_limit(term)] if code in codes else []
            else:
                self._add_terms(terms, writer, probabilities, codes)
        return [f"({self.dialect.as_float(self._add_in_chunks(terms[code]))} / {len(group.trees)})" for code in codes]

    def _with_scores(self, use_scores: Callable[[list[str]], str]) -> str:
        """An expression over the scores of a calibration or of a weighted sum. Each mean is computed once for a row."""
        ensemble, number = self.ensemble, self.dialect.approximate
        if (n_means := sum(group.width for _, group in ensemble.parts())) > MAX_MEANS:
            raise ValueError(
                f"SQL holds a calibrated forest of up to {MAX_MEANS:,} classes, and a boosted one of as many classes "
                f"times forests, but this has {n_means:,}. Use to_onnx."
            )
        means: dict[str, str] = {}
        if isinstance(ensemble.link, Calibration):
            biases, weights = (ensemble.link.fitted_map()[name].tolist() for name in ("biases", "weights"))
            fields = self._name_means(ensemble.groups[0], means)
            terms = [self._logarithms(fields, *pair) for pair in zip(weights, OFFSETS, strict=True)]
        else:  # These are the steps of `Ensemble.combine` and `TreeGroup.term`.
            biases, terms = ensemble.biases.tolist(), []
            for weight, group in ensemble.parts():
                fields = self._name_means(group, means)
                if group.task.has_classes:
                    terms.append(self._logarithms(fields, weight, LOG_OFFSET))
                elif ensemble.width == 2:
                    terms.append([f"{number(sign * weight)} * {fields[0]}" for sign in (-1, 1)])
                else:
                    terms.append([f"{number(weight)} * {field}" for field in fields])
        body = use_scores([f"({' + '.join(own)})" for own in zip(map(number, biases), *terms, strict=True)])
        return self.dialect.bind_deep("means", means, body) if means else body

    def _name_means(self, group: TreeGroup, means: dict[str, str]) -> list[str]:
        """Add the group's means to `means`, and return the expressions that refer to them."""
        has_classes = group.task.has_classes
        own = self._mean_probabilities(group, range(group.width)) if has_classes else self._mean_numbers(group)
        named = {f"p{number}": mean for number, mean in enumerate(own, len(means))}
        means |= named
        return [self.dialect.field("means", name) for name in named]

    def _logarithms(self, means: list[str], weight: float, offset: float) -> list[str]:
        number = self.dialect.approximate
        return [f"{number(weight)} * ln({mean} + {number(offset)})" for mean in means]

    def _add_in_chunks(self, terms: list[str]) -> str:
        """Partial sums keep the expression shallow. They change the sum by no more than rounding."""
        while len(terms) > TERMS_IN_A_SUM:
            starts = range(0, len(terms), TERMS_IN_A_SUM)
            terms = [self.add(terms[start : start + TERMS_IN_A_SUM]) for start in starts]
        return self.add(terms)

    def _writers(self, trees: Sequence[Tree]) -> Iterator[tuple[TreeWriter, sparse.csr_array]]:
        return ((TreeWriter(tree, self.columns), end_values(tree, 0)) for tree in trees)

    def _add_terms(self, terms: list[list[str]], writer: TreeWriter, amounts: Any, codes: Sequence[int]) -> None:
        """Append one tree's term to each of these classes' lists. `amounts` is a sparse (nodes, classes) table."""
        by_class = amounts.tocsc()
        for label in codes:
            entries = np.s_[by_class.indptr[label] : by_class.indptr[label + 1]]
            texts = map(str if amounts.dtype.kind == "i" else self.number, by_class.data[entries].tolist())
            if results := dict(zip(by_class.indices[entries].tolist(), texts, strict=True)):
                terms[label].append(self._within_size_limit(writer.case(results, "0")))

    def _within_size_limit(self, text: str) -> str:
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
