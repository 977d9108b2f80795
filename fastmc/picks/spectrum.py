"""The leading eigenvectors of S XᵀW X S, for the picks X, the items' dampings S and the users' weights W."""

from typing import NamedTuple

import numpy as np
import scipy

from fastmc._typing import Array
from fastmc.kernels.arrays import aligned_copy, aligned_zeros
from fastmc.linalg import inverse_root, leading_subspace, random_start, sum_partners, times, whitening
from fastmc.picks.table import PickTable
from fastmc.runtime.workers import Workers
from fastmc.sharding.placement import empty_rows, summed_over_shards

WIDTH = 64
RANK = WIDTH - 1  # the last column stays 0 here, and carries popularity in a list's vectors

_STEPS = 3  # the weakest components are still blurred then, but the graph makes up for that
_WARM_STEPS = 4
_CORE_ITEMS = 1 << 16  # only the most picked items take part in the iteration, which bounds its dense work

# As many components as users or items would rebuild each history exactly. That shows it, and foretells nothing.
_ROWS_PER_COMPONENT = 10
_MOST_LEVERAGE = 0.33  # a user's share of any direction; above this, that direction is nearly the user's row


class Spectrum(NamedTuple):
    """The matrix is about vectors @ vectors.T. Columns past its rank are 0."""

    vectors: Array  # the eigenvectors, each times the root of its eigenvalue
    eigenvalues: Array

    @classmethod
    def of(
        cls, table: PickTable, seed: int, workers: Workers, start: "Spectrum | None" = None, min_users: int = 1
    ) -> "Spectrum":
        """By subspace iteration. With `min_users` above 1, all that would show one user's picks is left out."""
        n_items = table.by_item.n_rows
        dampings = table.dampings
        core = _core_items(table.item_counts)
        users = empty_rows(table.by_user, WIDTH)
        items = aligned_zeros(n_items, WIDTH)

        def to_users(basis: Array, scales: Array) -> Array:
            if n_items > _CORE_ITEMS:
                items[:] = 0
            items[core] = basis * dampings[core, None]
            return sum_partners(table.by_user, items, workers, scales, out=users)

        def gram_product(basis: Array) -> Array:
            sum_partners(table.by_item, to_users(basis, table.user_weights), workers, dampings, out=items)
            return aligned_copy(items[core])

        basis = random_start(min(n_items, _CORE_ITEMS), WIDTH, seed)
        if start is not None:
            is_known = start.eigenvalues > 0
            scales = np.where(is_known, inverse_root(start.eigenvalues), 0).astype(np.float32)
            basis *= ~is_known / np.float32(np.sqrt(len(basis)))
            basis += start.vectors[core] * scales
        basis, _ = leading_subspace(gram_product, basis, _STEPS if start is None else _WARM_STEPS, workers)

        root_weights = np.sqrt(table.user_weights)
        to_orthonormal, eigenvalues = whitening(to_users(basis, root_weights), workers)
        eigenvalues[_rank(table) :] = 0
        to_orthonormal = to_orthonormal * (eigenvalues > 0)
        if min_users > 1:
            n_components = int(np.count_nonzero(eigenvalues))
            to_orthonormal = to_orthonormal @ _safe_projection(times(users, to_orthonormal, workers), n_components)
        users *= root_weights[:, None]
        sum_partners(table.by_item, users, workers, dampings, out=items)
        vectors = times(items, to_orthonormal, workers, out=items)
        vectors[table.item_counts < min_users] = 0  # such a vector is nearly that of one user
        return cls(vectors, eigenvalues.astype(np.float32))


def _rank(table: PickTable) -> int:
    n_rows = min(int(np.count_nonzero(table.by_user.counts)), int(np.count_nonzero(table.item_counts)))
    return min(RANK, 1 + n_rows // _ROWS_PER_COMPONENT)


def _core_items(counts: Array) -> Array | slice:
    if len(counts) <= _CORE_ITEMS:
        return slice(None)
    return np.sort(np.argsort(-counts, kind="stable")[:_CORE_ITEMS])


def _safe_projection(users: Array, n_components: int) -> Array:
    """A matrix that takes from the items' vectors all that users of high leverage have added to them.

    `users` are the left singular vectors. The first component stays whole, as it only tells popularity.
    """
    tastes = slice(1, n_components)
    exposure = _gram_of_exposed_users(users[:, tastes])
    projection = np.eye(WIDTH)
    if exposure.any():
        safe = scipy.linalg.null_space(exposure)
        projection[tastes, tastes] = safe @ safe.T
    return projection


@summed_over_shards
def _gram_of_exposed_users(users: Array) -> Array:
    leverages = np.einsum("ij,ij->i", users, users)
    exposed = users[leverages > _MOST_LEVERAGE].astype(np.float64)
    return np.asarray(exposed.T @ exposed)
