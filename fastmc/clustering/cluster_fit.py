"""The default method: find a mixture for each side of a fitted model, then refit the factors under it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastmc._typing import KINDS, Kind
from fastmc.clustering.choice import Basis, count_communities
from fastmc.clustering.clustered_model import ClusteredModel, Clusters
from fastmc.clustering.kmeans import order_by_size
from fastmc.clustering.latent_space import MIXTURE_WIDTH
from fastmc.clustering.mixture.finder import ClusterAssignment, MixtureFinder
from fastmc.clustering.mixture.gaussian_mixture import Mixture
from fastmc.clustering.mixture.mixture_prior import MixturePrior
from fastmc.clustering.mixture.model_selection import MAX_FOUND_CLUSTERS
from fastmc.data.rows import ReadableRows
from fastmc.errors import InputError
from fastmc.factors.model import Model, RatedRows
from fastmc.factors.side import FIRST_FACTOR
from fastmc.factors.training import Job, train
from fastmc.factors.warm_start import changed_share
from fastmc.runtime.workers import Workers

Counts = dict[Kind, int | None]  # the number of clusters that the caller asks for

_SWEEPS_UNDER_MIXTURES = 5
_PILOT_SWEEPS = 7
_MAX_CHANGE_TO_KEEP_COUNT = 0.5  # of the ratings; an older model that saw fewer cannot tell how many groups there are


class PilotFit:
    """A short fit in which real groups are looked for. Later, a weak factor that separates two may be switched off.

    It has no more factors than the mixture covers. With many more, overfitting makes sparse ratings look like groups.
    """

    def __init__(self, job: Job, workers: Workers, fitted: Model | None = None) -> None:
        """`fitted` is the job's own model. It is used if the pilot fit would be the same."""
        rank = job.settings.rank and min(job.settings.rank, MIXTURE_WIDTH - FIRST_FACTOR)
        settings = replace(job.settings, rank=rank, max_iter=min(job.settings.max_iter, _PILOT_SWEEPS))
        self._job = replace(job, settings=settings, older=None, progress=None, checkpoint=None)
        self._workers = workers
        self._model = fitted if job.older is None and settings == job.settings else None

    def real_groups(self, kind: Kind, ratings: ReadableRows, count: int | None) -> ClusterAssignment | None:
        self._model = self._model or train(self._job, self._workers)
        return MixtureFinder(self._model, "opinion", kind, ratings, self._workers).real_groups(count)


class _Proposal(NamedTuple):
    mixture: Mixture
    are_real: bool | None


def fit_clusters(job: Job, workers: Workers, *, by: Basis, counts: Counts) -> ClusteredModel:
    """A fitted model with clusters. Those of an older model keep their numbers."""
    check_counts(job, counts)
    model = ClusteredModel.of(train(job, workers), by, {})
    all_rows = all_rated_rows(job, model)
    pilot = PilotFit(job, workers, model)
    is_inherited = {}
    for kind, count in counts.items():
        rows, ratings = all_rows[kind]
        finder = MixtureFinder(model, by, kind, ratings, workers)
        inherited = _inherited(job, model, kind, count, finder)
        is_inherited[kind] = inherited is not None
        mixture, are_real = inherited or _searched(model, kind, ratings, count, finder, pilot, workers)
        context = finder.covariate_evidence_for(mixture)
        labels = np.zeros(len(rows), np.int64)
        model.clusters[kind] = Clusters(mixture, context, labels, np.ones(len(rows)), count is None, are_real)
    del pilot

    if any(clusters.context is not None for clusters in model.clusters.values()):
        for kind in KINDS * _SWEEPS_UNDER_MIXTURES:
            _half_sweep(model, kind, all_rows[kind].ratings, workers)
    for kind in KINDS:
        if len(model.clusters[kind]) > 1:
            model.assign(kind, all_rows[kind], workers)
        if not is_inherited[kind]:
            model.clusters[kind] = largest_first(model.clusters[kind])
    return model


def check_counts(job: Job, counts: Counts) -> None:
    for kind, ids in zip(KINDS, (job.ratings.users, job.ratings.items), strict=True):
        count = counts[kind]
        if count is not None and count > len(ids):
            raise InputError(f"{count} clusters of {len(ids):,} {kind}s are too many. Ask for fewer.")


def all_rated_rows(job: Job, model: Model) -> dict[Kind, RatedRows]:
    """Each side's rows, with the levels that the job's model was fitted to."""
    assert model.history is not None
    by_item = job.problem().by_item.grown(len(model.items), len(model.users))
    return {
        "user": RatedRows(np.arange(len(model.users)), model.history),
        "item": RatedRows(np.arange(len(model.items)), by_item),
    }


def largest_first(clusters: Clusters) -> Clusters:
    """Renumbered by size. Empty clusters are dropped, unless the caller asked for their number."""
    order = order_by_size(clusters.sizes)
    kept = order[: np.count_nonzero(clusters.sizes)] if clusters.was_searched else order
    return replace(clusters, mixture=clusters.mixture.take(kept), labels=np.argsort(order)[clusters.labels])


def _searched(
    model: ClusteredModel,
    kind: Kind,
    ratings: ReadableRows,
    count: int | None,
    finder: MixtureFinder,
    pilot: PilotFit,
    workers: Workers,
) -> _Proposal:
    """Real groups if there are any, and else segments."""
    if count == 1:
        return _Proposal(finder.single_gaussian, are_real=False)
    if model.by == "choice":
        n_communities = count_communities(model, workers)
        mixture = finder.segments(count or min(n_communities, MAX_FOUND_CLUSTERS))
        return _Proposal(mixture, are_real=n_communities >= (count or 2))
    groups = pilot.real_groups(kind, ratings, count)
    if groups is None:
        return _Proposal(finder.segments(count or 1), are_real=False)
    return _Proposal(finder.fitted_mixture(groups), are_real=True)


def _inherited(
    job: Job, model: ClusteredModel, kind: Kind, count: int | None, finder: MixtureFinder
) -> _Proposal | None:
    """A mixture from an older model's clusters, if they are as wanted and each still has members."""
    older = job.older
    if not isinstance(older, ClusteredModel) or older.by != model.by or older.is_spoiled:
        return None
    clusters = older.clusters[kind]
    if len(clusters) == 1 or count not in (None, len(clusters)):
        return None
    if count is None and changed_share(older, job.ratings) > _MAX_CHANGE_TO_KEEP_COUNT:
        return None
    older_rows = older.population(kind).rows_of(model.population(kind).ids.ids[finder.sampled_rows])
    labels = np.append(clusters.labels, -1)[older_rows]
    if not np.isin(np.arange(len(clusters)), labels).all():
        return None
    assignment = ClusterAssignment(clusters.mixture.family, len(clusters), labels)
    return _Proposal(finder.initial_mixture(assignment), clusters.are_real)


def _half_sweep(model: ClusteredModel, kind: Kind, ratings: ReadableRows, workers: Workers) -> None:
    clusters = model.clusters[kind]
    half_sweep = replace(model.half_sweep(model.population(kind).side, ratings, workers), updates_variances=False)
    if clusters.context is None:
        half_sweep.newton_step()
        return
    prior = MixturePrior(clusters.mixture, clusters.context)
    prior.update_rows(half_sweep)
    if clusters.are_real:  # segments have no gaps to hold them in place, so EM would only let them drift
        prior.refit(half_sweep.side, half_sweep.other)
        model.clusters[kind] = replace(clusters, mixture=prior.mixture)
