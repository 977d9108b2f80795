"""The estimator of the paper "Unorganized Malicious Attacks Detection"."""

import logging
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.base import BaseEstimator
from typing_extensions import Self

from fastmc.attacks.findings import Findings
from fastmc.attacks.suspect_ratings import SuspectRatings
from fastmc.attacks.uma.admm import Iteration, UmaDecomposition
from fastmc.attacks.uma.attack_part import read_attack_part
from fastmc.attacks.uma.paper_defaults import PaperScale, default_weights, paper_delta
from fastmc.data.array_ops import recoded
from fastmc.data.columns import TRIPLE, Request
from fastmc.data.conversion import as_ratings
from fastmc.data.ratings import Ratings
from fastmc.errors import ArgumentError, InputError, check_number, check_seed, check_whole, shown
from fastmc.kernels.attacks.admm_passes import UmaWeights
from fastmc.runtime.memory import check_memory
from fastmc.runtime.workers import Workers

logger = logging.getLogger("fastmc")

# The memory that a fit needs at its start, beside the ratings. It is checked again as the rank grows.
_BYTES_PER_RATING = 40
_BYTES_PER_ID = 1000


class UMA(Findings, BaseEstimator):  # type: ignore[misc]
    """Split the ratings M into a low-rank part X, a sparse attack Y and noise Z, and flag every user with some Y.

    It minimises ‖X‖* + τ‖Y‖₁ − α⟨M, Y⟩ + κ/2 ‖Y‖², subject to X + Y + Z = M and ‖Z‖ ≤ δ on the rated cells. M is
    centred and scaled to run from −2 to 2. `alpha=0, kappa=0` is robust PCA. This is a baseline: `AttackDetector`
    finds more, and accuses fewer honest users.

    Parameters
    ----------
    tau : float or None, default=None
        The weight of the attack's L1 norm. None means the paper's 10/√m, for m users.
    alpha : float or None, default=None
        The weight of the attack's agreement with the ratings. None means the paper's 10/m.
    kappa : float or None, default=None
        The weight of the attack's squared norm. None means `tau`, as in the paper.
    delta : float, "paper" or None, default=None
        The bound on the noise. "paper" is √(mn/200) for n items, which takes very sparse ratings for pure noise.
        None means the same, but at most √(ratings/7).
    beta : float or None, default=None
        The weight of the constraint. It changes the speed of convergence, and not the optimum. None chooses it from
        the size of the ratings.
    tol : float, default=1e-4
        The fit stops when five iterations change the objective by at most this share, and the constraint holds
        within 5 × `tol` × ‖M‖.
    max_iter : int, default=500
        The maximum number of iterations.
    like_at : float, "mean" or None, default=None
        The rating at which likes begin, as for `GS1MC`. The centre of M lies between the dislikes and the likes.
    scale : (float, float) or None, default=None
        The lowest and the highest possible rating, as for `GS1MC`.
    n_jobs : int or None, default=None
        The number of threads. None means one for each core. It does not change the result.
    random_state : int or None, default=0
        The seed.

    Attributes
    ----------
    users_, ratings_, items_ : pandas.DataFrame
        The findings, as for `AttackDetector`. A score is |Y|, in the ratings' own units.
    user_factors_, item_factors_ : pandas.DataFrame
        By id. In the ratings' own units, X is `user_factors_ @ item_factors_.T + centre_`.
    centre_ : float
        The rating that lies between the dislikes and the likes.
    attack_part_ : scipy.sparse.csr_array
        Y in the ratings' own units. Its rows and columns are in the order of the factors.
    history_ : pandas.DataFrame
        The objective, residual and rank of each iteration.
    objective_, rank_, n_iter_, converged_
        How the fit ended.
    weights_ : named tuple
        The values of tau, alpha, kappa, beta and delta that were used.
    """

    def __init__(
        self,
        *,
        tau: float | None = None,
        alpha: float | None = None,
        kappa: float | None = None,
        delta: float | Literal["paper"] | None = None,
        beta: float | None = None,
        tol: float = 1e-4,
        max_iter: int = 500,
        like_at: float | Literal["mean"] | None = None,
        scale: tuple[float, float] | None = None,
        n_jobs: int | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.tau = tau
        self.alpha = alpha
        self.kappa = kappa
        self.delta = delta
        self.beta = beta
        self.tol = tol
        self.max_iter = max_iter
        self.like_at = like_at
        self.scale = scale
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, *, progress: Callable[[Iteration], object] | None = None) -> Self:
        """Decompose ratings.

        Parameters
        ----------
        X : Ratings, table or sparse matrix
            The ratings, in any form that `GS1MC.fit` takes.
        y : array-like or None, default=None
            The rating of each row of `X`, if `X` holds only ids.
        progress : callable or None, default=None
            It is called after each iteration, with a named tuple of number, objective, residual and rank.

        Returns
        -------
        self : UMA
            The estimator, with its findings and its decomposition.
        """
        tol = _check_non_negative("tol", self.tol)
        max_iter = check_whole("max_iter", self.max_iter, 1)
        if progress is not None and not callable(progress):
            raise ArgumentError("progress", f"must be a function that takes each iteration, not {shown(progress)}.")
        seed = check_seed(self.random_state)
        with Workers(self.n_jobs) as workers:
            ratings = as_ratings(X, y, Request(TRIPLE), workers)
            n_bytes = _BYTES_PER_RATING * len(ratings) + _BYTES_PER_ID * (len(ratings.users) + len(ratings.items))
            check_memory(n_bytes, f"UMA on {len(ratings):,} ratings", "Use fewer ratings, or a larger machine.")
            scale = PaperScale.of(ratings, self.like_at, self.scale)
            weights = self._checked_weights(ratings, scale)

            observed = recoded(ratings.by_user.codes, scale.values)
            decomposition = UmaDecomposition(ratings.by_user, observed, weights, seed, workers)
            decomposition.solve(tol, max_iter, progress)
            detection = read_attack_part(ratings, decomposition, scale, workers)
            self._set_findings(ratings, detection)
            self._set_decomposition(ratings, decomposition, scale, detection.suspects)
        logger.info("split %d ratings at rank %d in %d iterations", len(ratings), self.rank_, self.n_iter_)
        return self

    def _checked_weights(self, ratings: Ratings, scale: PaperScale) -> UmaWeights:
        given = {name: getattr(self, name) for name in UmaWeights._fields}
        if isinstance(self.delta, str) and self.delta == "paper":
            given["delta"] = paper_delta(ratings)
        checked = {name: _check_non_negative(name, value) for name, value in given.items() if value is not None}
        weights = default_weights(ratings, scale, checked.get("tau"))._replace(**checked)
        if weights.beta == 0:
            raise ArgumentError("beta", "must be above 0.")
        if weights.kappa == 0 and weights.alpha * float(np.abs(scale.values).max()) > weights.tau:
            raise InputError("With kappa=0 and so large an alpha, there may be no optimum. Keep alpha within tau / 2.")
        return weights

    def _set_decomposition(
        self, ratings: Ratings, decomposition: UmaDecomposition, scale: PaperScale, suspects: SuspectRatings
    ) -> None:
        last = decomposition.history[-1]
        self.n_iter_ = last.number
        self.objective_ = last.objective
        self.rank_ = last.rank
        self.converged_ = decomposition.converged
        self.history_ = pd.DataFrame(decomposition.history).set_index("number")
        self.weights_ = decomposition.weights
        self.centre_ = scale.centre

        user_ids = pd.Index(ratings.users.ids, name="user")
        item_ids = pd.Index(ratings.items.ids, name="item")
        self.user_factors_ = pd.DataFrame(scale.unit * decomposition.factors.left[:, : last.rank], user_ids)
        self.item_factors_ = pd.DataFrame(decomposition.factors.right[:, : last.rank].copy(), item_ids)
        cells = suspects.users, suspects.items
        self.attack_part_ = scipy.sparse.csr_array((suspects.signed_scores(), cells), (len(user_ids), len(item_ids)))


def _check_non_negative(name: str, value: Any) -> float:
    return check_number(name, value, lambda number: 0 <= number < 1e12, "a number of 0 or more")
