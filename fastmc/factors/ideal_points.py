"""Scores on one axis: the logit of "u likes i" is α_i + β_i x_u.

This is the two-parameter logistic model of tests, and the ideal-point model of votes. The users' x follow N(0, 1),
and the items' α and β follow Gaussians that are learned. Every row has a Gaussian posterior.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.data.rows import ReadableRows, SparseRows
from fastmc.kernels.arrays import aligned_zeros, read_only
from fastmc.kernels.factors import one_axis
from fastmc.linalg import inverse_root
from fastmc.runtime.workers import Pass, Workers

_POWER_STEPS = 30  # for the start; two axes of nearly the same strength need many
_DAMPING = 20  # added to the counts, so that no short row takes the start for itself
_MAX_SWEEPS = 200
_TOLERANCE = 2e-3  # a fit stops once the users move by less than this share of their standard errors
_LONGEST_STEP = 1.0  # a full Newton step overshoots on unanimous votes
_STEP_DECAY = 0.7
_MIN_STEP_SIZE = 0.3
# The learned prior of α and β is shrunk towards N(0, 1), as if by so many items. This keeps its variances above 0.
_HYPERPRIOR_ITEMS = 0.5
_MAX_LOST_SHARE = 0.9  # of what an item's answers would tell if the users' scores were known


class UserScores(NamedTuple):
    scores: Array
    errors: Array


class ItemScores(NamedTuple):
    scores: Array  # −α/β: a user with this score likes the item half of the time
    errors: Array
    slopes: Array
    slope_errors: Array


@dataclass(frozen=True)
class IdealPoints:
    """The arrays have an entry for each row. A row without answers has the prior."""

    users: UserScores
    items: ItemScores

    @classmethod
    def of(cls, by_user: ReadableRows, workers: Workers) -> "IdealPoints":
        """From likes (1) and dislikes (0). The axis points to where most items are liked more."""
        fit = _AxisFit(by_user, by_user.transposed(workers), workers)
        fit.run()
        points = cls(fit.user_scores(), fit.item_scores())
        slopes = points.items.slopes[fit.is_rated_item]
        majority = np.sign(slopes).sum() or slopes[0]
        return points.mirrored() if majority < 0 else points

    def mirrored(self) -> "IdealPoints":
        users = self.users._replace(scores=-self.users.scores)
        return IdealPoints(users, self.items._replace(scores=-self.items.scores, slopes=-self.items.slopes))


class _AxisFit:
    """Variational EM. Each update is one Newton step for every row of one side."""

    def __init__(self, by_user: ReadableRows, by_item: ReadableRows, workers: Workers) -> None:
        self._by_user = by_user
        self._by_item = by_item
        self._workers = workers
        self._is_rated_user = by_user.counts > 0
        self.is_rated_item = by_item.counts > 0
        self._x = _leading_direction(by_user, by_item, workers)
        self._x_variances = 1 / (1 + by_user.counts / 4)
        self._items = np.zeros((by_item.n_rows, 2))  # α and β
        self._item_covariances = np.zeros((by_item.n_rows, 2, 2))
        self._prior_means = np.zeros(2)
        self._prior_variances = np.ones(2)

    def run(self) -> None:
        step_size = 1.0
        last_change = np.inf
        for _ in range(_MAX_SWEEPS):
            self._update_items(step_size)
            change = self._update_users(step_size) / step_size
            if change < _TOLERANCE:
                return
            if change > last_change:  # nearly deterministic votes can oscillate
                step_size = max(_MIN_STEP_SIZE, _STEP_DECAY * step_size)
            last_change = change

    def _update_items(self, step_size: float) -> None:
        sums = self._sums(self._by_item, of_items=True)
        gradients = sums[:, one_axis.GRADIENT] - (self._items - self._prior_means) / self._prior_variances
        covariances = self._covariances(_symmetric(sums[:, one_axis.CURVATURE]))
        self._item_covariances += step_size * (covariances - self._item_covariances)
        steps = step_size * np.einsum("ijk,ik->ij", covariances, gradients)
        self._items += steps / np.maximum(1, np.abs(steps).max(axis=1, keepdims=True) / _LONGEST_STEP)

        rated = self._items[self.is_rated_item]
        variances = np.diagonal(self._marginal_covariances(sums), axis1=1, axis2=2)[self.is_rated_item]
        weight = len(rated) + _HYPERPRIOR_ITEMS
        self._prior_means = rated.sum(axis=0) / weight
        squares = ((rated - self._prior_means) ** 2 + variances).sum(axis=0)
        self._prior_variances = (squares + _HYPERPRIOR_ITEMS) / weight

    def _update_users(self, step_size: float) -> float:
        """Returns the root mean square of the moves, in standard errors."""
        gradients, curvatures = self._sums(self._by_user, of_items=False).T[:2]
        old_x = self._x
        self._x_variances += step_size * (1 / (1 + curvatures) - self._x_variances)
        steps = step_size * (gradients - old_x) * self._x_variances
        self._x = old_x + steps.clip(-_LONGEST_STEP, _LONGEST_STEP)
        self._standardise()
        return float(np.sqrt(np.mean(((self._x - old_x) ** 2 / self._x_variances)[self._is_rated_user])))

    def user_scores(self) -> UserScores:
        return UserScores(self._x * self._is_rated_user, np.sqrt(np.where(self._is_rated_user, self._x_variances, 1)))

    def item_scores(self) -> ItemScores:
        covariances = self._marginal_covariances(self._sums(self._by_item, of_items=True))
        intercepts, slopes = self._items.T
        slopes = np.where(slopes == 0, np.finfo(np.float32).eps, slopes)
        scores = -intercepts / slopes
        variances = covariances[:, 0, 0] + 2 * scores * covariances[:, 0, 1] + scores**2 * covariances[:, 1, 1]
        return ItemScores(scores, np.sqrt(variances) / np.abs(slopes), slopes, np.sqrt(covariances[:, 1, 1]))

    def _covariances(self, information: Array) -> Array:
        return np.linalg.inv(information + np.diag(1 / self._prior_variances))

    def _marginal_covariances(self, sums: Array) -> Array:
        """These allow for the information that is missing because the users' scores are uncertain (Louis's formula)."""
        complete = _symmetric(sums[:, one_axis.CURVATURE])
        missing = _symmetric(sums[:, one_axis.MISSING])
        # With few answers, `missing` is noisy. It is cut where it would leave too little information.
        lost_shares = np.einsum("ijk,ikj->i", self._covariances(complete), missing)
        return self._covariances(complete - missing / np.maximum(1, lost_shares / _MAX_LOST_SHARE)[:, None, None])

    def _standardise(self) -> None:
        """Move and stretch the axis to fit the users' prior. The logits stay. Without this, EM would crawl."""
        rated = self._is_rated_user
        centre = self._x[rated].mean()
        spread = np.sqrt(self._x[rated].var() + self._x_variances[rated].mean())
        self._x = (self._x - centre) / spread
        self._x_variances /= spread**2
        change = np.array([[1, centre], [0, spread]])
        self._items = self._items @ change.T
        self._prior_means = change @ self._prior_means
        self._prior_variances[1] *= spread**2

    def _sums(self, ratings: ReadableRows, of_items: bool) -> Array:
        users = np.array([self._x, np.sqrt(self._x_variances)], np.float32).T.copy()
        covariances = self._item_covariances.reshape(-1, 4)[:, [0, 1, 3]]
        items = np.hstack([self._items, covariances]).astype(np.float32, order="C")
        own, other = (items, users) if of_items else (users, items)
        sums = np.zeros((ratings.n_rows, one_axis.N_SUMS if of_items else 2))
        self._workers.over(ratings, Pass(_add_sums, given=(own,), filled=(sums,), shared=(other, of_items)))
        return sums


def _add_sums(rows: SparseRows, own: Array, sums: Array, other: Array, of_items: bool) -> None:
    add = one_axis.add_item_sums if of_items else one_axis.add_user_sums
    add(*_arrays_of(rows), own, other, sums, aligned_zeros(*one_axis.SCRATCH))


def _leading_direction(by_user: ReadableRows, by_item: ReadableRows, workers: Workers) -> Array:
    """The users' first singular vector of the answers, less each item's like rate. It has the mean square 1."""
    ones = np.ones(by_user.n_rows)
    rates = _products(by_item, ones, workers)[:, 1] / np.maximum(by_item.counts, 1)
    x = np.random.default_rng(0).standard_normal(by_user.n_rows)
    for _ in range(_POWER_STEPS):
        over_all, over_likes = _products(by_item, x, workers).T
        slopes = (over_likes - rates * over_all) / (by_item.counts + _DAMPING)
        over_likes = _products(by_user, slopes, workers)[:, 1]
        x = (over_likes - _products(by_user, rates * slopes, workers)[:, 0]) / (by_user.counts + _DAMPING)
        x *= inverse_root(np.mean(x * x))
    return np.asarray(x.clip(-3, 3))


def _products(rows: ReadableRows, values: Array, workers: Workers) -> Array:
    """For each row, the sums of `values[column]` over all its cells, and over its likes."""
    sums = np.zeros((rows.n_rows, 2))
    workers.over(rows, Pass(_add_products, filled=(sums,), shared=(values,), is_light=True))
    return sums


def _add_products(rows: SparseRows, sums: Array, values: Array) -> None:
    one_axis.add_products(*_arrays_of(rows), values, sums)


def _arrays_of(rows: SparseRows) -> tuple[Array, Array, Array]:
    """A store's arrays are read-only. If all are, one compiled kernel serves."""
    return read_only(rows.indptr), read_only(rows.columns), read_only(rows.codes)


def _symmetric(entries: Array) -> Array:
    """2 × 2 matrices from their three distinct entries."""
    return entries[:, [0, 1, 1, 2]].reshape(-1, 2, 2)
