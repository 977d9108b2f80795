"""Bursts: a sudden run of extreme ratings on an item whose raters felt otherwise before and after.

A rush of ratings alone is no evidence, and neither is a slow change of opinion. `burst_scan.py` makes that test. This
file prepares the times for it, and finds the ratings within each burst.
"""

from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.attacks.blockwise import cells_of, in_column_order, map_parts
from fastmc.attacks.context import SignalContext
from fastmc.attacks.findings import EvidenceColumn, Note
from fastmc.attacks.signals.burst_scan import Bursts, SiteTraffic, find_bursts
from fastmc.attacks.signals.signal import KindSignal, Verdict, finite_log_odds
from fastmc.attacks.suspect_ratings import SuspectRatings
from fastmc.attacks.timed_ratings import known_times
from fastmc.attacks.timeline import Timeline, even_sample, time_spans
from fastmc.attacks.wording import join_texts
from fastmc.data.array_ops import pair_keys
from fastmc.data.cells import Sliceable
from fastmc.data.ratings import Ratings
from fastmc.data.rows import SparseRows
from fastmc.kernels.attacks.burst_runs import EXTREME_BITS, EXTREME_MASK, HIGHEST, LOWEST, MAX_TIMESTAMP, NEITHER
from fastmc.runtime.workers import Workers

_TRAFFIC_SAMPLE_SIZE = 100_000  # a larger sample measures the site's traffic in shorter windows
_NO_TIME = EXTREME_MASK  # the event of a rating without a time; no extreme has these bits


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
        times = ratings.cells.time_column
        timeline = context.timeline
        if times is None or timeline is None:
            self._notes.append(_note_on_missing_times(ratings))
            return
        period = _period_of(times, len(ratings), timeline, context.workers)
        if period.first >= period.last:
            self._notes.append(_not_searched("equal_times", "No two times differ."))
            return
        if period.n_strays:
            text = f"Times far from all others, repaired or left out in the search for bursts: {period.n_strays:,}"
            self._notes.append(Note("stray_times", text))

        self._suspects, self._burst_sizes = _scan(context, times, timeline, period)


def _note_on_missing_times(ratings: Ratings) -> Note:
    if ratings.cells.time_error:
        return _not_searched("unreadable_times", "The time column cannot be read.", ratings.cells.time_error)
    return _not_searched("no_times", ratings.cells.why_no_times)


def _not_searched(code: str, why: str, private_detail: str = "") -> Note:
    return Note(code, f"Bursts were not looked for. {why}", is_caution=True, private_detail=private_detail)


class _Period(NamedTuple):
    """The first and the last of the repaired times, and how many there are."""

    first: float
    last: float
    n_times: int
    n_strays: int  # they needed repair


def _period_of(times: Sliceable, n_ratings: int, timeline: Timeline, workers: Workers) -> _Period:
    def period_of_span(span: slice) -> _Period:
        given = times[span]
        repaired = timeline.repaired(given)
        is_stray = known_times(given) & (repaired != given)
        first = np.fmin.reduce(repaired, initial=np.inf)
        last = np.fmax.reduce(repaired, initial=-np.inf)
        return _Period(first, last, int(np.count_nonzero(np.isfinite(repaired))), int(np.count_nonzero(is_stray)))

    firsts, lasts, n_times, n_strays = zip(*workers.map(period_of_span, time_spans(n_ratings)), strict=True)
    return _Period(min(firsts), max(lasts), sum(n_times), sum(n_strays))


def _scan(
    context: SignalContext, times: Sliceable, timeline: Timeline, period: _Period
) -> tuple[SuspectRatings, Array]:
    """The extreme ratings within the bursts of all items, and the size of the burst of each."""
    ratings = context.ratings
    extremes = _extremes(context.levels)
    extreme_shares = (np.bincount(extremes, ratings.value_counts, LOWEST + 1) + 1) / (len(ratings) + 2)

    def timestamps_of(cells: slice) -> Array:
        elapsed = timeline.repaired(times[cells]) - period.first
        return np.asarray(elapsed / (period.last - period.first) * MAX_TIMESTAMP)

    def events_of(users: slice, profiles: SparseRows) -> Array:
        return _events(timestamps_of(cells_of(ratings.by_user, users)), extremes.take(profiles.codes))

    known_parts = (part[np.isfinite(part)] for part in map(timestamps_of, time_spans(len(ratings))))
    traffic = SiteTraffic(even_sample(known_parts, period.n_times, _TRAFFIC_SAMPLE_SIZE), period.n_times)
    all_events = in_column_order(events_of, np.uint32, ratings.by_user, ratings.by_item, context.workers)

    def scan_block(items: slice, rated: SparseRows) -> tuple[SuspectRatings, Array]:
        events = rated.with_codes(all_events[cells_of(ratings.by_item, items)])
        if period.n_times < len(ratings):
            has_time = events.codes != _NO_TIME
            events = events.select(has_time)
            rated = rated.select(has_time)
        suspects, sizes = _ratings_in_bursts(find_bursts(events, traffic, extreme_shares), events, rated.codes)
        return suspects._replace(items=items.start + suspects.items), sizes

    suspects, sizes = zip(*map_parts(scan_block, ratings.by_item, context.workers), strict=True)
    return SuspectRatings.concatenate(*suspects), np.concatenate(sizes)


def _extremes(levels: Array) -> Array:
    """HIGHEST, LOWEST or NEITHER, for each distinct rating value."""
    return np.select([levels == levels.max(), levels == 0], [HIGHEST, LOWEST], NEITHER).astype(np.uint32)


def _events(timestamps: Array, extremes: Array) -> Array:
    """Events as `burst_runs.py` defines them. An empty timestamp is NaN."""
    is_empty = np.isnan(timestamps)
    events = np.where(is_empty, 0, timestamps).astype(np.uint32) << EXTREME_BITS | extremes
    events[is_empty] = _NO_TIME
    return np.asarray(events)


def _ratings_in_bursts(bursts: Bursts, events: SparseRows, codes: Array) -> tuple[SuspectRatings, Array]:
    """The same for one block of items. `codes` holds the rating value of each event."""
    if not len(bursts.rows):
        return SuspectRatings.empty(), np.empty(0, np.int64)
    event_keys = _sort_keys(events.row_numbers(), events.codes & EXTREME_MASK, events.codes >> EXTREME_BITS)
    start_keys = _sort_keys(bursts.rows, bursts.extremes, bursts.start_times)
    end_keys = _sort_keys(bursts.rows, bursts.extremes, bursts.end_times)

    # Each rating looks up the last burst of its item and extreme that began no later than the rating.
    by_start = np.argsort(start_keys)
    burst = by_start[start_keys[by_start].searchsorted(event_keys, "right") - 1]
    is_inside = (start_keys[burst] <= event_keys) & (event_keys <= end_keys[burst])
    burst = burst[is_inside]
    users = events.columns[is_inside].astype(np.int64)
    is_push = bursts.extremes[burst] == HIGHEST
    suspects = SuspectRatings(users, bursts.rows[burst], codes[is_inside], is_push, bursts.probabilities[burst])
    return suspects, bursts.n_hits[burst]


def _sort_keys(rows: Array, extremes: Array, timestamps: Array) -> Array:
    """Numbers that sort by row, then by extreme, and then by timestamp."""
    return pair_keys(rows, extremes << (32 - EXTREME_BITS) | timestamps)
