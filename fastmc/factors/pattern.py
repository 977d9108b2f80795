"""Who rated what: a truncated SVD of the 0/1 pattern of rated cells.

The pattern is scaled on both sides by (count + 5)^−½, which is called its damping. One SVD gives the prior its
covariates, and gives lists the chance that a user picks an item.
"""

import math
from dataclasses import dataclass

import numpy as np

from fastmc._typing import Array
from fastmc.data.rows import ReadableRows
from fastmc.kernels.arrays import aligned_empty, aligned_zeros
from fastmc.linalg import inverse_root, leading_subspace, random_start, scaled, sum_partners, times, whitening
from fastmc.runtime.workers import Workers

PATTERN_RANK = 64
WHO_RATED_WHAT = "who rated what"  # the name of its effect on the prior
COUNT_OFFSET = 5  # keeps rows with few ratings from taking over the SVD

_ITERATIONS = 5
_WARM_ITERATIONS = 2


@dataclass(frozen=True)
class Pattern:
    """The scaled pattern is about users @ diag(strengths) @ items.T. Columns past its rank are 0."""

    users: Array
    items: Array
    strengths: Array  # the singular values

    @classmethod
    def of(
        cls, by_user: ReadableRows, by_item: ReadableRows, seed: int, workers: Workers, start: "Pattern | None" = None
    ) -> "Pattern":
        """By subspace iteration on the side that has fewer rows."""
        if by_user.n_rows < by_item.n_rows:
            return cls.of(by_item, by_user, seed, workers, start and start.transposed()).transposed()
        item_scales = damping(by_item.counts)
        user_scales = damping(by_user.counts)
        users = aligned_empty(by_user.n_rows, PATTERN_RANK)

        def to_users(basis: Array, scales: Array) -> Array:
            return sum_partners(by_user, scaled(basis, item_scales, workers), workers, scales, out=users)

        def gram_product(basis: Array) -> Array:
            return sum_partners(by_item, to_users(basis, user_scales**2), workers, item_scales)

        basis = random_start(by_item.n_rows, PATTERN_RANK, seed)
        if start is not None:
            basis = np.where(start.strengths > 0, start.items, basis).astype(np.float32)
        basis, _ = leading_subspace(gram_product, basis, _ITERATIONS if start is None else _WARM_ITERATIONS, workers)
        to_orthonormal, squares = whitening(to_users(basis, user_scales), workers)
        items = times(basis, to_orthonormal * np.sqrt(squares), workers)
        return cls(times(users, to_orthonormal, workers, out=users), items, np.sqrt(squares).astype(np.float32))

    def denoised_strengths(self, user_counts: Array, item_counts: Array) -> Array:
        """The strengths, shrunk for what chance alone would give a sparse matrix of this shape.

        The shrinker is the best one for white noise. It is taken at half the noise of independent picks, since real
        picks are steadier. The first strength stands for popularity, and stays.
        """
        user_noise = _noise(user_counts) / 2
        item_noise = _noise(item_counts) / 2
        excess = np.maximum(self.strengths**2 - user_noise - item_noise, 0)
        shrunk = np.sqrt(np.maximum(excess**2 - 4 * user_noise * item_noise, 0)) / np.maximum(self.strengths, 1e-9)
        return np.append(self.strengths[0], shrunk[1:]).astype(np.float32)

    def mean_user(self, user_counts: Array, item_counts: Array) -> Array:
        """The mean of the users' vectors before their damping. It needs only the items' vectors."""
        total = np.einsum("i,ij->j", item_counts * damping(item_counts)[:, 0], self.items)
        return np.asarray(total * inverse_root(self.strengths**2) / np.count_nonzero(user_counts))

    def take(self, user_rows: Array, item_rows: Array) -> "Pattern":
        """A copy with these rows. A row past the end is 0."""
        return Pattern(_rows_or_zeros(self.users, user_rows), _rows_or_zeros(self.items, item_rows), self.strengths)

    def grown(self, n_users: int, n_items: int) -> "Pattern":
        """A copy with rows of 0 at the end."""
        return self.take(np.arange(n_users), np.arange(n_items))

    def transposed(self) -> "Pattern":
        return Pattern(self.items, self.users, self.strengths)


def damping(counts: Array) -> Array:
    """The scale of each row of the pattern, as a column."""
    return np.asarray(1 / np.sqrt(counts[:, None] + COUNT_OFFSET), np.float32)


def chance_strength(user_counts: Array, item_counts: Array) -> float:
    """About the second strength of a pattern in which people pick by popularity alone."""
    return math.sqrt(_noise(user_counts)) + math.sqrt(_noise(item_counts))


def pattern_covariates(vectors: Array, counts: Array) -> Array:
    """Singular vectors as covariates. Later ones count for less, and a square root evens out the rows' lengths."""
    weighted = vectors / np.sqrt(1 + np.arange(PATTERN_RANK, dtype=np.float32) / 2)
    scales = damping(counts)
    lengths = np.sqrt(np.einsum("ij,ij->i", weighted, weighted))[:, None] * scales
    weighted *= scales / np.sqrt(lengths + 1e-12)
    return weighted


def _noise(counts: Array) -> float:
    return float((counts / (counts + COUNT_OFFSET)).sum() / counts.sum())


def _rows_or_zeros(vectors: Array, rows: Array) -> Array:
    out = aligned_zeros(len(rows), PATTERN_RANK)
    vectors.take(rows, axis=0, out=out, mode="clip")
    out[rows >= len(vectors)] = 0
    return out
