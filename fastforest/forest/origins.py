"""What a forest's member remembers of how its tree was grown."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastforest.forest.sampling import Sampling
from fastforest.tree.fields import STRUCTURE
from fastforest.tree.leaves.rows import LeafTargets
from fastforest.tree.tree import Tree


@dataclass(eq=False, kw_only=True, slots=True)  # None is ever changed, but a frozen one is slow to make.
class Origin:
    """The sample that a tree drew and the targets that it kept. It names its tree, so it cannot pass for another's."""

    tree: Tree
    sampling: Sampling | None = None
    seed: int | None = None
    targets: LeafTargets | None = None

    def for_tree(self, tree: Any) -> "Origin | None":
        """What still holds for the tree that the member has now.

        A tree that was rebuilt with other thresholds or values has the same sample, but not the same leaf targets.
        """
        if tree is self.tree:
            return self
        if not isinstance(tree, Tree) or not _agree(tree, self.tree, ("left", "n_samples", "weight", "impurity")):
            return None
        return replace(
            self, tree=tree, targets=self.targets if _agree(tree, self.tree, (*STRUCTURE, "value")) else None
        )

    def plain(self) -> dict[str, Any]:
        """For a pickle, as dicts, numbers and arrays."""
        sampling, targets = self.sampling and self.sampling.fields, self.targets and self.targets._asdict()
        return {"sampling": sampling, "seed": self.seed, "targets": targets}

    @classmethod
    def from_plain(cls, plain: dict[str, Any], tree: Tree) -> "Origin":
        sampling, targets = plain["sampling"], plain["targets"]
        return cls(
            tree=tree,
            sampling=sampling and Sampling.from_fields(sampling),
            seed=plain["seed"],
            targets=targets and LeafTargets(*targets.values()),  # by position, since 0.2.0 had other names
        )


def origin_in(state: dict[str, Any]) -> Origin | None:
    """The origin of the tree in a member's attributes, or None if the tree came from elsewhere."""
    origin = state.get("_origin")
    return origin and origin.for_tree(state.get("tree_"))


def gather_first_release(state: dict[str, Any]) -> None:
    """The first release pickled the parts of an origin as attributes of their own. This puts them together."""
    sampling, seed, targets = (state.pop(name, None) for name in ("_sampling", "_seed", "_leaf_targets"))
    if targets is not None and len(targets.starts) != state["tree_"].node_count + 1:
        targets = None
    if sampling is not None or targets is not None:
        state["_origin"] = Origin(tree=state["tree_"], sampling=sampling, seed=seed, targets=targets)


def kept_targets(origins: tuple[Origin | None, ...]) -> list[LeafTargets]:
    kept = [origin and origin.targets for origin in origins]
    if not all(kept):
        raise ValueError(
            "predict_quantiles needs trees that were all fitted with keep_targets=True. A tree that has changed since, "
            "by pruning, a refit or a new tree_, has lost its targets: fit the forest again."
        )
    return kept  # type: ignore[return-value]


def _agree(first: Tree, second: Tree, names: tuple[str, ...]) -> bool:
    pairs = ((getattr(first, name), getattr(second, name)) for name in names)
    return all(np.array_equal(*pair, equal_nan=True) for pair in pairs)
