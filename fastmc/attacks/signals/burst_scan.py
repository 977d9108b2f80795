"""Finds the runs of extreme ratings in each item's history, and tests whether each is a burst.

A *hit* is a rating at the extreme of its run, and any other rating within the run is a *miss*.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import betaln, expit, xlog1py, xlogy

from fastmc._typing import Array
from fastmc.data.array_ops import pair_keys
from fastmc.data.rows import SparseRows
from fastmc.kernels.attacks.burst_runs import EXTREME_BITS, EXTREME_MASK, HIGHEST, LOWEST, MAX_TIMESTAMP, find_runs

_MIN_HITS = 4  # shorter runs are too common by chance
_MIN_EARLIER_RATINGS = 2  # an item with fewer has no past to compare with
_NEW_ITEM_TRAFFIC = 0.03  # an item is new until this share of the site's ratings has passed
_MIN_SPEED_UP = 3.0  # over the item's usual rate; a lower one would take a slow change of opinion for a burst
_PSEUDO_COUNT = 2  # the site's share of hits counts as this many ratings, beside an item's own
_RUSH_STRENGTH = 12.0  # an honest rush keeps to the item's usual opinion, as if it had seen this many ratings
_RUSH_LOG_ODDS = 6.0  # the prior of an honest rush against an attack; a lower one finds smaller bursts, and false ones
_MIN_MISS_SHARE = 0.02  # the share of misses that an attack allows, even if no honest rating is expected
_MIN_PROBABILITY = 0.01  # less likely bursts are dropped, to save memory


class Bursts(NamedTuple):
    """Each array has one entry for each burst."""

    rows: Array  # of the item, within its block
    extremes: Array
    start_times: Array
    end_times: Array  # the timestamp of the last rating in the burst
    n_hits: Array
    probabilities: Array  # that a hit is fake


class SiteTraffic:
    """When the ratings of all items were given."""

    def __init__(self, sampled_timestamps: Array, n_ratings: int) -> None:
        self.n_ratings = n_ratings  # all that have a time
        self._sample = np.sort(sampled_timestamps).astype(np.int64)
        # No window is known to be shorter than the clock's resolution, which may be a day or a year.
        self._resolution = MAX_TIMESTAMP / len(np.unique(self._sample))
        self.total = len(self._sample)

    def duration(self, start: Array, end: Array | int) -> Array:
        return np.asarray(end - start + self._resolution)

    def count(self, start: Array, end: Array | int) -> Array:
        """The number of sampled ratings in each window. It is never 0, so that it can be a divisor."""
        counts = self._sample.searchsorted(end, "right") - self._sample.searchsorted(start)
        return np.asarray(np.maximum(counts, 0.5))


@dataclass(frozen=True)
class _Runs:
    """Runs at one extreme. Each array has one entry for each run."""

    rows: Array  # of the item, within its block
    sizes: Array  # the number of ratings in the run
    n_hits: Array
    n_earlier: Array  # the item's ratings before the run
    n_outside: Array  # the item's ratings before and after the run
    n_hits_outside: Array
    launch_times: Array  # of the item's first rating
    start_times: Array
    end_times: Array


def find_bursts(rows: SparseRows, traffic: SiteTraffic, extreme_shares: Array) -> Bursts:
    """The bursts of a block of items, whose codes are events. `extreme_shares` are those among all ratings."""
    events = np.sort(pair_keys(rows.row_numbers(), rows.codes))
    timestamps = (events >> EXTREME_BITS) & MAX_TIMESTAMP
    parts = []
    for extreme in HIGHEST, LOWEST:
        runs = _runs_at(extreme, rows.indptr, events, timestamps)
        probabilities = _fake_probabilities(runs, extreme_shares[extreme], traffic)
        extremes = np.full(len(runs.rows), extreme)
        bursts = Bursts(runs.rows, extremes, runs.start_times, runs.end_times, runs.n_hits, probabilities)
        parts.append([column[probabilities > _MIN_PROBABILITY] for column in bursts])
    return Bursts(*map(np.concatenate, zip(*parts, strict=True)))


def _runs_at(extreme: int, indptr: Array, events: Array, timestamps: Array) -> _Runs:
    """The runs of a block of items, except those at an item's launch."""
    runs = np.empty((len(events) // _MIN_HITS + 1, 3), np.int64)
    n_runs = find_runs(indptr, events, extreme, MAX_TIMESTAMP, _MIN_HITS, runs)
    rows, starts, stops = runs[:n_runs].T
    has_past = starts - indptr[rows] >= _MIN_EARLIER_RATINGS
    rows, starts, stops = runs[:n_runs][has_past].T

    item_starts = indptr[rows]
    item_stops = indptr[rows + 1]
    cumulative_hits = np.append(0, np.cumsum((events & EXTREME_MASK) == extreme))
    sizes = stops - starts
    n_hits = cumulative_hits[stops] - cumulative_hits[starts]
    return _Runs(
        rows=rows,
        sizes=sizes,
        n_hits=n_hits,
        n_earlier=starts - item_starts,
        n_outside=item_stops - item_starts - sizes,
        n_hits_outside=cumulative_hits[item_stops] - cumulative_hits[item_starts] - n_hits,
        launch_times=timestamps[item_starts],
        start_times=timestamps[starts],
        end_times=timestamps[stops - 1],
    )


def _fake_probabilities(runs: _Runs, site_hit_share: float, traffic: SiteTraffic) -> Array:
    """For each run: the probability that one of its hits is fake."""
    expected_by_clock, expected_by_traffic = _expected_sizes(runs, traffic)
    expected_sizes = np.maximum(expected_by_clock, expected_by_traffic)
    hit_shares = (runs.n_hits_outside + _PSEUDO_COUNT * site_hit_share) / (runs.n_outside + _PSEUDO_COUNT)
    p_attack = expit(_attack_log_odds(runs, expected_sizes, hit_shares, traffic.n_ratings))

    # Even during an attack, some of the hits are honest.
    n_misses = runs.sizes - runs.n_hits
    n_honest_hits = (n_misses + np.minimum(expected_sizes, 1)) * hit_shares / (1 - hit_shares)
    fake_shares = np.maximum(1 - n_honest_hits / runs.n_hits, 0)

    # The speed-up is measured by the clock, because a large attack is itself most of the site's traffic.
    is_fast = runs.sizes >= _MIN_SPEED_UP * expected_by_clock
    # The few early ratings of a new item may be previews, which say little about its usual opinion.
    is_new = traffic.count(runs.launch_times, runs.start_times) <= _NEW_ITEM_TRAFFIC * traffic.total
    is_launch = is_new & (runs.n_earlier < runs.n_hits)
    return np.asarray(p_attack * fake_shares * (is_fast & ~is_launch))


def _expected_sizes(runs: _Runs, traffic: SiteTraffic) -> tuple[Array, Array]:
    """The honest ratings that are expected during each run: at the item's own rate, and at its share of the traffic."""
    earlier_rate = runs.n_earlier / traffic.duration(runs.launch_times, runs.start_times)
    mean_rate = runs.n_outside / traffic.duration(runs.launch_times, MAX_TIMESTAMP)
    by_clock = np.maximum(earlier_rate, mean_rate) * traffic.duration(runs.start_times, runs.end_times)
    traffic_in_run = traffic.count(runs.start_times, runs.end_times)
    traffic_since_launch = traffic.count(runs.launch_times, MAX_TIMESTAMP)
    return by_clock, runs.n_outside * traffic_in_run / traffic_since_launch


def _attack_log_odds(runs: _Runs, expected_sizes: Array, hit_shares: Array, n_ratings: int) -> Array:
    """The log-odds of an attack against an honest rush. `hit_shares` are the item's usual ones."""
    sizes = runs.sizes
    n_hits = runs.n_hits
    n_misses = sizes - n_hits
    # In an attack, the only misses are the honest ratings that would have come anyway.
    miss_shares = np.clip(np.minimum(n_misses, expected_sizes * (1 - hit_shares)) / sizes, _MIN_MISS_SHARE, 0.5)
    if_attack = xlogy(n_misses, miss_shares) + xlog1py(n_hits, -miss_shares)
    # In a rush, the hits follow a beta-binomial distribution around the usual share.
    strength = 1 / (1 / _RUSH_STRENGTH + 1 / (runs.n_outside + _PSEUDO_COUNT))
    a = strength * hit_shares
    b = strength * (1 - hit_shares)
    opinion_log_ratio = if_attack - betaln(n_hits + a, n_misses + b) + betaln(a, b)

    # Any rating could have begun a run, and the speed must make up for that choice. Beyond that it counts for
    # nothing, because an honest rush is fast too.
    poisson_log_ratio = sizes * np.log(sizes / expected_sizes) - sizes + expected_sizes
    speed_log_ratio = np.where(sizes > expected_sizes, poisson_log_ratio, 0)
    return np.asarray(opinion_log_ratio - _RUSH_LOG_ODDS + np.minimum(speed_log_ratio - np.log(n_ratings), 0))
