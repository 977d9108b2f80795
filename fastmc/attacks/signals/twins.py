"""Twins: three or more accounts with the same items and the same ratings, far beyond what others have in common."""

import numpy as np

from fastmc._typing import Array
from fastmc.attacks.context import SignalContext
from fastmc.attacks.originals import find_originals
from fastmc.attacks.signals.signal import KindSignal
from fastmc.attacks.wording import join_texts
from fastmc.kernels.attacks.twin_search import N_PARTNERS

_MARGIN = 4.0  # twins are likelier than not where chance would give them in one of e⁴ tables like this
# An account is a plain copy if this share of its ratings, and at least this many, equal those of two others.
_COPY_SHARE = 0.85
_MIN_COPIED = 8
_MIN_CHOICE_EVIDENCE = 0.6  # for each rating of a plain copy; in a roll call, the same items prove nothing
_MAX_LOG_ODDS = 30.0  # as good as certain


class TwinSignal(KindSignal):
    """Compares each account's second-closest partner with that of other accounts of its length."""

    name = "twin"
    title = "Chance of having twins"
    description = "twins: accounts with nearly the same items and ratings as at least two others"
    count_label = "twins"

    def __init__(self, context: SignalContext) -> None:
        self._ratings = context.ratings
        self._partners = partners = context.partners
        lengths = context.ratings.by_user.counts
        is_copy = partners.n_second_equal >= np.maximum(_COPY_SHARE * lengths, _MIN_COPIED)
        has_same_items = partners.second_same_items >= _MIN_CHOICE_EVIDENCE * lengths
        # The same items prove nothing if most other accounts share theirs too, as pupils share test booklets.
        is_usual = 2 * np.count_nonzero(has_same_items & ~is_copy) > np.count_nonzero(~is_copy)
        is_copy &= has_same_items & (not is_usual)

        def surprise(scores: Array) -> Array:
            """Plain copies do not count as usual, however many there are."""
            return context.user_groups.surprise(scores, usual=np.where(is_copy, np.nan, scores))

        # Members of a party agree without picking the same items, and fans pick the same items without agreeing. So
        # both must stand out, unless the account is a plain copy.
        by_items = np.where(is_copy, np.inf, surprise(partners.second_same_items))
        surprises = np.minimum(by_items, surprise(partners.second_same_ratings))
        if context.is_free_choice:  # each further pair of copies is as unlikely again
            surprises[is_copy & (partners.n_last_equal >= _COPY_SHARE * lengths)] *= N_PARTNERS / 2
        self.condemns_account = is_copy
        prior_log_odds = -np.log(len(surprises)) - _MARGIN
        self.log_odds = np.minimum(surprises + prior_log_odds, _MAX_LOG_ODDS)
        self.log_odds[find_originals(context, self.log_odds > 0)] = prior_log_odds

    def reasons(self, users: Array) -> Array:
        partners = self._partners
        return join_texts(
            "twin: ",
            partners.n_equal[users],
            " of its ",
            self._ratings.by_user.counts[users],
            " ratings equal those of account ",
            self._ratings.users.ids[partners.closest[users]],
            ", and ",
            partners.n_second_equal[users],
            " those of a third account",
        )
