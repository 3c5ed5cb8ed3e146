"""The fit of a causal forest: centring, honest trees in little bags, and the moments in their leaves."""
