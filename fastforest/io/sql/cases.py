"""One tree as a SQL expression."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fastforest.io.sql.columns import Columns
from fastforest.io.sql.conditions import SplitConditions, write_splits
from fastforest.tree.tree import Tree

# SQLite's parser before 3.46 has a stack of 100, of which each CASE inside another takes up to 6.
MAX_NESTING = 7


class Case(NamedTuple):
    """A CASE expression, or without arms a constant."""

    arms: list[tuple[str, str]]  # The conditions and their results are listed from the last to the first.
    otherwise: str
    nesting: int = 0

    def text(self) -> str:
        arms = " ".join(f"WHEN {condition} THEN {result}" for condition, result in reversed(self.arms))
        return f"CASE {arms} ELSE {self.otherwise} END" if self.arms else self.otherwise


class TreeWriter:
    """Writes expressions that follow the splits of one tree."""

    def __init__(self, tree: Tree, columns: Columns) -> None:
        self.tree, self.dialect, self.splits = tree, columns.dialect, write_splits(tree, columns)
        self.parents = tree.ancestry()[0].tolist()

    def case(self, results: Mapping[int, str], default: str) -> str:
        """An expression that gives the result of the node where a row ends, or the default if that has none.

        It is built from the leaves up, and leaves out every split whose children all give the same.
        """
        needed = set()
        for node in results:
            while node >= 0 and node not in needed:
                needed.add(node)
                node = self.parents[node]
        cases: dict[int, Case] = {}
        for node in sorted(needed, reverse=True):  # Children have higher numbers than their parents.
            own = Case([], results.get(node, default))
            if split := self.splits.get(node):
                branches = [(test, cases.pop(child, Case([], default))) for child, test in split.conditions.items()]
                rest = own if split.if_missing is None else cases.pop(split.if_missing, Case([], default))
                own = self._join(split, branches, rest)
            cases[node] = own
        return cases[0].text() if cases else default

    def _join(self, split: SplitConditions, branches: list[tuple[str, Case]], rest: Case) -> Case:
        """Put the branches in front of the arms of `rest`.

        Only the branches are nested. Since the deeper child of a two-way split becomes the rest, the nesting grows
        with the logarithm of the tree's size at most, whatever its depth.
        """
        if split.if_missing is not None and branches[0][1].nesting > rest.nesting:
            branches, rest = [(f"({branches[0][0]}) IS NOT {self.dialect.true}", rest)], branches[0][1]
        arms, nesting = rest.arms, rest.nesting
        is_constant = not arms
        for condition, branch in reversed(branches):
            if is_constant and not branch.arms and branch.otherwise == rest.otherwise:
                continue
            if branch.nesting < MAX_NESTING:
                arms.append((condition, branch.text()))
            else:  # The branch is not nested. Its arms join these, and each repeats the branch's condition.
                arms.append((condition, branch.otherwise))
                arms += [(f"{condition} AND {inner}", result) for inner, result in branch.arms]
            nesting = max(nesting, min(branch.nesting + 1, MAX_NESTING))
        return Case(arms, rest.otherwise, nesting)

    def fraction_terms(self, probabilities: sparse.csr_array) -> Iterator[tuple[int, str]]:
        """The terms whose sums are the class probabilities of a C4.5 tree, each with its class.

        A leaf's term is the product of the fractions of a row that take each branch on its path, times its
        probability. Factors and terms have the order of `predict`, so that rounding settles a tie in the same way.
        """
        number, weights = self.dialect.number, self.tree.weight.tolist()
        pending = [(0, "")]
        while pending:
            node, factors = pending.pop()
            entries = np.s_[probabilities.indptr[node] : probabilities.indptr[node + 1]]
            for label, probability in zip(
                probabilities.indices[entries].tolist(), probabilities.data[entries].tolist(), strict=True
            ):
                yield label, factors + number(probability)
            if split := self.splits.get(node):
                for child, condition in split.conditions.items():
                    factor = f"CASE WHEN {condition} THEN 1 ELSE 0 END"
                    if weights[child] > 0:
                        part = number(weights[child] / weights[node])
                        factor = f"CASE WHEN {condition} THEN 1 WHEN {split.is_known} THEN 0 ELSE {part} END"
                    pending.append((child, f"{factors}{factor} * "))
