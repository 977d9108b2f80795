"""What each row's opinions say of its leading 16 columns, in the form that a mixture weighs."""

from dataclasses import dataclass, replace

import numpy as np

from fastmc._typing import Array
from fastmc.clustering.latent_space import MIXTURE_WIDTH
from fastmc.clustering.mixture.gaussian_mixture import Mixture, MixturePosterior
from fastmc.factors.population import Population
from fastmc.factors.side import Side
from fastmc.kernels.factors.row_evidence import GRADIENT_ROW, POINT_ROW, zero_evidence

_EM_STEPS = 100


@dataclass(frozen=True)
class CovariateEvidence:
    """What groups, features and who-rated-what add to a row's ratings.

    They give a row the prior N(m, R), where all rows together have N(centre, covariance). The ratio of the two is
    their evidence, which stays when a mixture takes the place of the second.

    That evidence is Gaussian, so it can all but rule a cluster out. But a tag that fits most members of a cluster is
    plain wrong for the rest. So with the chance `misleads`, a row's context says nothing of it.
    """

    centre: Array
    covariance: Array
    residual_variances: Array  # the diagonal of R
    outlier_probability: float = 0.0

    @classmethod
    def of(cls, population: Population, rows: Array) -> "CovariateEvidence":
        side, free = population.side, population.side.free[:MIXTURE_WIDTH]
        means = (side.prior_means[rows, :MIXTURE_WIDTH] * free).astype(np.float64)
        residual = np.where(
            free, np.mean(1 / side.tightness[rows], dtype=np.float64) / side.precision[:MIXTURE_WIDTH], 1
        )
        return cls(means.mean(axis=0), np.cov(means, rowvar=False, bias=True) + np.diag(residual), residual)

    def add_to(self, evidence: Array, side: Side, block: slice) -> None:
        precision, points = np.linalg.inv(self.covariance), evidence[:, POINT_ROW]
        prior_means = side.prior_means[block, :MIXTURE_WIDTH] * side.free[:MIXTURE_WIDTH]
        evidence[:, :MIXTURE_WIDTH] += (np.diag(1 / self.residual_variances) - precision).astype(np.float32)
        evidence[:, GRADIENT_ROW] += (prior_means - points) / self.residual_variances - (
            self.centre - points
        ) @ precision

    def e_step(self, mixture: Mixture, evidence: Array, side: Side, block: slice) -> MixturePosterior:
        """The E-step for the `evidence` of a block's ratings, to which this context is then added."""
        plain = mixture.e_step(evidence) if self.outlier_probability else None
        self.add_to(evidence, side, block)
        informed = mixture.e_step(evidence)
        if plain is None:
            return informed
        misled = _misled(self.outlier_probability, self._support(mixture, plain, side, block))[:, None]
        return informed._replace(
            responsibilities=informed.responsibilities + misled * (plain.responsibilities - informed.responsibilities),
            means=informed.means + misled * (plain.means - informed.means),
        )

    def checked(self, mixture: Mixture, evidence: Array, side: Side) -> "CovariateEvidence":
        """With `misleads` learned by EM, from how often the `evidence` of the side's ratings contradicts it."""
        support, misleads = self._support(mixture, mixture.e_step(evidence), side, slice(0, len(side))), 0.5
        for _ in range(_EM_STEPS):
            misleads = (_misled(misleads, support).sum() + 0.5) / (len(support) + 1)
        return replace(self, outlier_probability=float(misleads))

    def _support(self, mixture: Mixture, of_ratings: MixturePosterior, side: Side, block: slice) -> Array:
        """How much likelier each row's ratings are in the clusters that its context suggests than in any."""
        self.add_to(alone := zero_evidence(len(of_ratings.responsibilities)), side, block)
        return np.asarray(
            (mixture.e_step(alone).responsibilities * of_ratings.responsibilities) @ (1 / mixture.weights)
        )


def _misled(prior: float, support: Array) -> Array:
    """The chance that each row's context misleads."""
    return np.asarray(prior / (prior + (1 - prior) * support))
