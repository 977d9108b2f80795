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


def residual_product(
    side: Side, other: Side, ratings: ReadableRows, liked: Array, x: Array, workers: Workers
) -> tuple[Array, float]:
    """(y − σ(a·b) on the rated cells) @ x, and the logistic loss."""
    out = aligned_zeros(len(side), x.shape[1])
    work = Pass(_residual_product, (side.factors,), filled=(out,), shared=(other.factors, liked, x))
    return out, sum(workers.over(ratings, work))


def projected_residuals(
    side: Side, other: Side, ratings: ReadableRows, liked: Array, bases: Mapping[Kind, Array], workers: Workers
) -> Array:
    """bases[side].T @ residuals @ bases[other], without an array as long as a side."""
    shared = other.factors, liked, bases[other.kind]
    return summed(workers.over(ratings, Pass(_projected_residuals, (side.factors, bases[side.kind]), shared=shared)))


def _projected_residuals(rows: SparseRows, own: Array, left: Array, other: Array, liked: Array, right: Array) -> Array:
    product = aligned_zeros(len(own), right.shape[1])
    _residual_product(rows, own, product, other, liked, right)
    out = aligned_zeros(left.shape[1], right.shape[1])
    add_inner(left, product, False, out)
    return out


def _residual_product(rows: SparseRows, own: Array, out: Array, other: Array, liked: Array, x: Array) -> float:
    return add_residual_product(rows.indptr, *rows.kernel_cells(), liked, own, other, x, out)
