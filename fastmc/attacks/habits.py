"""Habits: how an account rates and picks, each as the mean of one simple term over its ratings."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.attacks.blockwise import map_parts
from fastmc.attacks.context import SignalContext
from fastmc.attacks.rating_statistics import row_sums
from fastmc.data.rows import SparseRows

_ITEM_PSEUDO_COUNT = 3  # the mean of all ratings counts as this many, beside an item's own


class Habit(NamedTuple):
    low: str  # how a reason describes the accounts with a low mean
    high: str
    terms: Callable[[Array, Array], Array]  # of some ratings, given their items and their codes


def habits_of(context: SignalContext) -> list[Habit]:
    ratings = context.ratings
    positions = context.positions
    counts = ratings.by_item.counts
    global_mean = np.average(positions, weights=ratings.value_counts)
    item_sums = row_sums(ratings.by_item, positions, context.workers) + _ITEM_PSEUDO_COUNT * global_mean
    item_means = (item_sums / (counts + _ITEM_PSEUDO_COUNT)).astype(np.float32)
    log_counts = np.log(counts, dtype=np.float32)
    extremities = np.abs(2 * positions - 1)

    def residuals(items: Array, codes: Array) -> Array:
        return np.asarray(positions.take(codes) - item_means.take(items))

    def distances(items: Array, codes: Array) -> Array:
        return np.asarray(np.abs(residuals(items, codes)))

    return [
        Habit("rate lower than others do", "rate higher than others do", residuals),
        Habit("keep close to the items' means", "stray far from the items' means", distances),
        Habit("avoid the ends of the scale", "use the ends of the scale", lambda _, codes: extremities.take(codes)),
        Habit("pick little-known items", "pick popular items", lambda items, _: log_counts.take(items)),
    ]


def profile_sums(context: SignalContext, habit: Habit) -> Array:
    """The sum of the habit's terms for each user."""

    def sums_of(_: slice, rows: SparseRows) -> Array:
        terms = habit.terms(rows.columns, rows.codes)
        return np.asarray(np.add.reduceat(terms, rows.indptr[:-1], dtype=np.float64), np.float32)

    return np.concatenate(map_parts(sums_of, context.ratings.by_user, context.workers))
