"""Each item's mean rating: of all its ratings, of those that cleaning keeps, and weighted against new accounts."""

from dataclasses import dataclass

import numpy as np

from fastmc._typing import Array
from fastmc.attacks.rating_statistics import row_sums
from fastmc.attacks.suspect_ratings import SuspectRatings
from fastmc.data.ratings import Ratings
from fastmc.runtime.workers import Workers

# The mean of all items counts as some full raters, beside an item's own. That number is learned within these limits.
_MIN_PRIOR_COUNT = 2
_MAX_PRIOR_COUNT = 20
_TYPICAL_SHARE = 0.25  # of the ratings come from accounts that weigh less than 1; more resists better, and is noisier


@dataclass(frozen=True)
class ItemMeans:
    """Each array has one entry for each item."""

    overall: Array
    clean: Array  # NaN where no rating is left
    robust: Array

    @classmethod
    def of(cls, ratings: Ratings, is_fake_account: Array, suspects: SuspectRatings, workers: Workers) -> "ItemMeans":
        """Cleaning drops the suspect ratings, and all ratings of the fake accounts."""
        values = ratings.values.astype(np.float64)

        def kept_sums(terms: Array, user_weights: Array) -> Array:
            of_suspects = terms[suspects.codes] * user_weights[suspects.users]
            sums = row_sums(ratings.by_item, terms, workers, user_weights)
            return np.asarray(sums - np.bincount(suspects.items, of_suspects, len(sums)))

        ones = np.ones(len(values))
        clean_counts = kept_sums(ones, ~is_fake_account)
        clean = kept_sums(values, ~is_fake_account) / np.where(clean_counts > 0, clean_counts, np.nan)

        weights = _rater_weights(ratings.by_user.counts, is_fake_account)
        centre = np.average(values, weights=ratings.value_counts)
        variance = np.average((values - centre) ** 2, weights=ratings.value_counts)
        robust = centre + _shrunk_means(kept_sums(values - centre, weights), kept_sums(ones, weights), variance)
        return cls(row_sums(ratings.by_item, values, workers) / ratings.by_item.counts, clean, robust)


def _rater_weights(lengths: Array, is_fake_account: Array) -> Array:
    """Up to a typical length, a rater weighs as much as it has rated. So many small accounts buy no more than one."""
    if is_fake_account.all():
        return np.zeros(len(lengths))
    # The typical length is a quantile over the ratings, and not over the accounts, so small accounts hardly move it.
    ratings_by_length = np.cumsum(np.bincount(lengths, lengths * ~is_fake_account))
    typical_length = ratings_by_length.searchsorted(_TYPICAL_SHARE * ratings_by_length[-1])
    return np.asarray(np.minimum(lengths / typical_length, 1) * ~is_fake_account)


def _shrunk_means(sums: Array, counts: Array, rating_variance: float) -> Array:
    """Empirical Bayes: an item with few ratings stays near the typical item."""
    is_rated = counts > 1e-9
    if not is_rated.any():
        return np.zeros(len(sums))
    means = sums[is_rated] / counts[is_rated]
    trust = counts[is_rated] / (counts[is_rated] + _MAX_PRIOR_COUNT)
    typical = np.average(means, weights=trust)
    noise = rating_variance / np.maximum(counts[is_rated], 1)
    item_variance = np.average((means - typical) ** 2 - noise, weights=trust)
    prior_count = max(rating_variance / max(item_variance, rating_variance / _MAX_PRIOR_COUNT), _MIN_PRIOR_COUNT)
    return np.asarray((sums + prior_count * typical) / (counts + prior_count))
