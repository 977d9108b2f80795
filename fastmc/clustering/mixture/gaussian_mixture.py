"""A mixture of Gaussians over the leading columns of the factors, with the two steps of EM.

The rows are not observed directly. Each is known only through its evidence: a Gaussian likelihood, in the form that
`kernels.factors.row_evidence` describes.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.clustering.latent_space import MIXTURE_WIDTH
from fastmc.kernels.clustering.e_step import e_step, pack_components, pack_moments, unpack_moments
from fastmc.runtime.workers import Workers, spans

# "centres": the clusters have different means, and share one covariance.
# "subspaces": the clusters share one mean, and have different covariances.
Family = Literal["centres", "subspaces"]
FAMILIES: tuple[Family, Family] = "centres", "subspaces"

_ROWS_PER_TASK = 512

# These keep a small or empty cluster well defined. Larger values make the clusters more alike.
_PSEUDO_COUNT = 1.0  # each cluster gets this many imaginary rows, which have the pooled covariance
_MIN_COUNT = 1e-3
_MIN_VARIANCE = 1e-4

# Centres are fitted to the same ratings that they then judge, so they look further apart than they are. This share of
# a row's evidence is dropped to make up for that. Subspaces are calibrated without it.
_EVIDENCE_DISCOUNT = 0.3
_RATINGS_FOR_HALF_DISCOUNT = 3


class MixturePosterior(NamedTuple):
    """The result of the E-step for some rows."""

    responsibilities: Array  # (rows, clusters): the probability that a row is in a cluster
    means: Array  # (rows, MIXTURE_WIDTH)
    moments: Array  # the input of the M-step; those of several blocks of rows can be added
    log_likelihood: float  # up to a constant that does not depend on the mixture


@dataclass(frozen=True)
class Mixture:
    """Σ weights[g] N(means[g], covariances[g]), with one component for each cluster."""

    family: Family
    weights: Array  # (clusters,)
    means: Array  # (clusters, MIXTURE_WIDTH)
    covariances: Array  # (clusters, MIXTURE_WIDTH, MIXTURE_WIDTH)

    @classmethod
    def single(cls, mean: Array, covariance: Array) -> "Mixture":
        """The mixture that is one Gaussian."""
        return cls("centres", np.ones(1), mean[None], covariance[None])

    @classmethod
    def from_labels(
        cls, family: Family, n_clusters: int, points: Array, labels: Array, posterior_covariance: Array
    ) -> "Mixture":
        """The mixture after one M-step on points whose clusters are known.

        The points are posterior means, so they vary less than the true rows do, by `posterior_covariance`.
        """
        centre = points.mean(axis=0)
        offsets_by_cluster = [points[labels == cluster] - centre for cluster in range(n_clusters)]
        counts = np.array([len(offsets) for offsets in offsets_by_cluster])
        first_moments = np.array([offsets.sum(axis=0) for offsets in offsets_by_cluster])
        second_moments = np.array([offsets.T @ offsets for offsets in offsets_by_cluster])
        second_moments += counts[:, None, None] * posterior_covariance
        identities = np.tile(np.eye(MIXTURE_WIDTH), (n_clusters, 1, 1))
        start = cls(family, np.ones(n_clusters), np.tile(centre, (n_clusters, 1)), identities)
        return start.m_step(pack_moments(counts, first_moments, second_moments))

    def __len__(self) -> int:
        return len(self.weights)

    def e_step(self, evidence: Array) -> MixturePosterior:
        """The posterior of the rows that have this evidence. It runs on the calling thread."""
        return MixturePosterior(*e_step(evidence, self._packed_components, shared_covariance=self.family == "centres"))

    def m_step(self, moments: Array) -> "Mixture":
        """The mixture that best fits these moments, which are taken around this mixture's means."""
        counts, first_moments, second_moments = unpack_moments(moments)
        shifts = self._shifts_of_means(counts, first_moments)
        scatters = _scatter_matrices(counts, first_moments, second_moments, shifts)
        pooled = scatters.sum(axis=0) / counts.sum() + _MIN_VARIANCE * np.eye(MIXTURE_WIDTH)
        smoothed_counts = counts + _PSEUDO_COUNT
        if self.family == "centres":
            covariances = np.broadcast_to(pooled, scatters.shape)
        else:
            covariances = (scatters + _PSEUDO_COUNT * pooled) / smoothed_counts[:, None, None]
        return Mixture(self.family, smoothed_counts / smoothed_counts.sum(), self.means + shifts, covariances)

    def calibrated(self, responsibilities: Array, n_ratings: Array) -> Array:
        """The chances that rows with so many ratings truly belong to each cluster."""
        if self.family == "subspaces":
            return responsibilities
        discounts = _EVIDENCE_DISCOUNT * n_ratings / (n_ratings + _RATINGS_FOR_HALF_DISCOUNT)
        return self.tempered(responsibilities, 1 - discounts)

    def tempered(self, responsibilities: Array, kept_shares: Array) -> Array:
        """The responsibilities if only these shares of the rows' evidence count."""
        tempered = responsibilities ** kept_shares[:, None] * self.weights ** (1 - kept_shares[:, None])
        return np.asarray(tempered / tempered.sum(axis=1, keepdims=True))

    def take(self, clusters: Array) -> "Mixture":
        """The mixture of only these clusters, in this order."""
        weights = self.weights[clusters]
        return Mixture(self.family, weights / weights.sum(), self.means[clusters], self.covariances[clusters])

    def _shifts_of_means(self, counts: Array, first_moments: Array) -> Array:
        if self.family == "centres":
            return np.asarray(first_moments / (counts[:, None] + _MIN_COUNT))
        # The shared mean is the average of the clusters' means, weighted by their precisions.
        precisions = np.linalg.inv(self.covariances)
        total_precision = np.einsum("g,gij->ij", counts, precisions)
        shift = np.linalg.solve(total_precision, np.einsum("gij,gj->i", precisions, first_moments))
        return np.broadcast_to(shift, first_moments.shape)

    @cached_property
    def _packed_components(self) -> Array:
        distinct_covariances = self.covariances[:1] if self.family == "centres" else self.covariances
        log_scales = np.log(self.weights) - np.linalg.slogdet(distinct_covariances).logabsdet / 2
        return pack_components(np.linalg.inv(distinct_covariances), self.means, log_scales)


def parallel_e_step(mixture: Mixture, evidence: Array, workers: Workers) -> MixturePosterior:
    """`Mixture.e_step`, on threads."""
    parts = workers.map(lambda rows: mixture.e_step(evidence[rows]), spans(len(evidence), _ROWS_PER_TASK))
    return MixturePosterior(
        responsibilities=np.concatenate([part.responsibilities for part in parts]),
        means=np.concatenate([part.means for part in parts]),
        moments=np.sum([part.moments for part in parts], axis=0),
        log_likelihood=sum(part.log_likelihood for part in parts),
    )


def _scatter_matrices(counts: Array, first_moments: Array, second_moments: Array, shifts: Array) -> Array:
    """Each cluster's second moments around its shifted mean."""
    cross_terms = first_moments[:, :, None] * shifts[:, None]
    scatters = second_moments - 2 * cross_terms + counts[:, None, None] * shifts[:, :, None] * shifts[:, None]
    return np.asarray((scatters + scatters.mT) / 2)
