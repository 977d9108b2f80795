"""The residuals of the plain logistic model, which has no variances and no grades, times a dense matrix."""

import math

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.arrays import aligned_zeros
from fastmc.kernels.compiler import inlined, kernel
from fastmc.kernels.factors.likelihood_terms import sigmoid
from fastmc.kernels.factors.logits import means_offset
from fastmc.kernels.simd.elementwise import clamped_exp
from fastmc.kernels.simd.tiles import half_totals
from fastmc.kernels.simd.vector import LANES, Vector, first_lanes, larger, load, prefetch, product, splat, store, total

# The scratch has a row of terms for each of 16 ratings. This last row holds their labels, and then their residuals.
_LAST_ROW = LANES


def add_residual_product(
    indptr: Array, columns: Array, levels: Array, liked: Array, own: Array, other: Array, x: Array, out: Array
) -> float:
    """Add Σ (y − σ(a·b)) x[column] to each out[row], and return the logistic loss of all the ratings.

    The label y is liked[level]. Of the factors `own` and `other`, only the means count.
    """
    scratch = aligned_zeros(_LAST_ROW + 1, LANES)
    return _add_residual_product(indptr, columns, levels, liked, own, other, x, out, scratch)


@kernel
def _add_residual_product(
    indptr: Array,
    columns: Array,
    levels: Array,
    liked: Array,
    own: Array,
    other: Array,
    x: Array,
    out: Array,
    scratch: Array,
) -> float:
    width = x.shape[1]
    loss = 0.0
    for row in range(len(out)):
        for start in range(indptr[row], indptr[row + 1], LANES):
            count = min(LANES, indptr[row + 1] - start)
            for j in range(count):
                store(scratch, j * LANES, _mean_terms(own, row, other, columns[np.uintp(start + j)]))
                scratch[_LAST_ROW, np.uintp(j)] = liked[levels[np.uintp(start + j)]]
                upcoming = columns[np.uintp(min(start + j + LANES, len(columns) - 1))]
                prefetch(other, means_offset(other, upcoming))
                for column in range(0, width, LANES):
                    prefetch(x, np.intp(upcoming) * width + column)
            first_halves, second_halves = half_totals(scratch, 0)
            z = first_halves + second_halves
            y = load(scratch, _LAST_ROW * LANES)

            # The loss is log(1 + e^z) − yz. In this form it cannot overflow, and all lanes share one logarithm.
            loss += total(first_lanes(larger(z, 0) - y * z, count))
            loss += math.log(product(1 + first_lanes(clamped_exp(-abs(z)), count)))

            store(scratch, _LAST_ROW * LANES, y - sigmoid(z))
            for column in range(0, width, LANES):
                sums = load(out, row * width + column)
                for j in range(count):
                    partner = np.intp(columns[np.uintp(start + j)])
                    sums += scratch[_LAST_ROW, np.uintp(j)] * load(x, partner * width + column)
                store(out, row * width + column, sums)
    return loss


@inlined
def _mean_terms(own: Array, row: int, other: Array, partner: int) -> Vector:
    """16 terms that add up to a·b."""
    terms = splat(0)
    for column in range(0, own.shape[2], LANES):
        terms += load(own, means_offset(own, row) + column) * load(other, means_offset(other, partner) + column)
    return terms
