"""The traits by which an item's raters are sorted into classes."""

from collections.abc import Iterator

import numpy as np

from fastmc._typing import Array
from fastmc.attacks.blockwise import cells_of, in_column_order
from fastmc.attacks.blocs.raters import Raters
from fastmc.attacks.blocs.trait_table import Tails, Trait
from fastmc.attacks.context import SignalContext
from fastmc.attacks.habits import Habit, habits_of, profile_sums
from fastmc.attacks.rank_keys import rank_keys
from fastmc.data.rows import SparseRows

# Nearly all who rush to a new item are strangers to it, and nearly all raters of a series are alike. The few others
# are then no audience to compare with.
_MIN_AUDIENCE_SHARE = 0.1


def standard_traits(context: SignalContext) -> list[Trait]:
    traits = [_habit_trait(context, habit) for habit in habits_of(context)]
    return [*traits, _affinity_trait(context), *_account_traits(context), *_time_traits(context)]


def _habit_trait(context: SignalContext, habit: Habit) -> Trait:
    """The mean over the account's other ratings, standardised among accounts of similar length."""
    by_user = context.ratings.by_user
    sums = profile_sums(context, habit)
    centres, spreads = context.user_groups.centre_and_spread(sums / by_user.counts)
    n_others = (by_user.counts - 1).astype(np.float32)
    weights = (n_others > 0) / (np.maximum(n_others, 1) * spreads)
    excess = sums - n_others * centres

    def keys(raters: Raters) -> Array:
        terms = habit.terms(raters.items, raters.codes)
        return rank_keys((excess.take(raters.users) - terms) * weights.take(raters.users))

    return Trait(Tails(habit.low, habit.high), keys)


def _affinity_trait(context: SignalContext) -> Trait:
    """How well the rated item goes with the account's other items."""
    tails = Tails("have rated little else like it", "")
    return _stored_trait(tails, context.choice.affinity_keys)


def _stored_trait(tails: Tails, keys: Array) -> Trait:
    """A trait that says how new the account is to the item. `keys` has an entry for each cell by item."""
    return Trait(
        tails, lambda raters: keys.take(raters.places), shows_fabrication=False, min_outside_share=_MIN_AUDIENCE_SHARE
    )


def _account_traits(context: SignalContext) -> Iterator[Trait]:
    """The length, and scores of the whole profile that are standardised among accounts of similar length."""
    lengths = context.ratings.by_user.counts
    partners = context.partners

    def trait(tails: Tails, values: Array, fits_fans: bool = False) -> Trait:
        centres, spreads = context.user_groups.centre_and_spread(values)
        keys = rank_keys((values - centres) / spreads)
        return Trait(tails, keys, min_outside_share=_MIN_AUDIENCE_SHARE * fits_fans, fits_fans=fits_fans)

    yield Trait(Tails("have few ratings", ""), rank_keys(lengths), shows_fabrication=False)
    tails = Tails("pick items that do not go together", "pick items that are very much alike")
    yield trait(tails, context.choice.coherence)
    yield trait(Tails("rate more predictably than others", "show no taste of their own"), context.taste_log_ratios)
    tails = Tails("share few items with anybody", "pick the same items as another account")
    yield trait(tails, partners.same_items, fits_fans=True)
    tails = Tails("", "give the same ratings as another account")
    yield trait(tails, partners.same_ratings, fits_fans=True)
    tails = Tails("", "give the same ratings as several other accounts")
    yield trait(tails, partners.second_same_ratings, fits_fans=True)


def _time_traits(context: SignalContext) -> Iterator[Trait]:
    """How far each rating's time is from the mean time of its account's other ratings."""
    timeline = context.timeline
    ratings = context.ratings
    times = ratings.cells.time_column
    if timeline is None or times is None:
        return

    def distance_keys(users: slice, profiles: SparseRows) -> Array:
        starts = profiles.indptr[:-1]
        lengths = profiles.counts
        own = timeline.repaired(times[cells_of(ratings.by_user, users)])
        is_known = np.isfinite(own)
        own -= np.fmin.reduceat(own, starts).repeat(lengths)  # for precision
        own[~is_known] = 0
        n_others = np.add.reduceat(is_known, starts, dtype=np.int32).repeat(lengths) - 1
        other_means = (np.add.reduceat(own, starts).repeat(lengths) - own) / np.maximum(n_others, 1)
        return rank_keys(np.abs(own - other_means) * is_known)

    keys = in_column_order(distance_keys, np.uint16, ratings.by_user, ratings.by_item, context.workers)
    yield _stored_trait(Tails("", "rated it at another time than their other items"), keys)
