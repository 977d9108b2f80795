"""The scikit-learn estimator for sparse subspace clustering."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import validate_data
from typing_extensions import Self

from fastmc.clustering.subspace.self_expression import Matrix, unit_rows
from fastmc.clustering.subspace.ssc import SelfExpression, check_memory_for_points, default_n_anchors
from fastmc.errors import InputError, check_number, check_seed, check_whole
from fastmc.kernels.clustering.atom_search import MAX_ATOMS
from fastmc.runtime.workers import Workers

MAX_CLUSTERS = 1000


class SparseSubspaceClustering(ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """Find groups of points that each lie near a subspace through the origin.

    Each point is scaled to unit length, and written as a sparse combination of the others by minimising

        ½‖x_i − Σ c_j x_j‖² + λ‖c‖₁ + ½λ((1 − τ)/τ)‖c‖²     with c_i = 0 and λ = max |x_j·x_i| / γ.

    Then spectral clustering cuts the graph of the weights c.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of subspaces, from 1 to 1,000.
    gamma : float, default=50.0
        γ, above 1 and up to 10,000. A larger value fits each point more closely, with more of the other points.
    l1_ratio : float, default=1.0
        τ, from 0.001 to 1. 1 gives the Lasso, and a smaller value gives the elastic net, which links more points.
        A point is linked to at most about `n_features + 256` others.
    n_anchors : int or None, default=None
        The number of random points that may be used to express the others. By default, all points are used if there
        are at most 20,000. Otherwise 2,000 are used, or 100 for each cluster if that is more.
    n_jobs : int or None, default=None
        The number of threads; by default one for each core. It does not change the result.
    random_state : int or None, default=0
        The seed for the anchors and for the spectral step.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Each point's cluster. The clusters are numbered from the largest down.
    representation_ : scipy.sparse.csr_array of shape (n_samples, n_samples)
        The weights. Row i expresses point i.
    anchors_ : ndarray of shape (n_anchors,)
        The row numbers of the points that may be used to express others.
    n_features_in_ : int
        The number of columns of `X`.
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
        """Cluster the rows of `X`.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (n_samples, n_features)
            The points, without missing values. A sparse matrix stays sparse.
        y : None
            Ignored. It is there for scikit-learn's pipelines.

        Returns
        -------
        self : SparseSubspaceClustering
            The fitted estimator.
        """
        n_clusters = check_whole("n_clusters", self.n_clusters, 1, MAX_CLUSTERS)
        gamma = check_number("gamma", self.gamma, lambda gamma: 1 < gamma <= 1e4, "above 1 and up to 10,000")
        l1_ratio = check_number("l1_ratio", self.l1_ratio, lambda ratio: 1e-3 <= ratio <= 1, "from 0.001 to 1")
        points = self._check_points(X)
        n_points = points.shape[0]
        if n_points < n_clusters:
            raise InputError(f"n_clusters={n_clusters} is more than n_samples={n_points}. Ask for fewer clusters.")
        if self.n_anchors is None:
            n_anchors = default_n_anchors(n_points, n_clusters)
        else:
            n_anchors = check_whole("n_anchors", self.n_anchors, max(2, n_clusters), MAX_ATOMS)
        check_memory_for_points(n_points, points.size, n_clusters)

        method = SelfExpression(gamma, l1_ratio, n_anchors, check_seed(self.random_state))
        with Workers(self.n_jobs) as workers:
            graph = method.graph(points, workers)
            self.labels_ = graph.labels(n_clusters, workers)
            if graph.weights.shape[0] == n_points:
                self.representation_ = graph.weights
                self.anchors_ = graph.anchors
            else:  # the graph merged near-duplicates, but the representation has a row for every point
                self.representation_, self.anchors_ = method.representation(unit_rows(points), workers)
        return self

    def _check_points(self, X: Any) -> Matrix:
        if np.ma.isMaskedArray(X) and np.ma.is_masked(X):  # scikit-learn would ignore the mask
            raise InputError("X has masked cells, but every point must be complete. Fill them, or drop their rows.")
        try:
            return validate_data(self, X, accept_sparse="csr", dtype=[np.float64, np.float32])
        except ValueError as error:
            raise InputError(str(error)) from error

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
