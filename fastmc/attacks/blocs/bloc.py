"""One find of the search for blocs, with its members."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.attacks.blocs.class_scan import BestClasses
from fastmc.attacks.blocs.members import find_members
from fastmc.attacks.blocs.raters import Raters
from fastmc.attacks.blocs.rating_events import Event
from fastmc.attacks.blocs.trait_table import SCORE_UNIT, TraitTable, is_in_class
from fastmc.attacks.context import SignalContext

# GS1MC predicts the votes of a camp. So in a poll, a class whose ratings it predicts with probability p keeps only a
# share of its surprise, and must earn the rest: this many times its presence, over p squared.
_CAMP_SHARE = 0.25
_SURPRISE_PER_PRESENCE = 2.0
_ORDINARY_ODDNESS = 2.0  # a mean that real accounts reach because their class was chosen for being odd


@dataclass(frozen=True, eq=False)
class Scan:
    """The result for one table of traits and one event."""

    items: Array
    table: TraitTable
    event: Event
    classes: BestClasses
    surprises: Array  # −ln p, among items of similar size


class RaterCounts(NamedTuple):
    """The numbers behind a find, which an analyst can check."""

    n_inside: int  # the class
    n_events_inside: int
    n_outside: int
    n_events_outside: int


@dataclass(frozen=True)
class Bloc:
    """The raters who gave one item one event. The arrays from `users` on have one entry for each."""

    item: int
    event: Event
    surprise: float
    description: str  # what the class has in common
    counts: RaterCounts
    users: Array
    codes: Array
    memberships: Array  # the probability of being in the bloc, if it is real
    oddness: Array  # the log-likelihood ratio that the account is made like the members, and not like real ones

    @property
    def is_ordinary(self) -> bool:
        """Whether the members' profiles, taken together, are like real ones."""
        return bool(self.memberships @ self.oddness < _ORDINARY_ODDNESS * self.memberships.sum())

    @classmethod
    def of(cls, context: SignalContext, traits: TraitTable, scan: Scan, row: int, surprise: float) -> "Bloc":
        """The best class of the scan's item in this row. `traits` tell its members from the other raters."""
        raters = Raters.of(context.ratings.by_item, scan.items[row : row + 1])
        is_event = scan.event.value_mask[raters.codes]
        trait = int(scan.classes.traits[row])
        class_bin = int(scan.classes.bins[row])
        scores = scan.table.scores(raters)
        is_inside = is_in_class(scores[:, trait], class_bin)
        masks = is_inside, is_inside & is_event, ~is_inside, ~is_inside & is_event
        counts = RaterCounts(*(int(mask.sum()) for mask in masks))

        if scan.table is not traits:
            scores = np.column_stack([traits.scores(raters), scores])
        members = find_members(
            scores[is_event] / SCORE_UNIT,
            scores[~is_event] / SCORE_UNIT,
            is_inside[is_event] * float(scan.classes.n_extra[row]) / counts.n_events_inside,
            scan.event.prior_rates[row],
            scan.event.prior_counts[row],
        )
        if not context.is_free_choice:
            predicted = (context.predictions[raters.places[is_inside & is_event]].mean() + 0.5) / 255
            by_presence = _SURPRISE_PER_PRESENCE * float(scan.classes.presences[row]) / predicted**2
            surprise = min(surprise, _CAMP_SHARE * surprise + by_presence)
        return cls(
            item=int(scan.items[row]),
            event=scan.event,
            surprise=surprise,
            description=scan.table.describe(trait, class_bin),
            counts=counts,
            users=raters.users[is_event],
            codes=raters.codes[is_event],
            memberships=members.probabilities,
            oddness=members.oddness[:, np.flatnonzero(traits.shows_fabrication)].sum(axis=1),
        )
