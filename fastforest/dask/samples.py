"""Each tree's sample: the client allocates its draws to the partitions, and a worker draws from each."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from fastforest.dask.partitions import PartitionData
from fastforest.dask.summary import Encoding, PartitionSize, changed_error
from fastforest.data.schema import Matrix
from fastforest.forest.sampling import Sampling
from fastforest.grow.samplers import Sampler
from fastforest.tree.batches import by_rows


class DrawRequest(NamedTuple):
    """What one partition is to draw for a batch of trees: a number of rows and a seed for each."""

    amounts: np.ndarray
    seeds: np.ndarray


class Sample(NamedTuple):
    """Distinct encoded rows. A bootstrap has `counts`, and has used up the weights in drawing them."""

    matrix: Matrix
    targets: np.ndarray
    counts: np.ndarray | None
    weights: np.ndarray | None

    def sampling(self) -> Sampling:
        if self.counts is None:
            return Sampling(len(self.targets), None, self.weights, None, None)
        return _AlreadyDrawn(self.counts)


class _AlreadyDrawn(Sampling):
    def __init__(self, counts: np.ndarray) -> None:
        super().__init__(len(counts), int(counts.sum()), None, None, None)
        self._counts = counts

    def counts(self, seed: int) -> np.ndarray:
        return self._counts

    def sampler(self, counts: np.ndarray) -> Sampler:
        return Sampler(n_rows=self.n_rows, counts=counts, has_given=True, given=self._counts)


def allocate_draws(
    tree_seeds: list[int], n_draws: int, sizes: list[PartitionSize], bootstrap: bool
) -> list[DrawRequest]:
    """A request for each partition.

    Drawing a partition by its weight and then a row in it is the same as drawing from the whole table. Without a
    bootstrap, each partition gives its proportion of the draws, rounded up or down at random.
    """
    weights, n_weighted = np.array([(size.weight, size.n_weighted) for size in sizes]).T
    filled = np.flatnonzero(n_weighted)
    edges = np.cumsum([0, *n_weighted[filled].astype(int).tolist()], dtype=object)  # Products may pass 64 bits.
    amounts, seeds = np.zeros((2, len(sizes), len(tree_seeds)), np.int64)
    for tree, seed in enumerate(tree_seeds):
        random = np.random.RandomState(seed)  # Unlike a Generator's, its stream is the same in every NumPy.
        if bootstrap:
            amounts[filled, tree] = random.multinomial(n_draws, weights[filled] / weights.sum())
        else:
            offset = int(random.randint(edges[-1], dtype=np.int64))
            amounts[filled, tree] = np.diff((edges * n_draws + offset) // edges[-1])
        seeds[filled, tree] = random.randint(2**32, size=len(filled), dtype=np.int64)
    return list(map(DrawRequest, amounts, seeds))


def draw(
    rows: PartitionData, encoding: Encoding, size: PartitionSize, bootstrap: bool, requests: list[DrawRequest]
) -> list[list[Sample | None]]:
    """One partition's part of the sample of each tree of each batch."""
    if rows.X.shape[0] != size.n_rows:
        raise changed_error()
    matrix, targets = by_rows(encoding.schema.encode(rows.X, warn=None)), encoding.targets(rows)
    weights = encoding.weights(rows, targets)
    candidates = np.arange(size.n_rows) if weights is None else np.flatnonzero(weights)
    if len(candidates) != size.n_weighted:
        raise changed_error()
    # All trees use one sampling, since it keeps its table of chances.
    sampling = Sampling(size.n_rows, n_draws=None, weights=weights, groups=None, fingerprint=None)

    def draw_one(amount: int, seed: int) -> Sample | None:
        if not amount:
            return None
        if bootstrap:
            sampling.n_draws = amount
            counts = sampling.counts(seed)
            chosen = np.flatnonzero(counts)
            return Sample(matrix[chosen], targets[chosen], counts[chosen], None)
        chosen = np.sort(np.random.RandomState(seed).choice(candidates, amount, replace=False))
        return Sample(matrix[chosen], targets[chosen], None, None if weights is None else weights[chosen])

    return [list(map(draw_one, request.amounts.tolist(), request.seeds.tolist())) for request in requests]


def join(parts: list[Sample]) -> Sample:
    matrices, *columns = zip(*parts, strict=True)
    matrix = sparse.vstack(matrices, format="csr") if sparse.issparse(matrices[0]) else np.concatenate(matrices)
    targets, counts, weights = (None if column[0] is None else np.concatenate(column) for column in columns)
    assert targets is not None
    return Sample(matrix, targets, counts, weights)
