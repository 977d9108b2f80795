"""Where factors start: at the leading singular vectors of what is still unexplained."""

from collections.abc import Callable

import numpy as np

from fastmc.completion.algebra import inner, inverse_root, principal_axes, sum_partners, times, whitening
from fastmc.completion.pattern import WHO_RATED_WHAT
from fastmc.completion.problem import Problem
from fastmc.completion.side import BIAS_COLUMN, Side, width_for
from fastmc.data.rows import SparseRows
from fastmc.kernels import products
from fastmc.kernels.compiler import Array, aligned_copy, aligned_zeros
from fastmc.kernels.vector import LANES
from fastmc.runtime.workers import Workers

Product = Callable[[Array], Array]

POWER_STEPS = 5
START_SIZE = 0.45
RESEED_SIZE = 0.35  # of a cold start's
_WHITENING_RIDGE = 0.3
_LEAST_WEIGHT = 0.02


def spectral_start(users: Side, items: Side, problem: Problem, workers: Workers) -> None:
    """Start biases at the like rates, and the items' factors from the likes that those leave unexplained."""
    by_user, by_item, liked = problem.by_user, problem.by_item, problem.liked

    def centred(rows: SparseRows, row_rates: Array, rates: Array, x: Array) -> Array:
        out = aligned_zeros(rows.n_rows, LANES)
        workers.map(
            lambda at: products.centred_product(
                rows.bounds(at), rows.columns, rows.codes, liked, row_rates[at], rates, x, out[at]
            ),
            rows.blocks,
        )
        return out

    def excess(rows: SparseRows, rates: Array) -> Array:
        """Each row's like rate above those of its partners, shrunk towards 0."""
        out = np.empty(rows.n_rows, np.float32)
        workers.map(
            lambda at: products.centred_sums(rows.bounds(at), rows.columns, rows.codes, liked, rates, out[at]),
            rows.blocks,
        )
        return out / (rows.counts + 5).astype(np.float32)

    overall = np.float32(problem.level_counts[problem.first_like :].sum() / by_user.n_cells)
    item_rates = overall + excess(by_item, np.full(len(users), overall))
    user_rates = excess(by_user, item_rates)
    for side, biases in (users, 4 * user_rates), (items, 4 * (item_rates - 0.5)):
        side.means[:, BIAS_COLUMN[side.kind]] = biases * side.free[BIAS_COLUMN[side.kind]]

    def blockwise(rows: SparseRows, row_rates: Array, rates: Array) -> Product:
        def multiply(x: Array) -> Array:
            if x.shape[1] == LANES:
                return centred(rows, row_rates, rates, x)
            parts = np.hsplit(x, x.shape[1] // LANES)
            return np.hstack([centred(rows, row_rates, rates, aligned_copy(part)) for part in parts])

        return multiply

    if items.rank:
        to_users, to_items = (blockwise(by_user, user_rates, item_rates), blockwise(by_item, item_rates, user_rates))
        items.means[:, items.factor_columns] = _leading(items.rank, to_users, to_items, problem, workers)


def seed_from_residuals(users: Side, items: Side, columns: Array, problem: Problem, workers: Workers) -> None:
    """Start the items' factors in these empty columns. A factor that is switched off never returns alone."""
    items.means[:, columns] = RESEED_SIZE * _leading(
        len(columns),
        lambda x: residual_product(users, items, problem.by_user, problem.liked, x, workers)[0],
        lambda x: residual_product(items, users, problem.by_item, problem.liked, x, workers)[0],
        problem,
        workers,
    )


def seed_from_pattern(
    users: Side, items: Side, columns: Array, covariates: list[Array], weight: float, problem: Problem, workers: Workers
) -> None:
    """Add to these columns what products of the two sides' pattern covariates explain of the residuals.

    Such factors are too faint to show in the residuals at large, but stand out among 64 × 64 products.
    `weight` is the mean p(1 − p).
    """
    to_white = []
    for its, rows in zip(covariates, (problem.by_user, problem.by_item), strict=True):
        values, axes = principal_axes(inner(its, its * rows.counts[:, None].astype(np.float32), workers))
        to_white.append(axes * inverse_root(values + _WHITENING_RIDGE * values.mean()))
    pulls, _ = residual_product(users, items, problem.by_user, problem.liked, covariates[1], workers)
    left, sizes, right = np.linalg.svd(to_white[0].T @ inner(covariates[0], pulls, workers) @ to_white[1])
    directions = to_white[0] @ left[:, :LANES], to_white[1] @ right.T[:, :LANES]
    factors = [times(its, its_axes, workers) for its, its_axes in zip(covariates, directions, strict=True)]
    # One Newton step sets the size of each product.
    curvatures = (factors[0] ** 2 * sum_partners(problem.by_user, factors[1] ** 2, workers)).sum(axis=0)
    lengths = np.sqrt(sizes[:LANES] / (max(weight, _LEAST_WEIGHT) * curvatures + 1e-30))
    columns, used = columns[:LANES], slice(len(columns))
    for side, its_axes, its_factors in zip((users, items), directions, factors, strict=True):
        side.effects[WHO_RATED_WHAT].coefficients[:, columns] = (its_axes * lengths)[:, used]
        side.prior_means[:, columns] = (its_factors * lengths.astype(np.float32))[:, used]
        side.means[:, columns] += side.prior_means[:, columns]


def residual_product(
    own: Side, other: Side, rows: SparseRows, liked: Array, x: Array, workers: Workers
) -> tuple[Array, float]:
    """(y − σ(a·b) on the rated cells) @ x, and the logistic loss."""
    out = aligned_zeros(len(own), x.shape[1])

    def multiply(at: slice) -> float:
        cells, scratch = (rows.bounds(at), rows.columns, rows.codes), aligned_zeros(LANES + 1, LANES)
        return products.residual_product(*cells, liked, own.factors[at], other.factors, x, out[at], scratch)

    return out, sum(workers.map(multiply, rows.blocks))


def _leading(count: int, to_users: Product, to_items: Product, problem: Problem, workers: Workers) -> Array:
    """Item factors along the leading singular vectors of a matrix, whose busy rows and columns are damped."""
    user_scales = (1 / (problem.by_user.counts[:, None] + 20)).astype(np.float32)
    item_scales = (1 / np.sqrt(problem.by_item.counts[:, None] + 20)).astype(np.float32)
    x = aligned_zeros(len(item_scales), width_for(count))
    np.random.default_rng(problem.seed).random(dtype=np.float32, out=x)
    x -= 0.5
    for _ in range(POWER_STEPS):
        x *= item_scales
        through = to_users(x)
        through *= user_scales
        x = to_items(through)
        x *= item_scales
        orthonormal, values = whitening(x, workers)
        x = times(x, orthonormal, workers)
    sizes = START_SIZE * np.linalg.norm(1 / item_scales) * (values[:count] / max(values[0], 1e-30)) ** 0.25
    return np.asarray(x[:, :count] * item_scales * sizes.astype(np.float32))
