"""The kinds of split, as pieces that plug into the grower."""
