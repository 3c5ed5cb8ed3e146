"""The search for a node's best split."""
