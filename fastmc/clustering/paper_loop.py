"""The paper's loop: from random clusters, a pass of its GS1MC and subspace clustering of σ(M), in turn."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

from fastmc._typing import Array, Kind
from fastmc.clustering.cluster_fit import Counts, Scout, cells_by_kind, check_counts, largest_first
from fastmc.clustering.clustered_model import KINDS, ClusteredModel, Clusters
from fastmc.clustering.mixture.finder import MixtureFinder
from fastmc.clustering.sampling import sample_rows
from fastmc.clustering.subspace.ssc import SelfExpression, check_memory_for_points, default_n_anchors
from fastmc.data.attributes import Attributes
from fastmc.data.rows import ReadableRows
from fastmc.errors import InputError
from fastmc.factors.model import Model
from fastmc.factors.side import Side
from fastmc.factors.solvers.solver import Sweep
from fastmc.factors.training import Job, train
from fastmc.kernels.arrays import aligned_copy
from fastmc.kernels.factors.likelihood_terms import sigmoid
from fastmc.linalg import inner, principal_axes, row_spans, times
from fastmc.runtime.workers import Workers

RANK, PENALTY, MOST_ROUNDS = 5, 3.0, 30

_GAMMA, _L1_RATIO = 50.0, 1.0
_COLUMNS, _DEPTH = 256, 32  # σ(M) is never formed: so many of its columns, at this rank, give nearly its clusters
_AGREEMENT = 0.99  # between two rounds, at which the clusters have settled
_FIT_TOLERANCE = 1e-4  # of the objective


def alternate(job: Job, workers: Workers, *, counts: Counts) -> ClusteredModel:
    """`job` is for the map solver, and its `max_iter` counts rounds."""
    check_counts(job, counts)
    if any(job.attributes):
        raise InputError('method="ssc" finds its own groups, and takes no others and no features. Leave them out.')
    if job.checkpoint is not None:
        raise InputError('method="ssc" keeps no checkpoint. Leave it out, or use the default method.')
    ids: dict[Kind, Array] = {"user": job.ratings.users.ids, "item": job.ratings.items.ids}
    for kind in KINDS:
        if counts[kind] != 1:
            check_memory_for_points(len(ids[kind]), len(ids[kind]) * _DEPTH, counts[kind] or 2)
    wanted, random = _completed(job, counts, workers), np.random.default_rng(job.settings.seed)
    labels = {kind: random.permutation(len(ids[kind])) % wanted[kind] for kind in KINDS}

    def one_pass(older: Model | None) -> Model:
        users, items = (Attributes.of(kind, pd.Series(labels[kind], ids[kind]), None, workers) for kind in KINDS)
        settings = replace(job.settings, max_iter=1)
        return train(replace(job, attributes=(users, items), settings=settings, older=older, progress=None), workers)

    model, settled = one_pass(job.older), False
    losses: list[float] = []
    while len(losses) < job.settings.max_iter and not settled:
        earlier, labels, before = labels, subspace_labels(model, wanted, workers), model.losses[-1]
        model = one_pass(model)  # which keeps each row's factors, and splits them anew between it and its cluster
        losses += model.losses
        agreement = min(adjusted_rand_score(earlier[kind], labels[kind]) for kind in KINDS)
        settled = bool(agreement > _AGREEMENT and before - losses[-1] < _FIT_TOLERANCE * before)
        if job.progress is not None:
            job.progress(Sweep(len(losses), losses[-1], settled))
    return _with_chances(job, replace(model, losses=losses, converged=settled), labels, counts, workers)


def subspace_labels(model: Model, counts: Mapping[Kind, int], workers: Workers) -> dict[Kind, Array]:
    """The clusters of the rows, and of the columns, of σ(M)."""
    return {
        kind: _clusters_of(model.population(kind).side, model.partners(kind).side, count, model.seed, workers)
        for kind, count in counts.items()
    }


def _completed(job: Job, counts: Counts, workers: Workers) -> dict[Kind, int]:
    """The paper takes the counts as given. Those that are not come from the default method."""
    settings = replace(job.settings, solver="variational", rank=None, penalty=None, max_iter=MOST_ROUNDS)
    scout, levels = Scout(replace(job, settings=settings), workers), job.scale.levels(job.ratings.values)

    def found(kind: Kind, cells: ReadableRows) -> int:
        groups = scout.real_groups(kind, cells.recoded(levels), None)
        return 1 if groups is None else groups.n_clusters

    sides = zip(KINDS, (job.ratings.by_user, job.ratings.by_item), strict=True)
    return {kind: counts[kind] or found(kind, cells) for kind, cells in sides}


def _clusters_of(own: Side, other: Side, count: int, seed: int, workers: Workers) -> Array:
    n_rows = len(own) - 1  # the last row is the stranger
    if count == 1:
        return np.zeros(n_rows, np.intp)
    partners = other.means[np.resize(sample_rows(len(other) - 1, _COLUMNS, seed), _COLUMNS)]

    def likes(rows: slice | Array) -> Array:
        return sigmoid(times(aligned_copy(own.means[rows]), partners.T, workers))

    some = likes(sample_rows(n_rows, 16 * _COLUMNS, seed))
    axes = principal_axes(inner(some, some, workers))[1][:, :_DEPTH]
    points = np.concatenate([times(likes(at), axes, workers) for at in row_spans(n_rows)])
    method = SelfExpression(_GAMMA, _L1_RATIO, default_n_anchors(n_rows, count), seed)
    return method.graph(points, workers).labels(count, workers)


def _with_chances(
    job: Job, fitted: Model, labels: dict[Kind, Array], counts: Counts, workers: Workers
) -> ClusteredModel:
    """The loop's labels are hard. A mixture that describes them gives their probabilities, and places newcomers."""
    model = ClusteredModel.of(fitted, "opinion", {})
    for kind, cells in cells_by_kind(job, model).items():
        its, was_searched = labels[kind].astype(np.int64), counts[kind] is None
        mixture = MixtureFinder(model, "opinion", kind, cells, workers).mixture_describing(its)
        model.clusters[kind] = Clusters(mixture, None, its, np.ones(len(its)), was_searched, are_real=None)
        model.assign(kind, None, cells, workers, keep_labels=True)
        model.clusters[kind] = largest_first(model.clusters[kind])
    return model
