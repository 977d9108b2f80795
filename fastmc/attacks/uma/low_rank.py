"""A matrix kept in factors, and the shrinkage of its singular values once a sparse matrix is added.

The rank runs into the hundreds, where BLAS beats the package's own tiles. It gets fixed blocks, on one thread each.
"""

import numpy as np
import scipy.linalg

from fastmc._typing import Array
from fastmc.data.rows import ReadableRows
from fastmc.kernels.arrays import aligned_zeros, padded_width
from fastmc.kernels.attacks import admm_passes
from fastmc.kernels.linalg import sparse_products
from fastmc.runtime.memory import check_memory
from fastmc.runtime.workers import Workers, spans

_START_WIDTH = 32
_SPARE = 8  # directions below the threshold, in which those above it are found
_DEPENDENT = 1e-3  # a column that keeps less of its squared length beside the others is dropped
_COPIES = 3  # of the factors, that a step adds at its peak


class LowRank:
    """X = left @ right.T. The columns of `right` are orthonormal as far as `rank`; from there `left` is 0."""

    def __init__(self, cells: ReadableRows, seed: int, workers: Workers) -> None:
        places = np.arange(cells.n_cells, dtype=np.min_scalar_type(max(cells.n_cells, 1 << 16)))
        self._by_user, self._by_item = cells, cells.with_codes(places).transposed(workers)
        self._random, self._workers = np.random.default_rng(seed), workers
        self._widest = padded_width(min(cells.n_rows, cells.n_columns))
        width = min(_START_WIDTH, self._widest)
        self.left, self.right = aligned_zeros(cells.n_rows, width), aligned_zeros(cells.n_columns, width)
        self.singular_values: Array = np.empty(0)
        self.has_room = False  # whether the last step saw the singular values fall below the threshold
        self._explore(0)

    @property
    def rank(self) -> int:
        return len(self.singular_values)

    def shrink(self, sparse: Array, threshold: float) -> None:
        """X ← D(X + S), by one step of subspace iteration from X's own vectors. `sparse` is S on the cells."""
        image = aligned_zeros(*self.left.shape)
        image[:] = self.left
        self._add_product(self._by_user, sparse, self.right, image)
        back = self._times(self.right[:, : self.rank], self._inner(self.left[:, : self.rank], image))
        self._add_product(self._by_item, sparse.take(self._by_item.codes), image, back)

        orthonormal = _orthonormaliser(self._inner(image, image))
        squares, axes = np.linalg.eigh(orthonormal.T @ self._inner(back, back) @ orthonormal)
        found = int((squares > 1e-10 * squares.max(initial=0)).sum())
        values, axes = np.sqrt(squares[::-1][:found]), orthonormal @ axes[:, ::-1][:, :found]
        self.singular_values = values[values > threshold].astype(np.float64) - threshold

        width = self._next_width(image.shape[1])
        self.has_room = self.rank < image.shape[1] or self.rank >= min(len(image), len(back))
        self.left = self._times(image, axes[:, : self.rank] * self.singular_values.astype(np.float32), width)
        self.right = self._times(back, axes[:, :width] / values[:width], width)
        self._explore(found)

    def sample(self, out: Array) -> None:
        """X on the cells."""
        rows = self._by_user

        def multiply(at: slice) -> None:
            admm_passes.sampled_product(rows.bounds(at), rows.columns, self.left[at], self.right, self.rank, out)

        self._workers.map(multiply, rows.blocks)

    def _next_width(self, width: int) -> int:
        wanted = max(self.rank + _SPARE, _START_WIDTH) if self.rank < width else width + max(_START_WIDTH, width // 2)
        wanted, n_rows = min(padded_width(wanted), self._widest), len(self.left) + len(self.right)
        if wanted > width:
            job = f"UMA at rank {wanted:,}, for {n_rows:,} users and items,"
            check_memory(4 * _COPIES * wanted * (n_rows + 4 * wanted), job, "Raise delta, or use AttackDetector.")
        return wanted

    def _explore(self, first: int) -> None:
        """Give the columns from `first` on random directions."""
        fresh = self.right[:, first:]
        fresh[:] = self._random.standard_normal(fresh.shape, np.float32) / np.sqrt(len(fresh))

    def _add_product(self, rows: ReadableRows, values: Array, x: Array, out: Array) -> None:
        def multiply(at: slice) -> None:
            sparse_products.add_sparse_product(rows.bounds(at), rows.columns, values, x, out[at])

        self._workers.map(multiply, rows.blocks)

    def _times(self, tall: Array, small: Array, width: int | None = None) -> Array:
        """tall @ small, and columns of zeros up to `width`."""
        out, small = aligned_zeros(len(tall), width or small.shape[1]), np.ascontiguousarray(small)
        self._workers.map(lambda at: np.matmul(tall[at], small, out=out[at, : small.shape[1]]), _blocks(tall))
        return out

    def _inner(self, left: Array, right: Array) -> Array:
        """left.T @ right."""
        return np.asarray(sum(self._workers.map(lambda at: left[at].T @ right[at], _blocks(right))))


def _blocks(tall: Array) -> list[slice]:
    """Long enough that the blocks' square products take less room than the matrix."""
    return spans(len(tall), max(512, 2 * tall.shape[1]))


def _orthonormaliser(gram: Array) -> Array:
    """The matrix that turns the columns with this Gram matrix into an orthonormal basis, by pivoted Cholesky."""
    scales = 1 / np.sqrt(np.maximum(np.diag(gram), 1e-20))
    factor, order, rank, _ = scipy.linalg.lapack.spstrf(gram * scales * scales[:, None], _DEPENDENT)
    out = np.zeros((len(gram), rank), np.float32)
    if rank:
        out[order[:rank] - 1] = np.triu(scipy.linalg.lapack.strtri(factor[:rank, :rank])[0])
    return np.asarray(out * scales[:, None])
