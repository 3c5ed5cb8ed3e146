"""The measures of impurity, as pieces that plug into the grower."""
