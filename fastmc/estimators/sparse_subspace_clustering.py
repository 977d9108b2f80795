"""Sparse subspace clustering."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import validate_data
from typing_extensions import Self

from fastmc.clustering.subspace.self_expression import MAX_ATOMS, unit_rows
from fastmc.clustering.subspace.ssc import SelfExpression, check_memory_for_points, default_n_anchors
from fastmc.errors import InputError, check_number, check_seed, check_whole
from fastmc.runtime.workers import Workers

MAX_CLUSTERS = 1000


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
        n_anchors = default_n_anchors(n_points, count)
        if self.n_anchors is not None:
            n_anchors = check_whole("n_anchors", self.n_anchors, max(2, count), MAX_ATOMS)
        check_memory_for_points(n_points, points.size, count)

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
