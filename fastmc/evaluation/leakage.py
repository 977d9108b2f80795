"""Keeps training ratings out of a test."""

import numpy as np

from fastmc.data.array_ops import histogram
from fastmc.errors import InputError
from fastmc.estimators.held_out import HeldOut
from fastmc.ranking.rankable import RankableModel


def without_training_pairs(model: RankableModel, test: HeldOut) -> tuple[HeldOut, int | None]:
    """The rows that are really held out, and the number of the others, or None if the model cannot tell.

    A training pair is left out even if its rating has changed. To keep just those would select the hardest pairs.
    """
    n_rows = len(test.liked)
    if model.history is None:
        if _has_training_counts(model, test):
            raise _not_held_out(n_rows, n_rows)
        return test, None
    is_held_out = model.history.find(test.user_rows, test.item_rows) < 0
    n_in_training = n_rows - int(np.count_nonzero(is_held_out))
    if n_in_training == 0:
        return test, 0
    if n_in_training > n_rows / 2:
        raise _not_held_out(n_in_training, n_rows)
    return test.select(is_held_out), n_in_training


def _has_training_counts(model: RankableModel, test: HeldOut) -> bool:
    """Whether every user and item has as many rows as it had in training."""
    user_counts = histogram(test.user_rows, len(model.users.counts))
    item_counts = histogram(test.item_rows, len(model.items.counts))
    return np.array_equal(user_counts, model.users.counts) and np.array_equal(item_counts, model.items.counts)


def _not_held_out(n_in_training: int, n_rows: int) -> InputError:
    return InputError(
        f"The model was trained on {n_in_training:,} of these {n_rows:,} ratings, so they are not held out. "
        "Test on other ratings, such as those of Ratings.split (fastmc evaluate without --model). "
        "For the accuracy on any rows, use score."
    )
