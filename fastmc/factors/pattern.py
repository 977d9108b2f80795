"""Who rated what: a truncated SVD of the 0/1 pattern of rated cells. It gives the prior its covariates.

The pattern is scaled on both sides by (count + 5)^−½, which is called its damping.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastmc._typing import Array, Kind
from fastmc.data.rows import ReadableRows
from fastmc.factors.busy_rows import add_busy_rows
from fastmc.factors.core import Core, renumbering
from fastmc.kernels.arrays import aligned_copy, aligned_zeros
from fastmc.kernels.factors.pattern_rows import root_lengths
from fastmc.linalg import iterated_subspace, random_start, scaled, sum_partners, times, whitening
from fastmc.runtime.workers import Workers
from fastmc.sharding.placement import beside, empty_rows, fetched, fetched_vectors, on_shards

PATTERN_RANK = 64
COUNT_OFFSET = 5  # keeps rows with few ratings from taking over the SVD

PATTERN = "pattern"  # the name of its effect on the prior
DAMPED_PATTERN = "who rated what"  # that effect in models up to format 2, whose covariates were damped once more

EXACT_STEPS = 5  # of the subspace iteration; more change little in any table
# With more ratings for each id, the singular values stand further apart. So covariates need fewer steps.
_STEPS_FROM_DENSITY = {20: 2, 12: 3, 6: 4, 0: EXACT_STEPS}
_BUSY_ROWS = 256  # a start from these saves about one step

_COVARIATE_WEIGHTS = aligned_copy((1 + np.arange(PATTERN_RANK) / 2) ** -0.7)


class Counts(NamedTuple):
    """The number of ratings of each user and item."""

    users: Array
    items: Array


@dataclass(frozen=True)
class Pattern:
    """The scaled pattern is about users @ diag(strengths) @ items.T. Columns past its rank are 0."""

    users: Array
    items: Array
    strengths: Array  # the singular values

    @classmethod
    def of(
        cls,
        by_user: ReadableRows,
        by_item: ReadableRows,
        seed: int,
        workers: Workers,
        start: "Pattern | None" = None,
        n_steps: int = EXACT_STEPS,
        counts: Counts | None = None,
    ) -> "Pattern":
        """By subspace iteration on the side that has fewer rows. A core is damped by its whole table's `counts`."""
        counts = counts or Counts(by_user.counts, by_item.counts)
        if by_user.n_rows < by_item.n_rows:
            start = start and start.transposed()
            return cls.of(by_item, by_user, seed, workers, start, n_steps, Counts(*counts[::-1])).transposed()
        user_scales = beside(by_user, damping(counts.users))
        item_scales = beside(by_item, damping(counts.items))
        users = empty_rows(by_user, PATTERN_RANK)

        def gram_product(basis: Array, out: Array) -> Array:
            sum_partners(by_user, scaled(basis, item_scales, workers, out), workers, user_scales**2, users)
            return sum_partners(by_item, users, workers, item_scales, out)

        basis = random_start(by_item.n_rows, PATTERN_RANK, seed)
        if start is None:
            add_busy_rows(by_user, _BUSY_ROWS, basis, workers)
        else:
            np.copyto(basis, start.items, where=start.strengths > 0)
        basis = iterated_subspace(gram_product, beside(by_item, basis), n_steps, workers)
        sum_partners(by_user, scaled(basis, item_scales, workers), workers, user_scales, users)
        to_orthonormal, squares = whitening(users, workers)
        items = times(basis, to_orthonormal * np.sqrt(squares), workers, out=basis)
        return cls(times(users, to_orthonormal, workers, out=users), items, np.sqrt(squares).astype(np.float32))

    def vectors(self, kind: Kind) -> Array:
        return self.users if kind == "user" else self.items

    def take(self, user_rows: Array, item_rows: Array) -> "Pattern":
        """A copy with these rows. A row past the end is 0."""
        return Pattern(_rows_or_zeros(self.users, user_rows), _rows_or_zeros(self.items, item_rows), self.strengths)

    def grown(self, n_users: int, n_items: int) -> "Pattern":
        """A copy with rows of 0 at the end."""
        return self.take(np.arange(n_users), np.arange(n_items))

    def fetched(self) -> "Pattern":
        """This pattern in this process."""
        return Pattern(fetched(self.users), fetched(self.items), self.strengths)

    def fetched_rounded(self) -> "Pattern":
        """The same with less traffic. A fitted model needs no more digits, but a fit that goes on does."""
        return Pattern(fetched_vectors(self.users), fetched_vectors(self.items), self.strengths)

    def beside(self, by_user: ReadableRows, by_item: ReadableRows) -> "Pattern":
        return Pattern(beside(by_user, self.users), beside(by_item, self.items), self.strengths)

    def transposed(self) -> "Pattern":
        return Pattern(self.items, self.users, self.strengths)


@dataclass(frozen=True)
class CorePattern:
    """The pattern of a long-tailed table's core. Rows in the tail add nothing to their partners' vectors."""

    pattern: Pattern
    core: Core

    def take(self, user_rows: Array, item_rows: Array) -> Pattern:
        """The vectors of these rows of the whole table. Those outside the core are 0."""
        return self.pattern.take(_places_in(self.core.users, user_rows), _places_in(self.core.items, item_rows))

    def grown(self, n_users: int, n_items: int) -> Pattern:
        return self.take(np.arange(n_users), np.arange(n_items))


def steps_for_covariates(by_user: ReadableRows) -> int:
    """How many steps of the subspace iteration make the singular vectors good enough for the prior."""
    density = by_user.n_cells / (by_user.n_rows + by_user.n_columns)
    return next(n_steps for least, n_steps in _STEPS_FROM_DENSITY.items() if density >= least)


def damping(counts: Array) -> Array:
    """The scale of each row of the pattern, as a column."""
    return np.asarray(1 / np.sqrt(counts[:, None] + COUNT_OFFSET), np.float32)


def chance_noise(counts: Array) -> float:
    """What one side adds to the squared strengths of a pattern in which people pick by popularity alone."""
    return float((counts / (counts + COUNT_OFFSET)).sum() / counts.sum())


def chance_strength(user_counts: Array, item_counts: Array) -> float:
    """About the second strength of a pattern in which people pick by popularity alone."""
    return math.sqrt(chance_noise(user_counts)) + math.sqrt(chance_noise(item_counts))


def pattern_covariates(vectors: Array, out: Array | None = None) -> Array:
    """Singular vectors as covariates. Later ones count for less, and a square root evens out the rows' lengths."""
    if out is None:
        out = empty_rows(vectors, PATTERN_RANK)
    _even_out(vectors, out)
    return out


@on_shards
def _even_out(vectors: Array, out: Array) -> None:
    root_lengths(vectors, _COVARIATE_WEIGHTS, out)


def damped_covariates(vectors: Array, counts: Array) -> Array:
    """The covariates of the effect `DAMPED_PATTERN`."""
    weighted = vectors / np.sqrt(1 + np.arange(PATTERN_RANK, dtype=np.float32) / 2)
    scales = damping(counts)
    lengths = np.sqrt(np.einsum("ij,ij->i", weighted, weighted))[:, None] * scales
    weighted *= scales / np.sqrt(lengths + 1e-12)
    return weighted


def _places_in(core_rows: Array, rows: Array) -> Array:
    return renumbering(core_rows, core_rows[-1] + 2).take(rows, mode="clip")


def _rows_or_zeros(vectors: Array, rows: Array) -> Array:
    out = aligned_zeros(len(rows), PATTERN_RANK)
    vectors.take(rows, axis=0, out=out, mode="clip")
    out[rows >= len(vectors)] = 0
    return out
