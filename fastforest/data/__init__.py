"""From the tables, targets and weights of users to the checked arrays that kernels read."""
