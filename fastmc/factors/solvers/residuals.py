"""The residuals of the plain logistic model, which has no variances and no grades."""

from fastmc._typing import Array
from fastmc.data.rows import ReadableRows, SparseRows
from fastmc.factors.side import Side
from fastmc.kernels.arrays import aligned_zeros
from fastmc.kernels.factors.residual_product import add_residual_product
from fastmc.runtime.workers import Pass, Workers


def residual_product(
    side: Side, other: Side, ratings: ReadableRows, liked: Array, x: Array, workers: Workers
) -> tuple[Array, float]:
    """(y − σ(a·b) on the rated cells) @ x, and the logistic loss."""
    out = aligned_zeros(len(side), x.shape[1])
    work = Pass(_residual_product, (side.factors,), filled=(out,), shared=(other.factors, liked, x))
    return out, sum(workers.over(ratings, work))


def _residual_product(rows: SparseRows, own: Array, out: Array, other: Array, liked: Array, x: Array) -> float:
    return add_residual_product(rows.indptr, rows.columns, rows.codes, liked, own, other, x, out)
