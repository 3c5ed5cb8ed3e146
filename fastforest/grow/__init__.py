"""From a training table and a seed to a tree."""
