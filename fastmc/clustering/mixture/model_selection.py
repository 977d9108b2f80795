"""Chooses a mixture: k-means and subspace clustering propose clusters, EM refines them, and BIC picks the best."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.clustering.kmeans import k_means
from fastmc.clustering.mixture.gaussian_mixture import FAMILIES, Family, Mixture, MixturePosterior, parallel_e_step
from fastmc.clustering.sampling import sample_rows
from fastmc.clustering.subspace.ssc import AffinityGraph, SelfExpression
from fastmc.runtime.workers import Workers

# The limits of the search for the number of clusters. Wider limits take longer.
MAX_FOUND_CLUSTERS = 20
_MIN_ROWS_PER_CLUSTER = 4
_PATIENCE = 3  # the search goes this far beyond the last number that gained clearly
_CLEAR_GAIN = 0.03  # in nats for each row; clusters in the tails of a continuum go on gaining a little

# The settings of subspace clustering. The points are noisy, so each should be linked to many others.
_GAMMA = 5.0
_L1_RATIO = 0.1
_MAX_GRAPH_ROWS = 1000

# EM stops when a step gains less than the tolerance, in nats for each row.
_MAX_EM_STEPS = 60
_EM_TOLERANCE = 1e-3
_BASELINE_TOLERANCE = _EM_TOLERANCE / 10  # an unfinished single Gaussian would make every mixture look better

# A mixture also fits skew and heavy tails a little better than one Gaussian does. So real groups must gain more than
# BIC asks for. Higher values miss faint groups, and lower ones invent groups. All are in nats.
_EXTRA_PENALTY_PER_CLUSTER = 5.0
_MIN_GAIN_OF_CENTRES = 0.02  # for each row
_MIN_GAIN_PER_SUBSPACE = 0.075  # for each row, and each cluster after the first


class MixtureFit(NamedTuple):
    mixture: Mixture
    log_likelihood: float


class MixtureSelector:
    """Fits and compares mixtures for the evidence of one sample of rows.

    `start` is a first guess of the single Gaussian. `axes` map the rows to the space in which clusters are proposed.
    """

    def __init__(self, evidence: Array, start: Mixture, axes: Array, seed: int, workers: Workers) -> None:
        self._evidence = evidence
        self._n_rows = len(evidence)
        self._seed = seed
        self._workers = workers
        self._fitted_proposals: dict[tuple[Family, int], MixtureFit] = {}

        self._baseline = self.run_em(start, _BASELINE_TOLERANCE)
        posterior = self._e_step(self._baseline.mixture)
        self._points = posterior.means.astype(np.float64)
        self._mapped_points = (self._points - self._points.mean(axis=0)) @ axes

        total_covariance = self._baseline.mixture.m_step(posterior.moments).covariances[0]
        explained_covariance = np.cov(self._points.T, bias=True)
        self._posterior_covariance = total_covariance - explained_covariance
        # In BIC, a dimension counts only by the share of its variance that the evidence explains.
        explained_shares = np.linalg.solve(total_covariance, explained_covariance)
        self._effective_dimensions = max(1.0, float(np.trace(explained_shares)))

    def select(self, n_clusters: int | None) -> Mixture | None:
        """The best mixture with real groups, or None if there are none. Their number is free unless it is given."""
        best = None
        best_gain = 0.0
        for family in FAMILIES:
            gains = self._search(family) if n_clusters is None else {n_clusters: self._bic_gain(family, n_clusters)}
            for count, gain in gains.items():
                if gain > max(self._required_gain(family, count), best_gain):
                    best = (family, count)
                    best_gain = gain
        return None if best is None else self._fit(*best).mixture

    def propose(self, family: Family, n_clusters: int) -> Mixture:
        """A start for EM, from k-means or from subspace clustering. It may have fewer clusters than were asked for."""
        if family == "centres":
            labels = k_means(self._mapped_points, n_clusters, self._seed, self._workers)
        else:
            labels = np.full(self._n_rows, -1)
            labels[self._graph_rows] = self._graph.labels(n_clusters, self._workers)
        return self.from_labels(family, labels.max() + 1, labels)

    def from_labels(self, family: Family, n_clusters: int, labels: Array) -> Mixture:
        """The mixture that describes these clusters. Rows with the label -1 are left out."""
        is_labelled = labels >= 0
        points = self._points[is_labelled]
        return Mixture.from_labels(family, n_clusters, points, labels[is_labelled], self._posterior_covariance)

    def best_family_for(self, labels: Array) -> Mixture:
        """`from_labels`, in the family that gives these labels the highest mean probability."""

        def mean_probability(mixture: Mixture) -> float:
            return float(self._e_step(mixture).responsibilities[np.arange(len(labels)), labels].mean())

        mixtures = [self.from_labels(family, labels.max() + 1, labels) for family in FAMILIES]
        return max(mixtures, key=mean_probability)

    def run_em(self, mixture: Mixture, tolerance: float = _EM_TOLERANCE) -> MixtureFit:
        """Improve a mixture by EM, for as long as each step gains more than `tolerance` for each row."""
        posterior = self._e_step(mixture)
        for _ in range(_MAX_EM_STEPS):
            next_mixture = mixture.m_step(posterior.moments)
            next_posterior = self._e_step(next_mixture)
            gain = next_posterior.log_likelihood - posterior.log_likelihood
            if not gain > tolerance * self._n_rows:  # a NaN also stops it
                break
            mixture = next_mixture
            posterior = next_posterior
        return MixtureFit(mixture, posterior.log_likelihood)

    def _e_step(self, mixture: Mixture) -> MixturePosterior:
        return parallel_e_step(mixture, self._evidence, self._workers)

    def _search(self, family: Family) -> dict[int, float]:
        """The BIC gain of each number of clusters, from 1 to a little beyond the best."""
        gains = {1: 0.0}
        best_count = 1
        for count in range(2, min(MAX_FOUND_CLUSTERS, self._n_rows // _MIN_ROWS_PER_CLUSTER) + 1):
            if count > best_count + _PATIENCE:
                break
            gains[count] = self._bic_gain(family, count)
            if gains[count] > gains[best_count] + _CLEAR_GAIN * self._n_rows:
                best_count = count
        return gains

    def _bic_gain(self, family: Family, n_clusters: int) -> float:
        """By how many nats BIC prefers the mixture to the single Gaussian."""
        dimensions = self._effective_dimensions
        # A further cluster has a weight, and either a mean or a covariance.
        n_parameters = 1 + (dimensions if family == "centres" else dimensions * (dimensions + 1) / 2)
        penalty = n_parameters * math.log(self._n_rows) / 2 + _EXTRA_PENALTY_PER_CLUSTER
        gain = self._fit(family, n_clusters).log_likelihood - self._baseline.log_likelihood
        return gain - (n_clusters - 1) * penalty

    def _required_gain(self, family: Family, n_clusters: int) -> float:
        gain_per_row = _MIN_GAIN_OF_CENTRES if family == "centres" else _MIN_GAIN_PER_SUBSPACE * (n_clusters - 1)
        return gain_per_row * self._n_rows

    def _fit(self, family: Family, n_clusters: int) -> MixtureFit:
        fit = self._fit_proposal(family, n_clusters)
        if family == "centres":
            # k-means often splits a wide cluster and joins two close ones, and EM cannot undo that. So also try
            # one cluster more, with two of them merged.
            merged = self._merge_nearest_pair(self._fit_proposal(family, n_clusters + 1).mixture)
            if len(merged) == n_clusters:
                return max(fit, self.run_em(merged), key=lambda candidate: candidate.log_likelihood)
        return fit

    def _fit_proposal(self, family: Family, n_clusters: int) -> MixtureFit:
        if (family, n_clusters) not in self._fitted_proposals:
            self._fitted_proposals[family, n_clusters] = self.run_em(self.propose(family, n_clusters))
        return self._fitted_proposals[family, n_clusters]

    def _merge_nearest_pair(self, mixture: Mixture) -> Mixture:
        """Merge the two clusters that are nearest by Ward's criterion."""
        gaps = mixture.means[:, None] - mixture.means
        precision = np.linalg.inv(mixture.covariances[0] + self._posterior_covariance)
        squared_distances = (gaps @ precision * gaps).sum(axis=2)
        costs = squared_distances / (1 / mixture.weights[:, None] + 1 / mixture.weights)
        np.fill_diagonal(costs, np.inf)
        kept, dropped = np.unravel_index(costs.argmin(), costs.shape)
        labels = self._e_step(mixture).responsibilities.argmax(axis=1)
        labels[labels == dropped] = kept
        remaining, labels = np.unique(labels, return_inverse=True)
        return self.from_labels("centres", len(remaining), labels)

    @cached_property
    def _graph_rows(self) -> Array:
        return sample_rows(self._n_rows, _MAX_GRAPH_ROWS, self._seed)

    @cached_property
    def _graph(self) -> AffinityGraph:
        method = SelfExpression(_GAMMA, _L1_RATIO, n_anchors=_MAX_GRAPH_ROWS, seed=self._seed)
        return method.graph(self._mapped_points[self._graph_rows], self._workers)
