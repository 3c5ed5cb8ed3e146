"""What the stages of the grower pass to each other: the current node, the limits on it, and its best split.

The search compares integer *keys*, which are mostly the ranks of a feature's values. A *cut* sends the keys up to some
key left. Its *score* is proportional to its gain, which is the decrease of weight times impurity.
"""

from fastforest.jit.records import Bytes, Floats, Int32s, Record, UInt64s

HIGHEST_KEY = 2**31 - 1
LEFT, RIGHT = 1, 2  # the keys of the two sides of a random cut
NO_SCORE = -1e300  # This lies below the score of every cut.
TIE = 2.0**-46  # Scores whose relative difference is smaller than this differ by rounding only.
ROUNDING = 2.0**-52  # The right side's weight comes from a subtraction, so it counts as at least this fraction.


class GrowthLimits(Record):
    """When a tree stops growing, and what each leaf must keep."""

    max_depth: int
    min_split_rows: int
    min_leaf_rows: int
    min_leaf_weight: float  # `min_weight_fraction_leaf` times the weight of the current tree's sample
    min_gain: float  # `min_impurity_decrease` times that weight
    # If all weights of the current tree are whole numbers, in every node, this is the bits of the largest, and else 0.
    weight_bits: int
    max_features: int
    uses_each_feature_once: bool
    is_constrained: bool
    signs: Floats  # the monotonic constraint of each feature; empty unless `is_constrained`
    cancelled: Bytes  # Another thread sets this flag to stop the fit.

    def has_unit_weights(self) -> bool:
        return self.weight_bits == 1


class Node(Record):
    """The distinct training rows that reach a node. A bootstrap sample's counts are part of their weights.

    A row's position is its index in `rows`. The three arrays can be read `2 * LANES` elements past the node's end.
    """

    number: int
    depth: int
    random: UInt64s  # the state of the node's own random stream
    start: int  # the index of its first row in the arrays of the workspace
    n: int  # the number of rows
    rows: Int32s  # their indices in the training table
    weights: Floats
    targets: Floats  # of the first output: a number or a class code for each row
    lower: float  # Monotonic constraints keep the prediction between these two.
    upper: float
    is_screened: bool  # whether `search.screening` may bound its gains. The search may clear this for its children.

    # The criterion fills in the rest when it summarises the node.
    weight: float
    cannot_improve: bool  # whether the targets alone show that no split can help
    value: float  # the first output's mean, or its second class's probability, before `lower` and `upper` apply
    gain_scale: float  # A score times this is the decrease of weight times impurity.


class Split(Record):
    """A node's best split so far, as a cut on integer keys: rows whose key is at most `key` go left."""

    feature: int  # -1 while there is no split
    keys: Int32s  # the key of each of the node's rows, by position
    key: int
    missing_key: int  # the key that stands for missing values, or -1 if the node has none
    score: float
    adjusted_gain: float  # the score as features are compared by it: discounted for many levels, or as a gain ratio
    left_weight: float
    threshold: float  # NaN stands for the midpoint between `below_row` and `above_row`.

    # The partition finds the rows on either side of the cut.
    below_row: int
    above_row: int
    below_key: int
    above_key: int
