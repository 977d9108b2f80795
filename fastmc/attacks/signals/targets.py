"""Targets: a fabricated profile exists for one extreme rating. Its other ratings are fillers."""

import numpy as np

from fastmc._typing import Array
from fastmc.attacks.context import SignalContext
from fastmc.attacks.rating_statistics import N_POPULARITY_BINS, row_sums
from fastmc.attacks.signals.signal import MAX_LOG_RATIO_OF_ONE_RATING, ProfileSignal, Verdict
from fastmc.attacks.suspect_ratings import SuspectRatings
from fastmc.data.rows import SparseRows
from fastmc.kernels.attacks.profile_ratios import NOISE_SHARE, NUKE, PSEUDO_COUNT, PUSH

_N_ITERATIONS = 20  # of EM; each takes one pass over the extreme ratings of the fakes
_GLOBAL_STYLE_SHARE = 0.5  # the share of fillers that are rated without a look at the item
_MIN_NEED = 0.02  # even an item that everybody likes may be pushed
_ITEM_PSEUDO_COUNT = 2  # the global shares count as this many ratings, beside an item's own
_MAX_LOG_ODDS = 30  # as good as certain, and far from an overflow


class TargetSignal(ProfileSignal):
    """Looks for an unlikely extreme rating in each profile, and then finds the target of each accused user."""

    name = "target"
    title = "An unlikely extreme rating"

    def __init__(self, context: SignalContext) -> None:
        self._context = context
        log_ratios = np.log(context.model_ratios[:, [PUSH, NUKE]].T + NOISE_SHARE)
        self.log_ratios = np.minimum(log_ratios, MAX_LOG_RATIO_OF_ONE_RATING)

    def suspect_ratings(self, verdict: Verdict, other_log_odds: Array) -> SuspectRatings:
        """The extreme ratings of the accused users, each with the probability that it is the user's target.

        A target is unlikely as a filler, its item needs the help, and other fakes may have the same target.
        """
        context = self._context
        fakes = np.flatnonzero(verdict.accused)
        profiles = context.ratings.by_user.take(fakes)
        is_extreme = np.isin(context.levels, (0, context.levels.max()))
        candidates = profiles.select(is_extreme[profiles.codes])
        if not candidates.n_cells:
            return SuspectRatings.empty()
        owners = candidates.row_numbers().astype(np.int64)  # positions in `fakes`
        items = candidates.columns.astype(np.int64)
        levels = context.levels[candidates.codes]
        is_push = levels > 0

        p_rating, need = _filler_probabilities_and_needs(context, verdict.flagged, items, levels)
        p_filler = p_rating * _pick_probabilities(context, profiles, owners, items)
        odds = np.exp(np.minimum(other_log_odds[fakes[owners]], _MAX_LOG_ODDS)) / p_filler
        # A fake that picks a target of its own does so by popularity or uniformly, and prefers items in need.
        popularity = context.items.counts[items] / len(context.ratings)
        own_prior = need / np.mean(need) * (popularity + 1 / len(context.ratings.items)) / 2
        scores = _target_probabilities(owners, items, is_push, odds, need, own_prior, len(fakes))
        return SuspectRatings(fakes[owners], items, candidates.codes, is_push, scores)


def _filler_probabilities_and_needs(
    context: SignalContext, flagged: Array, items: Array, levels: Array
) -> tuple[Array, Array]:
    """For each extreme rating: the probability that a filler gets this level, and how much its item needs it."""
    ratings = context.ratings
    is_push = levels > 0
    n_clean = row_sums(ratings.by_item, np.ones(len(ratings.values)), context.workers, ~flagged)[items]

    def clean_share(value_mask: Array) -> Array:
        """The smoothed share of these values among the item's ratings from users who are not flagged."""
        global_share = ratings.value_counts[value_mask].sum() / len(ratings)
        counts = row_sums(ratings.by_item, value_mask, context.workers, ~flagged)[items]
        return np.asarray((counts + _ITEM_PSEUDO_COUNT * global_share) / (n_clean + _ITEM_PSEUDO_COUNT))

    highest_share = clean_share(context.levels == context.levels.max())
    lowest_share = clean_share(context.levels == 0)
    p_rating = np.where(is_push, highest_share, lowest_share)
    p_rating += _GLOBAL_STYLE_SHARE * (context.items.level_shares[levels] - p_rating)
    opposed_share = np.where(is_push, clean_share(~context.is_like), clean_share(context.is_like))
    return p_rating, opposed_share**2 + _MIN_NEED


def _pick_probabilities(context: SignalContext, profiles: SparseRows, owners: Array, items: Array) -> Array:
    """The probability that each item is among its owner's fillers, given the popularity of the owner's other items."""
    statistics = context.items
    profile_bins = profiles.row_numbers().astype(np.int64) * N_POPULARITY_BINS + statistics.bins[profiles.columns]
    bins = statistics.bins[items]
    n_in_bin = np.bincount(profile_bins)[owners * N_POPULARITY_BINS + bins]
    lengths = profiles.counts[owners]
    global_bin_share = statistics.bin_shares[bins]
    own_bin_share = (n_in_bin - 1 + PSEUDO_COUNT * global_bin_share) / (lengths - 1 + PSEUDO_COUNT)
    popularity = statistics.counts[items] / len(context.ratings)
    return np.asarray(lengths * popularity * own_bin_share / global_bin_share)


def _target_probabilities(
    owners: Array, items: Array, is_push: Array, odds: Array, need: Array, own_prior: Array, n_fakes: int
) -> Array:
    """For each candidate rating: the probability that it is its owner's target. `odds` lack the target's prior.

    A fake either follows the target of another fake, or picks its own. EM learns how often fakes follow, and how
    often they push.
    """
    _, targets = np.unique(2 * items + is_push, return_inverse=True)  # a target is an item with a direction

    def sum_of_others(values: Array) -> Array:
        """The sum over the other candidates with the same target."""
        return np.asarray(np.bincount(targets, values)[targets] - values)

    probabilities = previous = sensitivities = np.zeros(len(targets))
    follow_share = push_share = 0.5
    for _ in range(_N_ITERATIONS):
        attraction = follow_share / n_fakes * need / np.average(need, weights=probabilities + 1e-12)
        # A candidate has raised the others with its target. That feedback is removed, or two fillers on the same
        # item would raise each other without end.
        feedback = sum_of_others(sensitivities) * previous
        follow_prior = attraction * np.maximum(sum_of_others(probabilities) - feedback, 0)
        prior = follow_prior + (1 - follow_share) * own_prior * np.where(is_push, push_share, 1 - push_share)

        previous = probabilities
        probabilities = odds * prior
        probabilities /= 1 + np.bincount(owners, probabilities)[owners]  # the 1: the user is genuine after all
        # How a probability changes with that of another candidate with the same target.
        sensitivities = attraction * probabilities * (1 - probabilities) / prior
        follow_share = ((probabilities * follow_prior / prior).sum() + 0.5) / (probabilities.sum() + 1)
        push_share = (probabilities[is_push].sum() + 0.5) / (probabilities.sum() + 1)
    return probabilities
