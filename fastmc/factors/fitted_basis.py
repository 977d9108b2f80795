"""Singular vectors for rows that come after the fit."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastmc._typing import Array
from fastmc.data.rows import ReadableRows, SparseRows
from fastmc.factors.pattern import COUNT_OFFSET, Pattern, damping
from fastmc.kernels.arrays import aligned_copy
from fastmc.linalg import inverse_root, sum_partners
from fastmc.runtime.workers import Workers

_MAX_DAMPED_LENGTH = (1 + COUNT_OFFSET) ** -0.5  # a fitted vector has a length of 1 at most, and a rating at least


@dataclass(frozen=True)
class FittedBasis:
    """The items' side of the pattern as the fit left it. Every later user is placed by it.

    Placing users by items that were themselves placed by users would be a power iteration, which diverges.
    """

    items: Array
    item_counts: Array
    user_counts: Array
    strengths: Array

    def user_vectors(self, by_user: ReadableRows, item_counts: Array, workers: Workers) -> Array:
        """The vectors of users who have these ratings. One who rated only newer items picks as the mean user."""

        def damped_items(items: Array) -> Array:
            weights = damping(item_counts[items]) * (items < len(self.items))[:, None]
            return np.asarray(self.items.take(items, axis=0, mode="clip") * weights)

        sums = _sums_of_partners(by_user, damped_items, self.strengths, workers)
        is_unplaced = ~sums.any(axis=1)
        if is_unplaced.any():
            sums[is_unplaced] = by_user.counts[is_unplaced, None] * self._mean_rating
        return damped_vectors(sums, by_user.counts)

    @cached_property
    def _mean_rating(self) -> Array:
        """What one rating adds to a user's sum, on average."""
        weights = self.item_counts * damping(self.item_counts)[:, 0] / self.item_counts.sum()
        return np.asarray(weights.astype(np.float32) @ self.items * inverse_root(self.strengths**2))


def counts_at(fitted_counts: Array, rows: Array) -> Array:
    """The fit's counts of these rows. A row past the end came after the fit."""
    return np.where(rows < len(fitted_counts), fitted_counts.take(rows, mode="clip"), 0)


def sums_of_raters(pattern: Pattern, by_item: ReadableRows, user_counts: Array, workers: Workers) -> Array:
    """The vectors of items that have these raters, before their damping."""

    def damped_users(users: Array) -> Array:
        return np.asarray(pattern.users[users] * damping(user_counts[users]))

    return _sums_of_partners(by_item, damped_users, pattern.strengths, workers)


def damped_vectors(sums: Array, counts: Array) -> Array:
    """Sums over partners as singular vectors, no longer than a fit could make them.

    A tiny table has strengths near 0, which would blow up the vectors of later rows.
    """
    scales = damping(counts)
    vectors = sums * scales
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None] * scales
    return np.asarray(vectors / np.maximum(1, lengths / _MAX_DAMPED_LENGTH))


def _sums_of_partners(
    rows: ReadableRows, vectors_of: Callable[[Array], Array], strengths: Array, workers: Workers
) -> Array:
    """Each row's sum of its partners' vectors, divided by the strengths. Few cells read only their own partners."""
    if rows.n_cells < rows.n_columns:
        partners, columns = np.unique(rows.columns, return_inverse=True)
        rows = SparseRows(rows.indptr, columns.astype(np.uint32), rows.codes, len(partners))
    else:
        partners = np.arange(rows.n_columns)
    sums = sum_partners(rows, aligned_copy(vectors_of(partners)), workers)
    return np.asarray(sums * inverse_root(strengths**2), np.float32)
