"""What any model refuses to fold in."""

from fastmc.data.ratings import Ratings
from fastmc.errors import InputError, shown
from fastmc.factors.history import RatingList
from fastmc.factors.id_matching import MANY_IDS, KnownIds, mismatch
from fastmc.runtime.memory import check_memory

_BYTES_PER_NEW_RATING = 130  # at the peak of a fold-in


def check_room_for_batch(ratings: Ratings) -> None:
    """The new ratings are copied into the model, even those of a store."""
    way_out = "Fit a new model to a store of all the ratings, with this one as init."
    check_memory(_BYTES_PER_NEW_RATING * len(ratings), f"Folding in {len(ratings):,} ratings", way_out)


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
