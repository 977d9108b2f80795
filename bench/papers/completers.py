"""One-bit completion without groups: the rivals of GS1MC. Each takes a frame of user, item and a rating of 0 or 1."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from fastmc import Ratings
from fastmc.factors.half_sweep import HalfSweep
from fastmc.factors.likelihood import Likelihood
from fastmc.factors.side import Side
from fastmc.factors.solvers.residuals import residual_product
from fastmc.kernels.arrays import aligned_copy
from fastmc.runtime.workers import Workers

_LIKED = np.array([0, 1], np.float32)
_RANKS = 14, 30, 62, 126, 254
_TOLERANCE = 1e-5
_MOST_STEPS = 300
_BOUND_PENALTIES = 0.1, 1.0, 10.0  # on logits beyond ±bound, in turn


class Completion(NamedTuple):
    """The logits are users @ items.T."""

    ratings: Ratings
    users: np.ndarray
    items: np.ndarray

    def predict_proba(self, pairs):
        """A pair that the factors say nothing of gets the share of likes."""
        rows = self.ratings.users.rows_of(pairs.user.to_numpy())
        columns = self.ratings.items.rows_of(pairs.item.to_numpy())
        logits = np.einsum("ij,ij->i", self.users[rows], self.items[columns], dtype=np.float64)
        share = self.ratings.value_counts[1] / len(self.ratings)
        p_like = expit(np.where((rows < 0) | (columns < 0), logit(share), logits))
        return np.column_stack([1 - p_like, p_like])

    def singular_values(self):
        return np.linalg.svdvals(np.linalg.qr(self.users, "r") @ np.linalg.qr(self.items, "r").T)


class _FactorPair:
    """U and V, with the logistic loss of UVᵀ. As in the map solver, the first two factors start as biases."""

    def __init__(self, train, rank):
        self.ratings = Ratings.from_frame(train, n_jobs=1)
        self.workers = Workers(1)
        random = np.random.default_rng(0)
        by_user = self.ratings.by_user
        by_item = self.ratings.by_item
        users = Side.blank("user", by_user.n_rows, rank, biases=False)
        items = Side.blank("item", by_item.n_rows, rank, biases=False)
        self.halves = (users, items, by_user), (items, users, by_item)
        self.parts = [side.means[:, side.factor_columns] for side in (users, items)]
        for part in self.parts:
            part[:] = random.normal(0, 0.1, part.shape)
        u, v = self.parts
        u[:, 0] = 1
        v[:, 0] = _like_logits(by_item)
        if rank > 1:
            u[:, 1] = _like_logits(by_user)
            v[:, 1] = 1

    def loss(self, which):
        """The loss, and its gradient by U (0) or by V (1)."""
        own, other, rows = self.halves[which]
        products, loss = residual_product(own, other, rows, _LIKED, aligned_copy(other.means), self.workers)
        return loss, -products[:, own.factor_columns]


def _like_logits(rows):
    """The logit of each row's smoothed share of likes."""
    likes = np.bincount(rows.row_numbers(), rows.codes)
    return logit((likes + 2) / (rows.counts + 4))


def ridge(train, rank, penalty):
    """Minimise the loss + penalty × (‖U‖² + ‖V‖²): the paper's model without its groups."""
    factors = _FactorPair(train, rank)
    objective = np.inf
    likelihood = Likelihood.from_counts(factors.ratings.value_counts, 1)
    for step in range(_MOST_STEPS):
        for own, other, rows in factors.halves:
            own.precision[own.factor_columns] = 2 * penalty
            HalfSweep(own, other, rows, likelihood, factors.workers, updates_variances=False).newton_step()
        if step % 5 == 4:
            squares = sum(np.square(part, dtype=np.float64).sum() for part in factors.parts)
            before = objective
            objective = factors.loss(0)[0] + penalty * squares
            if abs(before - objective) < 5 * _TOLERANCE * objective:
                break
    return Completion(factors.ratings, *factors.parts)


def trace_norm(train, penalty):
    """Minimise the loss + penalty × ‖M‖*.

    ‖M‖* is the least (‖U‖² + ‖V‖²) / 2 with UVᵀ = M, so this is `ridge` at a rank that leaves factors to spare.
    """
    for rank in _RANKS:
        completion = ridge(train, rank, penalty / 2)
        values = completion.singular_values()
        if len(values) < rank or values[-1] < 0.01 * max(values[0], 1):
            break
    return completion


def exact_rank(train, rank, bound):
    """Minimise the loss at this rank, with every |M| within the bound. A growing penalty enforces the bound."""
    factors = _FactorPair(train, rank)
    users, items = factors.parts
    # L-BFGS needs far fewer steps if rows with many ratings and rows with few have a similar curvature.
    scales = np.concatenate([rows.counts + 10.0 for _, _, rows in factors.halves])[:, None] ** -0.5

    def objective(point, penalty):
        users[:], items[:] = np.split(point.reshape(-1, rank) * scales, [len(users)])
        excess = np.dot(users, items.T)
        excess -= excess.clip(-bound, bound)
        loss, by_users = factors.loss(0)
        _, by_items = factors.loss(1)
        gradient = np.vstack([by_users + penalty * (excess @ items), by_items + penalty * (users.T @ excess).T])
        return loss + penalty / 2 * float(np.vdot(excess, excess)), (gradient * scales).ravel()

    point = (np.vstack(factors.parts) / scales).ravel()
    options = {"maxiter": 60, "ftol": _TOLERANCE}
    for penalty in _BOUND_PENALTIES:
        point = minimize(objective, point, (penalty,), "L-BFGS-B", jac=True, options=options).x
    objective(point, 0)  # writes the point into the factors
    return Completion(factors.ratings, users, items)
