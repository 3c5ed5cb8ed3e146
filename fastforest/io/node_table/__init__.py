"""One tree as a CSV table with a row for each node."""
