"""What is rising: a factor for each item, from the share of its picks that are recent."""

import math
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.data.array_ops import histogram
from fastmc.data.times import SAMPLED_TIMES, present
from fastmc.kernels.arrays import aligned_copy, aligned_zeros, read_only
from fastmc.kernels.picks.timelines import N_DECAY_RATES, add_decayed_counts
from fastmc.picks.events import Events, Histories
from fastmc.runtime.workers import Workers

# The latest picks are held out to choose the half-life and the power. More would look further ahead than a list must.
_HELD_OUT_SHARE = 0.01
_FEWEST_HELD_OUT = 200
_LARGEST_HELD_OUT_SHARE = 0.2

_PRIOR_PICKS = 5  # an item starts with so many picks of average age; fewer would let one new pick make a trend
_LEAST_GAIN = 20.0  # in held-out log-likelihood; a smaller one may be chance
_LARGEST_POWER = 1.5
_POWER_SHARE = 0.8  # of the power that suits counts alone; a user's own picks already tell a part of what is rising
_SAMPLED_ITEMS = 1 << 14
_NEWTON_STEPS = 5


class Trend(NamedTuple):
    rate: float  # ln 2 over the half-life, in the unit of the times
    power: float

    @classmethod
    def learned_from(cls, events: Events, workers: Workers) -> "Trend | None":
        """None unless the times are on one clock for all users, and recent picks foretell the next ones."""
        if events.times is None or not _has_dates(events):
            return None
        times = _sampled_times(events)
        share = max(_HELD_OUT_SHARE, _FEWEST_HELD_OUT / events.rows.n_cells)
        if share > _LARGEST_HELD_OUT_SHARE or not len(times):
            return None
        earlier_times = times[times < _quantile(times, 1 - share)]
        if not len(earlier_times):
            return None
        cut = earlier_times[-1]
        now = present(times)
        shortest = (now - cut) / 4
        rates = math.log(2) / np.geomspace(shortest, max(shortest, now - _quantile(times, 0.1)), N_DECAY_RATES)
        if not 1e-30 < rates.min() <= rates.max() < 1e30:
            return None
        gain, rate, power = _best_trend(events, cut, rates, workers)
        return cls(rate, _POWER_SHARE * min(power, _LARGEST_POWER)) if gain > _LEAST_GAIN and power > 0 else None

    def factors(self, events: Events, workers: Workers) -> Array:
        """Each item's factor, at the time of the latest picks."""
        now = present(_sampled_times(events))
        decayed, counts = events.added_up(partial(_sums_up_to_now, events.n_items, now, self.rate), workers).T
        return np.asarray(_recency(decayed, counts) ** self.power, np.float32)


def _sums_up_to_now(n_items: int, now: float, rate: float, blocks: Iterable[Histories]) -> Array:
    """For each item, its decayed count and its count. A stray pick after `now` counts as one of that time."""
    rates = aligned_copy(np.full(N_DECAY_RATES, rate))
    decayed = aligned_zeros(n_items, N_DECAY_RATES)
    counts = np.zeros(n_items, np.int64)
    for block in blocks:
        add_decayed_counts(read_only(block.items), np.minimum(block.times_or_zeros, now), now, rates, decayed)
        counts += histogram(block.items, n_items)
    return np.column_stack([decayed[:, 0], counts])


def _sums_around_cut(n_items: int, cut: float, rates: Array, blocks: Iterable[Histories]) -> Array:
    """For each item, its decayed count at the time `cut` for each rate, its count until then, and its count after."""
    decayed = aligned_zeros(n_items, N_DECAY_RATES)
    counts = np.zeros(n_items, np.int64)
    later_counts = np.zeros(n_items, np.int64)
    for block in blocks:
        times = block.times_or_zeros.copy()
        add_decayed_counts(read_only(block.items), times, cut, aligned_copy(rates), decayed)
        counts += histogram(block.items[times <= cut], n_items)
        later_counts += histogram(block.items[times > cut], n_items)
    return np.column_stack([decayed, counts, later_counts])


def _best_trend(events: Events, cut: float, rates: Array, workers: Workers) -> tuple[float, float, float]:
    """The gain, the rate and the power that foretell best which items are picked after the time `cut`."""
    sums = events.added_up(partial(_sums_around_cut, events.n_items, cut, rates), workers)
    counts, later_counts = sums[:, N_DECAY_RATES:].T
    items = np.argsort(-counts, kind="stable")[: min(_SAMPLED_ITEMS, np.count_nonzero(counts))]
    log_counts = np.log(counts[items] + 1.0)
    without_trend, _ = _log_linear_fit(log_counts[None], later_counts[items])
    results = []
    for rate, recent in zip(rates, sums[items, :N_DECAY_RATES].T, strict=True):
        covariates = np.array([log_counts, np.log(_recency(recent, counts[items]))])
        log_likelihood, coefficients = _log_linear_fit(covariates, later_counts[items])
        results.append((log_likelihood - without_trend, float(rate), float(coefficients[1])))
    return max(results)


def _recency(decayed: Array, counts: Array) -> Array:
    """How recent each item's picks are, where 1 is the average."""
    average = max(float(decayed.sum(dtype=np.float64)), 1e-9) / max(1, counts.sum())
    return np.asarray((decayed / average + _PRIOR_PICKS) / (counts + _PRIOR_PICKS))


def _log_linear_fit(covariates: Array, picks: Array) -> tuple[float, Array]:
    """The log-likelihood and the coefficients of P(item) ∝ exp(coefficients @ covariates)."""
    coefficients = np.array([1.0, 0.5][: len(covariates)])
    n_picks = picks.sum()
    for _ in range(_NEWTON_STEPS):
        shares = np.exp(_log_shares(coefficients @ covariates))
        centred = covariates - (covariates @ shares)[:, None]
        curvature = n_picks * (centred * shares) @ centred.T + np.eye(len(covariates))
        coefficients += np.linalg.solve(curvature, centred @ picks).clip(-0.5, 0.5)
    return float(picks @ _log_shares(coefficients @ covariates)), coefficients


def _log_shares(logits: Array) -> Array:
    logits = logits - logits.max()
    return np.asarray(logits - np.log(np.exp(logits).sum()))


def _has_dates(events: Events) -> bool:
    """Whether the times are on one clock. They are places in a history if most users start at 0, or at 1."""
    histories = events.sample()
    first_times = np.minimum.reduceat(histories.times_or_zeros, histories.indptr[:-1])
    earliest = first_times.min()
    return not (earliest in (0, 1) and 2 * np.count_nonzero(first_times == earliest) > len(first_times))


def _sampled_times(events: Events) -> Array:
    """Some of the known times, in ascending order."""
    assert events.times is not None
    n_cells = events.rows.n_cells
    times = events.times.numbers(events.rows, np.arange(0, n_cells, 1 + n_cells // SAMPLED_TIMES))
    return np.sort(times[np.isfinite(times)])


def _quantile(ascending: Array, share: float) -> float:
    return float(ascending[int(share * len(ascending))])
