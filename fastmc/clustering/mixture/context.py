"""What each row's opinions say of its leading 16 columns, in the form that a mixture weighs."""

from dataclasses import dataclass, replace

import numpy as np

from fastmc._typing import Array
from fastmc.clustering.mixture.gaussian_mixture import Mixture, Posterior
from fastmc.clustering.sampling import rated_sample
from fastmc.factors.population import Population
from fastmc.factors.side import Side
from fastmc.kernels.arrays import aligned_zeros
from fastmc.kernels.clustering.e_step import EXTRA, SLAB, VECTOR
from fastmc.kernels.simd.vector import LANES

_ROWS_FOR_AXES = 20_000
_EM_STEPS = 100


@dataclass(frozen=True)
class Context:
    """What groups, features and who-rated-what add to a row's ratings.

    They give a row the prior N(m, R), where all rows together have N(centre, covariance). The ratio of the two is
    their evidence, which stays when a mixture takes the place of the second.

    That evidence is Gaussian, so it can all but rule a cluster out. But a tag that fits most members of a cluster is
    plain wrong for the rest. So with the chance `misleads`, a row's context says nothing of it.
    """

    centre: Array
    covariance: Array
    residual_variances: Array  # the diagonal of R
    misleads: float = 0.0

    @classmethod
    def of(cls, population: Population, rows: Array) -> "Context":
        side, free = population.side, population.side.free[:LANES]
        means = (side.prior_means[rows, :LANES] * free).astype(np.float64)
        residual = np.where(free, np.mean(1 / side.tightness[rows], dtype=np.float64) / side.precision[:LANES], 1)
        return cls(means.mean(axis=0), np.cov(means, rowvar=False, bias=True) + np.diag(residual), residual)

    def add_to(self, evidence: Array, side: Side, block: slice) -> None:
        precision, points = np.linalg.inv(self.covariance), evidence[:, VECTOR]
        prior_means = side.prior_means[block, :LANES] * side.free[:LANES]
        evidence[:, :LANES] += (np.diag(1 / self.residual_variances) - precision).astype(np.float32)
        evidence[:, EXTRA] += (prior_means - points) / self.residual_variances - (self.centre - points) @ precision

    def weigh(self, mixture: Mixture, evidence: Array, side: Side, block: slice) -> Posterior:
        """The E-step for the `evidence` of a block's ratings, to which this context is then added."""
        plain = mixture.weigh(evidence) if self.misleads else None
        self.add_to(evidence, side, block)
        informed = mixture.weigh(evidence)
        if plain is None:
            return informed
        misled = _misled(self.misleads, self._support(mixture, plain, side, block))[:, None]
        return informed._replace(
            chances=informed.chances + misled * (plain.chances - informed.chances),
            means=informed.means + misled * (plain.means - informed.means),
        )

    def checked(self, mixture: Mixture, evidence: Array, side: Side) -> "Context":
        """With `misleads` learned by EM, from how often the `evidence` of the side's ratings contradicts it."""
        support, misleads = self._support(mixture, mixture.weigh(evidence), side, slice(0, len(side))), 0.5
        for _ in range(_EM_STEPS):
            misleads = (_misled(misleads, support).sum() + 0.5) / (len(support) + 1)
        return replace(self, misleads=float(misleads))

    def _support(self, mixture: Mixture, of_ratings: Posterior, side: Side, block: slice) -> Array:
        """How much likelier each row's ratings are in the clusters that its context suggests than in any."""
        self.add_to(alone := aligned_zeros(len(of_ratings.chances), SLAB, LANES), side, block)
        return np.asarray((mixture.weigh(alone).chances * of_ratings.chances) @ (1 / mixture.weights))


def _misled(prior: float, support: Array) -> Array:
    """The chance that each row's context misleads."""
    return np.asarray(prior / (prior + (1 - prior) * support))


def taste_axes(own: Side, other: Population) -> Array:
    """The map from a row's leading columns to a space where distance is the difference in its logits."""
    rows = rated_sample(other, _ROWS_FOR_AXES, 0)
    partners, counts = (other.side.means[rows, :LANES] * own.free[:LANES]).astype(np.float64), other.counts[rows]
    values, axes = np.linalg.eigh((partners.T * counts) @ partners / counts.sum())
    return np.asarray(axes * np.sqrt(values.clip(0)))
