"""What a solver needs of the prior of one side's factors."""

from abc import ABC, abstractmethod

import numpy as np

from fastmc._typing import Array
from fastmc.factors.half_sweep import HalfSweep
from fastmc.factors.priors.covariates import Covariates
from fastmc.factors.side import Side


class Prior(ABC):
    """A sweep calls `update_rows` and then `refit`, first for the users' prior and then for the items'."""

    @abstractmethod
    def update_rows(self, half_sweep: HalfSweep) -> None:
        """Have `half_sweep` update its rows under this prior."""

    @abstractmethod
    def refit(self, side: Side, other: Side, learns_precisions: bool = True) -> None:
        """Improve the prior's own parameters. While factors are new, their precisions are not yet learned."""

    def add_covariates(self, name: str, covariates: Covariates) -> None:  # noqa: B027
        """Take note of covariates that the fit has computed. A prior need not use them."""

    def start_from(self, side: Side) -> None:  # noqa: B027
        """Take over what an older model's prior had learned, before a warm start."""


class GaussianPrior(Prior):
    """A prior that gives each row a mean, and each column a precision."""

    @abstractmethod
    def mean_and_precision(self, side: Side) -> tuple[Array, Array]:
        """Arrays that broadcast to the shapes (rows, width) and (width,). Only the fitted columns count."""

    def update_rows(self, half_sweep: HalfSweep) -> None:
        side = half_sweep.side
        means, precision = self.mean_and_precision(side)
        # The side keeps them, for unknown ids, fold-ins and the model file.
        if means is not side.prior_means:
            np.copyto(side.prior_means, means, where=side.free)
        np.copyto(side.precision, precision, where=side.free)
        half_sweep.newton_step()
