"""`Tree`: one fitted tree as flat parallel arrays."""

from typing import Any

import numpy as np
from scipy import sparse

from fastforest.data.schema import learn_schema
from fastforest.jit.decorators import frozen
from fastforest.predict.predictor import Predictor, Walkable, by_rows, dense_blocks, make_walkable
from fastforest.tree.checks import check_arrays, own_array
from fastforest.tree.compact import (
    LEAF,
    NO_FEATURE,
    NO_TESTS,
    TEST_TYPES,
    Arrays,
    Compact,
    compress,
    expand_statistics,
    expand_structure,
    select_terms,
)
from fastforest.tree.fields import Tests
from fastforest.tree.route import Nodes, find_ends
from fastforest.tree.structure import list_paths, trace_parents

STRUCTURE = {"left": np.int32, "right": np.int32, "many_way": np.bool_, **TEST_TYPES._asdict()}
STATISTICS = {"n_samples": np.int64, "weight": np.float64, "value": np.float64, "impurity": np.float64}


def _array(name: str, doc: str) -> Any:
    return property(lambda tree: tree._cached(name), doc=doc)


class Tree:
    """A fitted tree. The root is node 0, children follow their parent, and no array can be written to.

    A grown tree is kept compactly, and expands an array when it is first asked for.

    Parameters
    ----------
    n_levels : the number of levels of each column, 0 for a numeric one.
    n_classes : the number of classes of each output; None for regression.
    missing : what a missing value does at a split. "learned" follows `missing_left` (CART), "stop" ends the path at
        that node (ID3), and "share" goes down every branch in proportion to its weight (C4.5).
    **arrays : the arrays by name. `missing_left`, `many_way` and those for levels and oblique splits are optional.
    """

    feature = _array("feature", "The column tested; -2 at a leaf. Of an oblique split, one of its columns.")
    threshold = _array("threshold", "`x <= threshold` goes to `left`.")
    left = children_left = _array("left", "The first child; -1 at a leaf.")
    right = children_right = _array("right", "The last child; -1 at a leaf.")
    value = _array("value", "Class shares or the prediction, of shape (nodes, outputs, classes or 1).")
    n_samples = n_node_samples = _array("n_samples", "The distinct training rows that reach the node.")
    weight = weighted_n_node_samples = _array("weight", "Their weight, which includes bootstrap counts.")
    impurity = _array("impurity", "Their impurity under the tree's criterion.")
    missing_left = missing_go_to_left = _array("missing_left", "Whether a missing value goes to `left`.")
    many_way = _array("many_way", "Whether the node has a child a level: level code c goes to `left + c`.")
    level_start = _array("level_start", "Where a category split's positions start, else -1; empty if there is none.")
    level_position = _array(
        "level_position",
        "Level code c goes left if `level_position[level_start[node] + c] <= threshold[node]`. -1 counts as missing.",
    )
    oblique_start = _array("oblique_start", "A node's terms run from here to the next node's; empty if there is none.")
    oblique_feature = _array("oblique_feature", "The column of each term.")
    oblique_weight = _array("oblique_weight", "The factor of each term. Their sum takes the place of x.")

    _compact: Compact | None
    _arrays: Arrays
    _walkable: Walkable | None = None

    def __init__(self, *, n_levels: Any, n_classes: Any = None, missing: str = "learned", **arrays: Any) -> None:
        n_classes = None if n_classes is None else own_array("n_classes", n_classes, np.intp)
        self._describe(own_array("n_levels", n_levels, np.int32), n_classes, missing)
        flags = np.zeros(np.shape(arrays.get("left", ())), bool)
        optional = {name: getattr(NO_TESTS, name) for name in Tests._fields[3:]} | {
            "missing_left": flags,
            "many_way": flags,
        }
        dtypes = STRUCTURE | STATISTICS
        if unknown := arrays.keys() - dtypes.keys():
            raise TypeError(f"A Tree has no array called {min(unknown)!r}.")
        if absent := dtypes.keys() - arrays.keys() - optional.keys():
            raise TypeError(f"A Tree needs the array {min(absent)!r}.")
        self._compact = None
        self._arrays = {name: own_array(name, (optional | arrays)[name], dtype) for name, dtype in dtypes.items()}
        check_arrays(self._arrays, self.n_levels, self._n_classes, missing)

    @classmethod
    def _from_compact(cls, compact: Compact, n_levels: np.ndarray, n_classes: np.ndarray | None) -> "Tree":
        """Unchecked: for the grower's trees, and for those that a loader has checked."""
        tree = object.__new__(cls)
        tree._describe(n_levels, n_classes, "learned")
        tree._compact, tree._arrays = compact, {}
        return tree

    def _describe(self, n_levels: np.ndarray, n_classes: np.ndarray | None, missing: str) -> None:
        self.n_levels, self._n_classes, self.missing = n_levels, n_classes, missing

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_walkable": None, "_arrays": {} if self._compact else self._arrays}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _arrays={name: frozen(array) for name, array in state["_arrays"].items()})
        for counts in (self.n_levels, self._n_classes):
            if counts is not None:
                counts.flags.writeable = False  # in place, since the trees of a forest share them

    def __repr__(self) -> str:
        return f"<Tree of {self.node_count} nodes>"

    @property
    def is_classifier(self) -> bool:
        return self._n_classes is not None

    @property
    def n_features(self) -> int:
        return len(self.n_levels)

    @property
    def n_outputs(self) -> int:
        if self._n_classes is not None:
            return len(self._n_classes)
        value = self._compact.value if self._compact else self._arrays["value"]
        return value.shape[1] if len(value) else 1

    @property
    def n_classes(self) -> np.ndarray:
        """Of each output; 1 for regression, as in scikit-learn."""
        return frozen(np.ones(self.n_outputs, np.intp)) if self._n_classes is None else self._n_classes

    @property
    def max_n_classes(self) -> int:
        return 1 if self._n_classes is None else max(self._n_classes.tolist())

    @property
    def node_count(self) -> int:
        return len(self._compact.child if self._compact else self._arrays["left"])

    capacity = node_count

    @property
    def n_leaves(self) -> int:
        return len(self._compact.leaves.weight) if self._compact else int(np.count_nonzero(self.left == LEAF))

    @property
    def max_depth(self) -> int:
        return int(self.ancestry()[1].max())

    @property
    def nbytes(self) -> int:
        """The memory that the tree's arrays take now."""
        held = {id(array): array.nbytes for array in _arrays_in(self._compact, self._walkable, *self._arrays.values())}
        return sum(held.values())

    def arrays(self) -> Arrays:
        """Every array by name. Unlike the attributes, this keeps nothing, which suits a pass over a large forest."""
        return self._structure() | self._statistics()

    def ancestry(self) -> tuple[np.ndarray, np.ndarray]:
        """Each node's parent, -1 for the root, and its depth, 0 for the root."""
        structure = self._structure()
        parent, depth = np.empty((2, self.node_count), np.intp)
        trace_parents(structure["left"], structure["right"], parent, depth)
        return parent, depth

    def compute_node_depths(self) -> np.ndarray:
        """1 for the root, as in scikit-learn."""
        return self.ancestry()[1] + 1

    def compute_feature_importances(self, normalize: bool = True) -> np.ndarray:
        """Each column's decrease of weight times impurity. An oblique split's is shared equally by its columns."""
        arrays, parent = self.arrays(), self.ancestry()[0]
        cost, is_split = arrays["weight"] * arrays["impurity"], arrays["left"] != LEAF
        gain = np.maximum(cost - np.bincount(parent[1:], cost[1:], len(cost)), 0)
        n_terms = np.diff(arrays["oblique_start"]) if len(arrays["oblique_start"]) else np.zeros(len(cost), np.intp)
        is_plain = is_split & (n_terms == 0)
        columns = np.concatenate([arrays["feature"][is_plain], arrays["oblique_feature"]])
        gains = np.concatenate([gain[is_plain], np.repeat(gain / np.maximum(n_terms, 1), n_terms)])
        importances = np.bincount(columns, gains, self.n_features) / arrays["weight"][0]
        total = importances.sum()
        return importances / total if normalize and total > 0 else importances

    def apply(self, X: Any) -> np.ndarray:
        """The node where each encoded row ends: a leaf, or in ID3 and C4.5 the split whose value it lacks."""
        return self._ends(self._check_encoded(X))

    def predict(self, X: Any) -> np.ndarray:
        """The `value` of the node where each encoded row ends, without the outputs' axis if there is one output."""
        values = self.value[self.apply(X)]
        return values[:, 0] if self.n_outputs == 1 else values

    def decision_path(self, X: Any) -> sparse.csr_matrix:
        """A row of ones for the nodes that each encoded row passes."""
        return self._paths(self.apply(X))

    def _node_value(self, node: int) -> np.ndarray:
        """`value[node]`, of shape (outputs, classes or 1), for callers that show a few nodes."""
        return self.value[node]

    def _paths(self, ends: np.ndarray) -> sparse.csr_matrix:
        parent, depth = self.ancestry()
        starts = np.concatenate([[0], np.cumsum(depth[ends] + 1)])
        paths = np.empty(starts[-1], np.intp)
        list_paths(parent, frozen(ends), starts, paths)
        return sparse.csr_matrix((np.ones(len(paths), np.intp), paths, starts), shape=(len(ends), self.node_count))

    def _check_encoded(self, X: Any) -> Any:
        schema, matrix = learn_schema(X)
        if schema.n_features != self.n_features or schema.n_levels.any():
            raise ValueError(f"A Tree takes encoded rows: {self.n_features} columns of numbers.")
        schema.refuse_infinity(matrix)
        if self.n_levels.any():
            if sparse.issparse(matrix):
                raise ValueError("A tree with categorical columns cannot take a sparse X.")
            columns = np.flatnonzero(self.n_levels)
            codes = matrix[:, columns]
            wrong = ((codes < 0) | (codes >= self.n_levels[columns]) | (codes > np.floor(codes))).any(axis=0)
            if wrong.any():
                raise ValueError(f"Column {columns[wrong.argmax()]} of X must hold level codes or NaN.")
        return matrix

    def _ends(self, matrix: Any) -> np.ndarray:
        if self.missing == "learned":
            return Predictor([self._walk()], self.n_features, 1).leaves(matrix)[:, 0]
        ends, nodes = np.empty(matrix.shape[0], np.intp), self._nodes()
        for rows, block in dense_blocks(by_rows(matrix), slice(0, len(ends))):
            find_ends(nodes, block, ends[rows])
        return ends

    def _nodes(self) -> Nodes:
        """The structure, for kernels that call `next_node`."""
        arrays = self._structure()
        tests = Tests(*(arrays[name] for name in Tests._fields))
        return Nodes(tests, arrays["left"], arrays["right"], arrays["many_way"], self.missing == "learned")

    def _walk(self) -> Walkable:
        if self._walkable is None:
            self._walkable = make_walkable(self._compact or compress(self._arrays), self.n_features, self.is_classifier)
        return self._walkable

    def _collapse(self, becomes_leaf: np.ndarray) -> "Tree":
        """A tree in which the marked nodes are leaves, without the nodes under them."""
        arrays, (parent, depth) = self.arrays(), self.ancestry()
        is_split = (arrays["left"] != LEAF) & ~becomes_leaf
        is_kept = np.append(True, is_split[parent[1:]])
        ancestor = np.maximum(parent, 0)
        for _ in range(int(depth.max()).bit_length()):  # each round looks twice as far up
            is_kept, ancestor = is_kept & is_kept[ancestor], ancestor[ancestor]
        is_split, new_number = is_split[is_kept], np.cumsum(is_kept) - 1

        kept = {name: arrays[name][is_kept] for name in STATISTICS}
        at_leaves = {"feature": NO_FEATURE, "threshold": NO_FEATURE, "missing_left": False, "many_way": False}
        kept |= {name: np.where(is_split, arrays[name][is_kept], fill) for name, fill in at_leaves.items()}
        kept |= {name: np.where(is_split, new_number[arrays[name][is_kept]], LEAF) for name in ("left", "right")}
        tests = Tests(*(arrays[name] for name in Tests._fields))
        if len(tests.level_start):
            kept |= _used_levels(
                tests, np.where(is_split, tests.level_start[is_kept], -1), self.n_levels[kept["feature"].clip(0)]
            )
        if len(tests.oblique_start):
            kept |= select_terms(
                tests, tests.oblique_start[:-1][is_kept], np.diff(tests.oblique_start)[is_kept] * is_split
            )
        return Tree(n_levels=self.n_levels, n_classes=self._n_classes, missing=self.missing, **kept)

    def _cached(self, name: str) -> np.ndarray:
        if name not in self._arrays:
            self._arrays = self._arrays | (self._structure() if name in STRUCTURE else self._statistics())
        return self._arrays[name]

    def _structure(self) -> Arrays:
        arrays = self._arrays
        if self._compact is not None and "left" not in arrays:
            arrays = expand_structure(self._compact)
        return {name: frozen(arrays[name], dtype) for name, dtype in STRUCTURE.items()}

    def _statistics(self) -> Arrays:
        arrays = self._arrays
        if self._compact is not None and "value" not in arrays:
            arrays = expand_statistics(self._compact, self.max_n_classes)
        return {name: frozen(arrays[name], dtype) for name, dtype in STATISTICS.items()}


def _used_levels(tests: Tests, starts: np.ndarray, lengths: np.ndarray) -> Arrays:
    """The level arrays with only the positions that these starts refer to."""
    is_category, size = starts >= 0, len(tests.level_position) + 1
    if not is_category.any():
        return {}
    opened = np.bincount(starts[is_category], minlength=size) - np.bincount(
        (starts + lengths)[is_category], minlength=size
    )
    is_used = np.cumsum(opened)[:-1] > 0
    return {
        "level_start": np.where(is_category, np.cumsum(is_used)[starts] - 1, -1),
        "level_position": tests.level_position[is_used],
    }


def _arrays_in(*things: Any) -> list[np.ndarray]:
    arrays, pending = [], list(things)
    while pending:
        thing = pending.pop()
        if isinstance(thing, tuple):
            pending += thing
        elif isinstance(thing, np.ndarray):
            arrays.append(thing.base if isinstance(thing.base, np.ndarray) and thing.base.size == thing.size else thing)
    return arrays
