"""How well the items of each profile go together, by vectors from the SVD of who rated what."""

from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.attacks.rating_statistics import N_POPULARITY_BINS
from fastmc.data.array_ops import offsets, recoded
from fastmc.data.ratings import Ratings
from fastmc.data.rows import SparseRows
from fastmc.kernels.arrays import aligned_zeros, padded_width
from fastmc.kernels.attacks.profile_ratios import ItemStatistics
from fastmc.kernels.attacks.row_sums import cell_products
from fastmc.linalg import (
    inner,
    inverse_root,
    leading_subspace,
    principal_axes,
    random_start,
    scaled,
    sum_partners,
    times,
)
from fastmc.runtime.workers import Workers, row_blocks

_RANK = 64
_N_STEPS = 5  # of subspace iteration
_COUNT_OFFSET = 5  # keeps rows with few ratings from taking over the SVD
_N_FOLDS = 5  # more folds give better item vectors, and each costs one SVD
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
    affinities: Array  # for each cell by user: the sum of the item's similarities to the user's other items


def measure_choice(ratings: Ratings, statistics: ItemStatistics, seed: int, workers: Workers) -> ItemChoice:
    """Each fold of users is measured with item vectors from the other folds, so that no profile supports itself."""
    by_user = ratings.by_user
    n_users = by_user.n_rows
    choice = ItemChoice(np.zeros(n_users), np.zeros(n_users, np.float32), np.zeros(len(ratings), np.float32))
    if n_users < MIN_USERS:
        return choice
    n_ids = n_users + len(ratings.items)
    items = _busiest(statistics.counts, int(_KEPT_ITEM_SHARE * n_ids))
    users = _busiest(by_user.counts, int(_KEPT_USER_SHARE * n_ids))
    table_rows = np.full(len(ratings.items), len(items), np.uint32)  # the other items share a last row of zeros
    table_rows[items] = np.arange(len(items))

    folds = (np.random.default_rng(seed).permutation(n_users) % _N_FOLDS).astype(np.uint8)
    for fold in range(_N_FOLDS):
        training = _with_columns(ratings, users[folds[users] != fold], table_rows, len(items))
        vectors = _item_vectors(training, seed, workers)
        table, traces = _item_table(vectors, statistics.bins[items], statistics.counts[items], workers)
        held_out = np.flatnonzero((folds == fold) & (by_user.counts > 1))
        _measure_users(ratings, held_out, table_rows, table, traces, choice, workers)
    return choice


def _busiest(counts: Array, n_kept: int) -> Array:
    """The rows with the most ratings, in ascending order. A row with one rating links nothing."""
    rows = np.flatnonzero(counts > 1)
    return np.sort(rows[np.argsort(-counts[rows], kind="stable")[: max(n_kept, _ALWAYS_KEPT)]])


def _with_columns(ratings: Ratings, users: Array, new_columns: Array, n_columns: int) -> SparseRows:
    """The rows of these users with their columns renumbered, and without the columns from `n_columns` on."""
    is_user = np.zeros(len(ratings.users), bool)
    is_user[users] = True
    keep = is_user.repeat(ratings.by_user.counts)
    keep &= recoded(ratings.by_user.columns, new_columns < n_columns)
    rows = ratings.by_user.select(keep).without_empty_rows()
    return SparseRows(rows.indptr, recoded(rows.columns, new_columns), rows.codes, n_columns)


def _item_vectors(by_user: SparseRows, seed: int, workers: Workers) -> Array:
    """A vector for each column. Components that chance would explain are shrunk to 0."""
    if not by_user.n_cells:
        return aligned_zeros(by_user.n_columns, _RANK)
    by_item = by_user.transposed(workers)
    user_weights = (1 / (by_user.counts + _COUNT_OFFSET)).astype(np.float32)
    item_scales = (1 / np.sqrt(by_item.counts + _COUNT_OFFSET)).astype(np.float32)
    user_sums = aligned_zeros(by_user.n_rows, _RANK)

    def gram_product(basis: Array) -> Array:
        sum_partners(by_user, scaled(basis, item_scales, workers), workers, user_weights, out=user_sums)
        return sum_partners(by_item, user_sums, workers, item_scales)

    start = random_start(by_item.n_rows, _RANK, seed)
    basis, _ = leading_subspace(gram_product, start, _N_STEPS - 1, workers)
    image = gram_product(basis)
    squares, rotation = principal_axes(inner(basis, image, workers))
    weights = np.sqrt(_denoised_strengths(squares, by_user.counts, by_item.counts)) * inverse_root(squares) ** 2
    weights[0] = 0  # the first component is popularity
    return times(image, rotation * weights, workers)


def _denoised_strengths(squares: Array, user_counts: Array, item_counts: Array) -> Array:
    """Singular values after the best shrinker for white noise, at half the noise of independent picks."""
    user_noise, item_noise = ((c / (c + _COUNT_OFFSET)).sum() / c.sum() / 2 for c in (user_counts, item_counts))
    excess = np.maximum(squares - user_noise - item_noise, 0)
    return np.asarray(np.sqrt(np.maximum(excess**2 - 4 * user_noise * item_noise, 0)) * inverse_root(squares))


def _item_table(vectors: Array, bins: Array, counts: Array, workers: Workers) -> tuple[Array, Array]:
    """The item table, and the trace tr(CD) for the covariance matrices C and D of any two popularity bins.

    The vectors get unit length, and are then centred within their bin. So popularity alone makes nothing coherent.
    """
    norms = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    is_known = norms > 1e-6 * norms.max(initial=0)  # the other items keep a row of zeros
    table = aligned_zeros(len(vectors) + 1, padded_width(_SQUARED_NORM + 1))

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
    return table, covariances @ covariances.T


def _measure_users(
    ratings: Ratings, users: Array, table_rows: Array, table: Array, traces: Array, out: ItemChoice, workers: Workers
) -> None:
    by_user = ratings.by_user

    def measure(block: slice) -> None:
        indptr, places = by_user.places_of(users[block])
        items, codes = by_user.cells(places)
        rows = SparseRows(indptr, table_rows[items], codes, len(table))
        sums = sum_partners(rows, table, Workers(1))
        out.coherence[users[block]], out.lengths[users[block]] = _z_scores(sums, traces)
        products = np.empty(rows.n_cells, np.float32)
        cell_products(indptr, rows.columns, sums, table, _RANK, products)
        out.affinities[places] = products - table[rows.columns, _SQUARED_NORM]

    workers.map(measure, row_blocks(offsets(by_user.counts[users])))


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
