"""Whether the pairs of `exclude=` can take the place of a history that was not saved.

Such a model knows only how many ratings each user and each item has. So these checks refuse a table that contradicts
those counts. They cannot prove that a table is the right one.
"""

import numpy as np

from fastmc._typing import Array
from fastmc.data.array_ops import histogram, recoded
from fastmc.data.rows import SparseRows
from fastmc.errors import InputError, shown
from fastmc.ranking.candidates import ItemsByUser
from fastmc.ranking.rankable import RankableModel
from fastmc.ranking.scorer import ItemsByQuery


def check_excluded_pairs_cover_history(
    model: RankableModel, excluded: ItemsByUser, user_ids: Array, user_rows: Array
) -> None:
    """Refuse pairs that cannot hold all that these users have rated."""
    # A pair whose item has no ratings cannot be one of the history.
    is_rated_item = recoded(excluded.items.columns, model.items.counts > 0)
    excluded = ItemsByUser(excluded.users, excluded.items.select(is_rated_item))

    # The rows are taken once each, since two spellings of an id find the same row.
    user_rows, first_places = np.unique(user_rows, return_index=True)
    user_ids = user_ids[first_places]
    items_by_user = excluded.items_of(user_ids)
    n_pairs = _lengths(items_by_user)
    n_ratings = model.users.counts[user_rows]
    if (user := _first(n_pairs < n_ratings)) is not None:
        raise _refusal(
            f"user {shown(user_ids[user])} has {n_ratings[user]:,} ratings, and {n_pairs[user]:,} of them are excluded"
        )

    # If the table has enough pairs for every user, it is meant as the whole history, and all of it is checked.
    if len(excluded.users) >= np.count_nonzero(model.users.counts):
        items_of_all = excluded.items_of(model.users.ids.ids)
        all_counts = model.users.counts[:-1]
        if (_lengths(items_of_all) >= all_counts).all():
            items_by_user = items_of_all
            n_ratings = all_counts
    _check_item_counts(model, items_by_user, n_ratings)


def _check_item_counts(model: RankableModel, items_by_user: ItemsByQuery, n_ratings: Array) -> None:
    """Compare the pairs of some users, who have `n_ratings` each, with the items' numbers of ratings."""
    item_ids = model.items.ids.ids
    item_counts = model.items.counts[:-1]
    has_ratings = n_ratings > 0
    n_pairs = _pairs_per_item(items_by_user.table, items_by_user.rows[has_ratings])

    # Each of the other users can account for only one rating of an item.
    n_other_users = np.count_nonzero(model.users.counts) - np.count_nonzero(has_ratings)
    least_pairs = item_counts - n_other_users
    if (item := _first(n_pairs < least_pairs)) is not None:
        raise _refusal(
            f"item {shown(item_ids[item])} has {item_counts[item]:,} ratings, at least {least_pairs[item]:,} of them "
            f"by these users, and is excluded for {n_pairs[item]:,}"
        )

    # If a user has exactly as many pairs as ratings, each of those pairs must be a rating.
    is_exact = has_ratings & (_lengths(items_by_user) == n_ratings)
    n_raters = _pairs_per_item(items_by_user.table, items_by_user.rows[is_exact])
    if (item := _first(n_raters > item_counts)) is not None:
        raise _refusal(
            f"item {shown(item_ids[item])} has {item_counts[item]:,} ratings, and the excluded pairs would give it "
            f"{n_raters[item]:,}"
        )

    # No more of an item's pairs can be ratings than it has ratings.
    n_possible = np.minimum(n_pairs, item_counts).sum()
    if n_possible < n_ratings.sum():
        raise _refusal(f"these users have {n_ratings.sum():,} ratings, and at most {n_possible:,} of them are excluded")


def _lengths(items: ItemsByQuery) -> Array:
    return np.asarray(np.append(items.table.counts, 0)[items.rows])


def _pairs_per_item(pairs: SparseRows, rows: Array) -> Array:
    """For each item, the number of these rows that hold it."""
    is_chosen = np.zeros(pairs.n_rows, bool)
    is_chosen[rows] = True
    return histogram(pairs.columns[is_chosen.repeat(pairs.counts)], pairs.n_columns)


def _first(is_wrong: Array) -> int | None:
    return int(is_wrong.argmax()) if is_wrong.any() else None


def _refusal(finding: str) -> InputError:
    return InputError(
        "The model was saved without who rated what (history=False), so it would recommend items already rated: "
        f"{finding}. Pass all the rated pairs of the users that you ask for as exclude= (--exclude)."
    )
