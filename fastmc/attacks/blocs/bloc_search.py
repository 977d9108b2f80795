"""Scans the items for blocs, weighs each find against the other items, and names its members."""

import functools

import numpy as np
from scipy.special import expit

from fastmc._typing import Array
from fastmc.attacks.blocs.bloc import Bloc, Scan
from fastmc.attacks.blocs.class_scan import PRESENCE_WEIGHT, BestClasses, scan_classes
from fastmc.attacks.blocs.raters import Raters
from fastmc.attacks.blocs.rating_events import events_of
from fastmc.attacks.blocs.trait_table import Tails, Trait, TraitTable
from fastmc.attacks.blocs.traits import standard_traits
from fastmc.attacks.calibration import SizeGroups
from fastmc.attacks.context import SignalContext
from fastmc.attacks.rank_keys import rank_keys
from fastmc.data.array_ops import pair_keys

MIN_RATINGS = 8  # an item with fewer is not scanned
_MAX_COVERAGE = 2 / 3  # of the accounts; where more have rated an item, added raters cannot be told from a camp
_MIN_GROUP = 100  # items that are compared with each other
_MARGIN = 4.0  # a bloc is likelier than not where chance would give it in one of e⁴ tables like this
_MIN_SURPRISE = 4.5  # a weaker find is dropped; a lower value costs time, and changes little in the ranking
_MIN_EXPLAINED_SHARE = 0.75  # of the extra events, for a narrower event to stand in for a wider one
_RIVAL_SHARE = 0.4  # of the stronger side's surprise; a weaker opposite side is taken for chance
_VICTIM_SHARE = 0.3  # of an ordinary bloc's dissenters; if more are in blocs themselves, it is the honest side
_MIN_OTHER_BLOCS = 3  # in the second scan; with fewer, the fans of a film and its sequel would be a bloc
# The other raters must lie this share of the scale from the bloc, or the keenest fans of a good item would be one.
_MIN_DISTANCE = 0.22
_MIN_FAN_DISTANCE = 0.33  # for a trait that the fans of a series have too
_ELSEWHERE = Tails("", "stand out together on other items too")


class BlocSearch:
    """Scans twice. In the second scan, the trait is an account's part in the first scan's finds on other items."""

    def __init__(self, context: SignalContext) -> None:
        self._context = context
        counts = context.ratings.by_item.counts
        self._items = np.flatnonzero(counts >= MIN_RATINGS)
        self._has_room = counts[self._items] <= _MAX_COVERAGE * len(context.ratings.users)
        self.tested_items = self._items[self._has_room]
        self.blocs: list[Bloc] = []
        if not len(self.tested_items):
            return
        self._groups = SizeGroups(counts[self._items], _MIN_GROUP)
        self._events = list(events_of(context, self._items))
        self._table = TraitTable.of(context, standard_traits(context))
        # The second scan leaves most finds of the first as they are.
        self._bloc_of = functools.cache(functools.partial(Bloc.of, context, self._table))
        self._first_results = scan_classes(context, self._table, self._items, self._events)
        scans = self._calibrated(self._table, self._first_results)
        self.blocs = self._blocs_of(scans)
        if len(self.blocs) >= _MIN_OTHER_BLOCS:
            table = TraitTable.of(context, [_blocs_elsewhere(context, self.blocs)])
            results = scan_classes(context, table, self._items, self._events)
            self.blocs = self._blocs_of(scans + self._calibrated(table, results))

    def probability(self, bloc: Bloc) -> float:
        """That the bloc is real, given the number of tests."""
        return float(expit(bloc.surprise - np.log(len(self._items) * len(self._events)) - _MARGIN))

    def _calibrated(self, table: TraitTable, results: list[BestClasses]) -> list[Scan]:
        """Where honest camps make large opinions common, it takes a much larger one to stand out."""
        scans = []
        for event, classes, first in zip(self._events, results, self._first_results, strict=True):
            surprises = self._groups.surprise(classes.opinions, usual=first.largest_opinions)
            surprises += PRESENCE_WEIGHT * np.minimum(classes.presences, surprises)
            min_distance = np.where(table.fits_fans[classes.traits], _MIN_FAN_DISTANCE, _MIN_DISTANCE)
            surprises *= self._has_room & ((1 - classes.other_rates) * event.other_distances > min_distance)
            scans.append(Scan(self._items, table, event, classes, surprises))
        return scans

    def _blocs_of(self, scans: list[Scan]) -> list[Bloc]:
        """At most one bloc for each item. Beside a real one, the honest raters would look like an opposite bloc."""
        surprises = np.array([scan.surprises for scan in scans])
        blocs = []
        for row in np.flatnonzero(surprises.max(axis=0) > _MIN_SURPRISE).tolist():
            strongest = _likelier_side(scans, row)
            scan = _most_precise(strongest, scans, row)
            blocs.append(self._bloc_of(scan, row, float(strongest.surprises[row])))
        return self._without_victims([bloc for bloc in blocs if bloc.surprise > _MIN_SURPRISE])

    def _without_victims(self, blocs: list[Bloc]) -> list[Bloc]:
        """Ordinary accounts that stand out only against likely fakes are the honest side."""
        is_member = np.zeros(len(self._context.ratings.users), bool)
        for bloc in blocs:
            is_member[bloc.users[self.probability(bloc) * bloc.memberships > 0.5]] = True

        def is_victim(bloc: Bloc) -> bool:
            raters = self._context.ratings.by_item.part(slice(bloc.item, bloc.item + 1))
            dissenters = raters.columns[~bloc.event.value_mask[raters.codes]]
            return bool(is_member[dissenters].sum() > _VICTIM_SHARE * len(dissenters))

        return [bloc for bloc in blocs if not (bloc.is_ordinary and is_victim(bloc))]


def _likelier_side(scans: list[Scan], row: int) -> Scan:
    """The strongest scan of this item. Of a push and a nuke, the side that added more raters is the attack."""
    by_strength = sorted(scans, key=lambda scan: -scan.surprises[row])
    strongest = by_strength[0]
    min_surprise = max(_RIVAL_SHARE * strongest.surprises[row], _MIN_SURPRISE)
    rivals = [s for s in by_strength if s.event.is_push != strongest.event.is_push and s.surprises[row] > min_surprise]
    return max([strongest, *rivals[:1]], key=lambda scan: scan.classes.presences[row])


def _most_precise(strongest: Scan, scans: list[Scan], row: int) -> Scan:
    """The scan of a narrower event replaces the strongest one, if it explains most of the same ratings."""
    min_extra = _MIN_EXPLAINED_SHARE * strongest.classes.n_extra[row]
    rivals = [
        scan
        for scan in scans
        if scan.event.is_push == strongest.event.is_push and scan.classes.n_extra[row] >= min_extra
    ]
    return min(rivals, key=lambda scan: (scan.event.value_mask.sum(), -scan.surprises[row]))


def _blocs_elsewhere(context: SignalContext, blocs: list[Bloc]) -> Trait:
    """For each rating: the number of other blocs that its account is in, given the account's length."""
    members = [bloc.users[bloc.memberships > 0.5] for bloc in blocs]
    member_users = np.concatenate(members)
    member_items = np.repeat([bloc.item for bloc in blocs], list(map(len, members)))  # in ascending order
    lengths = context.ratings.by_user.counts
    n_blocs = np.bincount(member_users, minlength=len(lengths))

    def account_keys(n_others: Array) -> Array:
        return rank_keys((n_others >= _MIN_OTHER_BLOCS) * n_others / np.sqrt(lengths))

    if_outside = account_keys(n_blocs)
    if_member = account_keys(n_blocs - 1)

    def keys(raters: Raters) -> Array:
        own = slice(*member_items.searchsorted([raters.items[0], raters.items[-1] + 1]))
        places = pair_keys(raters.items, raters.users).searchsorted(pair_keys(member_items[own], member_users[own]))
        out = if_outside.take(raters.users)
        out[places] = if_member[member_users[own]]
        return np.asarray(out)

    return Trait(_ELSEWHERE, keys, shows_fabrication=False, fits_fans=True)
