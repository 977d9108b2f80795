"""How well the items of each profile go together, by vectors from the SVD of who rated what."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.attacks.blockwise import in_column_order
from fastmc.attacks.rank_keys import rank_keys
from fastmc.attacks.rating_statistics import N_POPULARITY_BINS
from fastmc.attacks.submatrix import Submatrix, new_numbers
from fastmc.data.array_ops import recoded
from fastmc.data.ratings import Ratings
from fastmc.data.rows import SparseRows
from fastmc.factors.pattern import COUNT_OFFSET, chance_noise
from fastmc.kernels.arrays import aligned_empty, aligned_zeros, padded_width
from fastmc.kernels.attacks.profile_ratios import ItemStatistics
from fastmc.kernels.attacks.row_sums import cell_products
from fastmc.kernels.linalg.sparse_products import sum_partners
from fastmc.linalg import inner, inverse_root, leading_subspace, principal_axes, random_start, scaled, times
from fastmc.runtime.workers import Workers

_RANK = 64
_N_STEPS = 5  # of subspace iteration
_N_FOLDS = 5  # more folds give better item vectors, and each costs one SVD
_BASE_AFFINITY = 0.1  # between any two items, because an account with more ratings is likelier to rate any item
COHERENT_Z = 3.0  # from here on, a profile is clearly no random pick
MIN_USERS = 50  # fewer users cannot show what a real profile looks like
# Only the busiest ids take part in the SVD, which bounds its memory on long tails: all up to this number on each
# side, and beyond it these shares of all ids.
_ALWAYS_KEPT = 30_000
_KEPT_ITEM_SHARE = 0.03
_KEPT_USER_SHARE = 0.1

# The columns of the item table: the item's vector, a 1 for its popularity bin, and the vector's squared norm.
_VECTOR = slice(_RANK)
_BINS = slice(_RANK, _RANK + N_POPULARITY_BINS)
_SQUARED_NORM = _BINS.stop


class ItemChoice(NamedTuple):
    """What the choice of items shows."""

    coherence: Array  # for each user: a z-score against random items of equal popularity
    lengths: Array  # for each user: the number of items that the score rests on
    affinity_keys: Array  # for each cell by item: how well the item goes with the user's other items, as a rank key


def measure_choice(ratings: Ratings, statistics: ItemStatistics, seed: int, workers: Workers) -> ItemChoice:
    tables = _ItemTables.of(ratings, statistics, seed, workers)
    coherence, lengths = scores = np.zeros((2, len(ratings.users)))

    def measure(users: slice, profiles: SparseRows) -> Array:
        rows, sums = tables.rows_and_sums(users, profiles)
        for fold, traces in enumerate(tables.traces):
            members = np.flatnonzero((tables.folds[users] == fold) & (profiles.counts > 1))
            scores[:, users.start + members] = _z_scores(sums[members], traces)
        return rank_keys(_affinities(profiles, rows, sums, tables.stacked))

    keys = in_column_order(measure, np.uint16, ratings.by_user, ratings.by_item, workers)
    return ItemChoice(coherence, lengths, keys)


@dataclass(frozen=True)
class _ItemTables:
    """An item table for each fold of users, from the ratings of the other folds. So no profile supports itself."""

    folds: Array  # of each user
    table_rows: Array  # of each item; the items without a vector share a last row of zeros
    stacked: Array  # the tables, one below the other
    traces: Array  # (folds, bins, bins), as `_fill_table` gives them

    @classmethod
    def of(cls, ratings: Ratings, statistics: ItemStatistics, seed: int, workers: Workers) -> "_ItemTables":
        n_users = len(ratings.users)
        n_ids = n_users + len(ratings.items)
        items = _busiest(statistics.counts, int(_KEPT_ITEM_SHARE * n_ids))
        users = _busiest(ratings.by_user.counts, int(_KEPT_USER_SHARE * n_ids))
        folds = (np.random.default_rng(seed).permutation(n_users) % _N_FOLDS).astype(np.uint8)
        tables = aligned_zeros(_N_FOLDS, len(items) + 1, padded_width(_SQUARED_NORM + 1))
        traces = np.zeros((_N_FOLDS, N_POPULARITY_BINS, N_POPULARITY_BINS))
        if n_users >= MIN_USERS:
            for fold, table in enumerate(tables):
                vectors = _item_vectors(ratings, users[folds[users] != fold], items, seed, workers)
                traces[fold] = _fill_table(vectors, statistics.bins[items], statistics.counts[items], table, workers)
        return cls(folds, new_numbers(items, len(ratings.items)), tables.reshape(-1, tables.shape[2]), traces)

    def rows_and_sums(self, users: slice, profiles: SparseRows) -> tuple[Array, Array]:
        """Each rating's row in the stacked tables, and each user's sum of these rows."""
        first_rows = self.folds[users].astype(np.uint32) * np.uint32(len(self.stacked) // _N_FOLDS)
        rows = recoded(profiles.columns, self.table_rows) + first_rows.repeat(profiles.counts)
        sums = aligned_empty(profiles.n_rows, self.stacked.shape[1])
        sum_partners(profiles.indptr, rows, self.stacked, sums)
        return rows, sums


def _busiest(counts: Array, n_kept: int) -> Array:
    """The rows with the most ratings, in ascending order. A row with one rating links nothing."""
    rows = np.flatnonzero(counts > 1)
    return np.sort(rows[np.argsort(-counts[rows], kind="stable")[: max(n_kept, _ALWAYS_KEPT)]])


def _item_vectors(ratings: Ratings, users: Array, items: Array, seed: int, workers: Workers) -> Array:
    """A vector for each of the items, from these users' ratings. What chance would explain is shrunk to 0."""
    by_user = Submatrix(ratings.by_user, users, items, workers)
    by_item = Submatrix(ratings.by_item, items, users, workers)
    user_counts = by_user.counts()
    item_counts = by_item.counts()
    if not user_counts.any():
        return aligned_zeros(len(items), _RANK)
    user_weights = (1 / (user_counts + COUNT_OFFSET)).astype(np.float32)
    item_scales = (1 / np.sqrt(item_counts + COUNT_OFFSET)).astype(np.float32)
    user_sums = aligned_empty(len(users), _RANK)

    def gram_product(basis: Array) -> Array:
        by_user.sum_partners(scaled(basis, item_scales, workers), user_weights, user_sums)
        return by_item.sum_partners(user_sums, item_scales, aligned_empty(len(items), _RANK))

    start = random_start(len(items), _RANK, seed)
    basis, _ = leading_subspace(gram_product, start, _N_STEPS - 1, workers)
    image = gram_product(basis)
    squares, rotation = principal_axes(inner(basis, image, workers))
    weights = np.sqrt(_denoised_strengths(squares, user_counts, item_counts)) * inverse_root(squares) ** 2
    weights[0] = 0  # the first component is popularity
    return times(image, rotation * weights, workers)


def _denoised_strengths(squares: Array, user_counts: Array, item_counts: Array) -> Array:
    """Singular values after the best shrinker for white noise, at half the noise of independent picks."""
    user_noise = chance_noise(user_counts) / 2
    item_noise = chance_noise(item_counts) / 2
    excess = np.maximum(squares - user_noise - item_noise, 0)
    return np.asarray(np.sqrt(np.maximum(excess**2 - 4 * user_noise * item_noise, 0)) * inverse_root(squares))


def _fill_table(vectors: Array, bins: Array, counts: Array, table: Array, workers: Workers) -> Array:
    """Fill an item table. Returns the trace tr(CD) for the covariance matrices C and D of any two popularity bins.

    The vectors get unit length, and are then centred within their bin. So popularity alone makes nothing coherent.
    """
    norms = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    is_known = norms > 1e-6 * norms.max(initial=0)  # the other items keep a row of zeros

    def fill_bin(item_bin: int) -> Array:
        """Fill the rows of one bin, and return its covariance matrix."""
        items = np.flatnonzero(is_known & (bins == item_bin))
        shares = (counts[items] / counts[items].sum()).astype(np.float32)
        centred = vectors[items] / norms[items, None]
        centred -= shares @ centred
        table[items, _VECTOR] = centred
        table[items, _BINS.start + item_bin] = 1
        table[items, _SQUARED_NORM] = np.einsum("ij,ij->i", centred, centred)
        centred *= np.sqrt(shares)[:, None]
        return np.asarray(centred.T @ centred, np.float64).ravel()

    covariances = np.array(workers.map(fill_bin, range(N_POPULARITY_BINS)))
    return np.asarray(covariances @ covariances.T)


def _affinities(profiles: SparseRows, rows: Array, sums: Array, table: Array) -> Array:
    """For each rating: the sum of the item's similarities to the user's other items."""
    lengths = profiles.counts
    products = np.empty(profiles.n_cells, np.float32)
    cell_products(profiles.indptr, rows, sums, table, _RANK, products)
    products -= table[rows, _SQUARED_NORM]
    products[profiles.indptr[:-1][lengths == 1]] = 0  # and not a rounding error
    return np.asarray(products + (_BASE_AFFINITY * lengths).repeat(lengths))


def _z_scores(sums: Array, traces: Array) -> tuple[Array, Array]:
    """The z-scores and the lengths, from each user's sum of rows of the item table.

    z is Σ e·f over the pairs of the user's item vectors, divided by its standard deviation for random items.
    """
    vector_sums = sums[:, _VECTOR]
    bin_counts = sums[:, _BINS].astype(np.float64)
    pair_sums = np.einsum("ij,ij->i", vector_sums, vector_sums, dtype=np.float64) - sums[:, _SQUARED_NORM]
    variances = 2 * (bin_counts * (bin_counts @ traces - np.diag(traces))).sum(axis=1)
    z = np.where(variances > 1e-6, pair_sums, 0) / np.sqrt(np.maximum(variances, 1e-6))
    return z, bin_counts.sum(axis=1)
