"""The fields of a tree."""

from typing import NamedTuple

from fastforest.jit.pointers import Pointer


class Tests(NamedTuple):
    """The tests of a tree's splits. Arrays for a kind of split that the tree lacks are empty."""

    feature: Pointer
    threshold: Pointer
    missing_left: Pointer
    level_start: Pointer
    level_position: Pointer
    oblique_start: Pointer
    oblique_feature: Pointer
    oblique_weight: Pointer


class Leaves(NamedTuple):
    """A tree's leaves. A regression leaf has one `value` an output; a class leaf has a run of entries, from
    `start[leaf]` to `start[leaf + 1]`, of a `column` (its class) and a `value` (its weight), heaviest first."""

    n_samples: Pointer
    weight: Pointer
    impurity: Pointer
    start: Pointer
    column: Pointer
    value: Pointer
