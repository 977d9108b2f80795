"""Where factors start: along the leading singular vectors of what is still unexplained."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from fastmc._typing import Array
from fastmc.data.rows import ReadableRows, SparseRows
from fastmc.factors.pattern import WHO_RATED_WHAT
from fastmc.factors.side import BIAS_COLUMN, Side, residual_product, width_for
from fastmc.factors.solvers.monitor import fetched
from fastmc.factors.solvers.solver import Problem
from fastmc.kernels.arrays import aligned_copy, aligned_empty
from fastmc.kernels.linalg import sparse_products
from fastmc.kernels.simd.vector import LANES
from fastmc.linalg import (
    inner,
    inverse_root,
    leading_subspace,
    principal_axes,
    random_start,
    scaled,
    sum_partners,
    times,
)
from fastmc.runtime.workers import Pass, Workers

Product = Callable[[Array, Array], Array]  # a matrix times x, with a scale for each row

_LOGITS_A_RATE = 4.5  # 4 at a like rate of ½, and more on either side
# What rating an item at all counts for, beside 1 for liking it. Choices follow tastes, and are far less noisy.
_PICK_WORTH = 0.1
_DAMPING = 100  # added to each row's count
_START_STEPS, _BUSY_USERS_A_COLUMN = 2, 3
_RESEED_STEPS, _RESEED_SIZE = 3, 0.16  # small, for the other factors are already fitted
_WHITENING_RIDGE = 0.3
_LEAST_WEIGHT = 0.02


def spectral_start(users: Side, items: Side, problem: Problem, workers: Workers) -> None:
    """Start the biases at the like rates, and the items' factors from the likes that those leave unexplained."""
    by_user, by_item, liked = problem.by_user, problem.by_item, problem.liked

    def excess(rows: ReadableRows, rates: Array) -> Array:
        """Each row's like rate above those of its partners, shrunk towards 0."""
        out = np.empty(rows.n_rows, np.float32)
        workers.over(rows, Pass(_centred_sums, filled=(out,), shared=(liked, rates), is_light=True))
        return out / (rows.counts + 5).astype(np.float32)

    def centred(rows: ReadableRows, row_rates: Array, rates: Array, x: Array, scales: Array) -> Array:
        """The likes less both rates, times x."""
        if x.shape[1] > LANES:
            parts = np.hsplit(x, x.shape[1] // LANES)
            return np.hstack([centred(rows, row_rates, rates, aligned_copy(part), scales) for part in parts])
        out = aligned_empty(rows.n_rows, LANES)
        workers.over(rows, Pass(_centred_product, (row_rates, scales), (), (out,), (liked, rates, x), is_light=True))
        return out

    overall = np.float32(problem.level_counts[problem.first_like :].sum() / by_user.n_cells)
    item_rates = overall + excess(by_item, np.full(len(users), overall))
    user_rates = excess(by_user, item_rates)
    for side, rates in (users, user_rates), (items, item_rates - 0.5):
        side.means[:, BIAS_COLUMN[side.kind]] = _LOGITS_A_RATE * rates
    if items.rank:
        user_rates -= np.float32(_PICK_WORTH)
        # In a larger table more directions stand clear of the noise, and they deserve more trust.
        size = 0.42 + 0.15 * min(2.0, max(0.0, math.log10(by_user.n_cells / 100_000)))
        items.means[:, items.factor_columns] = _leading(
            partial(centred, by_user, user_rates, item_rates),
            partial(centred, by_item, item_rates, user_rates),
            _from_busy_users(problem, user_rates, item_rates, items.width, workers),
            size,
            _START_STEPS,
            problem,
            workers,
        )[:, : items.rank]


def seed_from_residuals(users: Side, items: Side, columns: Array, problem: Problem, workers: Workers) -> None:
    """Start the items' factors in these empty columns. A factor that is switched off never returns alone."""

    def residuals(own: Side, other: Side, rows: ReadableRows, x: Array, scales: Array) -> Array:
        return scaled(residual_product(own, other, rows, problem.liked, x, workers)[0], scales, workers)

    items.means[:, columns] = _leading(
        partial(residuals, users, items, problem.by_user),
        partial(residuals, items, users, problem.by_item),
        random_start(len(items), width_for(len(columns)), problem.seed),
        _RESEED_SIZE,
        _RESEED_STEPS,
        problem,
        workers,
    )[:, : len(columns)]


def seed_from_pattern(
    users: Side, items: Side, columns: Array, covariates: list[Array], weight: float, problem: Problem, workers: Workers
) -> None:
    """Add to these cleared columns what products of the two sides' pattern covariates explain of the residuals.

    Such factors are too faint to show in the residuals at large, but stand out among 64 × 64 products.
    `weight` is the mean p(1 − p).
    """
    sides, cells = [users, items], [problem.by_user, problem.by_item]
    if len(items) < len(users):  # the first side takes the memory
        sides, cells, covariates = sides[::-1], cells[::-1], covariates[::-1]
    whitenings = []
    for its, rows in zip(covariates, cells, strict=True):
        values, axes = principal_axes(inner(its, its, workers, weights=rows.counts.astype(np.float32)))
        whitenings.append(axes * inverse_root(values + _WHITENING_RIDGE * values.mean()))
    pulls, _ = residual_product(sides[0], sides[1], cells[0], problem.liked, covariates[1], workers)
    left, sizes, right = np.linalg.svd(whitenings[0].T @ inner(covariates[0], pulls, workers) @ whitenings[1])
    del pulls
    directions = whitenings[0] @ left[:, :LANES], whitenings[1] @ right.T[:, :LANES]
    factors = [times(its, along, workers) for its, along in zip(covariates, directions, strict=True)]
    # One Newton step sets the size of each product.
    curvatures = (factors[0] ** 2 * sum_partners(cells[0], factors[1] ** 2, workers)).sum(axis=0)
    lengths = np.sqrt(sizes[:LANES] / (max(weight, _LEAST_WEIGHT) * curvatures + 1e-30))
    placing = np.zeros((LANES, users.width))  # takes each product to its column
    placing[np.arange(len(columns[:LANES])), columns[:LANES]] = lengths[: len(columns)]
    for side, along, its_factors in zip(sides, directions, factors, strict=True):
        side.effects[WHO_RATED_WHAT].coefficients += along @ placing
        side.prior_means += (moves := times(its_factors, placing, workers))
        side.factors[:, 0] += moves


def _from_busy_users(problem: Problem, user_rates: Array, item_rates: Array, width: int, workers: Workers) -> Array:
    """A start that is one or two power steps better than chance: the busiest users' own centred likes."""
    by_user, item_counts = problem.by_user, problem.by_item.counts
    count = min(by_user.n_rows, _BUSY_USERS_A_COLUMN * width)
    busy = np.sort(np.argpartition(by_user.counts, -count)[-count:])
    indptr, cells = by_user.places_of(busy)
    rows, weights = (indptr, *fetched(by_user, cells, workers)), np.sqrt(item_counts.astype(np.float32))
    start = random_start(len(item_counts), width, problem.seed)  # so that no direction is missing
    sparse_products.add_centred_rows(*rows, problem.liked, user_rates[busy], item_rates, weights, start)
    return start


def _centred_sums(rows: SparseRows, out: Array, liked: Array, rates: Array) -> None:
    sparse_products.centred_sums(rows.indptr, rows.columns, rows.codes, liked, rates, out)


def _centred_product(
    rows: SparseRows, row_rates: Array, scales: Array, out: Array, liked: Array, rates: Array, x: Array
) -> None:
    sparse_products.centred_product(rows.indptr, rows.columns, rows.codes, liked, row_rates, rates, x, scales, out)


def _leading(
    to_users: Product, to_items: Product, start: Array, size: float, steps: int, problem: Problem, workers: Workers
) -> Array:
    """Item factors along the leading singular vectors of a matrix, whose busy rows and columns are damped."""
    user_counts, item_counts = (
        rows.counts.astype(np.float32) + _DAMPING for rows in (problem.by_user, problem.by_item)
    )
    user_scales, item_scales = 1 / user_counts, 1 / np.sqrt(item_counts)

    def there_and_back(x: Array) -> Array:
        return to_items(to_users(scaled(x, item_scales, workers), user_scales), item_scales)

    vectors, values = leading_subspace(there_and_back, start, steps, workers)
    sizes = np.sqrt(float(item_counts.sum()) * values / max(values[0], 1e-30))
    return scaled(times(vectors, np.diag(size * sizes), workers), item_scales, workers)
