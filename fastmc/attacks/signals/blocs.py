"""Blocs: accounts that share an odd trait, and give one item a rating that its other raters seldom give."""

import numpy as np

from fastmc._typing import Array
from fastmc.attacks.blocs.bloc import Bloc
from fastmc.attacks.blocs.bloc_search import MIN_RATINGS, BlocSearch
from fastmc.attacks.context import SignalContext
from fastmc.attacks.findings import Note
from fastmc.attacks.originals import find_originals
from fastmc.attacks.signals.signal import KindSignal, Verdict, finite_log_odds
from fastmc.attacks.suspect_ratings import SuspectRatings

_FAKE_ODDNESS = np.log(100)  # from here on a member's whole profile is taken for fake; a lower one risks real accounts


class BlocSignal(KindSignal):
    """Scans every item's raters, trait by trait."""

    name = "bloc"
    title = "Chance of being in a bloc"
    description = "in a bloc: accounts that share an odd trait, and rate one item unlike its other raters"
    count_label = "in blocs"
    precedence = -1  # the other kinds say more about the account

    def __init__(self, context: SignalContext) -> None:
        self._ratings = context.ratings
        search = BlocSearch(context)
        self._blocs = search.blocs
        self._scores = _member_scores(context, search)
        self._n_tested = len(search.tested_items)

        n_users = len(context.ratings.users)
        probabilities = np.zeros(n_users)
        self._strongest_blocs = np.zeros(n_users, np.int32)
        self.condemns_account = np.zeros(n_users, bool)
        for number, (bloc, scores) in enumerate(zip(self._blocs, self._scores, strict=True)):
            is_stronger = scores > probabilities[bloc.users]
            probabilities[bloc.users[is_stronger]] = scores[is_stronger]
            self._strongest_blocs[bloc.users[is_stronger]] = number
            if not bloc.is_ordinary:
                self.condemns_account[bloc.users] |= (scores > 0.5) & (bloc.oddness > _FAKE_ODDNESS)
        self.log_odds = finite_log_odds(probabilities)

    def reasons(self, users: Array) -> Array:
        numbers, positions = np.unique(self._strongest_blocs[users], return_inverse=True)
        return np.array([self._describe(self._blocs[number]) for number in numbers], object)[positions]

    def suspect_ratings(self, verdict: Verdict) -> SuspectRatings:
        parts = []
        for bloc, scores in zip(self._blocs, self._scores, strict=True):
            items = np.full(len(bloc.users), bloc.item)
            is_push = np.full(len(bloc.users), bloc.event.is_push)
            suspects = SuspectRatings(bloc.users, items, bloc.codes, is_push, scores)
            parts.append(suspects.take(verdict.flagged[bloc.users]))
        return SuspectRatings.concatenate(*parts)

    def notes(self) -> list[Note]:
        counts = self._ratings.by_item.counts
        notes = [Note("tested_items", f"Blocs were looked for on {self._n_tested:,} of {len(counts):,} items")]
        n_thin = np.count_nonzero(counts < MIN_RATINGS)
        n_crowded = len(counts) - n_thin - self._n_tested
        if n_crowded > self._n_tested:
            text = "Most accounts rate the same items here, so a bloc would pass for an honest camp."
            notes.append(Note("crowded_items", text, is_caution=True))
        elif n_thin:
            notes[0] = notes[0]._replace(text=f"{notes[0].text}; {n_thin:,} have under {MIN_RATINGS} ratings")
        return notes

    def _describe(self, bloc: Bloc) -> str:
        values = self._ratings.values[bloc.event.value_mask]
        rating = f"{values[0]:.3g}" if bloc.event.is_push else f"{values[-1]:.3g}"
        if len(values) > 1:
            rating += " or more" if bloc.event.is_push else " or less"
        n_inside, n_events, n_outside, n_other_events = bloc.counts
        return (
            f"bloc: of the {n_inside:,} raters of item {self._ratings.items.ids[bloc.item]} who {bloc.description}, "
            f"{n_events:,} gave it {rating}, against {n_other_events:,} of its {n_outside:,} other raters"
        )


def _member_scores(context: SignalContext, search: BlocSearch) -> list[Array]:
    """For each bloc, the probability that each of its ratings is an attack."""
    all_scores = [search.probability(bloc) * bloc.memberships for bloc in search.blocs]
    is_member = np.zeros(len(context.ratings.users), bool)
    for bloc, scores in zip(search.blocs, all_scores, strict=True):
        is_member[bloc.users[scores > 0.5]] = True
    # The copies of a real account form blocs on its items, and it seems to be one of them.
    is_original = np.zeros_like(is_member)
    is_original[find_originals(context, is_member)] = True
    return [scores * ~is_original[bloc.users] for bloc, scores in zip(search.blocs, all_scores, strict=True)]
