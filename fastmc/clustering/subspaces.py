"""Sparse subspace clustering."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import validate_data
from typing_extensions import Self

from fastmc.clustering.expression import MAX_ATOMS, Matrix, Sparse, express, unit_rows
from fastmc.clustering.kmeans import by_size, k_means, sample_rows
from fastmc.clustering.spectral import spectral_embedding
from fastmc.errors import InputError, check_seed, check_whole, shown
from fastmc.kernels.compiler import Array
from fastmc.runtime.memory import check_memory
from fastmc.runtime.workers import Workers, spans

MAX_CLUSTERS = 1000
_MOST_EXACT = 20_000  # points
_LEAST_ANCHORS, _ANCHORS_A_CLUSTER = 2000, 100
_TWIN_ANGLE, _LEAST_ANGLE = 0.03, 1e-3  # two points this close, as a share of the usual angle, count as one


class SparseSubspaceClustering(ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """Finds groups of points that each lie near a subspace through the origin.

    Each point, at unit length, is written as a sparse combination of the others by minimising

        ½‖x_i − Σ c_j x_j‖² + λ‖c‖₁ + ½λ((1 − τ)/τ)‖c‖²     with c_i = 0 and λ = max |x_j·x_i| / γ,

    and spectral clustering cuts the graph of the weights.

    Parameters
    ----------
    n_clusters
        The number of subspaces.
    gamma
        γ, above 1. A larger one fits each point more closely, with more of the others.
    l1_ratio
        τ, above 0 and up to 1, which is the Lasso. A smaller one links more points: each to about 256 more than
        it has dimensions, at most.
    n_anchors
        Express the points by this many of them, drawn at random. By default all, up to 20,000 points; beyond that
        2,000, or 100 a cluster if that is more.
    n_jobs
        The number of threads; by default one a core. It does not change the result.
    random_state
        The seed.

    Attributes
    ----------
    labels_
        Each point's cluster, numbered from the largest down.
    representation_
        The weights, as an n × n CSR array: row i expresses point i.
    anchors_
        The points that may be used to express others.
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        gamma: float = 50.0,
        l1_ratio: float = 1.0,
        n_anchors: int | None = None,
        n_jobs: int | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.gamma = gamma
        self.l1_ratio = l1_ratio
        self.n_anchors = n_anchors
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows of an array, a frame or a sparse matrix, which stays sparse."""
        count = check_whole("n_clusters", self.n_clusters, 1, MAX_CLUSTERS)
        if not isinstance(self.gamma, Real) or not 1 < self.gamma <= 1e4:
            raise InputError(f"gamma must be above 1 and up to 10,000, not {shown(self.gamma)}.")
        if not isinstance(self.l1_ratio, Real) or not 1e-3 <= self.l1_ratio <= 1:
            raise InputError(f"l1_ratio must be from 0.001 to 1, not {shown(self.l1_ratio)}.")
        try:
            points = validate_data(self, X, accept_sparse="csr", dtype=[np.float64, np.float32])
        except ValueError as error:
            raise InputError(str(error)) from error
        if (n_points := points.shape[0]) < count:
            raise InputError(f"n_clusters={count} is more than n_samples={n_points}. Ask for fewer clusters.")
        n_anchors = usual_anchors(n_points, count)
        if self.n_anchors is not None:
            n_anchors = check_whole("n_anchors", self.n_anchors, max(2, count), MAX_ATOMS)
        check_room_for_points(n_points, points.size, count)

        method = SelfExpression(self.gamma, self.l1_ratio, n_anchors, check_seed(self.random_state))
        with Workers(self.n_jobs) as workers:
            graph = method.graph(points, workers)
            self.labels_ = graph.labels(count, workers)
        self.representation_, self.anchors_ = graph.weights, graph.anchors
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class Graph(NamedTuple):
    """How points express each other. Twins express only each other, so the graph that is cut holds one of each."""

    weights: Sparse
    anchors: Array
    distinct_weights: Sparse
    distinct_anchors: Array
    stand_ins: Array  # each point's place among the distinct ones
    seed: int

    def labels(self, count: int, workers: Workers) -> Array:
        """Each point's cluster, from the largest down. A point with no link, such as 0, joins the largest."""
        places = spectral_embedding(self.distinct_weights, self.distinct_anchors, count, self.seed, workers)
        linked = places.any(axis=1)
        if linked.sum() < count:  # such as points on lines
            linked = np.zeros(len(places), bool)
            linked[by_size(np.bincount(self.stand_ins))[:count]] = True
            found = np.arange(linked.sum())
        else:
            found = k_means(places[linked], count, self.seed)
        labels = np.full(len(places), -1)
        labels[linked] = found
        labels = labels[self.stand_ins]
        numbers = np.argsort(by_size(np.bincount(labels[labels >= 0])))
        return np.asarray(np.append(numbers, 0)[labels])


@dataclass(frozen=True)
class SelfExpression:
    gamma: float
    l1_ratio: float
    n_anchors: int
    seed: int

    def graph(self, points: Matrix, workers: Workers) -> Graph:
        points = unit_rows(points)
        whole = distinct = self._express(points, workers)
        stand_ins, least_cosine = np.arange(points.shape[0]), _cosine_of_twins(points)
        while True:
            groups = connected_components(_twins(points, distinct[0], least_cosine), directed=False)[1]
            # Only an anchor's twins show, so merging them all could take a round for each few. They do harm only
            # where they rival the other points that the anchor has to express.
            if 2 * (np.bincount(groups).max() - 1) < len(groups) / len(distinct[1]):
                return Graph(*whole, *distinct, stand_ins, self.seed)
            points, stand_ins = points[np.unique(groups, return_index=True)[1]], groups[stand_ins]
            distinct = self._express(points, workers)

    def _express(self, points: Matrix, workers: Workers) -> tuple[Sparse, Array]:
        anchors = sample_rows(points.shape[0], self.n_anchors, self.seed)
        return express(points, anchors, self.gamma, self.l1_ratio, workers), anchors


def usual_anchors(n_points: int, n_clusters: int) -> int:
    return n_points if n_points <= _MOST_EXACT else max(_LEAST_ANCHORS, _ANCHORS_A_CLUSTER * n_clusters)


def check_room_for_points(n_points: int, n_entries: int, n_clusters: int) -> None:
    """Refuse points whose graph would not fit in memory."""
    needed = 12 * n_entries + (2000 + 40 * n_clusters) * n_points
    check_memory(needed, f"Subspace clustering of {n_points:,} points", "Use fewer points, or a larger machine.")


def _cosine_of_twins(points: Matrix) -> float:
    """Two points whose cosine is above this count as one."""
    pairs = np.random.default_rng(0).integers(points.shape[0], size=(2, 1000))
    usual_angle = math.sqrt(max(0, 1 - np.mean(_cosines(points, *pairs) ** 2)))
    return math.cos(max(_LEAST_ANGLE, _TWIN_ANGLE * usual_angle))


def _twins(points: Matrix, weights: Sparse, least_cosine: float) -> Sparse:
    """A link from each point to the one that does most to express it, if the two lie on one line."""
    sizes, counts = np.abs(weights.data), np.diff(weights.indptr)
    rows = np.flatnonzero(counts)
    largest = np.flatnonzero(sizes == np.maximum.reduceat(sizes, weights.indptr[rows]).repeat(counts[rows]))
    rows, columns = weights.indptr.searchsorted(largest, "right") - 1, weights.indices[largest]
    close = np.abs(_cosines(points, rows, columns)) > least_cosine
    return scipy.sparse.csr_array((close[close], (rows[close], columns[close])), weights.shape)


def _cosines(points: Matrix, rows: Array, others: Array) -> Array:
    cosines = np.empty(len(rows))
    for at in spans(len(rows), 1024):
        cosines[at] = (points[rows[at]] * points[others[at]]).sum(axis=1)
    return cosines
