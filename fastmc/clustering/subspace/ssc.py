"""Sparse subspace clustering."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import validate_data
from typing_extensions import Self

from fastmc._typing import Array
from fastmc.clustering.kmeans import by_size, k_means
from fastmc.clustering.sampling import sample_rows
from fastmc.clustering.subspace.self_expression import MAX_ATOMS, Matrix, Sparse, express, nearest_anchors, unit_rows
from fastmc.clustering.subspace.spectral import spectral_embedding
from fastmc.errors import InputError, check_number, check_seed, check_whole
from fastmc.runtime.memory import check_memory
from fastmc.runtime.workers import Workers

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
        """Cluster the rows of an array, a frame or a sparse matrix, which stays sparse. `y` is unused."""
        count = check_whole("n_clusters", self.n_clusters, 1, MAX_CLUSTERS)
        gamma = check_number("gamma", self.gamma, lambda gamma: 1 < gamma <= 1e4, "above 1 and up to 10,000")
        l1_ratio = check_number("l1_ratio", self.l1_ratio, lambda ratio: 1e-3 <= ratio <= 1, "from 0.001 to 1")
        if np.ma.isMaskedArray(X) and np.ma.is_masked(X):  # scikit-learn would drop the mask
            raise InputError("X has masked cells, and every point must be complete. Fill them, or drop their rows.")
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

        method = SelfExpression(gamma, l1_ratio, n_anchors, check_seed(self.random_state))
        with Workers(self.n_jobs) as workers:
            graph = method.graph(points, workers)
            self.labels_ = graph.labels(count, workers)
            self.representation_, self.anchors_ = graph.weights, graph.anchors
            if graph.weights.shape[0] < n_points:  # the graph leaves twins out
                self.representation_, self.anchors_ = method.expression(unit_rows(points), workers)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class Graph(NamedTuple):
    """How points express each other. Twins would express only each other, so the graph holds one of each."""

    weights: Sparse
    anchors: Array
    stand_ins: Array  # each point's place in the graph
    seed: int

    def labels(self, count: int, workers: Workers) -> Array:
        """Each point's cluster, from the largest down. A point with no link, such as 0, joins the largest."""
        places = spectral_embedding(self.weights, self.anchors, count, self.seed, workers)
        linked = places.any(axis=1)
        if linked.sum() < count:  # such as points on lines
            linked = np.zeros(len(places), bool)
            linked[by_size(np.bincount(self.stand_ins))[:count]] = True
            found = np.arange(linked.sum())
        else:
            found = k_means(places[linked], count, self.seed, workers)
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
        distinct, stand_ins = self._without_twins(unit_rows(points), workers)
        return Graph(*self.expression(distinct, workers), stand_ins, self.seed)

    def expression(self, points: Matrix, workers: Workers) -> tuple[Sparse, Array]:
        """The weights of unit points, and the anchors that they may use."""
        anchors = self._anchors(points)
        return express(points, anchors, self.gamma, self.l1_ratio, workers), anchors

    def _without_twins(self, points: Matrix, workers: Workers) -> tuple[Matrix, Array]:
        """One of each set of unit points that lie on one line, and each point's place among those."""
        stand_ins, least_cosine = np.arange(points.shape[0]), _cosine_of_twins(points)
        while True:
            n_points, anchors = points.shape[0], self._anchors(points)
            nearest, cosines = nearest_anchors(points, anchors, workers)
            twins = np.flatnonzero(cosines > least_cosine)
            links = scipy.sparse.coo_array((cosines[twins], (twins, nearest[twins])), (n_points, n_points))
            groups = connected_components(links, directed=False)[1]
            # Only an anchor's twins show, so merging them all could take a round for each few. They do harm only
            # where they rival the other points that the anchor has to express.
            if 2 * (np.bincount(groups).max() - 1) < n_points / len(anchors):
                return points, stand_ins
            points, stand_ins = points[np.unique(groups, return_index=True)[1]], groups[stand_ins]

    def _anchors(self, points: Matrix) -> Array:
        return sample_rows(points.shape[0], self.n_anchors, self.seed)


def usual_anchors(n_points: int, n_clusters: int) -> int:
    return n_points if n_points <= _MOST_EXACT else max(_LEAST_ANCHORS, _ANCHORS_A_CLUSTER * n_clusters)


def check_room_for_points(n_points: int, n_entries: int, n_clusters: int) -> None:
    """Refuse points whose graph would not fit in memory."""
    needed = 12 * n_entries + (2000 + 40 * n_clusters) * n_points
    check_memory(needed, f"Subspace clustering of {n_points:,} points", "Use fewer points, or a larger machine.")


def _cosine_of_twins(points: Matrix) -> float:
    """Two points whose cosine is above this count as one."""
    one, other = np.random.default_rng(0).integers(points.shape[0], size=(2, 1000))
    usual_angle = math.sqrt(max(0, 1 - np.mean((points[one] * points[other]).sum(axis=1) ** 2)))
    return math.cos(max(_LEAST_ANGLE, _TWIN_ANGLE * usual_angle))
