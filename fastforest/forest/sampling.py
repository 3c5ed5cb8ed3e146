"""Which rows each tree of a forest sees."""

import functools
import threading
import weakref
from collections.abc import Collection, Iterator, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy.special import xlog1py
from sklearn.utils import check_random_state

from fastforest.data.labels import read_labels
from fastforest.data.limits import check_limit
from fastforest.data.targets import Targets, only_output
from fastforest.exceptions import warn_at_caller
from fastforest.forest.strata import (
    MAX_DRAWS,
    NO_STRATUM,
    balance_weights,
    find_strata,
    refuse_stray_class,
    set_quotas,
    stratum_sizes,
)
from fastforest.grow.samplers import BATCH_DRAWS, BootstrapSampler, Sampler, StratifiedSampler, UnitSampler, draw_sample
from fastforest.jit.decorators import frozen
from fastforest.jit.records import aligned_empty, aligned_zeros

NO_WEIGHTS, _NO_GUIDE = frozen([], np.float64), frozen([], np.intp)
_FIELDS = ("n_rows", "n_draws", "weights", "groups", "fingerprint", "strata", "quotas", "replace", "sample_weight")
_BY_FIELDS: "weakref.WeakValueDictionary[int, Sampling]" = weakref.WeakValueDictionary()
_THREAD = threading.local()


def _random_state(random_state: Any) -> np.random.RandomState:
    """`check_random_state`, for a caller that keeps nothing. Making a state costs as much as growing 30 small trees."""
    if type(random_state) is not int:
        return check_random_state(random_state)
    if not hasattr(_THREAD, "random"):
        _THREAD.random = np.random.RandomState()
    _THREAD.random.seed(random_state)
    return _THREAD.random


def draw_seeds(random_state: Any, count: int, *, skip: int = 0, used: Collection[int] = ()) -> list[int]:
    """`count` different seeds, from those after the first `skip` that the random state gives, and none that is `used`.

    Skipping lets a warm start end where one fit would, and no seed comes twice because it would grow the same tree.
    """
    random, drawn = _random_state(random_state), dict[int, None]()
    while len(seeds := [seed for seed in list(drawn)[skip:] if seed not in used]) < count:
        n_more = max(skip - len(drawn), 0) + count - len(seeds)
        drawn |= dict.fromkeys(random.randint(2**32, size=max(n_more, len(drawn) // 8), dtype=np.int64).tolist())
    return seeds[:count]


class Sampling:
    """How samples are drawn. With it, a tree's seed draws the same sample again.

    Rows are drawn `n_draws` times, with chances in proportion to `weights`; without `n_draws`, every tree sees every
    row with its weight. With `groups`, codes from 0, whole groups are drawn, each with the mean weight of its rows.
    `fingerprint` is that of the training data, or None if the tree saw only a part of it that cannot be named.

    With `strata`, each stratum gives its number in `quotas` instead, and only then can `replace` be False. Such draws
    are even, and leave the weights to the trees: see `forest.strata`.

    `weights` include those of the classes. `sample_weight` is what the user gave: no draw reads it, but figures do.
    """

    def __init__(
        self,
        n_rows: int,
        n_draws: int | None,
        weights: np.ndarray | None,
        groups: np.ndarray | None,
        fingerprint: int | None,
        strata: np.ndarray | None = None,
        quotas: np.ndarray | None = None,
        replace: bool = True,
        sample_weight: np.ndarray | None = None,
    ) -> None:
        self.n_rows, self.n_draws, self.fingerprint = n_rows, n_draws, fingerprint
        self.weights, self.groups, self.sample_weight = weights, groups, sample_weight
        self.strata, self.quotas, self.replace = strata, quotas, replace

    @functools.cached_property
    def fields(self) -> dict[str, Any]:
        """The constructor's arguments. It is always the same dict, so that a pickle holds it once for all trees."""
        return {name: getattr(self, name) for name in _FIELDS}

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> "Sampling":
        """Undo `fields`. The trees that shared a dict share a sampling again, and with it its table of chances."""
        if (sampling := _BY_FIELDS.get(id(fields))) is None:
            sampling = _BY_FIELDS[id(fields)] = cls(**fields)
            vars(sampling)["fields"] = fields  # This keeps the id from being used again.
        return sampling

    def __reduce__(self) -> tuple:
        return Sampling, tuple(getattr(self, name) for name in _FIELDS)

    def __sizeof__(self) -> int:
        return sum(array.nbytes for array in (self.weights, self.groups, self.strata) if array is not None)

    def without(self, is_held_out: np.ndarray) -> "Sampling":
        """The same draws from the other rows: as many for each unit that stays. Groups are held out whole."""
        assert self.n_draws is not None
        units = np.arange(self.n_rows) if self.groups is None else self.groups
        stays = np.bincount(units, is_held_out) == 0
        if not (stays[units] if self.weights is None else self.weights[stays[units]]).any():
            raise ValueError("A tree's weights or groups leave it no row to draw once some rows are held out.")
        changed: dict[str, Any] = {"sample_weight": None}
        if self.strata is None:
            weights = np.where(stays[units], 1.0 if self.weights is None else self.weights, 0.0)
            changed |= {"n_draws": max(round(self.n_draws * stays.mean()), 1), "weights": weights}
        else:
            assert self.quotas is not None
            strata = np.where(stays, self.strata, NO_STRATUM)
            sizes = stratum_sizes(strata)
            fractions = sizes / np.maximum(stratum_sizes(self.strata)[: len(sizes)], 1)
            quotas = np.maximum((self.quotas[: len(sizes)] * fractions).round().astype(np.int64), sizes > 0)
            changed |= {"n_draws": int(quotas.sum()), "strata": strata, "quotas": quotas}
        return Sampling(**self.fields | changed)

    def counts(self, seed: int) -> np.ndarray:
        """How often each row is in the sample."""
        if self.n_draws is None:
            return np.ones(self.n_rows, np.int32)
        draw_sample(sampler := self.sampler(np.empty(self.n_rows, np.int32)), seed)
        return sampler.counts

    def sampler(self, counts: np.ndarray) -> Sampler:
        """What kernels draw these samples with, into `counts`. It serves one thread."""
        if self.n_draws is None:
            return Sampler(n_rows=self.n_rows, counts=counts)
        sampler: UnitSampler
        if self.strata is None:
            n_units, edges, guide = self._chances
            sampler = BootstrapSampler(n_draws=self.n_draws, edges=edges, n_steps=len(guide), guide=guide)
            sampler.points = aligned_empty(BATCH_DRAWS)
        else:
            n_units, (units, sizes, quotas) = len(self.strata), self._by_stratum
            sampler = StratifiedSampler(
                n_strata=len(sizes), units=units, sizes=sizes, quotas=quotas, replace=self.replace
            )
        return self._with_units(sampler, n_units, counts)

    def _with_units(self, sampler: UnitSampler, n_units: int, counts: np.ndarray) -> Sampler:
        sampler.fill(
            n_rows=self.n_rows, counts=counts, random=aligned_zeros(1, np.uint64), n_units=n_units, unit_counts=counts
        )
        if self.groups is not None:
            sampler.fill(has_groups=True, groups=frozen(self.groups, np.int32), unit_counts=np.empty(n_units, np.int32))
        return sampler

    def log_chances_left_out(self) -> np.ndarray | float:
        """The logarithm of each row's chance to be out of bag; one number if that is the same for all rows.

        A row that a bootstrap draws d times on average is left out with a chance of about exp(-d).
        """
        if self.n_draws is None:
            return -np.inf
        if self.strata is None:
            n_units, edges, _ = self._chances
            if self.weights is None:
                return -self.n_draws / n_units
            logs = -self.n_draws * np.diff(edges, prepend=0.0)
        else:
            _, sizes, quotas = self._by_stratum
            sizes = np.maximum(sizes, 1)
            by_stratum = xlog1py(quotas, -1 / sizes) if self.replace else xlog1py(1, -quotas / sizes)
            logs = np.where(self.strata == NO_STRATUM, 0.0, by_stratum[self.strata])
        return logs if self.groups is None else logs[self.groups]

    def row_weights(self, seed: int) -> np.ndarray:
        """The weight of each row in the tree with this seed."""
        return self.counts(seed) if self.factors is None else self.counts(seed) * self.factors

    def leaf_weights(self, seeds: Sequence[int]) -> Iterator[np.ndarray]:
        """For each seed, the weight of each row where a `LocalModel` fills the leaves of that tree."""
        sampler = self._leaf_sampler(np.empty(self.n_rows, np.int32))  # Making one takes longer than a small draw.
        for seed in seeds:
            draw_sample(sampler, seed)
            yield sampler.counts * (1.0 if self.factors is None else self.factors)

    def _leaf_sampler(self, counts: np.ndarray) -> Sampler:
        return self.sampler(counts)

    @functools.cached_property
    def factors(self) -> np.ndarray | None:
        """What is left of each row's weight, to multiply its count, after the draw has used it."""
        if self.n_draws is None or self.weights is None or self.strata is not None:
            return self.weights
        if self.groups is None:
            return None
        means = _unit_weights(self.weights, self.groups)[self.groups]
        return np.divide(self.weights, means, out=np.zeros(self.n_rows), where=means > 0)

    @functools.cached_property
    def _chances(self) -> tuple[int, np.ndarray, np.ndarray]:
        """The number of units, their cumulative chances, and where in those to start looking for each even step."""
        n_units = self.n_rows if self.groups is None else int(self.groups.max()) + 1
        if self.weights is None:
            return n_units, NO_WEIGHTS, _NO_GUIDE
        edges = np.cumsum(_unit_weights(self.weights, self.groups))
        edges /= edges[-1]
        n_steps = 1 << n_units.bit_length()  # With a power of two, the kernel finds its step without rounding.
        return n_units, frozen(edges), frozen(np.searchsorted(edges, np.arange(n_steps) / n_steps, side="right"))

    @functools.cached_property
    def _by_stratum(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The units in the order of their strata, and the size and the quota of each stratum."""
        assert self.strata is not None
        sizes = stratum_sizes(self.strata)
        units = np.argsort(self.strata, kind="stable")[len(self.strata) - sizes.sum() :]
        return frozen(units, np.int32), frozen(sizes, np.int64), frozen(self.quotas, np.int64)


class Bagging(NamedTuple):
    """The parameters of a forest that say how a tree draws its rows."""

    bootstrap: bool = True
    replace: bool = True
    stratify: str | None = None
    max_samples: int | float | None = None


def plan_sampling(
    bagging: Bagging,
    targets: Targets,
    weights: np.ndarray | None,
    groups: np.ndarray | None,
    fingerprint: int | None,
    sample_weight: np.ndarray | None = None,
) -> Sampling:
    """The sampling that a forest's parameters ask for. `groups` are codes from 0, and `weights` is a new array."""
    n_rows = len(targets.values)
    if groups is not None and not bagging.bootstrap:
        raise ValueError("groups says what the bootstrap draws, so it needs bootstrap=True.")
    if sample_weight is not None:  # The caller may change its array later, and equal weights are stored once.
        is_same = weights is not None and np.array_equal(weights, sample_weight)
        sample_weight = weights if is_same else sample_weight.copy()
    if bagging.replace and not bagging.stratify:
        n_units = n_rows if groups is None else int(groups.max()) + 1
        n_draws = count_draws(bagging.max_samples, n_units) if bagging.bootstrap else None
        return Sampling(n_rows, n_draws, weights, groups, fingerprint, sample_weight=sample_weight)
    replace, is_balanced = bool(bagging.replace), bagging.stratify == "balanced"
    strata = find_strata(targets.values, weights, groups, bagging.stratify)
    sizes = stratum_sizes(strata)
    if is_balanced and targets.classes is not None and not isinstance(bagging.max_samples, Integral):
        refuse_stray_class(sizes, targets.classes[0], "row" if groups is None else "group")
    quotas = set_quotas(sizes, bagging.max_samples, replace=replace, is_balanced=is_balanced)
    weights = balance_weights(strata, weights, groups) if is_balanced else weights
    return Sampling(n_rows, int(quotas.sum()), weights, groups, fingerprint, strata, quotas, replace, sample_weight)


def _unit_weights(weights: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    return weights if groups is None else np.bincount(groups, weights) / np.maximum(np.bincount(groups), 1)


def count_draws(max_samples: Any, n_units: int) -> int:
    """The size of a bootstrap sample from so many rows or groups. The scale of the weights plays no part in it."""
    if max_samples is None or isinstance(max_samples, Integral):
        n_draws = int(max_samples or n_units)
    else:
        n_draws = max(int(min(max_samples * n_units, 2.0**62)), 1)
        if n_draws < max(10, n_units ** (1 / 3)):
            message = (
                f"Using the fractional value max_samples={max_samples!r} when the number of samples is {n_units} "
                f"results in a low number ({n_draws}) of bootstrap samples. We recommend passing `max_samples` as an "
                "integer instead."
            )
            warn_at_caller(UserWarning(message))
    check_limit(n_draws, MAX_DRAWS, "A bootstrap sample of this max_samples", "draws")
    return n_draws


def encode_groups(groups: Any, n_rows: int) -> np.ndarray | None:
    if groups is None:
        return None
    try:
        labels = only_output(groups, n_rows)
        is_float = isinstance(labels.dtype, np.dtype) and labels.dtype.kind == "f" and np.isfinite(labels).all()
        return np.unique(labels, return_inverse=True)[1].astype(np.int32) if is_float else read_labels(labels)[1]
    except ValueError as error:
        raise ValueError(f"groups needs one label for each of the {n_rows} rows, with none missing.") from error
