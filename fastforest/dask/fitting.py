"""`fit`: rounds of drawing samples from all partitions and growing a tree on each.

Every task is a pure function of the user's graph and a seed, so Dask can run it again when a worker dies.
"""

import math
import operator
import warnings
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple, TypeVar

import numpy as np
from sklearn.base import clone

from fastforest.dask.memory import BytesPerRow, Cluster, measure_cluster, read_limit
from fastforest.dask.partitions import Partitions, add_constant, add_task, compute, new_name
from fastforest.dask.samples import Sample, allocate_draws, draw, join
from fastforest.dask.summary import Encoding, TableSummary, summarise_table
from fastforest.data.limits import MAX_ROWS, check_limit
from fastforest.forest.fit import plan_forest
from fastforest.forest.origins import Origin
from fastforest.forest.progress import progress
from fastforest.forest.sampling import Sampling
from fastforest.forest.strata import set_quotas
from fastforest.models.base import describe_fit, ensemble_of
from fastforest.models.checks import check_is_forest
from fastforest.models.forest_base import Forest

AnyForest = TypeVar("AnyForest", bound=Forest)

_BATCHES_PER_THREAD = 2


class _DistributedPlan(NamedTuple):
    template: Any  # an unfitted forest, set up to grow on one sample in one thread
    summary: TableSummary
    n_draws: int


def fit(
    forest: AnyForest, X: Any, y: Any, sample_weight: Any = None, *, memory_limit: int | str | None = None
) -> AnyForest:
    """Fit a forest on a Dask array or DataFrame, and return it, an ordinary forest like any other.

    Each tree grows on one worker, on `forest.max_samples` rows drawn across all partitions. Where that is None, it
    draws as many rows as the table has, or with a warning as many as fit a worker.

    Parameters
    ----------
    forest : one of the four forests
        It is fitted in place. `oob_score` and `stratify` are not available.
    X : Dask array or DataFrame
    y, sample_weight : Dask collections, or data in memory
        They are matched with the rows of X by position.
    memory_limit : int or str, optional
        The memory to plan for on each worker, such as "4 GB". By default, it is the limit that the worker reports.

    Returns
    -------
    forest

    Examples
    --------
    >>> import dask.array as da
    >>> import fastforest
    >>> X = da.arange(100.0, chunks=25)[:, None]
    >>> forest = fastforest.dask.fit(fastforest.RandomForestClassifier(5, random_state=0), X, X[:, 0] > 50)
    >>> forest.predict([[10.0], [90.0]])
    array([False,  True])
    """
    earlier = _check_forest(forest)
    if len(earlier) == forest.n_estimators:
        warnings.warn("Warm-start fitting without increasing n_estimators does not fit new trees.", stacklevel=2)
        return forest
    limit, partitions = read_limit(memory_limit), Partitions(X, y, sample_weight)
    summary = summarise_table(forest, partitions, ensemble_of(forest) if earlier else None)
    template = _make_template(forest, summary)
    cluster, costs = measure_cluster(limit), BytesPerRow.of(forest, summary)
    plan = _DistributedPlan(template, summary, _count_draws(forest, summary, cluster, costs))

    seeds = forest._new_seeds(earlier)
    per_round = cluster.n_threads * costs.trees_at_a_time(cluster, min(plan.n_draws, summary.n_rows))
    origins: list[Origin] = []
    with progress(forest.verbose, len(seeds), "tree") as advance:
        for start in range(0, len(seeds), per_round):
            batches = _split_seeds(seeds[start : start + per_round], _BATCHES_PER_THREAD * cluster.n_threads)
            origins += _grow_round(partitions, plan, batches)
            advance(len(origins) - start)

    # This tells the size of a sample and not its rows, so it has no fingerprint, and out-of-bag tools refuse it.
    n_draws = plan.n_draws if forest.bootstrap else None
    sampling = Sampling(min(plan.n_draws, summary.n_rows), n_draws, weights=None, groups=None, fingerprint=None)
    origins = [replace(origin, sampling=sampling) for origin in origins]
    description = describe_fit(summary.encoding.schema, summary.encoding.classes, summary.encoding.n_outputs)
    return forest._become_fitted(forest._fitted_attributes(description, earlier, origins))


def _check_forest(forest: Any) -> list[Any]:
    """Refuse what Dask cannot fit, and return the trees that a warm start keeps."""
    check_is_forest(forest, "fastforest.dask.fit")
    forest._check_parameters()
    if parameter := forest._out_of_bag_parameter():
        setting = "oob_score" if parameter == "oob_score" else f"{parameter}=True"
        raise ValueError(
            f"{setting} is not available on Dask, since it keeps a prediction for every row in one place. Set "
            f"{parameter}=False, and score held-out rows by fastforest.dask.predict."
        )
    if forest.stratify:
        raise ValueError(
            f"stratify={forest.stratify!r} is not available on Dask, where each partition draws by itself. Set "
            'stratify=None; class_weight="balanced" draws the classes equally often on average.'
        )
    return forest._earlier_members()


def _make_template(forest: Any, summary: TableSummary) -> Any:
    """The forest that workers copy. Parameters that do not suit the table are refused, by trying them on two rows."""
    schema = summary.encoding.schema
    blank = np.full((2, schema.n_features), np.nan, np.float32)
    forest._forest_parameters(schema).growth_parameters(summary.encoding.data(blank, summary.extremes).training())
    # As in a local fit, these fractions are of the table and not of the sample.
    amounts = {name: getattr(forest, name) for name in ("min_samples_split", "min_samples_leaf")}
    rows = {name: math.ceil(part * summary.n_rows) for name, part in amounts.items() if not isinstance(part, Integral)}
    return clone(forest).set_params(n_jobs=1, verbose=0, random_state=None, **rows)


def _count_draws(forest: Any, summary: TableSummary, cluster: Cluster, costs: BytesPerRow) -> int:
    wanted, n_weighted = forest.max_samples, sum(size.n_weighted for size in summary.sizes)
    n_rows = summary.n_rows if forest.bootstrap else n_weighted
    if not forest.replace:
        n_rows = int(set_quotas(np.array([n_weighted]), wanted, replace=False, is_balanced=False)[0])
    if wanted is None:
        n_draws = min(n_rows, costs.rows_that_fit(cluster), MAX_ROWS)
        if n_draws < n_rows:
            settings = f"max_samples={n_draws}" if forest.bootstrap else "bootstrap=True and max_samples"
            warnings.warn(
                f"Each tree draws {n_draws:,} of the {n_rows:,} rows, to fit a worker's memory. Set {settings} to get "
                "the same forest on any cluster.",
                stacklevel=3,
            )
        return n_draws
    total = summary.n_rows if forest.replace else n_weighted
    n_draws = int(wanted) if isinstance(wanted, Integral) else max(int(min(wanted * total, 2.0**62)), 1)
    check_limit(n_draws, MAX_ROWS, "A bootstrap sample of this max_samples", "draws")
    n_distinct = -summary.n_rows * math.expm1(-n_draws / summary.n_rows) if forest.replace else n_draws  # on average
    if n_distinct > costs.max_rows(cluster):
        raise ValueError(
            f"max_samples={wanted} draws {n_draws:,} rows for each tree, but a worker's thread has room for about "
            f"{costs.max_rows(cluster):,} at most. Lower it, set it to None, or give each thread more memory."
        )
    return n_draws


def _split_seeds(seeds: list[int], n_batches: int) -> list[list[int]]:
    return [batch.tolist() for batch in np.array_split(seeds, min(n_batches, len(seeds)))]


def _grow_round(partitions: Partitions, plan: _DistributedPlan, batches: list[list[int]]) -> list[Origin]:
    """One pass over the partitions: each hands every batch its part of that batch's samples."""
    sizes, graph = plan.summary.sizes, dict(partitions.graph)
    bootstrap = bool(plan.template.bootstrap and plan.template.replace)
    encoding = add_constant(graph, "encoding", plan.summary.encoding)
    template = add_constant(graph, "template", plan.template)
    drawing, selecting, growing = map(new_name, ("draw", "select", "grow"))
    parts: list[list[Any]] = [[] for _ in batches]
    by_batch = [allocate_draws(seeds, plan.n_draws, sizes, bootstrap) for seeds in batches]
    for number, requests in enumerate(zip(*by_batch, strict=True)):
        drawn = partitions.add_reader(graph, drawing, number, draw, encoding, sizes[number], bootstrap, requests)
        for batch, request in enumerate(requests):
            if request.amounts.any():
                parts[batch].append(add_task(graph, (selecting, number, batch), operator.getitem, drawn, batch))
    tasks = [
        add_task(graph, (growing, batch), _grow_batch, template, encoding, seeds, *parts[batch])
        for batch, seeds in enumerate(batches)
    ]
    return [origin for origins in compute(graph, tasks) for origin in origins]


def _grow_batch(template: Any, encoding: Encoding, seeds: list[int], *parts: list[Sample | None]) -> list[Origin]:
    by_tree = zip(seeds, zip(*parts, strict=True), strict=True)
    return [_grow_tree(template, encoding, seed, join([s for s in own if s is not None])) for seed, own in by_tree]


def _grow_tree(template: Any, encoding: Encoding, seed: int, sample: Sample) -> Origin:
    """Each sample is ranked by itself, so that its tree does not depend on the other samples of its batch."""
    if template.criterion == "poisson" and not sample.targets.any():
        # Squared error grows the same single leaf, and does not refuse targets that are all 0.
        template = clone(template).set_params(criterion="squared_error")
    data, parameters = encoding.data(sample.matrix, sample.targets), template._forest_parameters(encoding.schema)
    (origin,) = plan_forest(data, parameters, sample.sampling()).grow([seed], keep_targets=template._keeps_targets())
    return replace(origin, sampling=None)  # Its counts are of no use without the rows.
