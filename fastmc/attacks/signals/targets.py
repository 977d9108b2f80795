"""Targets: a fabricated profile exists for one extreme rating. Its other ratings are fillers."""

import numpy as np

from fastmc._typing import Array
from fastmc.attacks.blockwise import cell_array, small_blocks
from fastmc.attacks.context import SignalContext
from fastmc.attacks.rating_statistics import N_POPULARITY_BINS, row_sums
from fastmc.attacks.signals.signal import MAX_LOG_RATIO_OF_ONE_RATING, ProfileSignal, Verdict
from fastmc.attacks.signals.target_fit import CANDIDATE, TargetCandidates, Targets, fit_targets
from fastmc.attacks.suspect_ratings import SuspectRatings
from fastmc.data.array_ops import offsets
from fastmc.data.rows import SparseRows
from fastmc.kernels.attacks.profile_ratios import NOISE_SHARE, NUKE, PSEUDO_COUNT, PUSH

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
        """The likeliest target among each accused user's extreme ratings, with its probability.

        A target is unlikely as a filler, its item needs the help, and other fakes may have the same target.
        """
        context = self._context
        by_user = context.ratings.by_user
        if not verdict.accused.any():
            return SuspectRatings.empty()
        counts = row_sums(by_user, _is_extreme(context), context.workers).astype(np.int64)
        owners = np.flatnonzero(verdict.accused & (counts > 0))
        if not len(owners):
            return SuspectRatings.empty()
        targets = _targets_of(context, verdict)
        indptr = offsets(counts[owners])
        candidates = TargetCandidates(indptr, cell_array(by_user, CANDIDATE, int(indptr[-1])))
        for block in small_blocks(by_user.counts[owners]):
            users = owners[block]
            _fill_candidates(context, by_user.take(users), other_log_odds[users], targets, candidates.of(block))

        best = fit_targets(candidates, targets, n_fakes=int(verdict.accused.sum()))
        items = targets.items[best["target"]]
        _, codes = by_user.cells(by_user.find(owners, items))
        return SuspectRatings(owners, items, codes, targets.is_push[best["target"]], best["probability"])


def _is_extreme(context: SignalContext) -> Array:
    return np.isin(context.levels, (0, context.levels.max()))


def _targets_of(context: SignalContext, verdict: Verdict) -> Targets:
    """The items and directions in which an accused user has an extreme rating."""
    ratings = context.ratings
    masks = context.levels == 0, context.levels == context.levels.max()
    counts = np.column_stack([row_sums(ratings.by_item, mask, context.workers, verdict.accused) for mask in masks])
    items, directions = np.nonzero(counts)
    is_push = directions == 1
    p_rating, need = _filler_probabilities_and_needs(context, verdict.flagged, items, is_push)
    # A fake that picks a target of its own does so by popularity or uniformly, and prefers items in need.
    n_candidates = counts[items, directions]
    popularity = context.items.counts[items] / len(ratings)
    own_prior = need / np.average(need, weights=n_candidates) * (popularity + 1 / len(ratings.items)) / 2
    return Targets(items, is_push, n_candidates, p_rating, need, own_prior)


def _fill_candidates(
    context: SignalContext, profiles: SparseRows, other_log_odds: Array, targets: Targets, out: Array
) -> None:
    """`out` gets the extreme ratings of these profiles."""
    extremes = profiles.select(_is_extreme(context)[profiles.codes])
    owners = extremes.row_numbers().astype(np.int64)
    items = extremes.columns.astype(np.int64)
    numbers = targets.numbers_of(items, context.levels[extremes.codes] > 0)
    p_filler = targets.p_rating[numbers] * _pick_probabilities(context, profiles, owners, items)
    out[:] = 0
    out["target"] = numbers
    out["odds"] = np.exp(np.minimum(other_log_odds[owners], _MAX_LOG_ODDS)) / p_filler


def _filler_probabilities_and_needs(
    context: SignalContext, flagged: Array, items: Array, is_push: Array
) -> tuple[Array, Array]:
    """For each target: the probability that a filler gets this extreme, and how much its item needs it."""
    ratings = context.ratings
    levels = np.where(is_push, context.levels.max(), 0)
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
