"""Which rating values simulated attackers give."""

from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.attacks.rating_statistics import row_sums
from fastmc.data.array_ops import offsets
from fastmc.data.ratings import Ratings
from fastmc.runtime.workers import Workers

# A bandwagon profile gives the highest rating to its most popular fillers: to this share, up to this number.
_BANDWAGON_SHARE = 0.2
_MAX_BANDWAGON_ITEMS = 5


class ItemMoments(NamedTuple):
    """The mean and the standard deviation of each item's ratings."""

    means: Array
    deviations: Array

    @classmethod
    def of(cls, ratings: Ratings, centre: float, workers: Workers) -> "ItemMoments":
        by_item = ratings.by_item
        centred = ratings.values.astype(np.float64) - centre  # for precision
        means = row_sums(by_item, centred, workers) / by_item.counts
        mean_squares = row_sums(by_item, centred**2, workers) / by_item.counts
        return cls(means + centre, np.sqrt(np.maximum(mean_squares - means**2, 0)))


def forged_codes(
    ratings: Ratings,
    item_moments: ItemMoments,
    styles: Array,
    is_push: Array,
    indptr: Array,
    items: Array,
    random: np.random.Generator,
) -> Array:
    """The code of each forged rating. `styles` holds the kind whose way of rating each attacker follows.

    A target gets an extreme. A filler gets a normal draw around its item's mean, or around the mean of all ratings,
    rounded to the nearest value that occurs.
    """
    values = ratings.values.astype(np.float64)
    global_mean = np.average(values, weights=ratings.value_counts)
    global_deviation = np.sqrt(np.average((values - global_mean) ** 2, weights=ratings.value_counts))
    follows_item = np.isin(styles, ("average", "copied")).repeat(np.diff(indptr))
    draws = random.normal(
        np.where(follows_item, item_moments.means[items], global_mean),
        np.where(follows_item, item_moments.deviations[items], global_deviation),
    )
    codes = nearest_codes(values, draws).astype(ratings.by_user.codes.dtype)

    highest_code = len(values) - 1
    bandwagons = np.flatnonzero(styles == "bandwagon")
    codes[_most_popular_fillers(bandwagons, indptr, items, ratings.by_item.counts)] = highest_code
    codes[indptr[:-1]] = np.where(is_push, highest_code, 0)
    return codes


def nearest_codes(values: Array, draws: Array) -> Array:
    """The code of the value that is nearest to each draw."""
    return np.searchsorted(values[:-1] / 2 + values[1:] / 2, draws)


def _most_popular_fillers(attackers: Array, indptr: Array, items: Array, popularity: Array) -> Array:
    """The cells in which these bandwagon attackers give the highest rating."""
    n_fillers = np.diff(indptr)[attackers] - 1
    positions = np.arange(n_fillers.sum()) - offsets(n_fillers)[:-1].repeat(n_fillers)  # within each profile
    cells = (indptr[attackers] + 1).repeat(n_fillers) + positions
    # One key sorts by attacker, and then by descending popularity.
    order = np.argsort((attackers << 32).repeat(n_fillers) - popularity[items[cells]], kind="stable")
    n_selected = np.minimum(np.ceil(_BANDWAGON_SHARE * n_fillers), _MAX_BANDWAGON_ITEMS)
    return np.asarray(cells[order[positions < n_selected.repeat(n_fillers)]])
