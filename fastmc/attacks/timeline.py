"""Puts the ratings' times on one scale, so that a few wrong ones cannot stretch it."""

from dataclasses import dataclass, field, replace

import numpy as np

from fastmc._typing import Array
from fastmc.attacks.timed_ratings import known_times
from fastmc.runtime.workers import spans

_SAMPLE = 100_000
_UNIT_RATIO = 1000.0  # between seconds, milliseconds, microseconds and nanoseconds
# Unix times lie within a factor of 2 of their median. Times that count from a site's launch do not.
_UNIX_FACTOR, _LEAST_UNIX_SHARE = 2.0, 0.9
_MOST_STRAYS = 0.02  # of the ratings, at each end. More are a real period, such as a survey's second wave.
_FEW_STRAYS = 5  # allowed in a small table too
_LEAST_DISTINCT = 10  # among fewer distinct times, none stands out
_LONGEST_SILENCE = 0.25  # of the span of most ratings: a longer one ends the main period
_ROOM_FOR_LATE = 0.05  # of that span, for all the times after the main period


@dataclass(frozen=True)
class Timeline:
    """Repairs stray times, and leaves all others as they are.

    A Unix time in another unit is converted, and one that fits no unit, such as 0, counts as empty. So does a time
    long before the main period. Times long after it move up to its end, in their order: they may be a late attack.
    """

    unix_median: float | None
    first: float = -np.inf
    # From the main period's last time on: each distinct time, and where it moves.
    late: Array = field(default_factory=lambda: np.array([np.inf]))
    late_moved: Array = field(default_factory=lambda: np.array([np.inf]))

    @classmethod
    def of(cls, times: Array) -> "Timeline":
        sample = times[known_times(times)]
        sample = sample[:: len(sample) // _SAMPLE + 1].copy()
        in_one_unit = cls(_unix_median(sample))
        sample = in_one_unit.repaired(sample)
        if (core := _core(sample[np.isfinite(sample)])) is None:
            return in_one_unit

        low, high = core
        pieces = (in_one_unit.repaired(times[span]) for span in spans(len(times)))
        tails = np.unique(
            np.concatenate([core, *(np.unique(piece[(piece < low) | (piece > high)]) for piece in pieces)])
        )
        silence = _LONGEST_SILENCE * (high - low)
        earlier = tails[tails <= low][::-1]
        later = tails[tails >= high]
        late = later[_last_before_silence(later, silence) :]
        gaps = np.minimum(np.diff(late), _ROOM_FOR_LATE * (high - low) / len(late))
        first = float(earlier[_last_before_silence(earlier, silence)])
        return replace(in_one_unit, first=first, late=late, late_moved=late[0] + np.append(0, np.cumsum(gaps)))

    def repaired(self, times: Array) -> Array:
        """Some of the times as float64, with NaN for those that are empty or tell nothing."""
        values = np.where(known_times(times), times.astype(np.float64), np.nan)
        if self.unix_median is not None:
            values = _in_unit_of(self.unix_median, values)
        values[values < self.first] = np.nan
        is_late = values > self.late[0]
        values[is_late] = self.late_moved[self.late.searchsorted(values[is_late])]
        return values

    def is_sound(self, times: Array) -> Array:
        """Marks the times that are neither empty nor stray."""
        return np.asarray(self.repaired(times) == times.astype(np.float64))


def _unix_median(sample: Array) -> float | None:
    """The median, if the times count from a distant origin. Only then does a time's size tell its unit."""
    positive = np.sort(sample[sample > 0]).astype(np.float64)
    distinct = np.unique(positive)  # a placeholder counts once
    if len(distinct) < _LEAST_DISTINCT:
        return None
    median = float(distinct[len(distinct) // 2])
    if _is_near(median, _in_unit_of(median, distinct)).mean() < _LEAST_UNIX_SHARE:
        return None
    plausible = positive[_is_near(median, _in_unit_of(median, positive))]
    return float(plausible[len(plausible) // 2])  # in the unit of most ratings


def _in_unit_of(median: float, values: Array) -> Array:
    """`values` in the median's unit, or NaN for one that is far from it in every unit."""
    reach = _UNIT_RATIO**0.5
    others = np.flatnonzero((values < median / reach) | (values > median * reach))
    with np.errstate(all="ignore"):  # 0 and negative times have no logarithm, and become NaN
        converted = values[others] / _UNIT_RATIO ** np.rint(np.log(values[others] / median) / np.log(_UNIT_RATIO))
    result = values.copy()
    result[others] = np.where(_is_near(median, converted), converted, np.nan)
    return result


def _is_near(median: float, values: Array) -> Array:
    return np.asarray((values >= median / _UNIX_FACTOR) & (values <= median * _UNIX_FACTOR))


def _core(sample: Array) -> tuple[float, float] | None:
    """A period without strays. It leaves out the least and the greatest time, which many ratings may have."""
    ordered = np.sort(sample)
    distinct = np.unique(ordered)
    if len(distinct) < _LEAST_DISTINCT:
        return None
    n_trimmed = max(int(_MOST_STRAYS * len(ordered)), min(_FEW_STRAYS, len(ordered) // 10))
    low = max(ordered[n_trimmed], distinct[1])
    high = min(ordered[-1 - n_trimmed], distinct[-2])
    return (float(low), float(high)) if low < high else None


def _last_before_silence(times: Array, silence: float) -> int:
    """The position of the last of these sorted times before a gap longer than `silence`, or of the very last."""
    return int(np.argmax(np.append(np.abs(np.diff(times)) > silence, True)))
