"""Who rated what: a truncated SVD of the 0/1 pattern of rated cells.

The pattern is scaled on both sides by (count + 5)^−½. One SVD gives the prior its covariates, and
recommendations the chance that a user picks an item.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastmc._typing import Array
from fastmc.data.rows import ReadableRows, SparseRows
from fastmc.kernels.arrays import aligned_copy, aligned_empty, aligned_zeros
from fastmc.linalg import (
    inverse_root,
    leading_subspace,
    random_start,
    scaled,
    sum_partners,
    times,
    whitening,
)
from fastmc.runtime.workers import Workers

PATTERN_RANK = 64
WHO_RATED_WHAT = "who rated what"  # the name of its effect on the prior
_COUNT_OFFSET = 5
_LONGEST_DAMPED = (1 + _COUNT_OFFSET) ** -0.5  # a fitted vector has a length of 1 at most, and a rating at least
ITERATIONS, WARM_ITERATIONS = 5, 2


@dataclass(frozen=True)
class Pattern:
    """The scaled pattern is about users @ diag(strengths) @ items.T. Columns past its rank are 0."""

    users: Array
    items: Array
    strengths: Array

    @classmethod
    def of(
        cls, by_user: ReadableRows, by_item: ReadableRows, seed: int, workers: Workers, start: "Pattern | None" = None
    ) -> "Pattern":
        """By subspace iteration on the side that has fewer rows."""
        if by_user.n_rows < by_item.n_rows:
            return cls.of(by_item, by_user, seed, workers, start and start.transposed()).transposed()
        item_scales, user_scales = damping(by_item.counts), damping(by_user.counts)
        basis = random_start(by_item.n_rows, PATTERN_RANK, seed)
        if start is not None:
            basis = np.where(start.strengths > 0, start.items, basis).astype(np.float32)

        users = aligned_empty(by_user.n_rows, PATTERN_RANK)

        def through_users(basis: Array, scales: Array) -> Array:
            return sum_partners(by_user, scaled(basis, item_scales, workers), workers, scales, out=users)

        def there_and_back(basis: Array) -> Array:
            return sum_partners(by_item, through_users(basis, user_scales**2), workers, item_scales)

        basis, _ = leading_subspace(there_and_back, basis, ITERATIONS if start is None else WARM_ITERATIONS, workers)
        orthonormal, squares = whitening(through_users(basis, user_scales), workers)
        items = times(basis, orthonormal * np.sqrt(squares), workers)
        return cls(times(users, orthonormal, workers, out=users), items, np.sqrt(squares).astype(np.float32))

    def denoised_strengths(self, user_counts: Array, item_counts: Array) -> Array:
        """The strengths, shrunk for what chance alone would give a sparse matrix of this shape.

        The shrinker is the best one for white noise, taken at half the noise of independent picks, since real
        picks are steadier. The first strength stands for popularity, and stays.
        """
        tall, wide = _noise(user_counts) / 2, _noise(item_counts) / 2
        excess = np.maximum(self.strengths**2 - tall - wide, 0)
        shrunk = np.sqrt(np.maximum(excess**2 - 4 * tall * wide, 0)) / np.maximum(self.strengths, 1e-9)
        return np.append(self.strengths[0], shrunk[1:]).astype(np.float32)

    def sums_of_raters(self, by_item: ReadableRows, user_counts: Array, workers: Workers) -> Array:
        """The vectors of items that have these raters, before their damping."""
        return _sums(by_item, lambda users: self.users[users] * damping(user_counts[users]), self.strengths, workers)

    def mean_user(self, user_counts: Array, item_counts: Array) -> Array:
        """The mean of the users' vectors before their damping, which the items' vectors suffice to give."""
        total = np.einsum("i,ij->j", item_counts * damping(item_counts)[:, 0], self.items)
        return np.asarray(total * inverse_root(self.strengths**2) / np.count_nonzero(user_counts))

    def take(self, user_rows: Array, item_rows: Array) -> "Pattern":
        """A copy with these rows. A row past the end is 0."""
        users, items = (aligned_zeros(len(rows), PATTERN_RANK) for rows in (user_rows, item_rows))
        for out, vectors, rows in (users, self.users, user_rows), (items, self.items, item_rows):
            vectors.take(rows, axis=0, out=out, mode="clip")
            out[rows >= len(vectors)] = 0
        return Pattern(users, items, self.strengths)

    def grown(self, n_users: int, n_items: int) -> "Pattern":
        """A copy with rows of 0 at the end."""
        users, items = aligned_zeros(n_users, PATTERN_RANK), aligned_zeros(n_items, PATTERN_RANK)
        users[: len(self.users)], items[: len(self.items)] = self.users, self.items
        return Pattern(users, items, self.strengths)

    def transposed(self) -> "Pattern":
        return Pattern(self.items, self.users, self.strengths)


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
        """The vectors of users who rated these cells. One who rated only newer items picks as the mean user."""

        def damped_items(items: Array) -> Array:
            weights = damping(item_counts[items]) * (items < len(self.items))[:, None]
            return np.asarray(self.items.take(items, axis=0, mode="clip") * weights)

        sums = _sums(by_user, damped_items, self.strengths, workers)
        if (is_unplaced := ~sums.any(axis=1)).any():
            sums[is_unplaced] = by_user.counts[is_unplaced, None] * self._mean_rating
        return bounded(sums, by_user.counts)

    @cached_property
    def _mean_rating(self) -> Array:
        """What one rating adds to a user's sum, on average."""
        weights = self.item_counts * damping(self.item_counts)[:, 0] / self.item_counts.sum()
        return np.asarray(weights.astype(np.float32) @ self.items * inverse_root(self.strengths**2))


def counts_at(counts: Array, rows: Array) -> Array:
    """The fit's counts of these rows. A row past the end came after the fit."""
    return np.where(rows < len(counts), counts.take(rows, mode="clip"), 0)


def bounded(sums: Array, counts: Array) -> Array:
    """Sums over partners as vectors: damped, and no longer than a fit could make them for some count.

    A tiny table has strengths near 0, which would blow up the vectors of later rows.
    """
    scales = damping(counts)
    vectors = sums * scales
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None] * scales
    return np.asarray(vectors / np.maximum(1, lengths / _LONGEST_DAMPED))


def _sums(cells: ReadableRows, vectors_of: Callable[[Array], Array], strengths: Array, workers: Workers) -> Array:
    """Each row's sum of its partners' vectors, over the strengths. Only those partners are read."""
    partners, columns = np.unique(cells.columns, return_inverse=True)
    compact = SparseRows(cells.indptr, columns.astype(np.uint32), cells.codes, len(partners))
    sums = sum_partners(compact, aligned_copy(vectors_of(partners)), workers)
    return np.asarray(sums * inverse_root(strengths**2), np.float32)


def chance_strength(user_counts: Array, item_counts: Array) -> float:
    """About the second strength of a pattern in which people pick by popularity alone."""
    return math.sqrt(_noise(user_counts)) + math.sqrt(_noise(item_counts))


def _noise(counts: Array) -> float:
    return float((counts / (counts + _COUNT_OFFSET)).sum() / counts.sum())


def damping(counts: Array) -> Array:
    """The scale of each row of the pattern, as a column."""
    return np.asarray(1 / np.sqrt(counts[:, None] + _COUNT_OFFSET), np.float32)


def covariates(vectors: Array, counts: Array) -> Array:
    """Singular vectors as covariates: later ones count for less, and lengths are evened out by a square root."""
    weighted = vectors / np.sqrt(1 + np.arange(PATTERN_RANK, dtype=np.float32) / 2)
    scales = damping(counts)
    lengths = np.sqrt(np.einsum("ij,ij->i", weighted, weighted))[:, None] * scales
    weighted *= scales / np.sqrt(lengths + 1e-12)
    return weighted
