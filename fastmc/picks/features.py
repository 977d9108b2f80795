"""Features steer the lists where there are no picks: a ridge regression from them to the spectrum's vectors."""

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np
import scipy

from fastmc._typing import Array, Kind
from fastmc.data.attributes import Attributes, aligned
from fastmc.data.encoding import Encoding
from fastmc.data.ids import IdMap
from fastmc.data.rows import SparseRows

FeatureRows: TypeAlias = "scipy.sparse.csr_array"  # float32, with a row for each id up to the last that has features
Features = Mapping[Kind, FeatureRows]

_RIDGES = 3.0, 30.0, 300.0  # a label's effect counts half when so many rows have it; a hold-out chooses one
_STEPS = 15  # of conjugate gradients; more would fit only faint directions
_MOST_ROWS = 1 << 16
_MOST_ENTRIES = 1 << 21


def with_attributes(
    features: Features, kind: Kind, ids: IdMap, encoding: Encoding, tables: list[Attributes]
) -> Features:
    """`features`, with the rows that these tables describe. `ids` holds all of their ids."""
    if not tables:
        return features
    rows = np.unique(np.concatenate([ids.rows_of(table.ids) for table in tables]))
    parts = [_as_matrix(part) for part in encoding.covariates(aligned(tables, ids, rows)).values()]
    if not parts:
        return features
    new = scipy.sparse.csr_array(scipy.sparse.hstack(parts, format="csr", dtype=np.float32))
    old = features.get(kind, scipy.sparse.csr_array((0, new.shape[1]), dtype=np.float32))
    # An id takes its row from the new ones, or else from the old ones, or else has none.
    sources = np.arange(len(ids))
    sources[old.shape[0] :] = old.shape[0] + len(rows)
    sources[rows] = old.shape[0] + np.arange(len(rows))
    both = scipy.sparse.csr_array(scipy.sparse.vstack([old, new], format="csr"))
    return {**features, kind: rows_or_empty(both, sources)}


def feature_width(encoding: Encoding) -> int:
    """The number of columns that `with_attributes` gives."""
    return sum(map(len, encoding.labels.values())) + encoding.width


def rows_or_empty(matrix: FeatureRows, rows: Array) -> FeatureRows:
    """These rows of the matrix. A row past the end is empty."""
    exists = rows < matrix.shape[0]
    taken = matrix[rows[exists].astype(np.intp)]
    indptr = taken.indptr[np.append(0, exists.cumsum())]
    return scipy.sparse.csr_array((taken.data, taken.indices, indptr), shape=(len(rows), matrix.shape[1]))


def rows_to_learn_from(matrix: FeatureRows, counts: Array) -> Array:
    """A bounded sample of the rows that have both features and picks."""
    rows = np.flatnonzero((np.diff(matrix.indptr) > 0) & (counts[: matrix.shape[0]] > 0))
    return rows[:: 1 + max(len(rows) // _MOST_ROWS, matrix.nnz // _MOST_ENTRIES)]


def feature_effects(matrix: FeatureRows, targets: Array, min_rows: int) -> Array:
    """The coefficients for each column that at least `min_rows` rows have, and a last row with the intercept."""
    halves = (
        [(matrix[start::2], targets[start::2]) for start in (0, 1)] if len(targets) > 1 else [(matrix, targets)] * 2
    )

    def held_out_error(ridge: float) -> float:
        effects = _ridge_regression(*halves[0], ridge, min_rows)
        test_matrix, test_targets = halves[1]
        return float(np.square(test_matrix @ effects[:-1] + effects[-1] - test_targets).sum())

    return _ridge_regression(matrix, targets, min(_RIDGES, key=held_out_error), min_rows)


def _ridge_regression(matrix: FeatureRows, targets: Array, ridge: float, min_rows: int) -> Array:
    """By conjugate gradients on the centred columns, with their sizes as the preconditioner."""
    n_rows, width = matrix.shape
    n_rows = max(1, n_rows)
    means = matrix.sum(axis=0, dtype=np.float64) / n_rows
    target_means = targets.sum(axis=0, dtype=np.float64) / n_rows
    is_used = np.bincount(matrix.indices, minlength=width) >= min_rows
    diagonal = matrix.multiply(matrix).sum(axis=0, dtype=np.float64) - n_rows * means**2 + ridge
    preconditioner = (is_used / diagonal)[:, None]

    effects = np.zeros((width, targets.shape[1]))
    residual = matrix.T @ (targets - target_means)
    direction = preconditioner * residual
    size = (residual * direction).sum(axis=0)
    for _ in range(_STEPS):
        image = matrix.T @ (matrix @ direction - means @ direction) + ridge * direction
        step = _ratio(size, (direction * image).sum(axis=0))
        effects += step * direction
        residual -= step * image
        earlier_size = size
        size = (preconditioner * residual**2).sum(axis=0)
        direction = preconditioner * residual + _ratio(size, earlier_size) * direction
    return np.vstack([effects, target_means - means @ effects], dtype=np.float32)


def predicted_vectors(matrix: FeatureRows, rows: Array, effects: Array) -> Array:
    """The regression's result for these rows. It is 0 for a row without features."""
    taken = rows_or_empty(matrix, rows)
    has_features = np.diff(taken.indptr) > 0
    return np.asarray(taken @ effects[:-1] + has_features[:, None] * effects[-1], np.float32)


def _ratio(above: Array, below: Array) -> Array:
    return np.asarray(np.divide(above, below, out=np.zeros_like(above), where=below > 1e-200))


def _as_matrix(covariates: SparseRows | Array) -> FeatureRows:
    if not isinstance(covariates, SparseRows):
        return scipy.sparse.csr_array(covariates)
    ones = np.ones(covariates.n_cells, np.float32)
    return scipy.sparse.csr_array(
        (ones, covariates.columns, covariates.indptr), shape=(covariates.n_rows, covariates.n_columns)
    )
