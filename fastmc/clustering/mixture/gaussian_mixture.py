"""A mixture of Gaussians over 16 columns, fitted by EM to rows that are known only through noisy evidence."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.clustering.latent_space import MIXTURE_WIDTH
from fastmc.kernels.arrays import aligned_zeros
from fastmc.kernels.clustering.e_step import COUNT_ROW, FIRST_MOMENT_ROW, SLAB, weigh_components
from fastmc.runtime.workers import Workers, spans

# Clusters differ in their centres and share a covariance, or share a centre and differ in their covariances.
Family = Literal["centres", "subspaces"]
FAMILIES: tuple[Family, Family] = "centres", "subspaces"


_ROWS_A_TASK = 512
_PRIOR_ROWS = 1.0  # a cluster starts with so many rows that are like all the others
_LEAST_VARIANCE = 1e-4


class MixturePosterior(NamedTuple):
    """What a mixture makes of some rows' evidence."""

    responsibilities: Array  # (rows, clusters)
    means: Array  # (rows, 16)
    moments: Array  # see kernels.mixture
    log_likelihood: float


@dataclass(frozen=True)
class Mixture:
    family: Family
    weights: Array  # (clusters,)
    means: Array  # (clusters, 16)
    covariances: Array  # (clusters, 16, 16)

    @classmethod
    def single(cls, mean: Array, covariance: Array) -> "Mixture":
        return cls("centres", np.ones(1), mean[None], covariance[None])

    @classmethod
    def from_labels(cls, family: Family, count: int, points: Array, labels: Array, doubt: Array) -> "Mixture":
        """From points with clusters. `doubt` is the covariance that the points lack, being only estimates."""
        centre, moments = points.mean(axis=0), np.zeros((count, SLAB, MIXTURE_WIDTH))
        for cluster, its in enumerate(moments):
            members = points[labels == cluster] - centre
            its[:MIXTURE_WIDTH] = members.T @ members + len(members) * doubt
            its[FIRST_MOMENT_ROW], its[COUNT_ROW] = members.sum(axis=0), len(members)
        alike = cls(family, np.ones(count), np.tile(centre, (count, 1)), np.tile(np.eye(MIXTURE_WIDTH), (count, 1, 1)))
        return alike.m_step(moments)

    def __len__(self) -> int:
        return len(self.weights)

    def e_step(self, evidence: Array) -> MixturePosterior:
        """The E-step, on one thread."""
        chances, means = np.empty((len(evidence), len(self)), np.float32), aligned_zeros(len(evidence), MIXTURE_WIDTH)
        moments, scratch = aligned_zeros(2, len(self), SLAB, MIXTURE_WIDTH)
        shared = self.family == "centres"
        likelihood = weigh_components(evidence, self._components, shared, chances, means, moments, scratch)
        return MixturePosterior(chances, means, moments.astype(np.float64), likelihood)

    def m_step(self, moments: Array) -> "Mixture":
        """The M-step."""
        counts, firsts, seconds = moments[:, COUNT_ROW, 0], moments[:, FIRST_MOMENT_ROW], moments[:, :MIXTURE_WIDTH]
        moves = firsts / (counts[:, None] + 1e-3)
        if self.family == "subspaces":
            precisions = np.linalg.inv(self.covariances)
            pull = np.einsum("gij,gj->i", precisions, firsts)
            moves[:] = np.linalg.solve(np.einsum("g,gij->ij", counts, precisions), pull)
        cross = firsts[:, :, None] * moves[:, None]
        scatters = seconds - 2 * cross + counts[:, None, None] * moves[:, :, None] * moves[:, None]
        scatters = (scatters + scatters.mT) / 2
        pooled = scatters.sum(axis=0) / counts.sum() + _LEAST_VARIANCE * np.eye(MIXTURE_WIDTH)
        covariances = np.broadcast_to(pooled, scatters.shape)
        if self.family == "subspaces":
            covariances = (scatters + _PRIOR_ROWS * pooled) / (counts + _PRIOR_ROWS)[:, None, None]
        weights = counts + _PRIOR_ROWS
        return Mixture(self.family, weights / weights.sum(), self.means + moves, covariances)

    def take(self, clusters: Array) -> "Mixture":
        weights = self.weights[clusters]
        return replace(
            self, weights=weights / weights.sum(), means=self.means[clusters], covariances=self.covariances[clusters]
        )

    @cached_property
    def _components(self) -> Array:
        components = aligned_zeros(len(self), SLAB, MIXTURE_WIDTH)
        covariances = self.covariances[: 1 if self.family == "centres" else None]
        components[:, :MIXTURE_WIDTH], components[:, FIRST_MOMENT_ROW] = np.linalg.inv(covariances), self.means
        components[:, COUNT_ROW, 0] = np.log(self.weights) - np.linalg.slogdet(covariances)[1] / 2
        return components


def parallel_e_step(mixture: Mixture, evidence: Array, workers: Workers) -> MixturePosterior:
    """The E-step, on threads."""
    parts = workers.map(lambda at: mixture.e_step(evidence[at]), spans(len(evidence), _ROWS_A_TASK))
    chances, means, moments, likelihoods = zip(*parts, strict=True)
    return MixturePosterior(np.concatenate(chances), np.concatenate(means), np.sum(moments, axis=0), sum(likelihoods))
