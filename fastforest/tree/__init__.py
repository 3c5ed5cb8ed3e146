"""One fitted tree: its arrays, the checks on them, and pruning."""
