"""Honest trees in little bags (Athey, Tibshirani and Wager, 2019).

A bag is half of the rows or groups, and serves `TREES_PER_BAG` trees. Each tree divides it at random: one part chooses
the splits, and the other fills the leaves. How much the bags differ, beyond how much their trees do, is the variance.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from fastforest.forest.fit import ForestPlan
from fastforest.forest.origins import Origin
from fastforest.forest.sampling import Sampling, draw_seeds
from fastforest.grow.samplers import HalvingSampler, Sampler

TREES_PER_BAG = 4  # It is a power of two, since the lowest bits of a tree's seed are its place in its bag.


class _HalvedSampling(Sampling):
    """Divides the sample that a `Sampling` without replacement draws for the seed of a tree's bag."""

    def __reduce__(self) -> tuple:
        return _HalvedSampling, super().__reduce__()[1]

    def sampler(self, counts: np.ndarray, *, is_second_half: bool = False) -> Sampler:
        units, sizes, quotas = self._by_stratum
        sampler = HalvingSampler(n_strata=1, units=units, sizes=sizes, quotas=quotas)
        sampler.fill(n_shared_seeds=TREES_PER_BAG, is_second_half=is_second_half)
        return self._with_units(sampler, len(self.strata), counts)  # type: ignore[arg-type]

    def _leaf_sampler(self, counts: np.ndarray) -> Sampler:
        return self.sampler(counts, is_second_half=True)


def grow_in_bags(plan: ForestPlan, n_trees: int, random_state: Any, *, is_honest: bool, verbose: int) -> list[Origin]:
    """The plan's sampling draws the bags. Each tree's origin is its bag, since both halves have shaped the tree."""
    if not is_honest:
        return plan.grow(draw_seeds(random_state, n_trees), verbose=verbose)
    # Seeds that differ only in their lowest bits are one bag, so as many are drawn as there are trees.
    bags = dict.fromkeys(seed & -TREES_PER_BAG for seed in draw_seeds(random_state, n_trees))
    seeds = [bag + place for bag in bags for place in range(TREES_PER_BAG)][:n_trees]
    origins = replace(plan, sampling=_HalvedSampling(**plan.sampling.fields)).grow(seeds, verbose=verbose)
    return [
        Origin(tree=origin.tree, sampling=plan.sampling, seed=seed & -TREES_PER_BAG)
        for origin, seed in zip(origins, seeds, strict=True)
    ]
