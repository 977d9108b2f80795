"""Where a cold fit starts: biases from the like rates, and factors from an SVD of what those leave unexplained."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from fastmc._typing import Array
from fastmc.data.rows import ReadableRows, SparseRows
from fastmc.factors.busy_rows import busiest_rows
from fastmc.factors.side import BIAS_COLUMN, Side
from fastmc.factors.solvers.solver import Problem
from fastmc.kernels.arrays import BLOCK_SIZE, aligned_copy, aligned_empty
from fastmc.kernels.linalg import sparse_products
from fastmc.linalg import leading_subspace, random_start, scaled, times
from fastmc.runtime.workers import Pass, Workers

Product = Callable[[Array, Array], Array]  # from x, and a scale for each row, to the scaled product of a matrix and x

_LOGITS_PER_RATE = 4.5  # the slope of the logit is 4 at a like rate of ½, and more on either side
_RATE_PSEUDO_COUNT = 5  # shrinks the like rate of a row with few ratings
# Rating an item at all counts this much, beside 1 for liking it. Choices follow tastes, and are far less noisy.
_PICK_WEIGHT = 0.1
_COUNT_OFFSET = 50  # rows are scaled by their count plus this, so that the busiest do not take over the SVD
_POWER_STEPS = 2
_BUSY_USERS_PER_COLUMN = 3

# The size of the first factors. In a larger table, more directions stand clear of the noise, and get more trust.
_SIZE_AT_100_000_RATINGS = 0.5
_SIZE_PER_DECADE = 0.15
_MAX_DECADES = 2.0
# In a very sparse table, a singular vector can lie on a few rows. Their huge factors would upset the precisions.
_LARGEST_FACTOR = 2.0


def spectral_start(users: Side, items: Side, problem: Problem, workers: Workers) -> None:
    """Set both sides' biases, and the items' factors."""
    by_user = problem.by_user
    liked = problem.liked
    overall_rate = np.float32(problem.level_counts[problem.first_like :].sum() / problem.level_counts.sum())
    item_rates = overall_rate + _excess_rates(problem.by_item, np.full(len(users), overall_rate), liked, workers)
    user_rates = _excess_rates(by_user, item_rates, liked, workers)
    users.means[:, BIAS_COLUMN["user"]] = _LOGITS_PER_RATE * user_rates
    items.means[:, BIAS_COLUMN["item"]] = _LOGITS_PER_RATE * (item_rates - 0.5)
    if not items.rank:
        return

    user_rates -= np.float32(_PICK_WEIGHT)
    decades = min(_MAX_DECADES, max(0.0, math.log10(by_user.n_cells / 100_000)))
    factors = leading_item_factors(
        to_users=partial(_centred_product, by_user, user_rates, item_rates, liked, workers),
        to_items=partial(_centred_product, problem.by_item, item_rates, user_rates, liked, workers),
        start=_start_from_busy_users(problem, user_rates, item_rates, items.width, workers),
        size=_SIZE_AT_100_000_RATINGS + _SIZE_PER_DECADE * decades,
        n_steps=_POWER_STEPS,
        problem=problem,
        workers=workers,
    )
    items.means[:, items.factor_columns] = factors[:, : items.rank]


def leading_item_factors(
    to_users: Product, to_items: Product, start: Array, size: float, n_steps: int, problem: Problem, workers: Workers
) -> Array:
    """Item factors along the leading singular vectors of a users-by-items matrix, by subspace iteration."""
    item_counts = problem.by_item.counts.astype(np.float32) + _COUNT_OFFSET
    item_scales = 1 / np.sqrt(item_counts)
    user_scales = 1 / (problem.by_user.counts.astype(np.float32) + _COUNT_OFFSET)

    def gram_product(x: Array) -> Array:
        return to_items(to_users(scaled(x, item_scales, workers), user_scales), item_scales)

    vectors, eigenvalues = leading_subspace(gram_product, start, n_steps, workers)
    lengths = np.sqrt(float(item_counts.sum()) * eigenvalues / max(eigenvalues[0], 1e-30))
    factors = scaled(times(vectors, np.diag(size * lengths), workers), item_scales, workers, out=vectors)
    return np.asarray(factors.clip(-_LARGEST_FACTOR, _LARGEST_FACTOR, out=factors))


def _excess_rates(rows: ReadableRows, partner_rates: Array, liked: Array, workers: Workers) -> Array:
    """Each row's like rate above those of its partners, shrunk towards 0."""
    sums = np.empty(rows.n_rows, np.float32)
    workers.over(rows, Pass(_centred_sums_of_block, filled=(sums,), shared=(liked, partner_rates), is_light=True))
    return sums / (rows.counts + _RATE_PSEUDO_COUNT).astype(np.float32)


def _centred_product(
    rows: ReadableRows, row_rates: Array, column_rates: Array, liked: Array, workers: Workers, x: Array, scales: Array
) -> Array:
    """The likes less both rates, times x. The kernel takes one block of columns at a time."""
    parts = []
    for x_part in np.hsplit(x, x.shape[1] // BLOCK_SIZE):
        out = aligned_empty(rows.n_rows, BLOCK_SIZE)
        shared = liked, column_rates, aligned_copy(x_part) if x.shape[1] > BLOCK_SIZE else x
        workers.over(rows, Pass(_centred_product_of_block, (row_rates, scales), (), (out,), shared, is_light=True))
        parts.append(out)
    return parts[0] if len(parts) == 1 else np.hstack(parts)


def _start_from_busy_users(
    problem: Problem, user_rates: Array, item_rates: Array, width: int, workers: Workers
) -> Array:
    """The busiest users' centred likes. They are one or two power steps better than a random start."""
    busy_users, busy = busiest_rows(problem.by_user, _BUSY_USERS_PER_COLUMN * width, workers)
    weights = np.sqrt(problem.by_item.counts.astype(np.float32))
    start = random_start(len(weights), width, problem.seed)  # so that no direction is missing
    sparse_products.add_centred_rows(
        busy.indptr, busy.columns, busy.codes, problem.liked, user_rates[busy_users], item_rates, weights, start
    )
    return start


def _centred_sums_of_block(rows: SparseRows, out: Array, liked: Array, rates: Array) -> None:
    sparse_products.centred_sums(rows.indptr, *rows.kernel_cells(), liked, rates, out)


def _centred_product_of_block(
    rows: SparseRows, row_rates: Array, scales: Array, out: Array, liked: Array, rates: Array, x: Array
) -> None:
    sparse_products.centred_product(rows.indptr, *rows.kernel_cells(), liked, row_rates, rates, x, scales, out)
