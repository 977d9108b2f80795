"""What any model refuses to fold in."""

from fastmc.data.ratings import Ratings
from fastmc.errors import InputError, shown
from fastmc.factors.history import RatingList
from fastmc.factors.id_matching import MANY_IDS, KnownIds, mismatch


def check_some_are_known(users: KnownIds, items: KnownIds, ratings: Ratings, batch: RatingList) -> None:
    nobody_is_known = batch.users.min() >= len(users) and batch.items.min() >= len(items)
    if nobody_is_known and max(len(ratings.users), len(ratings.items)) >= MANY_IDS:
        raise mismatch("the new ratings", "item", ratings.items.ids, items.ids.ids)


def check_users_are_new(users: KnownIds, batch: RatingList) -> None:
    is_known = users.counts[batch.users] > 0
    if is_known.any():
        user = users.ids.ids[batch.users[is_known.argmax()]]
        raise InputError(
            f"The model has earlier ratings by user {shown(user)}, but was saved without them (history=False). "
            "It can fold in only new users."
        )
