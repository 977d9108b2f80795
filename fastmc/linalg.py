"""Products of tall matrices, in blocks on threads. Partial sums are added in block order."""

from collections.abc import Callable

import numpy as np

from fastmc._typing import Array
from fastmc.data.rows import ReadableRows, SparseRows
from fastmc.kernels.arrays import aligned_copy, aligned_empty, aligned_zeros
from fastmc.kernels.linalg import dense_products, sparse_products
from fastmc.runtime.workers import Pass, Workers, spans

_ROWS_A_SPAN = 4096


def row_spans(n_rows: int) -> list[slice]:
    """Blocks for work that costs the same for every row."""
    return spans(n_rows, _ROWS_A_SPAN)


def sum_partners(
    rows: ReadableRows, x: Array, workers: Workers, scales: Array | None = None, out: Array | None = None
) -> Array:
    """The 0/1 pattern of `rows` times x, whose width is a multiple of 16; each row times its scale."""
    out = aligned_empty(rows.n_rows, x.shape[1]) if out is None else out
    task, given = (_sum_partners, ()) if scales is None else (_scaled_sum_partners, (scales,))
    workers.over(rows, Pass(task, given, filled=(out,), shared=(x,), is_light=True))
    return out


def _sum_partners(rows: SparseRows, out: Array, x: Array) -> None:
    sparse_products.sum_partners(rows.indptr, rows.columns, x, out)


def _scaled_sum_partners(rows: SparseRows, scales: Array, out: Array, x: Array) -> None:
    _sum_partners(rows, out, x)
    dense_products.scale_rows(out, scales.reshape(-1), out)


def scaled(tall: Array, scales: Array, workers: Workers) -> Array:
    """Each row of `tall` times its scale. Both are contiguous float32."""
    out, scales = aligned_empty(*tall.shape), scales.reshape(-1)
    workers.map(lambda span: dense_products.scale_rows(tall[span], scales[span], out[span]), row_spans(len(tall)))
    return out


def column_moments(tall: Array, workers: Workers) -> tuple[Array, Array]:
    """Each column's mean and variance."""

    def add_up(span: slice) -> Array:
        sums = aligned_zeros(2, tall.shape[1])
        dense_products.add_moments(tall[span], tall[0], sums)
        return sums

    shift, square = summed(workers.map(add_up, row_spans(len(tall)))) / len(tall)
    return tall[0] + shift, np.maximum(square - shift * shift, 0)


def summed(parts: list[Array]) -> Array:
    """The sum of the blocks' results, in float64."""
    return np.asarray(sum(parts[1:], parts[0].astype(np.float64)))


def times(tall: Array, small: Array, workers: Workers, out: Array | None = None) -> Array:
    """tall @ small, whose width is a multiple of 16. `tall` is contiguous float32, and may be `out`."""
    result, small = aligned_empty(len(tall), small.shape[1]) if out is None else out, aligned_copy(small)

    def multiply(span: slice) -> None:
        dense_products.tall_times_small(tall[span].copy() if out is tall else tall[span], small, result[span])

    workers.map(multiply, row_spans(len(tall)))
    return result


def inner(left: Array, right: Array, workers: Workers, width: int | None = None, weights: Array | None = None) -> Array:
    """left.T @ diag(weights) @ right[:, :width], in float64.

    All are contiguous float32, and the widths are multiples of 16.
    """

    def multiply(span: slice) -> Array:
        part, rows = aligned_zeros(left.shape[1], width or right.shape[1]), right[span]
        if weights is not None:
            dense_products.scale_rows(right[span], weights[span], rows := aligned_empty(*rows.shape))
        dense_products.add_inner(left[span], rows, part)
        return part

    return summed(workers.map(multiply, row_spans(len(left)) or [slice(0)]))


def principal_axes(gram: Array) -> tuple[Array, Array]:
    """The eigenvalues of a Gram matrix, descending, and its eigenvectors. Rounding noise becomes 0."""
    values, vectors = np.linalg.eigh(gram)
    values, vectors = values[::-1], vectors[:, ::-1]
    return np.where(values > 1e-6 * max(values[0], 1e-20), values, 0), vectors


def whitening(tall: Array, workers: Workers) -> tuple[Array, Array]:
    """The matrix that turns `tall` into its left singular vectors, and its squared singular values."""
    values, axes = principal_axes(inner(tall, tall, workers))
    return axes * inverse_root(values), values


def inverse_root(values: Array) -> Array:
    """1 / √values, and 0 for 0."""
    return np.asarray((values > 0) / np.sqrt(np.where(values > 0, values, 1)))


def leading_subspace(
    multiply: Callable[[Array], Array], basis: Array, steps: int, workers: Workers
) -> tuple[Array, Array]:
    """Estimates of the leading eigenvectors and eigenvalues of a positive semi-definite matrix, from a start.

    This is subspace iteration with Chebyshev momentum, which damps the spectrum below the weakest direction kept.
    """
    earlier, floor = None, 0.0
    for _ in range(steps):
        orthonormal = whitening(basis, workers)[0]
        basis = times(basis, orthonormal, workers)
        image = multiply(basis)
        floor = max(0.0, float(np.linalg.eigvalsh(inner(basis, image, workers))[0]))
        momentum = (basis, 0.0) if earlier is None else (times(earlier, orthonormal, workers), (floor / 4) ** 2)
        dense_products.subtract_multiples(image, basis, floor / 2, *momentum)
        basis, earlier = image, basis
    orthonormal, values = whitening(basis, workers)
    return times(basis, orthonormal, workers), np.sqrt(values) + floor / 2


def random_start(n_rows: int, width: int, seed: int) -> Array:
    """A start for `leading_subspace`."""
    draws = np.random.PCG64(seed).random_raw(n_rows * width // 8).view(np.int8)  # a byte each is enough
    return (draws * np.float32(1 / 256)).reshape(n_rows, width)
