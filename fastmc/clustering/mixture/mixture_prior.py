"""CDMC's prior: a mixture of Gaussians over a side's leading columns, with a component for each cluster."""

from collections.abc import Callable

import numpy as np

from fastmc._typing import Array
from fastmc.clustering.mixture.covariate_evidence import CovariateEvidence
from fastmc.clustering.mixture.gaussian_mixture import Mixture, MixturePosterior
from fastmc.factors.half_sweep import HalfSweep
from fastmc.factors.priors.prior import Prior
from fastmc.factors.side import Side

OnPosterior = Callable[[slice, MixturePosterior], None]


class MixturePrior(Prior):
    """A half-sweep under it is an E-step, and its refit is the M-step."""

    def __init__(self, mixture: Mixture, covariates: CovariateEvidence, observer: OnPosterior | None = None) -> None:
        """`observer` is called on threads, with each block of rows and its posterior."""
        self.mixture = mixture
        self._covariates = covariates
        self._observer = observer
        self._moments: dict[int, Array] = {}  # by the first row of each block

    def update_rows(self, half_sweep: HalfSweep) -> None:
        def posterior_means(evidence: Array, block: slice) -> Array:
            posterior = self._covariates.e_step(self.mixture, evidence, half_sweep.side, block)
            self._moments[block.start] = posterior.moments
            if self._observer is not None:
                self._observer(block, posterior)
            return posterior.means

        self._moments.clear()
        half_sweep.move_to_posterior(posterior_means)

    def refit(self, side: Side, other: Side, learns_precisions: bool = True) -> None:
        # The sum is in the order of the rows, so that it does not depend on the threads.
        moments = sum((self._moments[start] for start in sorted(self._moments)), np.zeros(()))
        self.mixture = self.mixture.m_step(moments)
