"""What a row's covariates say about its cluster. The covariates are its groups, its features and who rated what."""

from dataclasses import dataclass, replace

import numpy as np

from fastmc._typing import Array
from fastmc.clustering.latent_space import MIXTURE_WIDTH
from fastmc.clustering.mixture.gaussian_mixture import Mixture, MixturePosterior
from fastmc.factors.population import Population
from fastmc.factors.side import Side
from fastmc.kernels.factors.row_evidence import CURVATURE_ROWS, GRADIENT_ROW, POINT_ROW, zero_evidence

_EM_STEPS = 100  # for the one probability; each step is cheap, so there is no test of convergence


@dataclass(frozen=True)
class CovariateEvidence:
    """Turns the prior that the covariates give a row into evidence for a mixture.

    The covariates give a row the prior N(m, R), while all rows together follow N(centre, covariance). The ratio of
    the two densities is the covariates' evidence. It stays valid when a mixture replaces the second Gaussian.

    Gaussian evidence can almost rule a cluster out. But a tag that is right for most members of a cluster can be
    completely wrong for the rest. So each row may be an outlier, whose covariates say nothing about it.
    """

    centre: Array
    covariance: Array
    residual_variances: Array  # the diagonal of R
    outlier_probability: float = 0.0

    @classmethod
    def from_population(cls, population: Population, rows: Array) -> "CovariateEvidence":
        """Estimate the two Gaussians from the priors of these rows."""
        side = population.side
        prior_means = _prior_means(side, rows).astype(np.float64)
        variance_scale = np.mean(1 / side.tightness[rows], dtype=np.float64)
        residual_variances = np.where(side.free[:MIXTURE_WIDTH], variance_scale / side.precision[:MIXTURE_WIDTH], 1)
        covariance = np.cov(prior_means, rowvar=False, bias=True) + np.diag(residual_variances)
        return cls(prior_means.mean(axis=0), covariance, residual_variances)

    def add_to(self, evidence: Array, side: Side, block: slice) -> None:
        """Add the covariates' evidence for a block of the side's rows to `evidence`, in place."""
        overall_precision = np.linalg.inv(self.covariance)
        points = evidence[:, POINT_ROW]
        row_gradients = (_prior_means(side, block) - points) / self.residual_variances
        overall_gradients = (self.centre - points) @ overall_precision
        evidence[:, CURVATURE_ROWS] += (np.diag(1 / self.residual_variances) - overall_precision).astype(np.float32)
        evidence[:, GRADIENT_ROW] += row_gradients - overall_gradients

    def e_step(self, mixture: Mixture, evidence: Array, side: Side, block: slice) -> MixturePosterior:
        """The E-step for a block of rows, given the `evidence` of their ratings. The covariates' is added to that."""
        from_ratings = mixture.e_step(evidence) if self.outlier_probability else None
        self.add_to(evidence, side, block)
        from_both = mixture.e_step(evidence)
        if from_ratings is None:
            return from_both
        bayes_factors = self._bayes_factors(mixture, from_ratings, side, block)
        outlier_weights = _outlier_posteriors(self.outlier_probability, bayes_factors)[:, None]
        return from_both._replace(
            responsibilities=_blend(from_both.responsibilities, from_ratings.responsibilities, outlier_weights),
            means=_blend(from_both.means, from_ratings.means, outlier_weights),
        )

    def fit_outlier_probability(self, mixture: Mixture, evidence: Array, side: Side) -> "CovariateEvidence":
        """A copy that has learned by EM how often the ratings' `evidence` contradicts the covariates."""
        bayes_factors = self._bayes_factors(mixture, mixture.e_step(evidence), side, slice(0, len(side)))
        probability = 0.5
        for _ in range(_EM_STEPS):
            n_outliers = _outlier_posteriors(probability, bayes_factors).sum()
            probability = (n_outliers + 0.5) / (len(bayes_factors) + 1)  # never exactly 0 or 1
        return replace(self, outlier_probability=float(probability))

    def _bayes_factors(self, mixture: Mixture, from_ratings: MixturePosterior, side: Side, block: slice) -> Array:
        """How much likelier each row's ratings are if its covariates are right than if they say nothing."""
        evidence = zero_evidence(len(from_ratings.responsibilities))
        self.add_to(evidence, side, block)
        from_covariates = mixture.e_step(evidence)
        return np.asarray((from_covariates.responsibilities * from_ratings.responsibilities) @ (1 / mixture.weights))


def _prior_means(side: Side, rows: Array | slice) -> Array:
    return np.asarray(side.prior_means[rows, :MIXTURE_WIDTH] * side.free[:MIXTURE_WIDTH])


def _outlier_posteriors(prior: float, bayes_factors: Array) -> Array:
    return np.asarray(prior / (prior + (1 - prior) * bayes_factors))


def _blend(first: Array, second: Array, weight_of_second: Array) -> Array:
    return np.asarray(first + weight_of_second * (second - first))
