"""A low-rank matrix that is kept as two factors, with singular value thresholding.

The rank reaches the hundreds, where BLAS is faster than the package's own kernels. BLAS gets fixed blocks of rows, on
one thread each, so the result does not depend on the number of threads.
"""

import numpy as np
import scipy.linalg

from fastmc._typing import Array
from fastmc.data.rows import ReadableRows
from fastmc.kernels.arrays import aligned_zeros, padded_width
from fastmc.kernels.attacks.admm_passes import sampled_product
from fastmc.kernels.linalg import sparse_products
from fastmc.runtime.memory import check_memory
from fastmc.runtime.workers import Workers, spans

_MIN_WIDTH = 32  # of the factors, and of each step by which they grow
_OVERSAMPLING = 8  # columns beyond the rank; more find a new direction sooner, and slow down each iteration
_DEPENDENCE_TOLERANCE = 1e-3  # a column is dropped if less of its squared length is independent of the others
_ZERO_EIGENVALUE = 1e-10  # as a share of the largest
_PEAK_COPIES = 3  # of the factors, that an iteration holds at once
_MIN_BLOCK_ROWS = 512  # shorter blocks would not pay for a call of BLAS


class LowRankMatrix:
    """X = left @ right.T. The first `rank` columns of `right` are orthonormal. The other columns of `left` are 0."""

    def __init__(self, by_user: ReadableRows, seed: int, workers: Workers) -> None:
        self._by_user = by_user
        # By item, the code of a cell is its position by user. The codes have at least 32 bits.
        positions = np.arange(by_user.n_cells, dtype=np.min_scalar_type(max(by_user.n_cells, 1 << 16)))
        self._by_item = by_user.with_codes(positions).transposed(workers)
        self._random = np.random.default_rng(seed)
        self._workers = workers
        self._max_rank = min(by_user.n_rows, by_user.n_columns)

        width = min(_MIN_WIDTH, padded_width(self._max_rank))
        self.left = aligned_zeros(by_user.n_rows, width)
        self.right = aligned_zeros(by_user.n_columns, width)
        self.singular_values: Array = np.empty(0)
        self.is_wide_enough = False  # whether the last step found all the singular values above the threshold
        self._randomise_columns(first=0)

    @property
    def rank(self) -> int:
        return len(self.singular_values)

    def add_and_shrink(self, sparse: Array, threshold: float) -> None:
        """Add the sparse matrix S, and subtract `threshold` from the singular values. `sparse` is S on the cells.

        In place of an SVD, this takes one step of subspace iteration from X's own singular vectors.
        """
        image, transposed_image = self._subspace_step(sparse)
        singular_values, rotation = self._rayleigh_ritz(image, transposed_image)
        self.singular_values = singular_values[singular_values > threshold].astype(np.float64) - threshold

        old_width = image.shape[1]
        width = self._next_width(old_width)
        self.is_wide_enough = self.rank < old_width or self.rank >= self._max_rank
        self.left = self._matmul(image, rotation[:, : self.rank] * self.singular_values.astype(np.float32), width)
        self.right = self._matmul(transposed_image, rotation[:, :width] / singular_values[:width], width)
        self._randomise_columns(first=len(singular_values))

    def sample(self, out: Array) -> None:
        """Write X on the cells to `out`."""
        rows = self._by_user

        def multiply(block: slice) -> None:
            sampled_product(rows.bounds(block), rows.columns, self.left[block], self.right, self.rank, out)

        self._workers.map(multiply, rows.blocks)

    def _subspace_step(self, sparse: Array) -> tuple[Array, Array]:
        """With A = X + S: the image A @ right, and A.T @ image."""
        image = aligned_zeros(*self.left.shape)
        image[:] = self.left
        self._add_sparse_product(self._by_user, sparse, self.right, image)
        transposed_image = self._matmul(self.right[:, : self.rank], self._inner(self.left[:, : self.rank], image))
        self._add_sparse_product(self._by_item, sparse.take(self._by_item.codes), image, transposed_image)
        return image, transposed_image

    def _rayleigh_ritz(self, image: Array, transposed_image: Array) -> tuple[Array, Array]:
        """A's singular values within the image, descending, and the matrix that maps the image to their vectors."""
        to_basis = _orthonormalising_matrix(self._inner(image, image))
        gram = to_basis.T @ self._inner(transposed_image, transposed_image) @ to_basis
        eigenvalues, eigenvectors = np.linalg.eigh(gram)
        n_positive = int((eigenvalues > _ZERO_EIGENVALUE * eigenvalues.max(initial=0)).sum())
        return np.sqrt(eigenvalues[::-1][:n_positive]), to_basis @ eigenvectors[:, ::-1][:, :n_positive]

    def _next_width(self, width: int) -> int:
        if self.rank < width:
            new_width = max(self.rank + _OVERSAMPLING, _MIN_WIDTH)
        else:
            new_width = width + max(_MIN_WIDTH, width // 2)
        new_width = padded_width(min(new_width, self._max_rank))
        if new_width > width:
            n_ids = len(self.left) + len(self.right)
            n_floats = _PEAK_COPIES * new_width * (n_ids + 4 * new_width)  # the factors, and some square matrices
            job = f"UMA at rank {new_width:,}, for {n_ids:,} users and items,"
            check_memory(4 * n_floats, job, "Raise delta, or use AttackDetector.")
        return new_width

    def _randomise_columns(self, first: int) -> None:
        """Fill the columns of `right` from `first` on with random directions."""
        columns = self.right[:, first:]
        columns[:] = self._random.standard_normal(columns.shape, np.float32) / np.sqrt(len(columns))

    def _add_sparse_product(self, rows: ReadableRows, values: Array, dense: Array, out: Array) -> None:
        def multiply(block: slice) -> None:
            sparse_products.add_sparse_product(rows.bounds(block), rows.columns, values, dense, out[block])

        self._workers.map(multiply, rows.blocks)

    def _matmul(self, tall: Array, small: Array, width: int | None = None) -> Array:
        """tall @ small, padded with columns of zeros up to `width`."""
        small = np.ascontiguousarray(small)
        out = aligned_zeros(len(tall), width or small.shape[1])

        def multiply(block: slice) -> None:
            np.matmul(tall[block], small, out=out[block, : small.shape[1]])

        self._workers.map(multiply, _row_blocks(tall))
        return out

    def _inner(self, left: Array, right: Array) -> Array:
        """left.T @ right."""
        products = self._workers.map(lambda block: left[block].T @ right[block], _row_blocks(right))
        return np.asarray(sum(products))


def _row_blocks(tall: Array) -> list[slice]:
    """The blocks are long enough that their square products take less memory than the matrix."""
    return spans(len(tall), max(_MIN_BLOCK_ROWS, 2 * tall.shape[1]))


def _orthonormalising_matrix(gram: Array) -> Array:
    """The matrix that turns the columns with this Gram matrix into an orthonormal basis, by pivoted Cholesky."""
    scales = 1 / np.sqrt(np.maximum(np.diag(gram), 1e-20))
    factor, pivots, rank, _ = scipy.linalg.lapack.spstrf(gram * scales * scales[:, None], _DEPENDENCE_TOLERANCE)
    result = np.zeros((len(gram), rank), np.float32)
    if rank:
        inverse, _ = scipy.linalg.lapack.strtri(factor[:rank, :rank])
        result[pivots[:rank] - 1] = np.triu(inverse)  # LAPACK counts from 1
    return np.asarray(result * scales[:, None])
