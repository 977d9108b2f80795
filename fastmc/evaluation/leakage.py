"""How a test lies to the training ratings: whether it repeats their pairs, and whether it comes later."""

import numpy as np

from fastmc._typing import Array
from fastmc.clicks.click_model import ClickModel
from fastmc.data.marks import Marks
from fastmc.data.rows import ReadableRows
from fastmc.data.times import NO_TIME
from fastmc.errors import InputError
from fastmc.evaluation.held_out import HeldOut
from fastmc.factors.history import Times
from fastmc.ranking.rankable import RankableModel
from fastmc.runtime.workers import Workers, spans

_MOST_OLDER = 0.25  # of the ratings in a test of what comes next; some always arrive late


def without_training_pairs(model: RankableModel, test: HeldOut, workers: Workers) -> tuple[HeldOut, int | None]:
    """The rows that are really held out, and the number of the others, or None if the model cannot tell.

    A training pair is left out even if its rating has changed. To keep just those would select the hardest pairs.
    """
    n_rows = len(test)
    history = model.history
    if history is None:
        if _has_training_counts(model, test):
            raise _not_held_out(n_rows, n_rows)
        return test, None

    def is_held_out(cells: slice) -> Array:
        users, items, _ = test.ratings(cells)
        return history.find(users, items) < 0

    held_out = Marks.of(n_rows, is_held_out, workers)
    n_in_training = n_rows - held_out.count
    if n_in_training == 0:
        return test, 0
    most_allowed = n_rows - 1 if isinstance(model, ClickModel) else n_rows / 2  # people often click an item again
    if n_in_training > most_allowed:
        raise _not_held_out(n_in_training, n_rows)
    return test.subset(held_out, workers), n_in_training


def is_among_training_times(history: ReadableRows, times: Times, test: HeldOut) -> bool:
    """Whether the test ratings are older than their users' latest training ratings, as after a random split."""
    latest = np.append(times.latest(history, np.arange(history.n_rows)), NO_TIME)  # the last is for unknown users
    assert test.times is not None
    n_older = 0
    for cells in spans(len(test)):
        test_times = test.times.numbers(test.rows, cells)
        user_rows = test.user_rows[test.rows.row_numbers(cells)]
        n_older += int(np.count_nonzero((test_times < latest[user_rows]) & np.isfinite(test_times)))
    return n_older > _MOST_OLDER * len(test)


def _has_training_counts(model: RankableModel, test: HeldOut) -> bool:
    """Whether every user and item has as many rows as it had in training."""
    if not np.array_equal(np.bincount(test.user_rows, test.rows.counts, len(model.users.counts)), model.users.counts):
        return False
    item_counts = np.bincount(test.item_rows, test.rows.column_counts(), len(model.items.counts))
    return np.array_equal(item_counts, model.items.counts)


def _not_held_out(n_in_training: int, n_rows: int) -> InputError:
    return InputError(
        f"The model was trained on {n_in_training:,} of these {n_rows:,} ratings, so they are not held out. "
        "Test on other ratings, such as those of Ratings.split (fastmc evaluate without --model). "
        "For the accuracy of GS1MC on any rows, use score."
    )
