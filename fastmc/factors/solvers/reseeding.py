"""New starts for empty columns during a fit. A factor that is switched off never comes back by itself."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from fastmc._typing import KINDS, Array, Kind
from fastmc.data.rows import ReadableRows
from fastmc.factors.pattern import PATTERN
from fastmc.factors.side import Side, width_for
from fastmc.factors.solvers.initialization import leading_item_factors
from fastmc.factors.solvers.residuals import projected_residuals, residuals_times
from fastmc.factors.solvers.solver import Problem
from fastmc.linalg import inner, random_start, scaled, sum_partners, times
from fastmc.runtime.workers import Workers
from fastmc.sharding.placement import row_counts

_POWER_STEPS = 3
_SEED_SIZE = 0.16  # small, because the other factors are already fitted

_MAX_PATTERN_SEEDS = 16
_WHITENING_RIDGE = 0.3  # a share of the mean eigenvalue; it keeps weak covariates from being blown up
_LEAST_RATIO_TO_NOISE = 1.2  # noise gives 0.8 to 1, and real tables 1.6 or more
_SEED_STEP = 1.5  # times the Newton step; the prior shrinks a long seed sooner than it grows a short one
_MIN_WEIGHT = 0.02  # of a rating; with less, the Newton step is too long on nearly separable data


def seed_from_residuals(users: Side, items: Side, columns: Array, problem: Problem, workers: Workers) -> None:
    """Set the items' factors in these columns to the leading singular vectors of the residuals."""

    def scaled_product(side: Side, other: Side, x: Array, scales: Array) -> Array:
        product = residuals_times(side, other, problem.ratings_of(side.kind), problem.liked, x, workers)
        return scaled(product, scales, workers)

    factors = leading_item_factors(
        to_users=partial(scaled_product, users, items),
        to_items=partial(scaled_product, items, users),
        start=random_start(len(items), width_for(len(columns)), problem.seed),
        size=_SEED_SIZE,
        n_steps=_POWER_STEPS,
        problem=problem,
        workers=workers,
    )
    items.means[:, columns] = factors[:, : len(columns)]


class PatternProducts:
    """The products of the two sides' pattern covariates that explain most of the residuals.

    Such factors are too weak to show in the whole residuals, but stand out among 64 × 64 products.
    """

    def __init__(
        self, users: Side, items: Side, covariates: Mapping[Kind, Array], problem: Problem, workers: Workers
    ) -> None:
        self._covariates = covariates
        self._problem = problem
        self._workers = workers
        # A pass reads the other side's rows at random, and the cache may hold those of the smaller side.
        smaller, larger = (items, users) if len(items) < len(users) else (users, items)
        self._smaller = smaller.kind
        self._larger = larger.kind

        left, left_squares = _whitening(covariates[larger.kind], problem.ratings_of(larger.kind), workers)
        right, right_squares = _whitening(covariates[smaller.kind], problem.ratings_of(smaller.kind), workers)
        sums = projected_residuals(larger, smaller, problem.ratings_of(larger.kind), problem.liked, covariates, workers)
        left_axes, gradients, right_axes = np.linalg.svd(left.T @ sums @ right)
        best = slice(_MAX_PATTERN_SEEDS)
        self._gradients = gradients[best]
        self._directions = {larger.kind: left @ left_axes[:, best], smaller.kind: right @ right_axes.T[:, best]}
        self._squares = float((gradients**2).sum())
        self._squares_of_unit_noise = left_squares * right_squares / problem.by_user.n_cells

    def stand_out(self, mean_square: float) -> bool:
        """Whether they explain more than they would of pure noise, whose mean square is that of the residuals."""
        return self._squares > _LEAST_RATIO_TO_NOISE * mean_square * self._squares_of_unit_noise

    def add_to(self, users: Side, items: Side, columns: Array, mean_weight: float) -> None:
        """Add one product to each of these columns, in the factors and in their prior.

        `mean_weight` is the mean p(1 − p) of the ratings.
        """
        workers = self._workers
        factors = {kind: times(self._covariates[kind], self._directions[kind], workers) for kind in KINDS}

        # A Newton step sets the size of each product.
        partner_squares = sum_partners(self._problem.ratings_of(self._larger), factors[self._smaller] ** 2, workers)
        squares = inner(factors[self._larger] ** 2, partner_squares, workers).diagonal()
        lengths = np.sqrt(_SEED_STEP * self._gradients / (max(mean_weight, _MIN_WEIGHT) * squares + 1e-30))

        columns = columns[:_MAX_PATTERN_SEEDS]
        to_columns = np.zeros((_MAX_PATTERN_SEEDS, users.width))
        to_columns[np.arange(len(columns)), columns] = lengths[: len(columns)]
        for side in users, items:
            moves = times(factors[side.kind], to_columns, workers)
            side.effects[PATTERN].coefficients += self._directions[side.kind] @ to_columns
            side.prior_means += moves
            side.factors[:, 0] += moves


def _whitening(covariates: Array, ratings: ReadableRows, workers: Workers) -> tuple[Array, float]:
    """A matrix that nearly whitens the covariates over all ratings, and their sum of squares after it."""
    gram = inner(covariates, covariates, workers, weights=row_counts(ratings).astype(np.float32))
    ridge = _WHITENING_RIDGE * gram.diagonal().mean() + 1e-30
    whitener = np.linalg.inv(np.linalg.cholesky(gram + ridge * np.eye(len(gram)))).T
    return whitener, float((whitener * (gram @ whitener)).sum())
