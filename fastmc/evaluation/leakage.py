"""How a test lies to the training ratings: whether it repeats their pairs, and whether it comes later."""

import numpy as np

from fastmc._typing import Array
from fastmc.clicks.click_model import ClickModel
from fastmc.data.array_ops import histogram
from fastmc.data.rows import ReadableRows
from fastmc.errors import InputError
from fastmc.estimators.held_out import HeldOut
from fastmc.factors.history import Times
from fastmc.ranking.rankable import RankableModel

_MOST_OLDER = 0.25  # of the ratings in a test of what comes next; some always arrive late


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
    most_allowed = n_rows - 1 if isinstance(model, ClickModel) else n_rows / 2  # people often click an item again
    if n_in_training > most_allowed:
        raise _not_held_out(n_in_training, n_rows)
    return test.select(is_held_out), n_in_training


def is_among_training_times(history: ReadableRows, times: Times, test_users: Array, test_times: Array) -> bool:
    """Whether the test ratings are older than their users' latest training ratings, as after a random split."""
    latest = np.full(history.n_rows + 1, -np.inf)
    for users in history.blocks:
        bounds = history.bounds(users)
        has_ratings = np.diff(bounds) > 0
        block_times = times.numbers(history, slice(bounds[0], bounds[-1]))
        latest[users][has_ratings] = np.maximum.reduceat(block_times, bounds[:-1][has_ratings] - bounds[0])
    is_older = (test_times < latest[test_users]) & np.isfinite(test_times)
    return bool(is_older.mean() > _MOST_OLDER)


def _has_training_counts(model: RankableModel, test: HeldOut) -> bool:
    """Whether every user and item has as many rows as it had in training."""
    user_counts = histogram(test.user_rows, len(model.users.counts))
    item_counts = histogram(test.item_rows, len(model.items.counts))
    return np.array_equal(user_counts, model.users.counts) and np.array_equal(item_counts, model.items.counts)


def _not_held_out(n_in_training: int, n_rows: int) -> InputError:
    return InputError(
        f"The model was trained on {n_in_training:,} of these {n_rows:,} ratings, so they are not held out. "
        "Test on other ratings, such as those of Ratings.split (fastmc evaluate without --model). "
        "For the accuracy of GS1MC on any rows, use score."
    )
