"""Which features a node may still use."""

from typing import NamedTuple

from fastforest.jit.decorators import helper
from fastforest.jit.lanes import Lanes, lane_bits
from fastforest.jit.pointers import Pointer


class Paths(NamedTuple):
    """The splits above each node. They are followed only where a feature is to be used once on a path."""

    spends: bool
    parents: Pointer  # of each split's children
    features: Pointer  # of each split


@helper
def adopt(paths: Paths, number: int, split: int) -> None:
    if paths.spends:
        paths.parents[split] = number


@helper
def spent_lanes(paths: Paths, number: int, features: Lanes) -> int:
    """The bits of the lanes whose features are tested above a node."""
    spent = 0
    while paths.spends & (number > 0):
        split = number - 1 >> 1
        spent |= lane_bits(features == paths.features[split])
        number = paths.parents[split]
    return spent
