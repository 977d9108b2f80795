"""Self-expression: each point as a sparse combination of the others, or of some anchors among them."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse

from fastmc._typing import Array
from fastmc.data.array_ops import offsets
from fastmc.kernels.arrays import aligned_copy, aligned_zeros, padded_width
from fastmc.kernels.clustering import lasso, screening
from fastmc.kernels.clustering.screening import Points
from fastmc.kernels.simd.tiles import HEIGHT
from fastmc.kernels.simd.vector import LANES
from fastmc.runtime.workers import Workers, spans

Matrix: TypeAlias = Any  # a row a point: an array, or a SciPy CSR array
Sparse: TypeAlias = Any  # a SciPy CSR array

MAX_ATOMS = 1 << 24  # the screen numbers them in float32
_BUCKETS = 128
_ENTRIES_A_BATCH = 1 << 27  # of the atoms, times the targets: a round stays far below a second
_MOST_TARGETS = 256


def unit_rows(points: Matrix) -> Matrix:
    """The points at unit length, in float32. Zero points stay zero."""
    if not isinstance(points, np.ndarray):
        return _unit_sparse_rows(points)
    out = np.empty(points.shape, np.float32)
    for at in spans(len(points), 1 + (1 << 16) // points.shape[1]):
        part = points[at] / np.maximum(np.abs(points[at]).max(axis=1, keepdims=True), np.float64(1e-300))
        out[at] = part / np.sqrt(np.maximum(np.einsum("ij,ij->i", part, part), 1))[:, None]
    return out


def _unit_sparse_rows(points: Sparse) -> Sparse:
    out = scipy.sparse.csr_array(points, dtype=np.float64, copy=True)
    out.sum_duplicates()
    out.eliminate_zeros()
    counts = np.diff(out.indptr)
    starts, counts = out.indptr[:-1][counts > 0], counts[counts > 0]
    out.data /= np.maximum.reduceat(np.abs(out.data), starts).repeat(counts)  # so that no square overflows
    out.data /= np.sqrt(np.add.reduceat(out.data**2, starts)).repeat(counts)
    return out.astype(np.float32)


def express(points: Matrix, anchors: Array, gamma: float, l1_ratio: float, workers: Workers) -> Sparse:
    """The n × n weights, a row a point, with which the `anchors` other than itself express each of the unit `points`.

    Row i minimises ½‖x_i − Σ c_j x_j‖² + λ‖c‖₁ + ½λ((1 − τ)/τ)‖c‖², where λ = max |x_j·x_i| / γ and τ is `l1_ratio`.
    """
    most = _MOST_TARGETS if l1_ratio == 1 else _MOST_TARGETS // 8  # the elastic net's supports can be large
    dictionary, n_points = _Dictionary(points, anchors, gamma, l1_ratio, workers), points.shape[0]
    sizes, columns, weights = dictionary.in_batches(dictionary.solve, most)
    indptr = offsets(sizes).astype(scipy.sparse.get_index_dtype(maxval=len(weights)))
    return scipy.sparse.csr_array((weights, columns, indptr), (n_points, n_points))


def nearest_anchors(points: Matrix, anchors: Array, workers: Workers) -> list[Array]:
    """For each of the unit `points`: the anchor other than itself with the largest |cosine|, and that, or 0."""
    dictionary = _Dictionary(points, anchors, 1, 1, workers)
    return dictionary.in_batches(dictionary.nearest, _MOST_TARGETS)


class _Dictionary:
    """The anchors as atoms, in the forms that the Lasso and the screen each read. The points are the targets."""

    def __init__(self, points: Matrix, anchors: Array, gamma: float, l1_ratio: float, workers: Workers) -> None:
        self._anchors = np.random.default_rng(0).permutation(anchors).astype(np.int32)  # spreads a cluster over buckets
        self._points = points if isinstance(points, np.ndarray) else _in_columns_of(anchors, points)
        self._penalties, self._workers = (gamma, l1_ratio), workers
        self._own_atoms = np.full(points.shape[0], -1, np.int32)
        self._own_atoms[self._anchors] = np.arange(len(anchors))
        atoms = self._points[self._anchors]
        self._atoms, self._n_padded = _for_kernels(atoms), padded_width(len(anchors))
        self._tiles: Array | None = None
        if isinstance(atoms, np.ndarray):
            padded = np.pad(atoms, ((0, self._n_padded - len(atoms)), (0, 0)))
            self._tiles = aligned_copy(padded.reshape(-1, HEIGHT, atoms.shape[1]).transpose(0, 2, 1))

    def in_batches(self, work: Callable[[slice], tuple[Array, ...]], most: int) -> list[Array]:
        """The arrays that `work` gives for batches of at most so many points, each joined."""
        size = padded_width(min(most, 1 + _ENTRIES_A_BATCH // (1 + len(self._atoms.values))))
        parts = self._workers.map(work, spans(self._points.shape[0], size))
        return [np.concatenate(column) for column in zip(*parts, strict=True)]

    def solve(self, at: slice) -> tuple[Array, Array, Array]:
        """The size of each point's support, then their anchors and their weights."""
        batch, residuals, closed = self._posed(at)
        scores, picks = aligned_zeros(2, len(residuals), min(_BUCKETS, self._n_padded // LANES), LANES)
        while batch.n_pending and not self._workers.is_cancelled:
            self._screen(residuals[: -(-batch.n_pending // LANES)], closed, scores, picks)
            batch.improve(scores, picks, residuals, closed)
        sizes, atoms, weights = batch.supports()
        return sizes, self._anchors[atoms], weights

    def nearest(self, at: slice) -> tuple[Array, Array]:
        """The first residuals are the points themselves, so one screen with one bucket finds these."""
        batch, residuals, closed = self._posed(at)
        scores, picks = aligned_zeros(2, len(residuals), 1, LANES)
        self._screen(residuals, closed, scores, picks)
        return self._anchors[picks.ravel()[: batch.n_pending].astype(np.intp)], scores.ravel()[: batch.n_pending]

    def _posed(self, at: slice) -> tuple[lasso.Batch, Array, Array]:
        """A batch of points, their residuals, and the atoms that are closed to them."""
        batch = lasso.Batch(self._atoms, _for_kernels(self._points[at]), self._own_atoms[at], *self._penalties)
        n_groups = -(-batch.n_pending // LANES)
        residuals = aligned_zeros(n_groups, self._points.shape[1], LANES)
        batch.pose(residuals, closed := np.zeros((n_groups, self._n_padded), np.uint16))
        return batch, residuals, closed

    def _screen(self, residuals: Array, closed: Array, scores: Array, picks: Array) -> None:
        if self._tiles is None:
            screening.screen_sparse(self._atoms, residuals, closed, scores, picks)
        else:
            screening.screen_dense(self._tiles, residuals, closed, scores, picks, aligned_zeros(HEIGHT, LANES))


def _in_columns_of(anchors: Array, points: Sparse) -> Sparse:
    """The points in only the columns that some anchor has. The others change no weight, and may be billions."""
    used = np.unique(np.append(points[anchors].indices, 0))
    places = used.searchsorted(points.indices).clip(max=len(used) - 1)
    values = points.data * (used[places] == points.indices)
    out = scipy.sparse.csr_array((values, places, points.indptr.copy()), (points.shape[0], len(used)))
    out.eliminate_zeros()
    return out


def _for_kernels(matrix: Matrix) -> Points:
    n_rows, depth = matrix.shape[0], padded_width(matrix.shape[1])
    if not isinstance(matrix, np.ndarray):
        return Points(matrix.data, matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), n_rows, depth)
    values = aligned_zeros(n_rows, depth)
    values[:, : matrix.shape[1]] = matrix
    return Points(values.reshape(-1), np.empty(0, np.int64), np.empty(0, np.int32), n_rows, depth)
