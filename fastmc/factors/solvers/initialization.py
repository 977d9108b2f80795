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
from fastmc.kernels.arrays import BLOCK_SIZE
from fastmc.kernels.linalg import sparse_products
from fastmc.linalg import leading_subspace, random_start, scaled, times
from fastmc.runtime.workers import Pass, Workers, spans
from fastmc.sharding.placement import beside, copied_rows, empty_rows, fetched, fetched_rows, row_counts, zero_rows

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
    item_rates = overall_rate + _excess_rates(problem.by_item, zero_rows(by_user) + overall_rate, liked, workers)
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
    by_item = problem.by_item
    item_scales = 1 / np.sqrt(row_counts(by_item).astype(np.float32) + _COUNT_OFFSET)
    user_scales = 1 / (row_counts(problem.by_user).astype(np.float32) + _COUNT_OFFSET)

    def gram_product(x: Array) -> Array:
        return to_items(to_users(scaled(x, item_scales, workers), user_scales), item_scales)

    vectors, eigenvalues = leading_subspace(gram_product, beside(by_item, start), n_steps, workers)
    lengths = np.sqrt((by_item.n_cells + _COUNT_OFFSET * by_item.n_rows) * eigenvalues / max(eigenvalues[0], 1e-30))
    factors = scaled(times(vectors, np.diag(size * lengths), workers), item_scales, workers, out=vectors)
    np.minimum(factors, _LARGEST_FACTOR, out=factors)
    np.maximum(factors, -_LARGEST_FACTOR, out=factors)
    return factors


def _excess_rates(rows: ReadableRows, partner_rates: Array, liked: Array, workers: Workers) -> Array:
    """Each row's like rate above those of its partners, shrunk towards 0."""
    sums = empty_rows(rows)
    work = Pass(_centred_sums_of_block, filled=(sums,), partners=(partner_rates,), shared=(liked,), is_light=True)
    workers.apply(rows, work)
    return sums / (row_counts(rows) + _RATE_PSEUDO_COUNT).astype(np.float32)


def _centred_product(
    rows: ReadableRows, row_rates: Array, column_rates: Array, liked: Array, workers: Workers, x: Array, scales: Array
) -> Array:
    """The likes less both rates, times x. The kernel takes one block of columns at a time."""

    def of_block(columns: Array) -> Array:
        out = empty_rows(rows, BLOCK_SIZE)
        work = Pass(
            _centred_product_of_block,
            given=(row_rates, scales),
            filled=(out,),
            partners=(column_rates, columns),
            shared=(liked,),
            is_light=True,
        )
        workers.apply(rows, work)
        return out

    if x.shape[1] == BLOCK_SIZE:
        return of_block(x)
    product = empty_rows(rows, x.shape[1])
    for span in spans(x.shape[1], BLOCK_SIZE):
        product[:, span] = of_block(copied_rows(x[:, span]))
    return product


def _start_from_busy_users(
    problem: Problem, user_rates: Array, item_rates: Array, width: int, workers: Workers
) -> Array:
    """The busiest users' centred likes. They are one or two power steps better than a random start."""
    busy_users, busy = busiest_rows(problem.by_user, _BUSY_USERS_PER_COLUMN * width, workers)
    weights = np.sqrt(problem.by_item.counts.astype(np.float32))
    start = random_start(len(weights), width, problem.seed)  # so that no direction is missing
    (busy_rates,) = fetched_rows(busy_users, user_rates)
    sparse_products.add_centred_rows(
        busy.indptr, busy.columns, busy.codes, problem.liked, busy_rates, fetched(item_rates), weights, start
    )
    return start


def _centred_sums_of_block(rows: SparseRows, out: Array, rates: Array, liked: Array) -> None:
    sparse_products.centred_sums(rows.indptr, *rows.kernel_cells(), liked, rates, out)


def _centred_product_of_block(
    rows: SparseRows, row_rates: Array, scales: Array, out: Array, rates: Array, x: Array, liked: Array
) -> None:
    sparse_products.centred_product(rows.indptr, *rows.kernel_cells(), liked, row_rates, rates, x, scales, out)
