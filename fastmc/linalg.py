"""Products of tall matrices, in blocks on threads. Partial sums are added in block order.

A tall matrix may be sharded. A result with the same rows then is too.
"""

import contextlib
from collections.abc import Callable

import numpy as np

from fastmc._typing import Array
from fastmc.data.rows import ReadableRows, SparseRows
from fastmc.kernels.arrays import aligned_copy, aligned_empty, aligned_zeros
from fastmc.kernels.linalg import dense_products, sparse_products
from fastmc.runtime.workers import Pass, Workers, spans
from fastmc.sharding.placement import beside, copied_rows, empty_rows, on_shards, summed_over_shards

# A matrix times x. The second argument is memory for the result, since fresh memory costs more than a product.
Multiply = Callable[[Array, Array], Array]

_ROWS_PER_SPAN = 4096  # enough work to hand to a thread, and few enough rows to sum in float32
_FLOATS_IN_CACHE = 1 << 15
_NOISE_SHARE = 1e-6  # an eigenvalue below this share of the largest is the rounding noise of float32
_CLEAR_SHARE = 10 * _NOISE_SHARE
_TINY = 1e-20


def row_spans(n_rows: int) -> list[slice]:
    """Blocks for work that costs the same for every row."""
    return spans(n_rows, _ROWS_PER_SPAN)


def sum_partners(
    rows: ReadableRows, x: Array, workers: Workers, scales: Array | None = None, out: Array | None = None
) -> Array:
    """For each row, the sum of x[column] over its cells, times its scale. The width of x is a multiple of 16."""
    if out is None:
        out = empty_rows(rows, x.shape[1])
    if scales is None:
        workers.apply(rows, Pass(_sum_partners, filled=(out,), partners=(x,), is_light=True))
    else:
        workers.apply(rows, Pass(_scaled_sum_partners, given=(scales,), filled=(out,), partners=(x,), is_light=True))
    return out


def _sum_partners(rows: SparseRows, out: Array, x: Array) -> None:
    sparse_products.sum_partners(rows.indptr, rows.columns, x, out)


def _scaled_sum_partners(rows: SparseRows, scales: Array, out: Array, x: Array) -> None:
    _sum_partners(rows, out, x)
    dense_products.scale_rows(out, scales.reshape(-1), out)


def scaled(tall: Array, scales: Array, workers: Workers, out: Array | None = None) -> Array:
    """Each row of `tall` times its scale. Both are contiguous float32."""
    result = empty_rows(tall, tall.shape[1]) if out is None else out
    _scale(tall, beside(tall, scales), result, workers)
    return result


@on_shards
def _scale(tall: Array, scales: Array, out: Array, workers: Workers) -> None:
    scales = scales.reshape(-1)
    workers.map(lambda span: dense_products.scale_rows(tall[span], scales[span], out[span]), row_spans(len(tall)))


def column_moments(tall: Array, workers: Workers) -> tuple[Array, Array]:
    """Each column's mean and variance."""
    centre = tall[0]  # deviations from any row lose fewer digits than the values themselves

    def add_up(span: slice) -> Array:
        sums = aligned_zeros(2, tall.shape[1])
        dense_products.add_moments(tall[span], centre, sums)
        return sums

    mean_deviation, mean_square = summed(workers.map(add_up, row_spans(len(tall)))) / len(tall)
    return centre + mean_deviation, np.maximum(mean_square - mean_deviation * mean_deviation, 0)


def summed(parts: list[Array]) -> Array:
    """The sum of the blocks' results, in float64."""
    return np.asarray(sum(parts[1:], parts[0].astype(np.float64)))


def summed_over_spans(function: Callable[[slice], Array], n_rows: int, workers: Workers) -> Array:
    """The sum of a function's results for blocks of rows. Without rows, one empty block gives the zeros."""
    return summed(workers.map(function, row_spans(n_rows) or [slice(0, 0)]))


def times(tall: Array, small: Array, workers: Workers, out: Array | None = None) -> Array:
    """tall @ small, whose width is a multiple of 16. `tall` is contiguous float32, and may be `out`."""
    result = empty_rows(tall, small.shape[1]) if out is None else out
    _multiply(tall, aligned_copy(small), result, workers)
    return result


@on_shards
def _multiply(tall: Array, small: Array, out: Array, workers: Workers) -> None:
    def multiply(span: slice) -> None:
        if out is not tall:
            dense_products.tall_times_small(tall[span], small, out[span])
            return
        for piece in spans(span.stop - span.start, _FLOATS_IN_CACHE // tall.shape[1]):
            dense_products.tall_times_small(tall[span][piece].copy(), small, out[span][piece])

    workers.map(multiply, row_spans(len(tall)))


def inner(left: Array, right: Array, workers: Workers, width: int | None = None, weights: Array | None = None) -> Array:
    """left.T @ diag(weights) @ right[:, :width], in float64.

    All are contiguous float32, and the widths are multiples of 16.
    """
    if left is right and width is None:
        return _symmetric_inner(left, right, workers, weights)
    return _inner(left, right, workers, width, weights, is_symmetric=False)


def _symmetric_inner(left: Array, right: Array, workers: Workers, weights: Array | None = None) -> Array:
    upper = _inner(left, right, workers, None, weights, is_symmetric=True)
    return np.where(np.tri(len(upper), dtype=bool), upper.T, upper)


@summed_over_shards
def _inner(
    left: Array, right: Array, workers: Workers, width: int | None, weights: Array | None, is_symmetric: bool
) -> Array:
    def multiply(span: slice) -> Array:
        rows = right[span]
        if weights is not None:
            rows = aligned_empty(*rows.shape)
            dense_products.scale_rows(right[span], weights[span], rows)
        part = aligned_zeros(left.shape[1], width or right.shape[1])
        dense_products.add_inner(left[span], rows, is_symmetric, part)
        return part

    return summed_over_spans(multiply, len(left), workers)


def principal_axes(gram: Array) -> tuple[Array, Array]:
    """The eigenvalues of a Gram matrix, descending, and its eigenvectors. Rounding noise becomes 0."""
    values, vectors = np.linalg.eigh(gram)
    noise = _NOISE_SHARE * max(values[-1], _TINY)
    values = np.where(values > noise, values, 0)
    return values[::-1].copy(), vectors[:, ::-1]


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
    """Estimates of the leading eigenvectors and eigenvalues of a positive semi-definite matrix, starting from `basis`.

    `multiply(x)` is the matrix times x.
    """
    basis, shift = _iterate(lambda x, _: multiply(x), copied_rows(basis), steps, workers)
    whitener, squares = whitening(basis, workers)
    return times(basis, whitener, workers, out=basis), np.sqrt(squares) + shift


def iterated_subspace(multiply: Multiply, basis: Array, steps: int, workers: Workers) -> Array:
    """An orthonormal basis of the space that `leading_subspace` finds. It costs less than the eigenvectors do.

    It overwrites `basis`.
    """
    basis, _ = _iterate(multiply, basis, steps, workers)
    return times(basis, _orthonormalizer(basis, workers), workers, out=basis)


def _iterate(multiply: Multiply, basis: Array, steps: int, workers: Workers) -> tuple[Array, float]:
    """Subspace iteration with Chebyshev momentum, which damps the eigenvalues below the smallest one in the subspace.

    Returns the last image, and the shift that was taken from the eigenvalues in it.
    """
    previous_basis = empty_rows(basis, basis.shape[1])
    spare = empty_rows(basis, basis.shape[1])
    smallest = 0.0
    for step in range(steps):
        to_orthonormal = _orthonormalizer(basis, workers)
        times(basis, to_orthonormal, workers, out=basis)
        image = multiply(basis, spare)
        smallest = max(0.0, float(np.linalg.eigvalsh(_symmetric_inner(basis, image, workers))[0]))
        if step == 0:
            _subtract_multiples(image, basis, smallest / 2, basis, 0.0, workers)
        else:
            times(previous_basis, to_orthonormal, workers, out=previous_basis)
            _subtract_multiples(image, basis, smallest / 2, previous_basis, (smallest / 4) ** 2, workers)
        spare, previous_basis, basis = previous_basis, basis, image
    return basis, smallest / 2


@on_shards
def _subtract_multiples(
    out: Array, first: Array, first_scale: float, second: Array, second_scale: float, workers: Workers
) -> None:
    def subtract(span: slice) -> None:
        dense_products.subtract_multiples(out[span], first[span], first_scale, second[span], second_scale)

    workers.map(subtract, row_spans(len(out)))


def _orthonormalizer(tall: Array, workers: Workers) -> Array:
    """A matrix that makes the columns of `tall` orthonormal. Columns that depend on the others become 0."""
    gram = inner(tall, tall, workers)
    # Cholesky's method is several times faster than eigenvectors, but needs columns that are clearly independent.
    with contextlib.suppress(np.linalg.LinAlgError):
        lower = np.linalg.cholesky(gram)
        if lower.diagonal().min() ** 2 > _CLEAR_SHARE * gram.trace():
            return np.asarray(np.linalg.inv(lower).T)
    values, axes = principal_axes(gram)
    return np.asarray(axes * inverse_root(values))


def random_start(n_rows: int, width: int, seed: int) -> Array:
    """A start for `leading_subspace`."""
    # One random byte is enough for each entry, and each draw gives eight.
    draws = np.random.PCG64(seed).random_raw(n_rows * width // 8).view(np.int8).reshape(n_rows, width)
    return np.asarray(np.multiply(draws, np.float32(1 / 256), out=aligned_empty(n_rows, width)))
