"""How much each account has in common with the accounts that are most like it."""

from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.data.array_ops import recoded
from fastmc.data.ratings import Ratings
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


def find_partners(
    ratings: Ratings, levels: Array, histograms: Array, origins: Array, seed: int, workers: Workers
) -> Partners:
    """`origins` holds, for each cell by item, its position among the cells by user."""
    seating = seating_of(ratings, levels, histograms, origins, seed, workers)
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


def seating_of(
    ratings: Ratings, levels: Array, histograms: Array, origins: Array, seed: int, workers: Workers
) -> Seating:
    by_user = ratings.by_user
    by_item = ratings.by_item
    cell_levels = read_only(recoded(by_user.codes, levels))
    seated_cells = np.zeros(len(ratings), np.uint32)
    seats = np.empty(len(ratings), np.uint32)
    users_of_cells = by_user.row_numbers()

    def seat(block: slice) -> None:
        bounds = read_only(by_item.bounds(block))
        starts = np.empty((2, histograms.shape[1] + 1), np.int64)
        twin_search.assign_seats(bounds, origins, cell_levels, seed % 2**32, starts, seated_cells)
        cells = seated_cells[bounds[0] : bounds[-1]]
        seats[cells] = np.arange(bounds[0], bounds[-1], dtype=np.uint32)
        cells[:] = users_of_cells[cells]  # from here on, the array holds the seated users

    workers.map(seat, by_item.blocks)
    return Seating(
        indptr=read_only(by_user.indptr),
        items=read_only(by_user.columns),
        levels=cell_levels,
        seats=seats,
        seated_users=seated_cells,
        item_indptr=read_only(by_item.indptr),
        histograms=histograms,
    )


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
