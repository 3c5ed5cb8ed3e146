"""Gain ratio, as C4.5 has it.

A feature's cut is the one of most information gain. Of the features with at least the average gain, the one wins whose
gain is highest over the entropy of its two branch sizes. The ratio alone would favour cuts that split off a few rows.
"""

from fastforest.grow.criteria.base import CriterionSetup
from fastforest.grow.criteria.divergence import divergence
from fastforest.grow.criteria.entropy import Entropy
from fastforest.grow.node import NO_SCORE, ROUNDING, Node
from fastforest.grow.search.block import FeatureBlock
from fastforest.jit.lane_memory import load, store
from fastforest.jit.lanes import floats, maximum, minimum, where

_NEARLY = 1 - 1e-12  # Equal gains may round to just below their average.


class GainRatio(Entropy):
    in_scikit_learn = "entropy"
    ON_DEMAND = ("search", "search_runs")

    def __init__(self, setup: CriterionSetup) -> None:
        super().__init__(setup)
        self.compares_ratios = True

    def to_ratios(self, node: Node, block: FeatureBlock, first: int, average_gain: float) -> None:
        gains, left_fractions = load(block.adjusted_gains, first), load(block.best_weights, first) / node.weight
        lighter = maximum(minimum(left_fractions, 1.0 - left_fractions), ROUNDING)
        # With p for the lighter side's fraction, the two divergences add up to 1 + p log(p) + (1 - p) log(1 - p).
        split_entropy = 1.0 - divergence(floats(1.0), lighter - 1.0) - divergence(floats(1.0), 0.0 - lighter)
        is_compared = (gains > NO_SCORE) & (maximum(gains, 0.0) >= average_gain * _NEARLY)
        store(block.adjusted_gains, first, where(is_compared, gains / maximum(split_entropy, ROUNDING), NO_SCORE))
