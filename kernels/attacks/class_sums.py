"""Counts each item's raters, and their events, by how far out they are on each trait."""

import math

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.compiler import inlined, kernel

N_CLASSES = 9  # at each end of a trait: the outer 1/512, 1/256, ..., 1/2 of the accounts
N_BINS = 2 * N_CLASSES
N_RATERS, N_EVENTS, EXPECTED = range(3)
_MAX_NEWTON_STEPS = 8
_TOLERANCE = 0.003  # of an item's log-odds


@kernel
def sum_classes(
    indptr: Array, is_event: Array, odds: Array, bins: Array, prior_rates: Array, prior_counts: Array, out: Array
) -> None:
    """Add to `out`, of the shape (3, items, traits, N_BINS): the raters, their events, and the events expected.

    The next three arrays after `indptr` have a row for each rating: whether it is an event, its account's odds of one
    relative to the usual odds, and its bin on each trait. The sums are cumulative, from each end towards the middle.
    """
    for row in range(len(indptr) - 1):
        start = indptr[row]
        stop = indptr[row + 1]
        item_odds = _item_odds(start, stop, is_event, odds, prior_rates[row], prior_counts[row])
        for cell in range(start, stop):
            place = np.uintp(cell)
            rate = np.float32(1 - 1 / (1 + item_odds * odds[place]))
            n_events = np.float32(is_event[place])
            for trait in range(bins.shape[1]):
                trait_bin = bins[place, trait]
                out[N_RATERS, row, trait, trait_bin] += np.float32(1)
                out[N_EVENTS, row, trait, trait_bin] += n_events
                out[EXPECTED, row, trait, trait_bin] += rate
        for column in range(3):
            for trait in range(bins.shape[1]):
                for k in range(1, N_CLASSES):
                    out[column, row, trait, k] += out[column, row, trait, k - 1]
                    out[column, row, trait, N_BINS - 1 - k] += out[column, row, trait, N_BINS - k]


@inlined
def _item_odds(start: int, stop: int, is_event: Array, odds: Array, prior_rate: float, prior_count: float) -> float:
    """The item's odds at which its raters, with the prior's, are expected to give as many events as they did."""
    n_events = prior_count * prior_rate
    for cell in range(start, stop):
        n_events += is_event[np.uintp(cell)]
    item_odds = n_events / (stop - start + prior_count - n_events)
    for _ in range(_MAX_NEWTON_STEPS):
        rate = item_odds / (1 + item_odds)
        expected = prior_count * rate
        slope = expected * (1 - rate)
        for cell in range(start, stop):
            rate = 1 - 1 / (1 + item_odds * odds[np.uintp(cell)])
            expected += rate
            slope += rate * (1 - rate)
        step = (n_events - expected) / slope
        item_odds *= math.exp(max(-1.0, min(step, 1.0)))
        if abs(step) < _TOLERANCE:
            break
    return item_odds
