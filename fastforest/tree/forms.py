"""Reads a tree in either of its forms: compact, as CART grows it, or as arrays by node."""

import functools

import numpy as np

from fastforest.jit.decorators import frozen
from fastforest.tree import statistics
from fastforest.tree.bundle import BundledTree
from fastforest.tree.compact import CompactTree, compress, expand_links, expand_structure
from fastforest.tree.fields import LEAF, STATISTICS, STRUCTURE, Arrays, split_arrays_in
from fastforest.tree.leaves import leaf_model_for
from fastforest.tree.leaves.base import LeafModel
from fastforest.tree.route import NodeArrays


class TreeForms:
    """The base of `Tree`. It holds one form, and derives from it whatever part of the other a reader asks for."""

    _n_levels: np.ndarray
    _n_classes: np.ndarray | None
    _missing: str
    bundled: BundledTree | None = None  # where the arrays of a newly grown tree lie; None for any other tree
    _arrays: Arrays  # all of them if there is no compact form, and else those that have been read

    @functools.cached_property
    def _compact(self) -> CompactTree | None:
        return self.bundled and self.bundled.bundle.compact(self.bundled.number)

    @property
    def compact(self) -> CompactTree | None:
        """The compact form in which a grown CART tree is kept; None for a tree that is kept as arrays by node."""
        return self._compact

    @property
    def classes_per_output(self) -> np.ndarray | None:
        """`n_classes` as the constructor takes it: None for regression."""
        return self._n_classes

    @property
    def leaf_model(self) -> LeafModel:
        """What the leaves hold. Its methods read the values and predictions of the compact form."""
        return leaf_model_for(self._compact.measure if self._compact else "stored", self.is_classifier)

    @property
    def n_levels(self) -> np.ndarray:
        """The number of levels of each column; 0 for a column that is cut as a number."""
        return self._n_levels

    @property
    def missing(self) -> str:
        """What a missing value does at a split: "learned", "stop" or "share"."""
        return self._missing

    @property
    def is_classifier(self) -> bool:
        """Whether `value` holds class probabilities."""
        return self._n_classes is not None

    @property
    def n_features(self) -> int:
        """The number of columns."""
        return len(self._n_levels)

    @property
    def n_outputs(self) -> int:
        """The number of outputs."""
        if self._n_classes is not None:
            return len(self._n_classes)
        if self.bundled:
            return self.bundled.bundle.n_outputs
        value = self._compact.value if self._compact else self._arrays["value"]
        return value.shape[1] if len(value) else self.leaf_model.n_outputs

    @property
    def n_classes(self) -> np.ndarray:
        """The number of classes of each output; 1 for regression, as in scikit-learn."""
        return frozen(np.ones(self.n_outputs, np.intp)) if self._n_classes is None else self._n_classes

    @property
    def max_n_classes(self) -> int:
        """The length of the last axis of `value`."""
        return 1 if self._n_classes is None else max(self._n_classes.tolist())

    @property
    def node_count(self) -> int:
        """The number of nodes."""
        return len(self._compact.child if self._compact else self._arrays["left"])

    capacity = node_count

    @property
    def n_leaves(self) -> int:
        """The number of leaves."""
        return (
            len(self._compact.leaves.weight) if self._compact else int(np.count_nonzero(self._arrays["left"] == LEAF))
        )

    def to_compact(self) -> CompactTree:
        """The compact form of a CART tree. One that was given node by node is converted at each call.

        Examples
        --------
        >>> from fastforest import DecisionTreeRegressor
        >>> tree = DecisionTreeRegressor().fit([[0], [1], [2]], [0, 10, 99]).tree_
        >>> tree.to_compact().leaves.value.tolist()
        [0.0, 10.0, 99.0]
        """
        return self._compact or compress(self._arrays)

    def node_arrays(self) -> NodeArrays:
        """The links and splits by node, for kernels that follow a row with `fastforest.tree.route.next_node`.

        Examples
        --------
        >>> from fastforest import DecisionTreeRegressor
        >>> tree = DecisionTreeRegressor().fit([[0], [1], [2]], [0, 10, 99]).tree_
        >>> tree.node_arrays().left.tolist()
        [1, 3, -1, -1, -1]
        """
        arrays = self.structure_arrays()
        return NodeArrays(
            split_arrays_in(arrays), arrays["left"], arrays["right"], arrays["many_way"], self._missing == "learned"
        )

    def node_value(self, node: int) -> np.ndarray:
        """`value[node]`, of shape (outputs, classes or 1), without making a table of all nodes by all classes.

        Parameters
        ----------
        node : int
            The number of the node.

        Examples
        --------
        >>> from fastforest import DecisionTreeRegressor
        >>> tree = DecisionTreeRegressor().fit([[0], [1], [2]], [0, 10, 99]).tree_
        >>> tree.node_value(1).tolist()
        [[5.0]]
        """
        if self.leaf_model.is_sparse and "value" not in self._arrays:
            node = range(self.node_count)[node]  # The kernel does not check its bounds.
            return self.leaf_model.node_value(self.to_compact(), self._kept("weight"), self.max_n_classes, node)
        return self._kept("value")[node]

    def node_predictions(self) -> np.ndarray:
        """What each node predicts, as (nodes, outputs): the index of a class, or a number.

        Examples
        --------
        >>> from fastforest import DecisionTreeRegressor
        >>> tree = DecisionTreeRegressor().fit([[0], [1], [2]], [0, 10, 99]).tree_
        >>> tree.node_predictions()[1:, 0].tolist()
        [5.0, 99.0, 0.0, 10.0]
        """
        if self._compact is None:
            return self.leaf_model.predictions_from(self._arrays["value"])
        return self.leaf_model.node_predictions(self._compact, self.statistic("weight"), self.max_n_classes)

    def _links(self) -> tuple[np.ndarray, np.ndarray]:
        left, right = expand_links(self._compact) if self._compact else (self._arrays["left"], self._arrays["right"])
        return frozen(left), frozen(right)

    def structure_arrays(self) -> Arrays:
        """The arrays that describe the links and splits, by name. Unlike the attributes, this keeps nothing.

        Examples
        --------
        >>> from fastforest import DecisionTreeRegressor
        >>> tree = DecisionTreeRegressor().fit([[0], [1], [2]], [0, 10, 99]).tree_
        >>> tree.structure_arrays()["feature"].tolist()
        [0, 0, -2, -2, -2]
        """
        arrays = self._arrays
        if self._compact is not None and "left" not in arrays:
            arrays = expand_structure(self._compact)
        return {name: frozen(arrays[name], field.dtype) for name, field in STRUCTURE.items()}

    def _statistics(self) -> Arrays:
        return {name: self.statistic(name) for name in STATISTICS}

    def statistic(self, name: str) -> np.ndarray:
        """One array of statistics by node. Unlike the attribute of that name, this does not keep it.

        Parameters
        ----------
        name : {"n_samples", "weight", "value", "impurity"}
            The array to read.

        Examples
        --------
        >>> from fastforest import DecisionTreeRegressor
        >>> tree = DecisionTreeRegressor().fit([[0], [1], [2]], [0, 10, 99]).tree_
        >>> tree.statistic("weight").tolist()
        [3.0, 2.0, 1.0, 1.0, 1.0]
        """
        if name not in STATISTICS:
            raise ValueError(f"name must be one of {list(STATISTICS)}, not {name!r}.")
        if name in self._arrays or self._compact is None:
            return self._arrays[name]
        n_samples, weight = statistics.node_sizes(self._compact)
        if name in ("n_samples", "weight"):
            return frozen(weight if name == "weight" else n_samples)
        expand = statistics.node_values if name == "value" else self.leaf_model.node_impurities
        return frozen(expand(self._compact, weight, self.max_n_classes))

    def _kept(self, name: str) -> np.ndarray:
        arrays = self._arrays
        if name not in arrays:  # The dict is replaced and never changed, since other threads may be reading it.
            arrays = self._arrays = arrays | (
                self.structure_arrays() if name in STRUCTURE else {name: self.statistic(name)}
            )
        return arrays[name]
