"""Tests whether an item's raters from one end of a trait, a *class*, give it an event too often.

Two log-likelihood ratios describe a class. *Opinion*: it gives the event more often than the item's other raters.
*Presence*: it has more than its share of the item's raters. An attack adds ratings, so it shows both. A camp of honest
users only votes differently.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from fastmc._typing import Array
from fastmc.attacks.blockwise import small_blocks
from fastmc.attacks.blocs.raters import Raters
from fastmc.attacks.blocs.rating_events import Event
from fastmc.attacks.blocs.trait_table import TraitTable
from fastmc.attacks.context import SignalContext
from fastmc.kernels.attacks.class_sums import N_BINS, N_CLASSES, sum_classes

MIN_EVENTS = 5  # fewer accounts are no bloc
PRESENCE_WEIGHT = 0.5  # beside the opinion; a higher one finds attacks on thin items, and honest fan bases too
_MIN_EXTRA_SHARE = 0.5  # of a class's events must be more than the other raters explain
# This share of those extra events must be extra raters too. A lower one lets camps pass. Where people choose their
# items, a camp is no less present than a bloc, and the test would only miss attacks on popular items.
_MIN_ADDED_SHARE = 0.5
_MIN_ADDED_SHARE_BY_CHOICE = 0.0
_AUDIENCE_COUNT = 32  # each item has its own audience, so a class's usual share counts only as this many raters
# A class that is only new to the site, or to the item, needs this much opinion against real other raters.
_MIN_CONTRAST = 4.0
_MIN_Z = 1.5  # a class with a smaller excess of events is skipped, to save time
_ITEM_COST = 50  # the tables of an item take as much memory as this many ratings


class BestClasses(NamedTuple):
    """The most suspect class of each scanned item, for one event. Its opinion is 0 if no class qualifies."""

    largest_opinions: Array  # of any class, whether it qualifies or not; the calibration rests on these
    opinions: Array
    presences: Array
    n_extra: Array  # the events that the other raters do not explain
    other_rates: Array  # of the event, among the other raters
    traits: Array
    bins: Array  # the class reaches from this bin to the nearer end of the trait


def scan_classes(context: SignalContext, table: TraitTable, items: Array, events: list[Event]) -> list[BestClasses]:
    """One result for each event."""
    by_item = context.ratings.by_item
    min_added_share = _MIN_ADDED_SHARE_BY_CHOICE if context.is_free_choice else _MIN_ADDED_SHARE
    results = [
        BestClasses(*np.zeros((5, len(items)), np.float32), *np.zeros((2, len(items)), np.uint8)) for _ in events
    ]

    def scan_block(block: slice) -> None:
        raters = Raters.of(by_item, items[block])
        bins = table.bins(raters)
        sums = np.empty((3, len(raters.indptr) - 1, len(table.traits), N_BINS), np.float32)
        for event, result in zip(events, results, strict=True):
            is_event = event.value_mask.take(raters.codes)
            odds = event.user_odds.take(2 * raters.users + is_event)
            sums.fill(0)
            sum_classes(raters.indptr, is_event, odds, bins, event.prior_rates[block], event.prior_counts[block], sums)
            classes = _Classes(sums, table, event.prior_rates[block], event.prior_counts[block], by_item.n_columns)
            classes.write_best(min_added_share, BestClasses(*(column[block] for column in result)))

    context.workers.map(scan_block, small_blocks(by_item.counts[items], _ITEM_COST))
    return results


class _Classes:
    """The classes of a block of items that have more events than expected. Each array has one entry for each."""

    def __init__(self, sums: Array, table: TraitTable, prior_rates: Array, prior_counts: Array, n_users: int) -> None:
        self._table = table
        n_raters, n_events, expected = sums
        excess = n_events - expected
        is_notable = (n_events >= MIN_EVENTS - 2) & (excess > 0) & table.is_tested
        is_notable &= excess * excess * n_raters > _MIN_Z**2 * expected * (n_raters - expected)
        places = np.flatnonzero(is_notable)
        self._rows, self._traits, self._bins = np.unravel_index(places, is_notable.shape)
        self._n_raters, self._n_events, self._expected = sums.reshape(3, -1)[:, places].astype(np.float64)

        # The two widest classes of any trait hold all the raters. The prior's ratings count among the other raters.
        totals = sums[:2, :, 0, N_CLASSES - 1] + sums[:2, :, 0, N_CLASSES]
        self._lengths, self._item_events = totals[:, self._rows].astype(np.float64)
        all_events = self._item_events + (prior_rates * prior_counts)[self._rows]
        self._n_others = self._lengths + prior_counts[self._rows] - self._n_raters
        self._other_events = all_events - self._n_events
        self._other_expected = np.clip(all_events - self._expected, 1e-3, self._n_others - 1e-3)

        # Long profiles have more than their share of an item's ratings, until everybody has rated it.
        by_account, by_rating = table.class_shares[:, self._traits, self._bins]
        self._shares = np.clip(by_rating + self._lengths / n_users * (by_account - by_rating), 1e-6, 1 - 1e-6)

    def write_best(self, min_added_share: float, out: BestClasses) -> None:
        opinions = _deviance(self._n_events, self._n_raters, self._expected)
        opinions += _deviance(self._other_events, self._n_others, self._other_expected)
        np.maximum.at(out.largest_opinions, self._rows, opinions.astype(np.float32))

        n_extra = self._n_extra()
        n_added = (self._n_raters - self._shares * self._lengths) / (1 - self._shares)
        qualifies = (n_extra > _MIN_EXTRA_SHARE * self._n_events) & (n_added > min_added_share * n_extra)
        qualifies &= self._n_raters <= (1 - self._table.min_outside_shares[self._traits]) * self._lengths
        chosen = np.flatnonzero(qualifies & (self._n_events >= MIN_EVENTS))
        shows_fabrication = self._table.shows_fabrication[self._traits[chosen]]
        chosen = chosen[shows_fabrication | (self._contrasts(chosen) > _MIN_CONTRAST)]
        presences = self._presences(chosen)
        strengths = opinions[chosen] + PRESENCE_WEIGHT * np.minimum(presences, opinions[chosen])
        order = np.lexsort((-strengths.astype(np.float32), self._rows[chosen]))
        rows, firsts = np.unique(self._rows[chosen][order], return_index=True)
        best = chosen[order[firsts]]
        out.opinions[rows] = opinions[best]
        out.presences[rows] = presences[order[firsts]]
        out.n_extra[rows] = n_extra[best]
        out.other_rates[rows] = self._other_events[best] / self._n_others[best]
        out.traits[rows] = self._traits[best]
        out.bins[rows] = self._bins[best]

    def _n_extra(self) -> Array:
        """The class's events, less those that would go with its other ratings at the odds of the other raters."""
        odds_ratios = _odds(self._other_events, self._n_others) / _odds(self._other_expected, self._n_others)
        honest_odds = odds_ratios * _odds(self._expected, self._n_raters)
        return np.asarray(self._n_events - (self._n_raters - self._n_events) * honest_odds)

    def _contrasts(self, chosen: Array) -> Array:
        """The opinion against the item's real other raters alone, without the prior."""
        n_raters = self._n_raters[chosen]
        n_events = self._n_events[chosen]
        rates = self._item_events[chosen] / self._lengths[chosen]
        n_others = self._lengths[chosen] - n_raters
        of_others = _deviance(self._item_events[chosen] - n_events, n_others, np.maximum(rates * n_others, 1e-6))
        return np.asarray(_deviance(n_events, n_raters, rates * n_raters) + of_others)

    def _presences(self, chosen: Array) -> Array:
        n_raters = self._n_raters[chosen]
        lengths = self._lengths[chosen]
        n_usual = _AUDIENCE_COUNT * self._shares[chosen]
        pooled_shares = (n_raters + n_usual) / (lengths + _AUDIENCE_COUNT)
        of_item = _deviance(n_raters, lengths, pooled_shares * lengths)
        return np.asarray(of_item + _deviance(n_usual, _AUDIENCE_COUNT, pooled_shares * _AUDIENCE_COUNT))


def _odds(n_events: Array, n_ratings: Array) -> Array:
    return np.asarray(n_events / np.maximum(n_ratings - n_events, 1e-6))


def _deviance(n_events: Array, n_ratings: Array | int, expected: Array) -> Array:
    """Half the binomial deviance: the log-likelihood ratio of the observed rate against the expected one."""
    n_others = np.maximum(n_ratings - n_events, 0)
    of_events = xlogy(n_events, n_events / expected)
    return np.asarray(of_events + xlogy(n_others, n_others / np.maximum(n_ratings - expected, 1e-6)))
