"""Which rating of a fabricated profile is the point of it."""

import numpy as np

from fastmc.attacks.findings import Suspects
from fastmc.attacks.tallies import N_BINS, row_sums
from fastmc.data.ratings import Ratings
from fastmc.kernels.compiler import Array
from fastmc.kernels.surprise import PRIOR_RATINGS, Catalogue
from fastmc.runtime.workers import Workers

_ROUNDS = 20
_RATED_AT_LARGE = 0.5  # the share of fillers that are rated without a look at the item
_LEAST_NEED = 0.02  # even an item that everybody likes may be pushed


def likely_targets(
    ratings: Ratings,
    catalogue: Catalogue,
    levels: Array,
    liked: Array,
    odds: Array,
    flagged: Array,
    workers: Workers,
) -> Suspects:
    """The extreme ratings of the users with `odds` above 0, each with the chance that it is the user's target.

    The odds are those of a fabricated profile, before the evidence of any target.

    A profile has one target. It is a rating that is unlikely as a filler, on an item that needs the help, and
    perhaps on one that other fakes aim at too. EM learns how often they share a target, and how often they push.
    """
    fakes = np.flatnonzero(odds > 0)
    rows, n_items = ratings.by_user.take(fakes), len(ratings.items)
    owners = rows.row_numbers().astype(np.int64)
    in_bins = np.bincount(owners * N_BINS + catalogue.bins[rows.columns], minlength=len(fakes) * N_BINS)
    extreme = np.flatnonzero(np.isin(levels, (0, levels.max()))[rows.codes])
    if not len(extreme):
        return Suspects.joined()
    owners, items, codes = owners[extreme], rows.columns[extreme].astype(np.int64), rows.codes[extreme]
    pushes, bins = levels[codes] > 0, catalogue.bins[items]

    def clean_share(marked: Array) -> Array:
        overall = ratings.value_counts[marked].sum() / len(ratings)
        return np.asarray((row_sums(ratings.by_item, marked, workers, ~flagged) + 2 * overall)[items] / (n_clean + 2))

    n_clean = row_sums(ratings.by_item, np.ones(len(levels)), workers, ~flagged)[items]
    as_filler = np.where(pushes, clean_share(levels == levels.max()), clean_share(levels == 0))
    as_filler += _RATED_AT_LARGE * (catalogue.level_shares[levels[codes]] - as_filler)
    need = np.where(pushes, clean_share(~liked), clean_share(liked)) ** 2 + _LEAST_NEED
    popularity = catalogue.counts[items] / len(ratings)
    bin_share = (in_bins[owners * N_BINS + bins] - 1 + PRIOR_RATINGS * catalogue.bin_shares[bins]) / (
        rows.counts[owners] - 1 + PRIOR_RATINGS
    )
    as_filler *= rows.counts[owners] * popularity * bin_share / catalogue.bin_shares[bins]
    fresh = need / np.mean(need) * (popularity + 1 / n_items) / 2

    aims, prior_odds = np.unique(2 * items + pushes, return_inverse=True)[1], odds[fakes[owners]]
    shares, shared, push_share = np.zeros(len(aims)), 0.5, 0.5
    for _ in range(_ROUNDS):
        followed = shared * (np.bincount(aims, shares)[aims] - shares) / len(fakes)
        followed *= need / np.average(need, weights=shares + 1e-12)
        prior = followed + (1 - shared) * fresh * np.where(pushes, push_share, 1 - push_share)
        shares = prior_odds * prior / as_filler
        shares /= 1 + np.bincount(owners, shares)[owners]  # the 1: the user is genuine after all
        shared = ((shares * followed / prior).sum() + 0.5) / (shares.sum() + 1)
        push_share = (shares[pushes].sum() + 0.5) / (shares.sum() + 1)
    return Suspects(fakes[owners], items, codes, pushes, shares)
