"""The default method: find each side's clusters in a fitted model, and refit the factors under real groups."""

from dataclasses import replace
from typing import cast

import numpy as np

from fastmc._typing import KINDS, Kind
from fastmc.clustering.choice import Basis, count_communities
from fastmc.clustering.clustered_model import ClusteredModel, Clusters
from fastmc.clustering.group_search import GroupSearch, PilotFit, Proposal
from fastmc.clustering.kmeans import order_by_size
from fastmc.clustering.mixture.finder import ClusterAssignment, MixtureFinder
from fastmc.clustering.mixture.gaussian_mixture import Mixture
from fastmc.clustering.mixture.mixture_prior import MixturePrior
from fastmc.clustering.mixture.model_selection import MAX_FOUND_CLUSTERS
from fastmc.clustering.opinion_fit import OpinionFactors, binary_job
from fastmc.data.rows import ReadableRows
from fastmc.errors import InputError
from fastmc.factors.model import Model, RatedRows
from fastmc.factors.passes import likes_and_dislikes, pass_level
from fastmc.factors.training import Job, train
from fastmc.factors.warm_start import changed_share
from fastmc.runtime.workers import Workers

Counts = dict[Kind, int | None]  # the number of clusters that the caller asks for

_SWEEPS_UNDER_MIXTURES = 5
_MAX_CHANGE_TO_KEEP_COUNT = 0.5  # of the ratings; an older model that saw fewer cannot tell how many groups there are


def fit_clusters(job: Job, workers: Workers, *, by: Basis, counts: Counts) -> ClusteredModel:
    """A fitted model with clusters. Those of an older model keep their numbers."""
    check_counts(job, counts)
    model = ClusteredModel.of(train(job, workers), by, {})
    all_rows = all_rated_rows(job, model)
    if by == "opinion" and pass_level(job.conventions) is not None:
        pilot = _fit_without_passes(job, model, workers)
        all_rows = model.without_passes(all_rows)
    else:
        pilot = PilotFit(job, workers, model)

    opinions = model.opinions
    is_inherited = {}
    for kind, count in counts.items():
        rows, ratings = all_rows[kind]
        finder = MixtureFinder(opinions, by, kind, ratings, workers)
        search = GroupSearch(job, opinions, kind, finder, workers)
        inherited = _inherited(job, model, kind, count, finder, search)
        is_inherited[kind] = inherited is not None
        rule, are_real = inherited or _searched(model, count, finder, search, pilot, workers)
        context = finder.covariate_evidence_for(rule) if isinstance(rule, Mixture) else None
        model.clusters[kind] = Clusters(rule, context, np.zeros_like(rows), np.ones(len(rows)), count, are_real)
    del pilot

    if any(clusters.context is not None for clusters in model.clusters.values()):
        for kind in KINDS * _SWEEPS_UNDER_MIXTURES:
            _half_sweep(opinions, kind, all_rows[kind].ratings, workers)
    for kind in KINDS:
        if len(model.clusters[kind]) > 1:
            opinions.assign(kind, all_rows[kind], workers)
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
    return replace(clusters, rule=clusters.rule.take(kept), labels=np.argsort(order)[clusters.labels])


def _fit_without_passes(job: Job, model: ClusteredModel, workers: Workers) -> PilotFit:
    """Give the model its `opinion_factors`. Returns the pilot fit that goes with them."""
    opinion_job = binary_job(job, likes_and_dislikes(job.problem().by_user, job.conventions), workers)
    fitted = train(opinion_job, workers)
    model.opinion_factors = OpinionFactors.of(fitted, model)
    return PilotFit(opinion_job, workers, fitted)


def _searched(
    model: ClusteredModel,
    count: int | None,
    finder: MixtureFinder,
    search: GroupSearch,
    pilot: PilotFit,
    workers: Workers,
) -> Proposal:
    if count == 1:
        return Proposal(finder.single_gaussian, are_real=False)
    if model.by == "opinion":
        return search.run(count, pilot)
    n_communities = count_communities(model, workers)
    mixture = finder.segments(count or min(n_communities, MAX_FOUND_CLUSTERS))
    return Proposal(mixture, are_real=n_communities >= (count or 2))


def _inherited(
    job: Job, model: ClusteredModel, kind: Kind, count: int | None, finder: MixtureFinder, search: GroupSearch
) -> Proposal | None:
    """An older model's clusters, if they are as wanted and each still has members."""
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
    if isinstance(clusters.rule, Mixture) and (model.by == "choice" or clusters.are_real is not False):
        assignment = ClusterAssignment(clusters.rule.family, len(clusters), labels)
        return Proposal(finder.initial_mixture(assignment), clusters.are_real)
    are_camps = bool(clusters.are_real) and len(clusters) == 2
    return Proposal(search.segments_like(labels, are_camps), are_real=are_camps)


def _half_sweep(model: ClusteredModel, kind: Kind, ratings: ReadableRows, workers: Workers) -> None:
    clusters = model.clusters[kind]
    half_sweep = replace(model.half_sweep(model.population(kind).side, ratings, workers), updates_variances=False)
    if clusters.context is None:
        half_sweep.newton_step()
        return
    prior = MixturePrior(cast(Mixture, clusters.rule), clusters.context)
    prior.update_rows(half_sweep)
    if clusters.are_real:  # clusters that were not tested may have no gaps, and EM would let them drift
        prior.refit(half_sweep.side, half_sweep.other)
        model.clusters[kind] = replace(clusters, rule=prior.mixture)
