"""What the stages of the grower hand each other: the node at hand, the limits on it, and its best split."""

from fastforest.jit.records import Bytes, Floats, Int32s, Record, UInt64s

HIGHEST_KEY = 2**31 - 1
LEFT, RIGHT = 1, 2  # the keys of the two sides of a random cut
NO_SCORE = -1e300  # This lies below the score of every cut.
TIE = 2.0**-46  # Scores that differ by a smaller share than this differ by rounding only.
ROUNDING = 2.0**-52  # The right side's weight comes from a subtraction, so it is never taken to be a smaller share.


class Limits(Record):
    """When a tree stops growing, and what each leaf must keep."""

    max_depth: int
    min_split_rows: int
    min_leaf_rows: int
    min_leaf_weight: float
    min_gain: float
    max_features: int
    uses_each_feature_once: bool
    is_constrained: bool
    signs: Floats  # the monotonic constraint of each feature; empty unless `is_constrained`
    cancelled: Bytes  # Another thread sets this flag to stop the fit.


class Node(Record):
    """The distinct training rows that reach a node. A bootstrap sample's counts are part of their weights.

    A row's position is its index in `rows`. The three arrays can be read `2 * LANES` elements past the node's end.
    """

    number: int
    depth: int
    random: UInt64s  # the state of the node's own random stream
    n: int
    rows: Int32s
    weights: Floats
    targets: Floats  # the number or the class code, of the first output
    lower: float  # Monotonic constraints keep the prediction between these two.
    upper: float

    # The criterion fills in the rest when it summarises the node.
    weight: float
    is_settled: bool  # whether the targets alone show that no split can help
    value: float  # the first output's prediction, or its share of the second class, before `lower` and `upper` apply
    gain_scale: float  # A score times this is the decrease of weight times impurity.


class Split(Record):
    """A node's best split so far, as a cut on integer keys: rows whose key is at most `key` go left."""

    feature: int  # -1 while there is no split
    keys: Int32s  # by position
    key: int
    missing_key: int  # the key that stands for missing values, or -1 if the node has none
    score: float
    merit: float  # the score as it is compared with those of other features
    left_weight: float
    threshold: float  # NaN stands for the midpoint between the two rows below.

    # The partition finds the rows on either side of the cut.
    below_row: int
    above_row: int
    below_key: int
    above_key: int
