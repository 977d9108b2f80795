"""Which rating of a fabricated profile is the point of it."""

import numpy as np

from fastmc._typing import Array
from fastmc.attacks.findings import Suspects
from fastmc.attacks.tallies import N_BINS, row_sums
from fastmc.data.ratings import Ratings
from fastmc.kernels.attacks.leave_one_out import PRIOR_RATINGS, Catalogue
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
    perhaps on one that other fakes aim at too.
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

    shares = _target_chances(owners, 2 * items + pushes, odds[fakes[owners]] / as_filler, need, fresh, len(fakes))
    return Suspects(fakes[owners], items, codes, pushes, shares)


def _target_chances(owners: Array, aims: Array, odds: Array, need: Array, fresh: Array, n_fakes: int) -> Array:
    """For each candidate rating. An aim is an item and, in its lowest bit, a push. `odds` lack the prior of the aim.

    A fake either follows the aim of another, or picks a `fresh` one. EM learns how often it follows, and pushes.
    """
    pushes, aims = aims % 2 == 1, np.unique(aims, return_inverse=True)[1]
    (chances, earlier, echoes), shared, push_share = np.zeros((3, len(aims))), 0.5, 0.5

    def of_others(values: Array) -> Array:
        return np.asarray(np.bincount(aims, values)[aims] - values)

    for _ in range(_ROUNDS):
        pull = shared / n_fakes * need / np.average(need, weights=chances + 1e-12)
        # A rating has raised the others with its aim. That echo is taken out, or two fillers would talk each other up.
        followed = pull * np.maximum(of_others(chances) - of_others(echoes) * earlier, 0)
        prior = followed + (1 - shared) * fresh * np.where(pushes, push_share, 1 - push_share)
        earlier, chances = chances, odds * prior
        chances /= 1 + np.bincount(owners, chances)[owners]  # the 1: the user is genuine after all
        echoes = pull * chances * (1 - chances) / prior  # how a chance moves with that of another of its aim
        shared = ((chances * followed / prior).sum() + 0.5) / (chances.sum() + 1)
        push_share = (chances[pushes].sum() + 0.5) / (chances.sum() + 1)
    return np.asarray(chances)
