"""Self-expression: writes each point as a sparse combination of other points, the anchors.

In the Lasso's terms, the anchors are the atoms of a dictionary, and the points are the targets.
"""

from typing import Any, TypeAlias

import numpy as np
import scipy.sparse

from fastmc._typing import Array
from fastmc.data.array_ops import offsets
from fastmc.kernels.arrays import padded_width
from fastmc.kernels.clustering.atom_search import AtomSearch, SearchArrays, pack_points
from fastmc.kernels.clustering.lasso import LassoBatch
from fastmc.runtime.workers import Workers, spans

Matrix: TypeAlias = Any  # a NumPy array or a SciPy CSR array, with a row for each point
CsrArray: TypeAlias = Any  # SciPy has no type annotations

# A round offers each target one atom from each bucket. More buckets mean fewer rounds, but more work in each.
_MAX_BUCKETS = 128

# A larger batch reads the atoms less often, but holds more memory and reacts later to Ctrl-C.
_MAX_LASSO_TARGETS = 256
_MAX_ELASTIC_NET_TARGETS = 32  # their solutions can have many more atoms
_MAX_PRODUCTS_PER_ROUND = 1 << 27

_ENTRIES_PER_SPAN = 1 << 16  # the float64 copy of so many entries stays in the cache


def unit_rows(points: Matrix) -> Matrix:
    """The points at unit length, in float32. A zero point stays zero.

    Each point is first divided by its largest entry, so that no square overflows.
    """
    return _unit_dense_rows(points) if isinstance(points, np.ndarray) else _unit_sparse_rows(points)


def _unit_dense_rows(points: Array) -> Array:
    out = np.empty(points.shape, np.float32)
    for rows in spans(len(points), 1 + _ENTRIES_PER_SPAN // points.shape[1]):
        largest = np.abs(points[rows]).max(axis=1, keepdims=True)
        scaled = points[rows] / np.maximum(largest, np.float64(1e-300))
        squared_lengths = np.einsum("ij,ij->i", scaled, scaled)  # 0, or at least 1
        out[rows] = scaled / np.sqrt(np.maximum(squared_lengths, 1))[:, None]
    return out


def _unit_sparse_rows(points: CsrArray) -> CsrArray:
    out = scipy.sparse.csr_array(points, dtype=np.float64, copy=True)
    out.sum_duplicates()
    out.eliminate_zeros()
    all_counts = np.diff(out.indptr)
    starts = out.indptr[:-1][all_counts > 0]
    counts = all_counts[all_counts > 0]
    out.data /= np.maximum.reduceat(np.abs(out.data), starts).repeat(counts)
    out.data /= np.sqrt(np.add.reduceat(out.data**2, starts)).repeat(counts)
    return out.astype(np.float32)


def express(points: Matrix, anchors: Array, gamma: float, l1_ratio: float, workers: Workers) -> CsrArray:
    """The n × n weights with which the anchors express each of the unit `points`. No point expresses itself.

    Row i minimises ½‖x_i − Σ c_j x_j‖² + λ‖c‖₁ + ½λ((1 − τ)/τ)‖c‖², where λ = max |x_j·x_i| / γ and τ is `l1_ratio`.
    """
    dictionary = _AnchorDictionary(points, anchors)
    batches = dictionary.batches(_MAX_LASSO_TARGETS if l1_ratio == 1 else _MAX_ELASTIC_NET_TARGETS)
    results = workers.map(lambda rows: dictionary.solve(rows, gamma, l1_ratio, workers), batches)
    sizes, columns, weights = map(np.concatenate, zip(*results, strict=True))
    indptr = offsets(sizes).astype(scipy.sparse.get_index_dtype(maxval=len(weights)))
    n_points = points.shape[0]
    return scipy.sparse.csr_array((weights, columns, indptr), (n_points, n_points))


def nearest_anchors(points: Matrix, anchors: Array, workers: Workers) -> tuple[Array, Array]:
    """For each of the unit `points`: the anchor, other than itself, with the largest |cosine|; and that |cosine|."""
    dictionary = _AnchorDictionary(points, anchors)
    results = workers.map(dictionary.nearest, dictionary.batches(_MAX_LASSO_TARGETS))
    nearest, cosines = map(np.concatenate, zip(*results, strict=True))
    return nearest, cosines


class _AnchorDictionary:
    """The anchors as the Lasso's atoms. Several threads may solve batches of points at once."""

    def __init__(self, points: Matrix, anchors: Array) -> None:
        # Points often come sorted by cluster. Shuffling spreads each cluster over all the buckets.
        self._anchors = np.random.default_rng(0).permutation(anchors).astype(np.int32)
        self._points = points if isinstance(points, np.ndarray) else _drop_unused_columns(points, anchors)
        self._atom_of_point = np.full(points.shape[0], -1, np.int32)
        self._atom_of_point[self._anchors] = np.arange(len(anchors))
        self._search = AtomSearch(self._points[self._anchors])

    def batches(self, max_targets: int) -> list[slice]:
        affordable = 1 + _MAX_PRODUCTS_PER_ROUND // (1 + len(self._search.atoms.values))
        return spans(self._points.shape[0], padded_width(min(max_targets, affordable)))

    def solve(self, rows: slice, gamma: float, l1_ratio: float, workers: Workers) -> tuple[Array, Array, Array]:
        """The number of anchors that each of these points uses; then those anchors, and their weights."""
        batch, arrays = self._start_batch(rows, _MAX_BUCKETS, gamma, l1_ratio)
        while batch.n_pending and not workers.is_cancelled:
            self._search.run(arrays, batch.n_pending)
            batch.improve()
        sizes, atoms, weights = batch.supports()
        return sizes, self._anchors[atoms], weights

    def nearest(self, rows: slice) -> tuple[Array, Array]:
        """The first residuals are the points themselves, so one search with one bucket finds their nearest anchors."""
        batch, arrays = self._start_batch(rows, max_buckets=1, gamma=1, l1_ratio=1)
        self._search.run(arrays, batch.n_pending)
        atoms = arrays.best_atoms.ravel()[: batch.n_pending].astype(np.intp)
        return self._anchors[atoms], arrays.correlations.ravel()[: batch.n_pending]

    def _start_batch(
        self, rows: slice, max_buckets: int, gamma: float, l1_ratio: float
    ) -> tuple[LassoBatch, SearchArrays]:
        targets = pack_points(self._points[rows])
        arrays = self._search.allocate(targets.n_rows, max_buckets)
        return LassoBatch(self._search.atoms, targets, self._atom_of_point[rows], gamma, l1_ratio, arrays), arrays


def _drop_unused_columns(points: CsrArray, anchors: Array) -> CsrArray:
    """Keep only the columns in which some anchor has a value. The others change no weight, and may be billions."""
    used = np.unique(np.append(points[anchors].indices, 0))  # with column 0, there is at least one
    new_columns = used.searchsorted(points.indices).clip(max=len(used) - 1)
    values = points.data * (used[new_columns] == points.indices)
    out = scipy.sparse.csr_array((values, new_columns, points.indptr.copy()), (points.shape[0], len(used)))
    out.eliminate_zeros()
    return out
