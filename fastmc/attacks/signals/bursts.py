"""Bursts: a sudden run of extreme ratings on an item whose raters felt otherwise before and after.

A rush of ratings alone is no evidence, and neither is a slow change of opinion. `burst_scan.py` makes that test. This
file prepares the times for it, and finds the ratings within each burst.
"""

from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.attacks.context import SignalContext
from fastmc.attacks.findings import EvidenceColumn, Note
from fastmc.attacks.signals.burst_scan import Bursts, find_bursts
from fastmc.attacks.signals.signal import KindSignal, Verdict, finite_log_odds
from fastmc.attacks.suspect_ratings import SuspectRatings
from fastmc.attacks.timed_ratings import known_times
from fastmc.attacks.timeline import Timeline
from fastmc.attacks.wording import join_texts
from fastmc.data.array_ops import pair_keys
from fastmc.data.ratings import Ratings
from fastmc.data.rows import ReadableRows, SparseRows
from fastmc.kernels.attacks.burst_runs import EXTREME_BITS, EXTREME_MASK, HIGHEST, LOWEST, MAX_TIMESTAMP, NEITHER
from fastmc.runtime.workers import Workers, spans

_TRAFFIC_SAMPLE_SIZE = 100_000  # a larger sample measures the site's traffic in shorter windows


class BurstSignal(KindSignal):
    """Looks for bursts, if the ratings have times."""

    name = "burst"
    title = "Chance of being in a burst"
    description = "in a burst: accounts that gave one item the same extreme rating in a rush"
    count_label = "in bursts"
    precedence = 1  # a burst identifies the fake rating, while a profile only suggests one

    def __init__(self, context: SignalContext) -> None:
        self._notes: list[Note] = []
        self._suspects = SuspectRatings.empty()
        self._burst_sizes = np.empty(0, np.int64)  # for each of the suspect ratings
        self._search(context)
        self._probabilities = np.zeros(len(context.ratings.users))
        np.maximum.at(self._probabilities, self._suspects.users, self._suspects.scores)
        self.log_odds = finite_log_odds(self._probabilities)

    def columns(self) -> list[EvidenceColumn]:
        return [EvidenceColumn("burst_probability", self.title, self._probabilities)]

    def reasons(self, users: Array) -> Array:
        sizes = np.zeros(len(self.log_odds), np.int64)
        likeliest_last = np.argsort(self._suspects.scores, kind="stable")  # a user's last assignment stays
        sizes[self._suspects.users[likeliest_last]] = self._burst_sizes[likeliest_last]
        return join_texts("burst: one of ", sizes[users], " accounts that gave an item the same extreme in a rush")

    def suspect_ratings(self, verdict: Verdict) -> SuspectRatings:
        return self._suspects

    def notes(self) -> list[Note]:
        return self._notes

    def _search(self, context: SignalContext) -> None:
        ratings = context.ratings
        times = ratings.cells.times
        timeline = context.timeline
        if times is None or timeline is None:
            self._notes.append(_note_on_missing_times(ratings))
            return
        period = _period_of(times, timeline, context.workers)
        if period.first >= period.last:
            self._notes.append(_not_searched("equal_times", "No two times differ."))
            return
        if period.n_strays:
            text = f"Times far from all others, repaired or left out in the search for bursts: {period.n_strays:,}"
            self._notes.append(Note("stray_times", text))

        extremes = _extremes(context.levels)
        extreme_shares = (np.bincount(extremes, ratings.value_counts, LOWEST + 1) + 1) / (len(ratings) + 2)
        events = _events_by_user(ratings.by_user, times, timeline, period, extremes, context.workers)
        sampled_timestamps = events.codes[:: events.n_cells // _TRAFFIC_SAMPLE_SIZE + 1] >> EXTREME_BITS
        events = events.transposed(context.workers)
        bursts = find_bursts(events, sampled_timestamps, extreme_shares, context.workers)
        if len(bursts.items):
            self._suspects, self._burst_sizes = _ratings_in_bursts(bursts, events, ratings.by_item)


def _note_on_missing_times(ratings: Ratings) -> Note:
    if ratings.cells.time_error:
        return _not_searched("unreadable_times", "The time column cannot be read.", ratings.cells.time_error)
    return _not_searched("no_times", ratings.cells.why_no_times)


def _not_searched(code: str, why: str, private_detail: str = "") -> Note:
    return Note(code, f"Bursts were not looked for. {why}", is_caution=True, private_detail=private_detail)


class _Period(NamedTuple):
    """The first and the last of the repaired times, and the number of times that needed repair."""

    first: float
    last: float
    n_strays: int


def _period_of(times: Array, timeline: Timeline, workers: Workers) -> _Period:
    def period_of_span(span: slice) -> _Period:
        repaired = timeline.repaired(times[span])
        is_stray = known_times(times[span]) & (repaired != times[span])
        first = np.fmin.reduce(repaired, initial=np.inf)
        last = np.fmax.reduce(repaired, initial=-np.inf)
        return _Period(first, last, int(np.count_nonzero(is_stray)))

    firsts, lasts, counts = zip(*workers.map(period_of_span, spans(len(times))), strict=True)
    return _Period(min(firsts), max(lasts), sum(counts))


def _extremes(levels: Array) -> Array:
    """HIGHEST, LOWEST or NEITHER, for each distinct rating value."""
    return np.select([levels == levels.max(), levels == 0], [HIGHEST, LOWEST], NEITHER).astype(np.uint32)


def _events_by_user(
    by_user: ReadableRows, times: Array, timeline: Timeline, period: _Period, extremes: Array, workers: Workers
) -> SparseRows:
    """The ratings that have a time. Their codes are events, as `burst_runs.py` defines them."""
    events = np.empty(len(times), np.uint32)
    has_time = np.empty(len(times), bool)

    def encode(span: slice) -> None:
        timestamps = (timeline.repaired(times[span]) - period.first) / (period.last - period.first) * MAX_TIMESTAMP
        has_time[span] = np.isfinite(timestamps)
        timestamps[~has_time[span]] = 0
        events[span] = timestamps.astype(np.uint32) << EXTREME_BITS | extremes[by_user.codes[span]]

    workers.map(encode, spans(len(times)))
    rows = by_user.with_codes(events)
    return rows if has_time.all() else rows.select(has_time)


def _ratings_in_bursts(
    bursts: Bursts, events_by_item: SparseRows, by_item: ReadableRows
) -> tuple[SuspectRatings, Array]:
    """The extreme ratings within the bursts, and the size of the burst of each."""
    attacked_items, burst_rows = np.unique(bursts.items, return_inverse=True)
    events = events_by_item.take(attacked_items)
    event_rows = events.row_numbers()
    event_keys = _sort_keys(event_rows, events.codes & EXTREME_MASK, events.codes >> EXTREME_BITS)
    start_keys = _sort_keys(burst_rows, bursts.extremes, bursts.start_times)
    end_keys = _sort_keys(burst_rows, bursts.extremes, bursts.end_times)

    # Each rating looks up the last burst of its item and extreme that began no later than the rating.
    by_start = np.argsort(start_keys)
    burst = by_start[start_keys[by_start].searchsorted(event_keys, "right") - 1]
    is_inside = (start_keys[burst] <= event_keys) & (event_keys <= end_keys[burst])
    burst = burst[is_inside]
    users = events.columns[is_inside].astype(np.int64)

    rated = by_item.take(attacked_items)  # it holds the rating values, which the events lack
    codes = rated.codes[rated.find(event_rows[is_inside], users)]
    is_push = bursts.extremes[burst] == HIGHEST
    return SuspectRatings(users, bursts.items[burst], codes, is_push, bursts.probabilities[burst]), bursts.n_hits[burst]


def _sort_keys(rows: Array, extremes: Array, timestamps: Array) -> Array:
    """Numbers that sort by row, then by extreme, and then by timestamp."""
    return pair_keys(rows, extremes << (32 - EXTREME_BITS) | timestamps)
