"""When simulated attackers rate. Unless a burst is asked for, their times must look like those of real users."""

import numpy as np

from fastmc._typing import Array
from fastmc.attacks.simulation.profiles import Forgery
from fastmc.attacks.timeline import Timeline
from fastmc.data.ratings import Ratings
from fastmc.data.rows import ReadableRows
from fastmc.errors import InputError

_MAX_SHIFT = 0.01  # of the time span, between a fake and the user whom it imitates; 0 would give exact copies
_MIN_HONEST_LIFE = 0.25  # a burst comes after at least this share of its target's life, so the item has a past
_SAMPLE_SIZE = 100_000  # of the times that show the clock's resolution


def forged_times(ratings: Ratings, forgery: Forgery, burst: float | None, random: np.random.Generator) -> Array | None:
    """A time for each forged rating. It is a time of the imitated user, shifted a little."""
    times = ratings.cells.times
    if times is None:
        return None
    real = ratings.by_user
    profiles = forgery.profiles
    imitated_users = forgery.imitated_users.repeat(profiles.counts)
    copied_times = times[real.indptr[imitated_users] + random.integers(real.counts[imitated_users])]

    timeline = Timeline.of(times, len(times))
    is_valid = timeline.is_valid(times)
    if not is_valid.all():
        real = real.select(is_valid)
        times = times[is_valid]
    if burst is not None and (not len(times) or times.min() == times.max()):
        raise InputError(
            "A burst needs times, and no two of these differ. Leave burst out, or name another time column."
        )
    if not len(times):
        return np.asarray(copied_times)

    clock = _RatingClock(times, timeline)
    launches = clock.to_offsets(_first_times(real, times))
    shifts = random.uniform(-_MAX_SHIFT * clock.span, _MAX_SHIFT * clock.span, profiles.n_rows)
    offsets = clock.to_offsets(copied_times) + shifts.repeat(profiles.counts)
    offsets = np.where(offsets > clock.span, 2 * clock.span - offsets, np.abs(offsets))  # reflect at both ends
    earliest = launches[profiles.columns]  # nobody rates an item before it exists
    offsets = np.where(offsets < earliest, random.uniform(earliest, clock.span), offsets)
    if burst is None:
        # Fakes have empty and stray times as often as real users do.
        return np.where(timeline.is_valid(copied_times), clock.to_times(offsets), copied_times)
    offsets[profiles.indptr[:-1]] = _burst_offsets(forgery.targets, launches, burst, clock.span, random)
    return clock.to_times(offsets)


class _RatingClock:
    """Converts between times and offsets, which are floats that count from the first valid time."""

    def __init__(self, valid_times: Array, timeline: Timeline) -> None:
        self._timeline = timeline
        self._dtype = valid_times.dtype
        self._first = valid_times.min()
        self._resolution = _resolution(valid_times[:_SAMPLE_SIZE])
        self.span = float(valid_times.max()) - float(self._first)

    def to_offsets(self, times: Array) -> Array:
        """An empty or stray time gets the offset 0."""
        return np.asarray(np.where(self._timeline.is_valid(times), times, self._first) - self._first, np.float64)

    def to_times(self, offsets: Array) -> Array:
        offsets = np.clip(offsets, 0, self.span)
        if self._resolution:
            offsets = np.rint(offsets / self._resolution) * self._resolution
        return np.asarray(self._first + offsets.astype(self._dtype))


def _resolution(times: Array) -> int:
    """The step that all these times keep to, such as a day. It is 0 if there is none."""
    offsets = times - times.min()
    are_integers = (offsets % 1 == 0).all() and offsets.max() < 2**63
    return int(np.gcd.reduce(offsets.astype(np.int64))) if are_integers else 0


def _first_times(by_user: ReadableRows, times: Array) -> Array:
    """The time of each item's first rating."""
    first_times = np.full(by_user.n_columns, times.max())
    np.minimum.at(first_times, by_user.columns, times)
    return first_times


def _burst_offsets(targets: Array, launches: Array, burst: float, span: float, random: np.random.Generator) -> Array:
    """When each attacker rates its target. The attackers of one item share a window of length `burst * span`."""
    lifetimes = np.maximum((1 - burst) * span - launches, 0)
    window_starts = launches + random.uniform(_MIN_HONEST_LIFE, 1, len(launches)) * lifetimes
    return np.asarray(window_starts[targets] + random.uniform(0, burst * span, len(targets)))
