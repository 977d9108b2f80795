"""The estimator of the paper "Unorganized Malicious Attacks Detection"."""

import logging
import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import pandas as pd
import scipy.sparse
from typing_extensions import Self

from fastmc._typing import Array
from fastmc.attacks.findings import NOTHING_FOUND, Findings, ItemMeans, Note, Suspects, worded
from fastmc.attacks.timed_ratings import centre_and_range
from fastmc.attacks.uma.admm import Iteration, Splitting
from fastmc.attacks.uma.low_rank import LowRank
from fastmc.data.array_ops import recoded
from fastmc.data.columns import TRIPLE, Request
from fastmc.data.ratings import Ratings, as_ratings
from fastmc.errors import InputError, check_number, check_seed, check_whole, shown
from fastmc.kernels.attacks.admm_passes import Weights
from fastmc.runtime.memory import check_memory
from fastmc.runtime.workers import Workers

logger = logging.getLogger("fastmc")

_REACH = 2.0  # the paper's ratings run from −2 to 2, and its parameters assume that
_NOISE_A_RATING = 1 / 7  # δ² at most. The paper's δ is just below this on its own data.
_FEWEST_USERS = 8  # among fewer, α = 10/m would make every extreme rating an attack
_STEADY = 5  # iterations over which the objective must have settled
_BYTES_A_RATING, _BYTES_AN_ID = 40, 1000


class UMA(Findings):
    """Splits the ratings M into a low-rank part X, a sparse attack Y and noise Z, and flags every user with some Y.

    It minimises ‖X‖* + τ‖Y‖₁ − α⟨M, Y⟩ + κ/2 ‖Y‖², subject to X + Y + Z = M and ‖Z‖ ≤ δ on the rated cells. M is
    centred and scaled to run from −2 to 2. `alpha=0, kappa=0` is robust PCA. This is a baseline: `AttackDetector`
    finds more, and accuses fewer honest users.

    Parameters
    ----------
    tau, alpha, kappa
        By default the paper's 10/√m, 10/m and τ, for m users.
    delta
        "paper" is √(mn/200) for n items, which on very sparse ratings takes everything for noise. The default is
        that, but at most √(ratings/7).
    beta
        The weight of the constraint. It sets the pace, and not the optimum.
    tol, max_iter
        The fit stops when five iterations move the objective by at most the share `tol`, and the constraint holds
        within 5 × `tol` of ‖M‖; or after `max_iter` iterations.
    like_at, scale
        As for `GS1MC`. The centre lies between the dislikes and the likes.
    n_jobs
        The number of threads; by default one a core. It does not change the result.
    random_state
        The seed.

    Attributes
    ----------
    user_factors_, item_factors_, centre_
        Frames by id, and a number: X is user_factors_ @ item_factors_.T + centre_, in the ratings' own units.
    attack_part_
        Y in those units, as a sparse matrix with the factors' rows.
    history_
        A frame by iteration, of objective, residual and rank.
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
        """Split ratings, in any form that `GS1MC.fit` takes. `progress` is called after each iteration."""
        tol = _non_negative("tol", self.tol)
        max_iter = check_whole("max_iter", self.max_iter, 1)
        if progress is not None and not callable(progress):
            raise InputError(f"progress must be a function that takes each iteration, not {shown(progress)}.")
        seed = check_seed(self.random_state)
        with Workers(self.n_jobs) as workers:
            ratings = as_ratings(X, y, Request(TRIPLE), workers)
            needed = _BYTES_A_RATING * len(ratings) + _BYTES_AN_ID * (len(ratings.users) + len(ratings.items))
            check_memory(needed, f"UMA on {len(ratings):,} ratings", "Use fewer ratings, or a larger machine.")
            centre, length = centre_and_range(ratings, self.like_at, self.scale)
            unit = length / (2 * _REACH)
            values = ((ratings.values - centre) / unit).astype(np.float32)
            weights, observed = self._weights(ratings, values), recoded(ratings.by_user.codes, values)
            factors = LowRank(ratings.by_user, seed, workers)
            splitting, history = Splitting(factors, observed, weights, workers), []
            for iteration in splitting.iterations():
                history.append(iteration)
                if progress is not None:
                    progress(iteration)
                if (converged := factors.has_room and _is_settled(history, tol)) or len(history) == max_iter:
                    break
            self.weights_, self.centre_, self.converged_ = weights, centre, converged
            self.history_ = pd.DataFrame(history).set_index("number")
            self.n_iter_, self.objective_, _, self.rank_ = history[-1]
            self._keep(ratings, splitting, observed, unit, workers)
        logger.info("split %d ratings at rank %d in %d iterations", len(ratings), self.rank_, self.n_iter_)
        return self

    def _weights(self, ratings: Ratings, values: Array) -> Weights:
        m, n = len(ratings.users), len(ratings.items)
        tau, published = _checked("tau", self.tau, 10 / math.sqrt(m)), math.sqrt(m * n / 200)
        if isinstance(self.delta, str) and self.delta == "paper":
            delta = published
        else:
            delta = _checked("delta", self.delta, min(published, math.sqrt(_NOISE_A_RATING * len(ratings))))
        # 1/β is the threshold on singular values. This is their size in a full matrix of such ratings, shuffled.
        pace = 1 / math.sqrt(np.average(values**2, weights=ratings.value_counts) * max(m, n))
        alpha, kappa = _checked("alpha", self.alpha, 10 / max(m, _FEWEST_USERS)), _checked("kappa", self.kappa, tau)
        weights = Weights(tau, alpha, kappa, _checked("beta", self.beta, pace), delta)
        if not weights.beta:
            raise InputError("beta must be above 0.")
        if not kappa and alpha * float(np.abs(values).max()) > tau:
            raise InputError("With kappa=0 and so large an alpha, there may be no optimum. Keep alpha within tau / 2.")
        return weights

    def _keep(self, ratings: Ratings, splitting: Splitting, observed: Array, unit: float, workers: Workers) -> None:
        rows, factors, weights = ratings.by_user, splitting.factors, self.weights_
        cells = np.flatnonzero(splitting.attack)
        attack, expected = (unit * its[cells].astype(np.float64) for its in (splitting.attack, splitting.low_rank))
        users, expected = rows.indptr.searchsorted(cells, "right") - 1, expected + self.centre_
        suspects = Suspects(users, rows.columns[cells].astype(np.int64), rows.codes[cells], attack > 0, np.abs(attack))
        leads, scores = suspects.strongest(users), np.zeros(rows.n_rows)
        scores[leads.users] = leads.scores
        flagged = scores > 0

        # Y is not 0 only where |Λ + αM| reaches τ, and no entry of Λ exceeds 1.
        reach = np.maximum.reduceat(np.abs(observed), rows.indptr[:-1])
        judged = flagged | ((splitting.norm > weights.delta) & (1 + weights.alpha * reach > weights.tau))
        reasons = np.array(["not judged: these parameters can flag none of its ratings", NOTHING_FOUND], object)
        reasons = reasons[judged.astype(np.intp)]
        item, rating = ratings.items.ids[leads.items], ratings.values[leads.codes]
        reasons[leads.users] = worded("its rating ", rating, " of item ", item, " does not fit the low-rank part")
        verdicts = {"score": scores, "judged": judged, "flagged": flagged, "reason": reasons}
        self._keep_users(ratings, verdicts, {"n_suspect": np.bincount(users, minlength=rows.n_rows)}, scores)
        self._keep_ratings(ratings, suspects, expected)
        item_scores = np.bincount(suspects.items, suspects.scores, rows.n_columns)
        self._keep_items(ratings, suspects, item_scores, ItemMeans.of(ratings, flagged, workers))

        self.attack_part_ = scipy.sparse.csr_array((attack, (users, suspects.items)), (rows.n_rows, rows.n_columns))
        user_ids, item_ids = pd.Index(ratings.users.ids, name="user"), pd.Index(ratings.items.ids, name="item")
        self.user_factors_ = pd.DataFrame(unit * factors.left[:, : self.rank_], user_ids)
        self.item_factors_ = pd.DataFrame(factors.right[:, : self.rank_].copy(), item_ids)
        ending = "converged" if self.converged_ else "NOT converged"
        self._notes = [
            Note(
                "convergence",
                f"rank {self.rank_:,}; objective {self.objective_:,.6g}; {ending} in {self.n_iter_} iterations",
            ),
            Note(
                "rare_opinions",
                "UMA takes a rare opinion for an attack: expect honest users among those it flags.",
                is_caution=True,
            ),
        ]
        self.short_reasons_ = pd.Series(reasons[flagged], ratings.users.ids[flagged])
        self.kind_descriptions_ = {}
        self.evidence_titles_ = {"n_ratings": "Number of ratings", "n_suspect": "Number of suspect ratings"}


def _is_settled(history: list[Iteration], tol: float) -> bool:
    objectives = [its.objective for its in history[-_STEADY - 1 :]]
    is_steady = len(history) > _STEADY and max(objectives) - min(objectives) <= tol * abs(objectives[-1])
    return is_steady and history[-1].residual <= 5 * tol


def _checked(name: str, value: Any, default: float) -> float:
    return default if value is None else _non_negative(name, value)


def _non_negative(name: str, value: Any) -> float:
    return check_number(name, value, lambda number: 0 <= number < 1e12, "a number of 0 or more")
