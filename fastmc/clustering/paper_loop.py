"""The paper's loop. From random clusters, it alternates a sweep of the map solver and subspace clustering of σ(M)."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

from fastmc._typing import KINDS, Array, Kind
from fastmc.clustering.cluster_fit import Counts, all_rated_rows, check_counts, largest_first
from fastmc.clustering.clustered_model import ClusteredModel, Clusters
from fastmc.clustering.group_search import PilotFit
from fastmc.clustering.mixture.finder import MixtureFinder
from fastmc.clustering.sampling import sample_rows
from fastmc.clustering.subspace.ssc import SelfExpression, check_memory_for_points, default_n_anchors
from fastmc.data.attributes import Attributes
from fastmc.errors import InputError
from fastmc.factors.model import Model
from fastmc.factors.side import Side
from fastmc.factors.solvers.solver import Sweep
from fastmc.factors.solvers.variational import VariationalSolver
from fastmc.factors.training import Job, train
from fastmc.kernels.arrays import aligned_copy
from fastmc.kernels.factors.likelihood_terms import sigmoid
from fastmc.linalg import inner, principal_axes, row_spans, times
from fastmc.runtime.workers import Workers

DEFAULT_RANK = 5
DEFAULT_PENALTY = 3.0
DEFAULT_ROUNDS = 30

_GAMMA = 50.0
_L1_RATIO = 1.0

# σ(M) is never formed. A sample of its columns, reduced to its principal axes, gives nearly the same clusters.
_SAMPLED_COLUMNS = 256
_DIMENSIONS = 32
_ROWS_FOR_AXES = 4096

# The loop stops when two rounds agree this well, and the objective falls by less than this share.
_MIN_AGREEMENT = 0.99
_TOLERANCE = 1e-4


def fit_by_paper_loop(job: Job, workers: Workers, *, counts: Counts) -> ClusteredModel:
    """`job` is for the map solver, and its `max_iter` counts rounds."""
    _check_job(job, counts)
    n_clusters = _numbers_of_clusters(job, counts, workers)
    random = np.random.default_rng(job.settings.seed)
    labels = {kind: random.permutation(len(ids)) % n_clusters[kind] for kind, ids in _ids_of(job).items()}

    model = _one_sweep(job, labels, job.older, workers)
    losses: list[float] = []
    converged = False
    while len(losses) < job.settings.max_iter and not converged:
        old_labels = labels
        old_loss = model.losses[-1]
        labels = subspace_labels(model, n_clusters, workers)
        model = _one_sweep(job, labels, model, workers)
        losses.append(model.losses[-1])
        agreement = min(adjusted_rand_score(old_labels[kind], labels[kind]) for kind in KINDS)
        converged = bool(agreement > _MIN_AGREEMENT and old_loss - losses[-1] < _TOLERANCE * old_loss)
        if job.progress is not None:
            job.progress(Sweep(len(losses), losses[-1], converged))
    return _with_probabilities(job, replace(model, losses=losses, converged=converged), labels, counts, workers)


def subspace_labels(model: Model, counts: Mapping[Kind, int], workers: Workers) -> dict[Kind, Array]:
    """The clusters of the rows, and of the columns, of σ(M)."""
    return {
        kind: _labels_of_side(model.population(kind).side, model.partners(kind).side, count, model.seed, workers)
        for kind, count in counts.items()
    }


def _ids_of(job: Job) -> dict[Kind, Array]:
    return {"user": job.ratings.users.ids, "item": job.ratings.items.ids}


def _check_job(job: Job, counts: Counts) -> None:
    check_counts(job, counts)
    if any(job.attributes.values()):
        raise InputError('method="ssc" finds its own groups, and takes no others and no features. Leave them out.')
    if job.checkpoint is not None:
        raise InputError('method="ssc" keeps no checkpoint. Leave it out, or use the default method.')
    for kind, ids in _ids_of(job).items():
        if counts[kind] != 1:
            check_memory_for_points(len(ids), len(ids) * _DIMENSIONS, counts[kind] or 2)


def _numbers_of_clusters(job: Job, counts: Counts, workers: Workers) -> dict[Kind, int]:
    """The paper takes them as given. Those that are not given come from the default method's BIC."""
    settings = replace(job.settings, solver=VariationalSolver, rank=None, penalty=None, max_iter=DEFAULT_ROUNDS)
    pilot = PilotFit(replace(job, settings=settings), workers)

    def n_real_groups(kind: Kind) -> int:
        groups = pilot.proposed_groups(kind, None)
        return 1 if groups is None else groups.assignment.n_clusters

    return {kind: counts[kind] or n_real_groups(kind) for kind in KINDS}


def _one_sweep(job: Job, labels: Mapping[Kind, Array], older: Model | None, workers: Workers) -> Model:
    """Each row keeps its factors from `older`. They are divided anew between the row and its cluster."""
    groups = {
        kind: Attributes.of(kind, pd.Series(labels[kind], ids), None, workers) for kind, ids in _ids_of(job).items()
    }
    settings = replace(job.settings, max_iter=1)
    return train(replace(job, attributes=groups, settings=settings, older=older, progress=None), workers)


def _labels_of_side(side: Side, other: Side, count: int, seed: int, workers: Workers) -> Array:
    n_rows = len(side) - 1  # the last row stands for unknown ids
    if count == 1:
        return np.zeros(n_rows, np.intp)
    partners = other.means[np.resize(sample_rows(len(other) - 1, _SAMPLED_COLUMNS, seed), _SAMPLED_COLUMNS)]

    def p_like(rows: slice | Array) -> Array:
        return np.asarray(sigmoid(times(aligned_copy(side.means[rows]), partners.T, workers)))

    sample = p_like(sample_rows(n_rows, _ROWS_FOR_AXES, seed))
    _, axes = principal_axes(inner(sample, sample, workers))
    points = np.concatenate([times(p_like(span), axes[:, :_DIMENSIONS], workers) for span in row_spans(n_rows)])
    method = SelfExpression(_GAMMA, _L1_RATIO, default_n_anchors(n_rows, count), seed)
    return method.graph(points, workers).labels(count, workers)


def _with_probabilities(
    job: Job, fitted: Model, labels: Mapping[Kind, Array], counts: Counts, workers: Workers
) -> ClusteredModel:
    """The loop's labels are hard. A mixture that describes them gives their probabilities, and places new rows."""
    model = ClusteredModel.of(fitted, "opinion", {})
    for kind, rows in all_rated_rows(job, model).items():
        own_labels = labels[kind].astype(np.int64)
        mixture = MixtureFinder(model, "opinion", kind, rows.ratings, workers).mixture_describing(own_labels)
        model.clusters[kind] = Clusters(mixture, None, own_labels, np.ones(len(own_labels)), counts[kind], None)
        model.assign(kind, rows, workers, keep_labels=True)
        model.clusters[kind] = largest_first(model.clusters[kind])
    return model
