"""The logit of a cell: its mean z = a·b, and its variance s = (a² + v)·c + v·b².

A side's factors have the shape (rows, 2, width). A row has the means a and then the variances v, and its partner
has b and c. The width is a multiple of 16.
"""

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.compiler import inlined, kernel
from fastmc.kernels.simd.vector import LANES, Vector, add_to, load, prefetch, splat, total

_PAIRS_AHEAD = 8  # far enough for a prefetch to arrive in time


@inlined
def means_offset(factors: Array, row: int) -> int:
    """Where a row's means start. Its variances start one width later."""
    return int(2 * factors.shape[2] * np.intp(row))


@inlined
def load_factors(factors: Array, row: int, column: int) -> tuple[Vector, Vector]:
    """A row's 16 means from `column` on, and their variances."""
    offset = means_offset(factors, row) + column
    return load(factors, offset), load(factors, offset + factors.shape[2])


@inlined
def prefetch_factors(factors: Array, row: int, column: int) -> None:
    offset = means_offset(factors, row) + column
    prefetch(factors, offset)
    prefetch(factors, offset + factors.shape[2])


@inlined
def variance_terms(a: Vector, v: Vector, b: Vector, c: Vector) -> Vector:
    """What each of 16 columns adds to s."""
    return (a * a + v) * c + v * b * b


@inlined
def logit_of(users: Array, user: int, items: Array, item: int) -> tuple[float, float]:
    """z and s of one cell."""
    mean = variance = splat(0)
    for column in range(0, users.shape[2], LANES):
        a, v = load_factors(users, user, column)
        b, c = load_factors(items, item, column)
        mean += a * b
        variance += variance_terms(a, v, b, c)
    return total(mean), total(variance)


@kernel
def pair_logits(users: Array, items: Array, user_rows: Array, item_rows: Array, means: Array, variances: Array) -> None:
    """Fill `means` and `variances` with z and s of each pair of rows."""
    for pair in range(len(user_rows)):
        if pair + _PAIRS_AHEAD < len(user_rows):
            prefetch_factors(users, user_rows[np.uintp(pair + _PAIRS_AHEAD)], 0)
        means[pair], variances[pair] = logit_of(users, user_rows[pair], items, item_rows[pair])


@kernel
def add_squared_terms(users: Array, items: Array, user_rows: Array, item_rows: Array, sums: Array) -> None:
    """Add each column's Σ (ab)² over the pairs of rows to `sums`."""
    for pair in range(len(user_rows)):
        for column in range(0, users.shape[2], LANES):
            a = load(users, means_offset(users, user_rows[pair]) + column)
            b = load(items, means_offset(items, item_rows[pair]) + column)
            add_to(sums, column, a * b * a * b)
