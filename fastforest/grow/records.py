"""What the stages of the grower hand each other."""

from typing import NamedTuple

from fastforest.jit.pointers import Pointer

HIGHEST_KEY = 2**31 - 1
NO_SCORE = -1e300  # below the score of every cut
TIE = 2.0**-46  # scores closer than this share differ by rounding, so the feature that was drawn first wins
ROUNDING = 2.0**-52  # a side's weight is never taken to be a smaller share than this, since it comes from a difference


class Limits(NamedTuple):
    max_depth: int
    min_split_rows: int
    min_leaf_rows: int
    min_leaf_weight: float
    min_gain: float
    max_features: int
    is_constrained: bool  # by monotonic constraints, which make a cut differ from its mirror image


class Bag(NamedTuple):
    """Distinct rows of the training table. A bootstrap sample is its rows with their counts as weights."""

    rows: Pointer
    weights: Pointer
    targets: Pointer  # the number, or the class code; of the first output


class Node(NamedTuple):
    """A node's rows, summed up by the criterion.

    The fast criteria see a row as adding `amounts[i]` to the channel `labels[i]`, whose sum is `totals[label]`.
    """

    number: int
    bag: Bag
    n: int
    weight: float
    is_pure: bool
    labels: Pointer
    amounts: Pointer
    totals: Pointer
    n_labels: int  # also the cells that a histogram needs for each bucket
    n_channels: int  # the first so many labels are scored
    base: float  # the part of a score that is the same for every cut
    gain_scale: float  # from a score to the decrease of weight times impurity
    value: float


class Cut(NamedTuple):
    """Keys up to `key` in `lane` go left."""

    score: float
    lane: int
    key: int
    left_weight: float


class Split(NamedTuple):
    """The best cut of a node. Each row's key for it lies in the grower's `keys`."""

    cut: Cut
    feature: int  # -1 if there is no cut
    missing_key: int  # the key that missing values were given, or -1 if there are none
    n_constant: int  # the features now known to be constant, which the children skip
