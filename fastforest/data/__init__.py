"""From the tables, targets and weights of users to the checked arrays that kernels read.

Each of these imports only those before it: `frames`, `encoding`, `inference`, `schema` and `ranks`.
"""
