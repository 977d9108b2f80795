"""Habits: how an account rates and picks, each as the mean of one simple term over its ratings."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.attacks.context import SignalContext
from fastmc.attacks.rating_statistics import row_sums
from fastmc.data.rows import SparseRows

_ITEM_PSEUDO_COUNT = 3  # the mean of all ratings counts as this many, beside an item's own


class Habit(NamedTuple):
    low: str  # how a reason describes the accounts with a low mean
    high: str
    terms: Callable[[SparseRows], Array]  # one for each rating of these users


def habits_of(context: SignalContext) -> list[Habit]:
    ratings = context.ratings
    positions = context.positions
    counts = ratings.by_item.counts
    global_mean = np.average(positions, weights=ratings.value_counts)
    item_sums = row_sums(ratings.by_item, positions, context.workers) + _ITEM_PSEUDO_COUNT * global_mean
    item_means = (item_sums / (counts + _ITEM_PSEUDO_COUNT)).astype(np.float32)
    log_counts = np.log(counts, dtype=np.float32)
    extremities = np.abs(2 * positions - 1)

    def residuals(rows: SparseRows) -> Array:
        return np.asarray(positions.take(rows.codes) - item_means.take(rows.columns))

    return [
        Habit("rate lower than others do", "rate higher than others do", residuals),
        Habit("keep close to the items' means", "stray far from the items' means", lambda rows: abs(residuals(rows))),
        Habit("avoid the ends of the scale", "use the ends of the scale", lambda rows: extremities.take(rows.codes)),
        Habit("pick little-known items", "pick popular items", lambda rows: log_counts.take(rows.columns)),
    ]


def profile_sums(context: SignalContext, habit: Habit) -> Array:
    """The sum of the habit's terms for each user."""
    by_user = context.ratings.by_user

    def sums_of(block: slice) -> Array:
        rows = by_user.part(block)
        return np.asarray(np.add.reduceat(habit.terms(rows), rows.indptr[:-1], dtype=np.float64), np.float32)

    return np.concatenate(context.workers.map(sums_of, by_user.blocks))
