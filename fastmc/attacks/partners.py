"""How much each account has in common with the accounts that are most like it."""

from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.attacks.blockwise import cell_array, cells_of, in_column_order, map_parts
from fastmc.data.array_ops import recoded
from fastmc.data.ratings import Ratings
from fastmc.data.rows import ReadableRows, SparseRows
from fastmc.kernels.arrays import read_only
from fastmc.kernels.attacks import twin_search
from fastmc.kernels.attacks.twin_search import N_PARTNERS, SAME_ITEMS, SAME_RATINGS, Seating
from fastmc.runtime.workers import Workers, spans

_MIN_LENGTH = 3  # shorter profiles are equal by chance too often to be worth a comparison
_USERS_PER_CALL = 1024


class Partners(NamedTuple):
    """Each array has one entry for each user. The scores are log-likelihood ratios for "copied from the partner"."""

    same_items: Array  # the best score for the choice of items
    same_ratings: Array  # the best score for the items with their ratings
    # The same two for the second-best partner. Two accounts alike may be one person's; three begin a farm.
    second_same_items: Array
    second_same_ratings: Array
    closest: Array  # the row of the partner with the best score for the ratings
    second_closest: Array
    n_equal: Array  # the ratings that the user shares with that partner
    n_second_equal: Array  # and with the second-best partner
    n_last_equal: Array  # and with the least alike of the partners that were compared


def find_partners(ratings: Ratings, levels: Array, histograms: Array, seed: int, workers: Workers) -> Partners:
    """`levels` holds the level of each distinct rating value."""
    seating = seating_of(ratings, levels, histograms, seed, workers)
    n_users = len(ratings.users)
    partners = Partners(*np.zeros((4, n_users), np.float32), *np.zeros((5, n_users), np.int32))
    compared = np.flatnonzero(ratings.by_user.counts >= _MIN_LENGTH)
    batches = spans(len(compared), _USERS_PER_CALL)

    def search(thread: int) -> None:
        scratch = twin_search.new_scratch(n_users, len(ratings.items))
        for batch in batches[thread :: workers.count]:
            if workers.is_cancelled:
                return
            users = compared[batch]
            comparisons = np.zeros((len(users), N_PARTNERS, 5))
            twin_search.compare_with_partners(seating, users, scratch, comparisons)
            for column, values in zip(partners, _summary(comparisons), strict=True):
                column[users] = values

    workers.map(search, range(min(workers.count, len(batches))))
    return partners


def seating_of(ratings: Ratings, levels: Array, histograms: Array, seed: int, workers: Workers) -> Seating:
    """The search reads these arrays at any place, so it cannot go block by block."""
    by_user = ratings.by_user
    by_item = ratings.by_item
    seated_users = cell_array(by_item, np.uint32)

    def seat(block: slice, part: SparseRows) -> None:
        cells = cells_of(by_item, block)
        starts = np.empty((2, histograms.shape[1] + 1), np.int64)
        users, cell_levels = part.recoded(levels).kernel_cells()
        twin_search.assign_seats(
            part.indptr, users, cell_levels, seed % 2**32 + cells.start, starts, seated_users[cells]
        )

    map_parts(seat, by_item, workers)
    no_codes = np.broadcast_to(np.uint8(0), len(ratings))
    by_seat = SparseRows(by_item.indptr, seated_users, no_codes, by_user.n_rows)
    seats = in_column_order(lambda _, part: _positions_in_rows(part), np.uint32, by_seat, by_user, workers)
    items, cell_levels = _whole_profiles(by_user, levels, workers).kernel_cells()
    return Seating(
        indptr=read_only(by_user.indptr),
        items=items,
        levels=cell_levels,
        seats=seats,
        seated_users=seated_users,
        item_indptr=read_only(by_item.indptr),
        histograms=histograms,
    )


def _positions_in_rows(rows: SparseRows) -> Array:
    return np.asarray(np.arange(rows.n_cells) - rows.indptr[:-1].repeat(rows.counts))


def _whole_profiles(by_user: ReadableRows, levels: Array, workers: Workers) -> ReadableRows:
    """The ratings as levels, in one array of columns and one of codes. A store need not hold them in one piece."""
    if not by_user.is_stored:
        return by_user.recoded(levels)
    out = SparseRows(by_user.indptr, cell_array(by_user, np.uint32), cell_array(by_user, np.uint8), by_user.n_columns)

    def copy(block: slice, part: SparseRows) -> None:
        out.columns[cells_of(by_user, block)] = part.columns
        out.codes[cells_of(by_user, block)] = recoded(part.codes, levels)

    map_parts(copy, by_user, workers)
    return out


def _summary(comparisons: Array) -> Partners:
    rows = np.arange(len(comparisons))
    ranking = np.argsort(-comparisons[:, :, SAME_RATINGS], axis=1, kind="stable")
    best = comparisons[rows, ranking[:, 0]]
    second = comparisons[rows, ranking[:, 1]]
    return Partners(
        same_items=comparisons[:, :, SAME_ITEMS].max(axis=1),
        same_ratings=best[:, SAME_RATINGS],
        second_same_items=second[:, SAME_ITEMS],
        second_same_ratings=second[:, SAME_RATINGS],
        closest=best[:, twin_search.PARTNER],
        second_closest=second[:, twin_search.PARTNER],
        n_equal=best[:, twin_search.N_EQUAL],
        n_second_equal=second[:, twin_search.N_EQUAL],
        n_last_equal=comparisons[:, :, twin_search.N_EQUAL].min(axis=1),
    )
