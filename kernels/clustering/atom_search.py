"""The Lasso's search for new atoms: those with the largest correlation |atom·residual|.

The atoms are split into buckets, and the search finds the best atom of each bucket for each target. It keeps only that
best one, so the full matrix of correlations is never written to memory. Targets go in groups of 16, one in each lane.
"""

from typing import Any, NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.arrays import aligned_copy, aligned_zeros, padded_width
from fastmc.kernels.compiler import inlined, kernel
from fastmc.kernels.linalg.sparse_products import weighted_sum
from fastmc.kernels.simd.tiles import HEIGHT, add_outer, store_tile, zero_tile
from fastmc.kernels.simd.vector import LANES, Vector, larger, load, magnitude, splat, store, where_above, without_lanes

MAX_ATOMS = 1 << 24  # the search holds an atom's number in a float32


class PackedPoints(NamedTuple):
    """Points as the kernels read them. They are in CSR form, or dense with `indptr` and `columns` empty."""

    values: Array  # float32, flat
    indptr: Array  # int64
    columns: Array  # int32
    n_rows: int
    width: int  # the number of columns, padded to whole vectors


def pack_points(points: Any) -> PackedPoints:
    """Pack a NumPy array or a SciPy CSR array of float32."""
    n_rows, n_columns = points.shape
    width = padded_width(n_columns)
    if not isinstance(points, np.ndarray):
        return PackedPoints(points.data, points.indptr.astype(np.int64), points.indices.astype(np.int32), n_rows, width)
    values = aligned_zeros(n_rows, width)
    values[:, :n_columns] = points
    return PackedPoints(values.reshape(-1), np.empty(0, np.int64), np.empty(0, np.int32), n_rows, width)


class SearchArrays(NamedTuple):
    """What the search shares with a `LassoBatch`. The batch writes the first two, and the search the last two."""

    residuals: Array  # (groups, columns, 16)
    excluded: Array  # (groups, atoms): a bit is set for each target of the group that must skip the atom
    correlations: Array  # (groups, buckets, 16): the largest in each bucket
    best_atoms: Array  # (groups, buckets, 16): the atoms that have them


class AtomSearch:
    """The search in one dictionary of atoms, which is a NumPy array or a SciPy CSR array. Threads may share it."""

    def __init__(self, atoms: Any) -> None:
        self.atoms = pack_points(atoms)
        self._n_columns = atoms.shape[1]
        self._tiles = _pack_tiles(atoms) if isinstance(atoms, np.ndarray) else None

    def allocate(self, n_targets: int, max_buckets: int) -> SearchArrays:
        """Arrays of zeros for a batch of targets."""
        n_groups = _count_groups(n_targets)
        n_buckets = min(max_buckets, _count_groups(self.atoms.n_rows))
        return SearchArrays(
            residuals=aligned_zeros(n_groups, self._n_columns, LANES),
            excluded=np.zeros((n_groups, padded_width(self.atoms.n_rows)), np.uint16),
            correlations=aligned_zeros(n_groups, n_buckets, LANES),
            best_atoms=aligned_zeros(n_groups, n_buckets, LANES),
        )

    def run(self, arrays: SearchArrays, n_targets: int) -> None:
        """Fill the correlations and the best atoms of the first `n_targets` targets."""
        if self._tiles is None:
            _search_sparse(self.atoms, _count_groups(n_targets), *arrays)
        else:
            _search_dense(self._tiles, _count_groups(n_targets), *arrays, aligned_zeros(HEIGHT, LANES))


def _count_groups(count: int) -> int:
    return padded_width(count) // LANES


def _pack_tiles(atoms: Array) -> Array:
    """The atoms in the shape (tiles, columns, HEIGHT), with zero atoms at the end."""
    n_atoms, n_columns = atoms.shape
    padded = np.pad(atoms, ((0, padded_width(n_atoms) - n_atoms), (0, 0)))
    return aligned_copy(padded.reshape(-1, HEIGHT, n_columns).transpose(0, 2, 1))


@kernel
def _search_dense(
    tiles: Array,
    n_groups: int,
    residuals: Array,
    excluded: Array,
    correlations: Array,
    best_atoms: Array,
    scratch: Array,
) -> None:
    n_buckets = correlations.shape[1]
    for bucket in range(n_buckets):
        for group in range(n_groups):
            largest = splat(0)
            best_atom = splat(0)
            for tile in range(len(tiles) * bucket // n_buckets, len(tiles) * (bucket + 1) // n_buckets):
                _multiply_tile(tiles, tile, residuals, group, scratch)
                first_atom = splat(tile * HEIGHT)
                for row in range(HEIGHT):
                    products = load(scratch, row * LANES)
                    excluded_lanes = excluded[np.uintp(group), np.uintp(tile * HEIGHT + row)]
                    largest, best_atom = _keep_best(products, excluded_lanes, first_atom + row, largest, best_atom)
            store(correlations, (group * n_buckets + bucket) * LANES, largest)
            store(best_atoms, (group * n_buckets + bucket) * LANES, best_atom)


@inlined
def _multiply_tile(tiles: Array, tile: int, residuals: Array, group: int, out: Array) -> None:
    """out[row] = the products of the tile's atom `row` with the group's residuals."""
    n_columns = residuals.shape[1]
    products = zero_tile()
    for column in range(n_columns):
        residual = load(residuals, (group * n_columns + column) * LANES)
        products = add_outer(products, tiles, (tile * n_columns + column) * HEIGHT, 1, residual)
    store_tile(out, 0, LANES, products)


@kernel
def _search_sparse(
    atoms: PackedPoints, n_groups: int, residuals: Array, excluded: Array, correlations: Array, best_atoms: Array
) -> None:
    n_buckets = correlations.shape[1]
    for group in range(n_groups):
        for bucket in range(n_buckets):
            largest = splat(0)
            best_atom = splat(0)
            for atom in range(atoms.n_rows * bucket // n_buckets, atoms.n_rows * (bucket + 1) // n_buckets):
                products = weighted_sum(atoms.indptr, atoms.columns, atoms.values, atom, residuals[group], 0)
                excluded_lanes = excluded[np.uintp(group), np.uintp(atom)]
                largest, best_atom = _keep_best(products, excluded_lanes, splat(atom), largest, best_atom)
            store(correlations, (group * n_buckets + bucket) * LANES, largest)
            store(best_atoms, (group * n_buckets + bucket) * LANES, best_atom)


@inlined
def _keep_best(
    products: Vector, excluded_lanes: int, atom: Vector, largest: Vector, best_atom: Vector
) -> tuple[Vector, Vector]:
    """The largest correlation and its atom in each lane, after one more atom."""
    correlation = without_lanes(magnitude(products), excluded_lanes)
    return larger(correlation, largest), where_above(correlation, largest, atom, best_atom)
