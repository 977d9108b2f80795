"""New starts for empty columns during a fit. A factor that is switched off never comes back by itself."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from fastmc._typing import Array, Kind
from fastmc.factors.pattern import WHO_RATED_WHAT
from fastmc.factors.side import Side, width_for
from fastmc.factors.solvers.initialization import leading_item_factors
from fastmc.factors.solvers.residuals import residual_product
from fastmc.factors.solvers.solver import Problem
from fastmc.linalg import inner, inverse_root, principal_axes, random_start, scaled, sum_partners, times
from fastmc.runtime.workers import Workers

_POWER_STEPS = 3
_SEED_SIZE = 0.16  # small, because the other factors are already fitted

_MAX_PATTERN_SEEDS = 16
_WHITENING_RIDGE = 0.3  # a share of the mean eigenvalue; it keeps weak covariates from being blown up
_MIN_WEIGHT = 0.02  # of a rating; with less, the Newton step is too long on nearly separable data


def seed_from_residuals(users: Side, items: Side, columns: Array, problem: Problem, workers: Workers) -> None:
    """Set the items' factors in these columns to the leading singular vectors of the residuals."""

    def residuals_times(side: Side, other: Side, x: Array, scales: Array) -> Array:
        product, _ = residual_product(side, other, problem.ratings_of(side.kind), problem.liked, x, workers)
        return scaled(product, scales, workers)

    factors = leading_item_factors(
        to_users=partial(residuals_times, users, items),
        to_items=partial(residuals_times, items, users),
        start=random_start(len(items), width_for(len(columns)), problem.seed),
        size=_SEED_SIZE,
        n_steps=_POWER_STEPS,
        problem=problem,
        workers=workers,
    )
    items.means[:, columns] = factors[:, : len(columns)]


def seed_from_pattern(
    users: Side,
    items: Side,
    columns: Array,
    covariates: Mapping[Kind, Array],
    mean_weight: float,
    problem: Problem,
    workers: Workers,
) -> None:
    """Add to these columns what products of the two sides' pattern covariates explain of the residuals.

    Such factors are too weak to show in the whole residuals, but stand out among 64 × 64 products.
    `mean_weight` is the mean p(1 − p) of the ratings.
    """
    smaller, larger = (items, users) if len(items) < len(users) else (users, items)  # the first needs extra memory
    gradients, directions = _best_products(smaller, larger, covariates, problem, workers)
    factors = {kind: times(covariates[kind], directions[kind], workers) for kind in directions}

    # One Newton step sets the size of each product.
    partner_squares = sum_partners(problem.ratings_of(smaller.kind), factors[larger.kind] ** 2, workers)
    curvatures = max(mean_weight, _MIN_WEIGHT) * (factors[smaller.kind] ** 2 * partner_squares).sum(axis=0)
    lengths = np.sqrt(gradients / (curvatures + 1e-30))

    columns = columns[:_MAX_PATTERN_SEEDS]
    to_columns = np.zeros((_MAX_PATTERN_SEEDS, users.width))
    to_columns[np.arange(len(columns)), columns] = lengths[: len(columns)]
    for side in smaller, larger:
        moves = times(factors[side.kind], to_columns, workers)
        side.effects[WHO_RATED_WHAT].coefficients += directions[side.kind] @ to_columns
        side.prior_means += moves
        side.factors[:, 0] += moves


def _best_products(
    side: Side, other: Side, covariates: Mapping[Kind, Array], problem: Problem, workers: Workers
) -> tuple[Array, dict[Kind, Array]]:
    """The gradients of the best products, and each side's directions among its covariates that make them."""
    whitening = {kind: _whitening(covariates[kind], problem.ratings_of(kind).counts, workers) for kind in covariates}
    ratings = problem.ratings_of(side.kind)
    residual_sums, _ = residual_product(side, other, ratings, problem.liked, covariates[other.kind], workers)
    cross = whitening[side.kind].T @ inner(covariates[side.kind], residual_sums, workers) @ whitening[other.kind]
    left, gradients, right = np.linalg.svd(cross)
    best = slice(_MAX_PATTERN_SEEDS)
    directions = {side.kind: whitening[side.kind] @ left[:, best], other.kind: whitening[other.kind] @ right.T[:, best]}
    return gradients[best], directions


def _whitening(covariates: Array, counts: Array, workers: Workers) -> Array:
    eigenvalues, axes = principal_axes(inner(covariates, covariates, workers, weights=counts.astype(np.float32)))
    return np.asarray(axes * inverse_root(eigenvalues + _WHITENING_RIDGE * eigenvalues.mean()))
