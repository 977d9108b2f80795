"""The residuals of the plain logistic model, which has no variances and no grades."""

from collections.abc import Mapping

from fastmc._typing import Array, Kind
from fastmc.data.rows import ReadableRows, SparseRows
from fastmc.factors.side import Side
from fastmc.kernels.arrays import aligned_zeros
from fastmc.kernels.factors.residual_product import add_residual_product
from fastmc.kernels.linalg.dense_products import add_inner
from fastmc.linalg import summed
from fastmc.runtime.workers import Pass, Workers
from fastmc.sharding.placement import zero_rows


def residuals_times(side: Side, other: Side, ratings: ReadableRows, liked: Array, x: Array, workers: Workers) -> Array:
    """(y − σ(a·b) on the rated cells) @ x."""
    work = _residual_pass(side, other, liked, x)
    workers.apply(ratings, work)
    return work.filled[0]


def residual_product(
    side: Side, other: Side, ratings: ReadableRows, liked: Array, x: Array, workers: Workers
) -> tuple[Array, float]:
    """That product, and the logistic loss."""
    work = _residual_pass(side, other, liked, x)
    return work.filled[0], sum(workers.over(ratings, work))


def projected_residuals(
    side: Side, other: Side, ratings: ReadableRows, liked: Array, bases: Mapping[Kind, Array], workers: Workers
) -> Array:
    """bases[side].T @ residuals @ bases[other], without an array as long as a side."""
    given = side.factors, bases[side.kind]
    work = Pass(_projected_residuals, given, partners=(other.factors, bases[other.kind]), shared=(liked,))
    return summed(workers.over(ratings, work))


def _residual_pass(side: Side, other: Side, liked: Array, x: Array) -> Pass:
    out = zero_rows(side.factors, x.shape[1])
    return Pass(_residual_product, (side.factors,), filled=(out,), partners=(other.factors, x), shared=(liked,))


def _projected_residuals(rows: SparseRows, own: Array, left: Array, other: Array, right: Array, liked: Array) -> Array:
    product = aligned_zeros(len(own), right.shape[1])
    _residual_product(rows, own, product, other, right, liked)
    out = aligned_zeros(left.shape[1], right.shape[1])
    add_inner(left, product, False, out)
    return out


def _residual_product(rows: SparseRows, own: Array, out: Array, other: Array, x: Array, liked: Array) -> float:
    return add_residual_product(rows.indptr, *rows.kernel_cells(), liked, own, other, x, out)
