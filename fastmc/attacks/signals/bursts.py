"""Bursts: a sudden run of extreme ratings on an item whose raters felt otherwise before and after.

A rush alone is no evidence, and neither is a slow change of opinion. A new item has no past to compare with.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import betaln, expit, xlog1py, xlogy

from fastmc._typing import Array
from fastmc.attacks.findings import Suspects
from fastmc.attacks.timed_ratings import known_times
from fastmc.attacks.timeline import Timeline
from fastmc.data.ratings import Ratings
from fastmc.data.rows import ReadableRows, SparseRows
from fastmc.kernels.attacks.crowds import HIGHEST, LOWEST, NEITHER, STAMP_BITS, find_runs
from fastmc.runtime.workers import Workers, spans

_LAST_MOMENT = (1 << (32 - STAMP_BITS)) - 1
_LEAST_RUN = 4
_LEAST_PAST = 2  # ratings
_NEW = 0.03  # of the site's traffic: on a younger item, a few early ratings may be previews, and no past
_LEAST_SPEED_UP = 3.0
_RUSH_STRENGTH = 12.0  # an honest rush keeps to the item's usual opinion as if it had seen this many ratings
_RUSH_LOG_ODDS = 6.0  # of an honest rush, against an attack
_LEAST_MISSES = 0.02  # the share of an attack's window that may be other ratings, even if none is due
_WORTH_KEEPING = 0.01
_SAMPLE = 100_000


@dataclass(frozen=True)
class Bursts:
    """The extreme ratings within bursts, with the chance that each is fake, and the size of its burst."""

    suspects: Suspects
    sizes: Array
    unavailable: str = ""  # why time could not be used
    n_stray_times: int = 0

    @classmethod
    def of(cls, ratings: Ratings, levels: Array, workers: Workers) -> "Bursts":
        nothing = cls(Suspects.joined(), np.empty(0, np.int64))
        if (times := ratings.cells.times) is None:
            reason = "The time column cannot be read." if ratings.cells.time_error else ratings.cells.why_no_times
            return replace(nothing, unavailable=reason)
        extremes = np.select([levels == levels.max(), levels == 0], [HIGHEST, LOWEST], NEITHER).astype(np.uint32)
        timeline = Timeline.of(times)
        first_time, last_time, n_strays = _survey(times, timeline, workers)
        if first_time >= last_time:
            return replace(nothing, unavailable="No two times differ.")
        stamped = _stamped(ratings.by_user, times, timeline, (first_time, last_time), extremes, workers)
        sample = np.sort(stamped.codes[:: stamped.n_cells // _SAMPLE + 1] >> STAMP_BITS).astype(np.int64)
        by_item = stamped.transposed(workers)
        del stamped
        shares = (np.bincount(extremes, ratings.value_counts, LOWEST + 1) + 1) / (len(ratings) + 2)
        # No window is known to be shorter than the clock's step, which may be a day or a year.
        site = _Site(sample, _LAST_MOMENT / len(np.unique(sample)), shares, by_item.n_cells)
        found = np.concatenate(workers.map(lambda block: _scan(by_item, block, site), by_item.blocks), axis=1)
        if not found.size:
            return replace(nothing, n_stray_times=n_strays)

        # Each rating of a struck item looks up the last burst of its item and extreme that began before it.
        items, extreme, first, last, sizes = found[:-1].astype(np.int64)
        struck, places = np.unique(items, return_inverse=True)
        rows, begins = by_item.take(struck), _keys(places, extreme, first)
        owners, order = rows.row_numbers().astype(np.int64), np.argsort(begins)
        keys = _keys(owners, rows.codes % (1 << STAMP_BITS), rows.codes >> STAMP_BITS)
        burst = order[begins[order].searchsorted(keys, "right") - 1]
        inside = (begins[burst] <= keys) & (keys <= _keys(places, extreme, last)[burst])
        burst, users = burst[inside], rows.columns[inside].astype(np.int64)
        rated = ratings.by_item.take(struck)  # also the ratings without a time
        cells = (rated.row_numbers().astype(np.int64) << 32 | rated.columns).searchsorted(owners[inside] << 32 | users)
        suspects = Suspects(users, items[burst], rated.codes[cells], extreme[burst] == HIGHEST, found[-1, burst])
        return cls(suspects, sizes[burst], n_stray_times=n_strays)


@dataclass(frozen=True)
class _Site:
    """What all the ratings say of time."""

    sample: Array  # of moments, ascending
    step: float
    shares: Array  # of each extreme
    n_ratings: int

    def time(self, first: Array, last: Array | int) -> Array:
        return np.asarray(last - first + self.step)

    def traffic(self, first: Array, last: Array | int) -> Array:
        """How many of the sample's ratings, of any item, fall in each window."""
        return np.asarray(np.maximum(self.sample.searchsorted(last, "right") - self.sample.searchsorted(first), 0.5))


def _survey(times: Array, timeline: Timeline, workers: Workers) -> tuple[float, float, int]:
    """The first and the last of the repaired times, and the number of stray ones."""

    def survey(span: slice) -> tuple[float, float, int]:
        repaired = timeline.repaired(times[span])
        n_strays = np.count_nonzero(known_times(times[span]) & (repaired != times[span]))
        return np.fmin.reduce(repaired, initial=np.inf), np.fmax.reduce(repaired, initial=-np.inf), int(n_strays)

    firsts, lasts, counts = zip(*workers.map(survey, spans(len(times))), strict=True)
    return min(firsts), max(lasts), sum(counts)


def _stamped(
    by_user: ReadableRows,
    times: Array,
    timeline: Timeline,
    period: tuple[float, float],
    extremes: Array,
    workers: Workers,
) -> SparseRows:
    """The ratings that have a time, with stamps for codes."""
    first, last = period
    stamps = np.empty(len(times), np.uint32)
    has_time = np.empty(len(times), bool)

    def stamp(span: slice) -> None:
        moments = (timeline.repaired(times[span]) - first) / (last - first) * _LAST_MOMENT
        has_time[span] = np.isfinite(moments)
        moments[~has_time[span]] = 0
        stamps[span] = moments.astype(np.uint32) << STAMP_BITS | extremes[by_user.codes[span]]

    workers.map(stamp, spans(len(times)))
    stamped = by_user.with_codes(stamps)
    return stamped if has_time.all() else stamped.select(has_time)


def _scan(by_item: SparseRows, block: slice, site: _Site) -> Array:
    """A column for each burst in a block of items: item, extreme, first and last moment, size, and chance."""
    cells = slice(*by_item.bounds(block)[[0, -1]])
    indptr = by_item.bounds(block) - cells.start
    keys = np.sort(by_item.row_numbers(cells).astype(np.int64) << 32 | by_item.codes[cells])
    moments, found = (keys >> STAMP_BITS) & _LAST_MOMENT, []
    for extreme in HIGHEST, LOWEST:
        runs = np.empty((len(keys) // _LEAST_RUN + 1, 3), np.int64)
        runs = runs[: find_runs(indptr, keys, extreme, _LAST_MOMENT, _LEAST_RUN, runs)]
        rows, first, after = runs[runs[:, 1] - indptr[runs[:, 0]] >= _LEAST_PAST].T
        start, stop = indptr[rows], indptr[rows + 1]
        running = np.append(0, np.cumsum(keys % (1 << STAMP_BITS) == extreme))
        size, hits = after - first, running[after] - running[first]
        n_outside = stop - start - size
        usual = (running[stop] - running[start] - hits + 2 * site.shares[extreme]) / (n_outside + 2)
        born, begins, ends = moments[start], moments[first], moments[after - 1]
        rate = np.maximum((first - start) / site.time(born, begins), n_outside / site.time(born, _LAST_MOMENT))
        by_clock = rate * site.time(begins, ends)
        by_traffic = np.maximum(by_clock, n_outside * site.traffic(begins, ends) / site.traffic(born, _LAST_MOMENT))
        chances = _chances(size, hits, by_traffic, usual, n_outside, site.n_ratings)
        chances *= size >= _LEAST_SPEED_UP * by_clock  # a large attack is itself most of the traffic
        chances *= (first - start >= hits) | (site.traffic(born, begins) > _NEW * len(site.sample))
        columns = [block.start + rows, np.full(len(rows), extreme), begins, ends, hits, chances]
        found.append(np.array(columns)[:, chances > _WORTH_KEEPING])
    return np.concatenate(found, axis=1)


def _chances(size: Array, hits: Array, expected: Array, usual: Array, n_outside: Array, n_ratings: int) -> Array:
    """That a hit is fake, in a window of `size` ratings where `expected` were due, with hits at the `usual` share."""
    misses = size - hits
    miss_share = np.clip(np.minimum(misses, expected * (1 - usual)) / size, _LEAST_MISSES, 0.5)
    strength = 1 / (1 / _RUSH_STRENGTH + 1 / (n_outside + 2))
    a, b = strength * usual, strength * (1 - usual)
    opinion = xlogy(misses, miss_share) + xlog1py(hits, -miss_share) - betaln(hits + a, misses + b) + betaln(a, b)
    # Any rating could have begun a window. The speed must pay for that choice, but can prove no more than a rush.
    speed = np.where(size > expected, size * np.log(size / expected) - size + expected, 0)
    log_odds = opinion - _RUSH_LOG_ODDS + np.minimum(speed - np.log(n_ratings), 0)
    honest_hits = (misses + np.minimum(expected, 1)) * usual / (1 - usual)
    return np.asarray(expit(log_odds) * np.maximum(1 - honest_hits / hits, 0))


def _keys(rows: Array, extremes: Array, moments: Array) -> Array:
    """Numbers that sort by row, extreme and moment."""
    return np.asarray(rows << 32 | extremes << (32 - STAMP_BITS) | moments)
