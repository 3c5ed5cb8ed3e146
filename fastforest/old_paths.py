"""The import paths of earlier releases, which programs and pickles may still name."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec

# Each released path of a class, and where that class is now. Paths start below `fastforest`.
MOVED = {
    "estimators.sampling.Sampling": "forest.sampling.Sampling",
    "tree.Tree": "tree.tree.Tree",
    "compact.Compact": "tree.compact.CompactTree",
    "kernels.records.Leaves": "tree.fields.LeafArrays",
    "kernels.records.Tests": "tree.fields.SplitArrays",
    "estimators.base.PredictorCache": "estimators.base.EnsembleCache",
    "estimators.quantiles.LeafTargets": "tree.leaves.rows.LeafTargets",
    "predict.quantiles.LeafTargets": "tree.leaves.rows.LeafTargets",
}


def keep_old_paths() -> None:
    """Make every path in `MOVED` importable. Importing any of them imports `fastforest` first, which calls this."""
    for old, new in MOVED.items():
        holder = sys.modules["fastforest"]
        *modules, name = old.split(".")
        for part in modules:
            path = f"{holder.__name__}.{part}"
            if path not in sys.modules:  # The module is gone, so an empty one stands in for it.
                sys.modules[path] = module_from_spec(ModuleSpec(path, loader=None, is_package=True))
                setattr(holder, part, sys.modules[path])
            holder = sys.modules[path]
        home, _, new_name = new.rpartition(".")
        setattr(holder, name, getattr(importlib.import_module(f"fastforest.{home}"), new_name))
