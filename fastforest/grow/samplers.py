"""Draws how often each row is in a tree's sample. `forest.sampling.Sampling` chooses and builds a sampler.

Saved models draw their samples again from the seeds, so a seed must always give the same counts.
"""

import numpy as np

from fastforest.jit.decorators import kernel
from fastforest.jit.random import below, branch_seed, fill_uniform, next_uniform
from fastforest.jit.records import Floats, Int32s, Int64s, Record, UInt64s, virtual

BATCH_DRAWS = 256


class Sampler(Record):
    """The base of the samplers, which draws nothing: every tree has each row once, or as often as is `given`."""

    n_rows: int
    counts: Int32s  # the result, by row
    has_given: bool
    given: Int32s

    @virtual
    def draw(self, seed: int) -> None:
        """Fill `counts`."""
        for row in range(self.n_rows):
            self.counts[row] = self.given[row] if self.has_given else 1


class UnitSampler(Sampler):
    """Draws units, which are rows or whole groups. A subclass defines `add_draws()`."""

    random: UInt64s
    n_units: int
    unit_counts: Int32s  # Without groups, this is `counts` itself.
    has_groups: bool
    groups: Int32s

    def draw(self, seed: int) -> None:
        self.random[0], unit_counts = seed << 32, self.unit_counts
        for unit in range(self.n_units):
            unit_counts[unit] = 0
        self.add_draws()  # type: ignore[attr-defined]
        for row in range(self.n_rows * self.has_groups):
            self.counts[row] = unit_counts[self.groups[row]]


class BootstrapSampler(UnitSampler):
    """Draws with replacement: uniformly, or by the cumulative probabilities in `edges`."""

    n_draws: int
    edges: Floats
    n_steps: int  # the length of `guide`; 0 if the draws are uniform
    guide: Int64s  # For each k, this is the first unit whose edge exceeds k / n_steps, where a search can start.
    points: Floats  # scratch for `BATCH_DRAWS` random numbers

    def add_draws(self) -> None:
        state, counts, n_steps, points = self.random[0], self.unit_counts, self.n_steps, self.points
        for first in range(0, self.n_draws, BATCH_DRAWS):
            n = min(BATCH_DRAWS, self.n_draws - first)
            state = fill_uniform(state, points, n)
            for i in range(0 if n_steps else n):
                counts[int(points[i] * self.n_units)] += 1
            for i in range(n if n_steps else 0):
                unit = self.guide[int(points[i] * n_steps)]
                while self.edges[unit] <= points[i]:
                    unit += 1
                counts[unit] += 1


class StratifiedSampler(UnitSampler):
    """Draws a set number of units from each stratum, uniformly."""

    n_strata: int
    units: Int32s  # stratum after stratum
    sizes: Int64s  # the number of units in each stratum
    quotas: Int64s  # the number to draw from each stratum
    replace: bool

    def add_draws(self) -> None:
        random, counts, units, start = self.random, self.unit_counts, self.units, 0
        for stratum in range(self.n_strata):
            size, wanted = self.sizes[stratum], self.quotas[stratum]
            if self.replace:
                for _ in range(wanted):
                    counts[units[start + below(random, size)]] += 1
            else:
                for place in range(size):  # A unit's chance is the number still wanted over the number still to come.
                    is_taken = below(random, size - place) < wanted
                    counts[units[start + place]] = is_taken
                    wanted -= is_taken
            start += size


class HalvingSampler(StratifiedSampler):
    """Draws from one stratum without replacement, alike for a run of seeds. Each seed then picks a half of that."""

    n_shared_seeds: int  # a power of two
    is_second_half: bool

    draw_whole = StratifiedSampler.add_draws

    def add_draws(self) -> None:
        random, counts, units = self.random, self.unit_counts, self.units
        seed = np.int64(random[0]) >> 32
        random[0] = (seed & -self.n_shared_seeds) << 32
        self.draw_whole()
        state, n_left, wanted = np.uint64(branch_seed(seed, 4)), self.quotas[0], self.quotas[0] // 2
        for place in range(self.sizes[0]):
            state, point = next_uniform(state)
            is_drawn, is_first = counts[units[place]], int(point * n_left) < wanted
            counts[units[place]] = is_drawn & (is_first != self.is_second_half)
            n_left, wanted = n_left - is_drawn, wanted - (is_drawn & is_first)


@kernel
def draw_sample(sampler: Sampler, seed: int) -> None:
    """Fill `sampler.counts` with the sample that a tree of this seed grows on."""
    sampler.draw(seed)
