"""`Tree`: one fitted tree as flat parallel arrays."""

from typing import Any

import numpy as np
from scipy import sparse

from fastforest.data.schema import learn_schema
from fastforest.jit.decorators import frozen
from fastforest.tree.bundle import BundledTree
from fastforest.tree.checks import check_arrays, own_array
from fastforest.tree.collapse import collapse_arrays, collapse_compact
from fastforest.tree.compact import CompactTree
from fastforest.tree.fields import FIELDS, LEAF, Arrays, LeafArrays, SplitArrays
from fastforest.tree.forms import TreeForms
from fastforest.tree.route import ends_by_node
from fastforest.tree.structure import list_paths, trace_parents

STATE_VERSION = 1  # of the pickles of trees and estimators; the first release's have none


def check_state_version(version: int) -> None:
    if version > STATE_VERSION:
        raise ValueError(
            f"This pickle is newer than this fastforest: its state has version {version}, and this release reads up "
            f"to {STATE_VERSION}. Upgrade to open it."
        )


def _array(name: str) -> Any:
    return property(lambda tree: tree._kept(name), doc=FIELDS[name].doc)


class Tree(TreeForms):
    """A fitted tree. The root is node 0, children follow their parent, and nothing in it can be changed.

    An estimator holds one as `tree_`. A grown tree is kept compactly, and expands an array when it is first read.

    Parameters
    ----------
    n_levels : array of int
        The number of levels of each column; 0 for a column that is cut as a number.
    n_classes : array of int, optional
        The number of classes of each output; None for regression.
    missing : {"learned", "stop", "share"}, default="learned"
        What a missing value does at a split. It follows `missing_left` (CART), ends its path at that node (ID3), or
        goes down every branch in proportion to its weight (C4.5).
    **arrays : arrays
        The arrays below, by name. `missing_left`, `many_way` and those for levels and oblique splits are optional.

    Attributes
    ----------
    left, right, feature, threshold, missing_left, many_way : ndarray of shape (nodes,)
        The children and the test of each node.
    n_samples, weight, impurity : ndarray of shape (nodes,)
        The training rows at each node.
    value : ndarray of shape (nodes, outputs, classes or 1)
        Class probabilities, or the prediction.
    level_start, level_position, oblique_start, oblique_feature, oblique_weight : ndarray
        The tests of category splits and oblique splits; empty in a tree that has none.

    Examples
    --------
    >>> from fastforest import DecisionTreeRegressor, Tree
    >>> model = DecisionTreeRegressor().fit([[0], [1], [2]], [0, 10, 99])
    >>> model.tree_.threshold.tolist()
    [1.5, 0.5, -2.0, -2.0, -2.0]
    >>> arrays = model.tree_.arrays()
    >>> model.tree_ = Tree(n_levels=[0], **arrays | {"value": arrays["value"].clip(max=50)})
    >>> model.predict([[2]])
    array([50.])
    """

    __module__ = "fastforest"  # Pickles then name the public path.

    feature = _array("feature")
    threshold = _array("threshold")
    left = children_left = _array("left")
    right = children_right = _array("right")
    value = _array("value")
    n_samples = n_node_samples = _array("n_samples")
    weight = weighted_n_node_samples = _array("weight")
    impurity = _array("impurity")
    missing_left = missing_go_to_left = _array("missing_left")
    many_way = _array("many_way")
    level_start = _array("level_start")
    level_position = _array("level_position")
    oblique_start = _array("oblique_start")
    oblique_feature = _array("oblique_feature")
    oblique_weight = _array("oblique_weight")

    packed: Any = None  # the form that prediction walks, which `predict.pack.prepare` makes on first use

    def __init__(self, *, n_levels: Any, n_classes: Any = None, missing: str = "learned", **arrays: Any) -> None:
        if unknown := arrays.keys() - FIELDS.keys():
            raise TypeError(f"A Tree has no array called {min(unknown)!r}.")
        owned = {}
        for name, field in FIELDS.items():
            if name not in arrays and not field.is_optional:
                raise TypeError(f"A Tree needs the array {name!r}.")
            default = np.zeros(np.shape(arrays["left"]) if field.is_by_node else 0, field.dtype)
            owned[name] = own_array(name, arrays.get(name, default), field.dtype)
        n_levels = own_array("n_levels", n_levels, np.int32)
        n_classes = None if n_classes is None else own_array("n_classes", n_classes, np.intp)
        check_arrays(owned, n_levels, n_classes, missing)
        self._n_levels, self._n_classes, self._missing = n_levels, n_classes, missing
        self._compact, self._arrays = None, owned

    @classmethod
    def from_compact(
        cls, compact: CompactTree | BundledTree, n_levels: np.ndarray, n_classes: np.ndarray | None
    ) -> "Tree":
        """Wrap a compact form. Nothing is checked, so one from outside must pass `tree.checks.check_compact` first."""
        tree = object.__new__(cls)
        tree._n_levels, tree._n_classes, tree._missing = n_levels, n_classes, "learned"
        tree._arrays = {}
        if isinstance(compact, BundledTree):
            tree.bundled = compact
        else:
            tree._compact = compact
        return tree

    def __getstate__(self) -> dict[str, Any]:
        """Plain dicts and arrays, which name none of the package's private classes."""
        state = {name: value for name, value in vars(self).copy().items() if name not in _PRIVATE_STATE}
        state |= {"_version": STATE_VERSION, "n_levels": self._n_levels, "missing": self._missing}
        if (compact := self._compact) is None:
            return state | {"_compact": None, "_arrays": self._arrays}
        values = (part._asdict() if isinstance(part, tuple) else part for part in compact)
        parts = dict(zip(_COMPACT_STATE, values, strict=True))
        return state | {"_compact": parts, "_arrays": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        check_state_version(state.pop("_version", 0))
        state.pop("_walkable", None)  # The first release stored this as None.
        self._n_levels, self._missing = state.pop("n_levels"), state.pop("missing")
        if isinstance(parts := state["_compact"], dict):
            parts = parts | {"tests": SplitArrays(**parts["tests"]), "leaves": LeafArrays(**parts["leaves"])}
            state["_compact"] = CompactTree._make(parts[key] for key in _COMPACT_STATE)
        vars(self).update(state, _arrays={name: frozen(array) for name, array in state["_arrays"].items()})
        for counts in (self._n_levels, self._n_classes):
            if counts is not None:
                counts.flags.writeable = False  # This is done in place, since the trees of a forest share them.

    def __repr__(self) -> str:
        return f"<Tree of {self.node_count} nodes>"

    @property
    def max_depth(self) -> int:
        """The most splits on a path."""
        return int(self.ancestry()[1].max())

    @property
    def nbytes(self) -> int:
        """The memory that the tree's arrays take now."""
        packed = self.packed and (self.packed.words, self.packed.tables, self.packed.source)
        held = {id(array): array.nbytes for array in _arrays_in(self._compact, packed, *self._arrays.values())}
        return sum(held.values())

    def arrays(self) -> Arrays:
        """Every array by name. Unlike the attributes, this keeps nothing, which suits a pass over a large forest.

        Examples
        --------
        >>> from fastforest import DecisionTreeRegressor
        >>> tree = DecisionTreeRegressor().fit([[0], [1], [2]], [0, 10, 99]).tree_
        >>> tree.arrays()["n_samples"].tolist()
        [3, 2, 1, 1, 1]
        """
        return self.structure_arrays() | self._statistics()

    def ancestry(self) -> tuple[np.ndarray, np.ndarray]:
        """Each node's parent, which is -1 for the root, and each node's depth, which is 0 for the root.

        Examples
        --------
        >>> from fastforest import DecisionTreeRegressor
        >>> tree = DecisionTreeRegressor().fit([[0], [1], [2]], [0, 10, 99]).tree_
        >>> tree.ancestry()
        (array([-1,  0,  0,  1,  1]), array([0, 1, 1, 2, 2]))
        """
        parent, depth = np.empty((2, self.node_count), np.intp)
        trace_parents(*self._links(), parent, depth)
        return parent, depth

    def compute_node_depths(self) -> np.ndarray:
        """Each node's depth, counted from 1 for the root, as in scikit-learn.

        Examples
        --------
        >>> from fastforest import DecisionTreeRegressor
        >>> tree = DecisionTreeRegressor().fit([[0], [1], [2]], [0, 10, 99]).tree_
        >>> tree.compute_node_depths()
        array([1, 2, 2, 3, 3])
        """
        return self.ancestry()[1] + 1

    def compute_feature_importances(self, normalize: bool = True) -> np.ndarray:
        """Each column's decrease of weight times impurity. The columns of an oblique split get equal parts of it.

        Parameters
        ----------
        normalize : bool, default=True
            Whether to scale the importances to a sum of 1.

        Returns
        -------
        ndarray of shape (features,)

        Examples
        --------
        >>> from fastforest import DecisionTreeRegressor
        >>> tree = DecisionTreeRegressor().fit([[0], [1], [2]], [0, 10, 99]).tree_
        >>> tree.compute_feature_importances()
        array([1.])
        """
        arrays, parent, weight = self.structure_arrays(), self.ancestry()[0], self.statistic("weight")
        cost, is_split = weight * self.statistic("impurity"), arrays["left"] != LEAF
        gain = np.maximum(cost - np.bincount(parent[1:], cost[1:], len(cost)), 0)
        n_terms = np.diff(arrays["oblique_start"]) if len(arrays["oblique_start"]) else np.zeros(len(cost), np.intp)
        is_plain = is_split & (n_terms == 0)
        columns = np.concatenate([arrays["feature"][is_plain], arrays["oblique_feature"]])
        gains = np.concatenate([gain[is_plain], np.repeat(gain / np.maximum(n_terms, 1), n_terms)])
        importances = np.bincount(columns, gains, self.n_features) / weight[0]
        total = importances.sum()
        return importances / total if normalize and total > 0 else importances

    def apply(self, X: Any) -> np.ndarray:
        """The node where each row ends: a leaf, or in ID3 and C4.5 the split whose value the row lacks.

        Parameters
        ----------
        X : array or sparse matrix of shape (rows, features)
            Encoded rows: numbers, level codes and NaN.

        Returns
        -------
        ndarray of shape (rows,)

        Examples
        --------
        >>> from fastforest import DecisionTreeRegressor
        >>> tree = DecisionTreeRegressor().fit([[0], [1], [2]], [0, 10, 99]).tree_
        >>> tree.apply([[0], [2]])
        array([3, 2])
        """
        return self._ends(self._check_encoded(X))

    def predict(self, X: Any) -> np.ndarray:
        """The `value` of the node where each row ends.

        Parameters
        ----------
        X : array or sparse matrix of shape (rows, features)
            Encoded rows: numbers, level codes and NaN.

        Returns
        -------
        ndarray of shape (rows, outputs, classes or 1), without the second axis if there is one output

        Examples
        --------
        >>> from fastforest import DecisionTreeRegressor
        >>> tree = DecisionTreeRegressor().fit([[0], [1], [2]], [0, 10, 99]).tree_
        >>> tree.predict([[2]])
        array([[99.]])
        """
        ends = self.apply(X)
        if self._compact is None:
            values = self.value[ends]
        else:  # Rows end in leaves, so the table of all nodes is not needed.
            values = self.leaf_model.values_at_leaves(self._compact, self.max_n_classes, ends)
        return values[:, 0] if self.n_outputs == 1 else values

    def decision_path(self, X: Any) -> sparse.csr_matrix:
        """The nodes that each row passes.

        Parameters
        ----------
        X : array or sparse matrix of shape (rows, features)
            Encoded rows: numbers, level codes and NaN.

        Returns
        -------
        CSR matrix of shape (rows, nodes), with ones along each path

        Examples
        --------
        >>> from fastforest import DecisionTreeRegressor
        >>> tree = DecisionTreeRegressor().fit([[0], [1], [2]], [0, 10, 99]).tree_
        >>> tree.decision_path([[0]]).toarray()
        array([[1, 1, 0, 1, 0]])
        """
        return self.paths_to(self.apply(X))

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
        return ends_by_node(self.node_arrays(), matrix, self.max_depth)

    def paths_to(self, ends: np.ndarray) -> sparse.csr_matrix:
        """The nodes from the root to each of some nodes, as a CSR matrix of shape (len(ends), nodes).

        Parameters
        ----------
        ends : array of int
            The node where each path ends, as `apply` gives it.

        Examples
        --------
        >>> from fastforest import DecisionTreeRegressor
        >>> tree = DecisionTreeRegressor().fit([[0], [1], [2]], [0, 10, 99]).tree_
        >>> tree.paths_to([3]).toarray().tolist()
        [[1, 1, 0, 1, 0]]
        """
        parent, depth = self.ancestry()
        ends = np.arange(self.node_count)[ends]  # The kernel does not check its bounds.
        starts = np.concatenate([[0], np.cumsum(depth[ends] + 1)])
        paths = np.empty(starts[-1], np.intp)
        list_paths(parent, frozen(ends), starts, paths)
        return sparse.csr_matrix((np.ones(len(paths), np.intp), paths, starts), shape=(len(ends), self.node_count))

    def collapse(self, becomes_leaf: Any) -> "Tree":
        """A new tree in which the marked nodes are leaves, without the nodes under them.

        Parameters
        ----------
        becomes_leaf : array of bool of shape (nodes,)
            Which nodes to turn into leaves.

        Examples
        --------
        >>> from fastforest import DecisionTreeRegressor
        >>> tree = DecisionTreeRegressor().fit([[0], [1], [2]], [0, 10, 99]).tree_
        >>> tree.collapse([False, True, False, False, False])
        <Tree of 3 nodes>
        """
        becomes_leaf = np.asarray(becomes_leaf, bool)
        if becomes_leaf.shape != (self.node_count,):
            raise ValueError(f"becomes_leaf needs one entry for each of the {self.node_count} nodes.")
        if self._compact is not None:
            smaller = collapse_compact(self._compact, self.leaf_model, becomes_leaf, self._n_levels, self.max_n_classes)
            return Tree.from_compact(smaller, self._n_levels, self._n_classes)
        arrays = collapse_arrays(self._arrays, becomes_leaf, self.ancestry()[0], self._n_levels)
        return Tree(n_levels=self._n_levels, n_classes=self._n_classes, missing=self._missing, **arrays)


_COMPACT_STATE = ("child", "tests", "leaves", "measure", "value", "impurity")  # the pickled keys of its fields
_PRIVATE_STATE = ("_n_levels", "_missing", "_compact", "_arrays", "bundled", "packed")


def _arrays_in(*things: Any) -> list[np.ndarray]:
    arrays, pending = [], list(things)
    while pending:
        thing = pending.pop()
        if isinstance(thing, tuple):
            pending += thing
        elif isinstance(thing, np.ndarray):
            arrays.append(thing.base if isinstance(thing.base, np.ndarray) and thing.base.size == thing.size else thing)
    return arrays
