"""The import paths of earlier releases, which programs and pickles may still name."""

import importlib
import sys
from types import ModuleType

# Each released path of a class, and the module that holds the class now.
MOVED = {
    "fastforest.tree.Tree": "fastforest.tree.tree",
}


def keep_old_paths() -> None:
    """Make every path in `MOVED` importable."""
    for path, home in MOVED.items():
        module_name, _, name = path.rpartition(".")
        module = sys.modules.setdefault(module_name, ModuleType(module_name))
        setattr(module, name, getattr(importlib.import_module(home), name))
