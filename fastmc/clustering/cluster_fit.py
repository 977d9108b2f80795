"""The default method: find a mixture for each side of a fitted model, then refit the factors under it."""

from dataclasses import replace

import numpy as np

from fastmc._typing import Kind
from fastmc.clustering.choice import Basis, count_communities
from fastmc.clustering.clustered_model import KINDS, ClusteredModel, Clusters
from fastmc.clustering.kmeans import order_by_size
from fastmc.clustering.latent_space import MIXTURE_WIDTH
from fastmc.clustering.mixture.finder import ClusterAssignment, MixtureFinder
from fastmc.clustering.mixture.gaussian_mixture import Mixture
from fastmc.clustering.mixture.model_selection import MAX_FOUND_CLUSTERS
from fastmc.data.rows import ReadableRows
from fastmc.errors import InputError
from fastmc.factors.model import Model
from fastmc.factors.side import FIRST_FACTOR, half_sweep
from fastmc.factors.training import Job, train
from fastmc.runtime.workers import Workers

Counts = dict[Kind, int | None]

_SWEEPS, _SWEEPS_TO_SCOUT = 5, 7


class Scout:
    """Looks for real groups early in a fit. Later, a weak factor that tells two of them apart may be switched off.

    It fits no more factors than the mixture holds. With many more, sparse ratings are overfitted into seeming groups.
    """

    def __init__(self, job: Job, workers: Workers, fitted: Model | None = None) -> None:
        """`fitted` is the job's own model, which serves if it is what a scout would fit."""
        rank = job.settings.rank and min(job.settings.rank, MIXTURE_WIDTH - FIRST_FACTOR)
        settings = replace(job.settings, rank=rank, max_iter=min(job.settings.max_iter, _SWEEPS_TO_SCOUT))
        self._job, self._workers = replace(job, settings=settings, older=None, progress=None, checkpoint=None), workers
        self._model = fitted if job.older is None and settings == job.settings else None

    def real_groups(self, kind: Kind, cells: ReadableRows, count: int | None) -> ClusterAssignment | None:
        self._model = self._model or train(self._job, self._workers)
        return MixtureFinder(self._model, "opinion", kind, cells, self._workers).real_groups(count)


def develop(job: Job, workers: Workers, *, by: Basis, counts: Counts) -> ClusteredModel:
    """A fitted model with clusters. Those of an older one keep their numbers."""
    check_counts(job, counts)
    model = ClusteredModel.of(train(job, workers), by, {})
    cells, scout, carried = cells_by_kind(job, model), Scout(job, workers, model), set()
    for kind, count in counts.items():
        finder = MixtureFinder(model, by, kind, cells[kind], workers)
        if inherited := _inherited(job.older, model, kind, count, finder):
            mixture, are_real = inherited
            carried.add(kind)
        elif count == 1:
            mixture, are_real = finder.single_gaussian, False
        elif by == "choice":
            found = count_communities(model, workers)
            mixture, are_real = finder.segments(count or min(found, MAX_FOUND_CLUSTERS)), found >= (count or 2)
        elif groups := scout.real_groups(kind, cells[kind], count):
            mixture, are_real = finder.fitted_mixture(groups), True
        else:
            mixture, are_real = finder.segments(count or 1), False
        context, n_rows = finder.covariate_evidence_for(mixture), cells[kind].n_rows
        labels, probabilities = np.zeros(n_rows, np.int64), np.ones(n_rows)
        model.clusters[kind] = Clusters(mixture, context, labels, probabilities, count is None, are_real)
    del scout

    if any(clusters.context is not None for clusters in model.clusters.values()):
        for kind in KINDS * _SWEEPS:
            _half_sweep(model, kind, cells[kind], workers)
    for kind in KINDS:
        if len(model.clusters[kind]) > 1:
            model.assign(kind, None, cells[kind], workers)
        if kind not in carried:
            model.clusters[kind] = largest_first(model.clusters[kind])
    return model


def check_counts(job: Job, counts: Counts) -> None:
    for kind, ids in zip(KINDS, (job.ratings.users, job.ratings.items), strict=True):
        count = counts[kind]
        if count is not None and count > len(ids):
            raise InputError(f"{count} clusters of {len(ids):,} {kind}s are too many. Ask for fewer.")


def cells_by_kind(job: Job, model: Model) -> dict[Kind, ReadableRows]:
    """The levels that the job's model was fitted to, with a row for each of its ids."""
    assert model.history is not None
    by_item = job.ratings.by_item.recoded(job.scale.levels(job.ratings.values))
    return {"user": model.history, "item": by_item.grown(len(model.items), len(model.users))}


def largest_first(clusters: Clusters) -> Clusters:
    """Renumbered by size. Of clusters that nobody asked for, the empty ones go."""
    order = order_by_size(clusters.sizes)
    kept = order[: np.count_nonzero(clusters.sizes)] if clusters.was_searched else order
    return replace(clusters, mixture=clusters.mixture.take(kept), labels=np.argsort(order)[clusters.labels])


def _inherited(
    older: Model | None, model: ClusteredModel, kind: Kind, count: int | None, finder: MixtureFinder
) -> tuple[Mixture, bool | None] | None:
    """The mixture that grows from an older model's clusters, if they are as wanted and each still has members."""
    if not isinstance(older, ClusteredModel) or older.by != model.by or older.is_spoiled:
        return None
    clusters, rows = (
        older.clusters[kind],
        older.population(kind).rows_of(model.population(kind).ids.ids[finder.sampled_rows]),
    )
    labels = np.append(clusters.labels, -1)[rows]
    if len(clusters) == 1 or count not in (None, len(clusters)) or not np.isin(np.arange(len(clusters)), labels).all():
        return None
    return finder.initial_mixture(ClusterAssignment(clusters.mixture.family, len(clusters), labels)), clusters.are_real


def _half_sweep(model: ClusteredModel, kind: Kind, cells: ReadableRows, workers: Workers) -> None:
    clusters = model.clusters[kind]
    if clusters.context is None:
        sides = model.population(kind).side, model.partners(kind).side
        half_sweep(*sides, cells, model.likelihood, workers, with_variances=False)
    else:
        moments = model.assign(kind, None, cells, workers)
        if clusters.are_real:
            model.clusters[kind] = replace(clusters, mixture=clusters.mixture.m_step(moments))
