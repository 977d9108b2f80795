"""Puts the ratings' times on one scale, so that a few wrong ones cannot stretch it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from fastmc._typing import Array
from fastmc.attacks.timed_ratings import known_times
from fastmc.data.cells import Sliceable
from fastmc.runtime.workers import spans

_SAMPLE_SIZE = 100_000  # enough for the median and the quantiles
_SPAN_LENGTH = 1 << 16  # a repair makes several copies of its times, and these should stay in the cache
_UNIT_RATIO = 1000.0  # between seconds, milliseconds, microseconds and nanoseconds
# Nearly all Unix times lie within a factor of 2 of their median. Times that count from a site's launch do not.
_UNIX_FACTOR = 2.0
_MIN_UNIX_SHARE = 0.9
_MAX_STRAY_SHARE = 0.02  # of the ratings, at each end. More are a real period, such as a survey's second wave.
_FEW_STRAYS = 5  # this many are allowed in a small table too, up to a tenth of its rows
_MIN_DISTINCT = 10  # among fewer distinct times, none stands out
# These two are shares of the core period, which holds most of the ratings.
_MAX_GAP = 0.25  # a longer gap without any rating ends the main period
_ROOM_FOR_LATE_TIMES = 0.05  # all the times after the main period are compressed into this much


@dataclass(frozen=True)
class Timeline:
    """Repairs stray times, and leaves all others as they are.

    A Unix time in another unit is converted. A time that fits no unit, such as 0, counts as empty, and so does a time
    long before the main period. Times long after it move up to its end, in their order: they may be a late attack.
    """

    unix_median: float | None  # None if these are not Unix times
    first_time: float = -np.inf  # of the main period
    # The main period's last time and each distinct time after it, and the times that they are moved to.
    late_times: Array = field(default_factory=lambda: np.array([np.inf]))
    moved_late_times: Array = field(default_factory=lambda: np.array([np.inf]))

    @classmethod
    def of(cls, times: Sliceable, n_times: int) -> "Timeline":
        def known_parts() -> Iterator[Array]:
            for span in time_spans(n_times):
                part = times[span]
                yield part[known_times(part)]

        sample = even_sample(known_parts(), sum(map(len, known_parts())), _SAMPLE_SIZE)
        in_one_unit = cls(_unix_median(sample))
        sample = in_one_unit.repaired(sample)
        core = _core_period(sample[np.isfinite(sample)])
        return in_one_unit if core is None else in_one_unit._with_main_period(known_parts, *core)

    def repaired(self, times: Array) -> Array:
        """Any of the times as float64, with NaN for those that are empty or meaningless."""
        values = np.where(known_times(times), times.astype(np.float64), np.nan)
        if self.unix_median is not None:
            values = _in_unit_of(self.unix_median, values)
        values[values < self.first_time] = np.nan
        is_late = values > self.late_times[0]
        values[is_late] = self.moved_late_times[self.late_times.searchsorted(values[is_late])]
        return values

    def is_valid(self, times: Array) -> Array:
        """A mask of the times that are neither empty nor stray."""
        return np.asarray(self.repaired(times) == times.astype(np.float64))

    def _with_main_period(self, parts: Callable[[], Iterator[Array]], core_start: float, core_end: float) -> "Timeline":
        """The main period reaches from the core outwards, as far as the first long gap on each side."""
        core_length = core_end - core_start
        max_gap = _MAX_GAP * core_length
        outer_times = np.empty(0)
        for values in map(self.repaired, parts()):
            outer_times = np.union1d(outer_times, values[(values < core_start) | (values > core_end)])
            outer_times = _beside_gaps(outer_times, max_gap)
        earlier = np.append(core_start, outer_times[outer_times < core_start][::-1])
        later = np.append(core_end, outer_times[outer_times > core_end])
        first_time = float(earlier[_last_before_gap(earlier, max_gap)])

        late_times = later[_last_before_gap(later, max_gap) :]
        if len(late_times) > 1:  # each of them counts, and not only those beside a gap
            late_parts = [np.unique(values[values >= late_times[0]]) for values in map(self.repaired, parts())]
            late_times = np.unique(np.concatenate([late_times, *late_parts]))
        steps = np.minimum(np.diff(late_times), _ROOM_FOR_LATE_TIMES * core_length / len(late_times))
        moved = late_times[0] + np.append(0, np.cumsum(steps))
        return replace(self, first_time=first_time, late_times=late_times, moved_late_times=moved)


def time_spans(n_times: int) -> list[slice]:
    """The times in parts that are repaired together."""
    return spans(n_times, _SPAN_LENGTH)


def even_sample(parts: Iterable[Array], n_values: int, max_size: int) -> Array:
    """Values at equal steps, from parts that hold `n_values` together."""
    step = n_values // max_size + 1
    samples = []
    n_earlier = 0
    for part in parts:
        samples.append(part[-n_earlier % step :: step].copy())  # the copy frees the part
        n_earlier += len(part)
    return np.concatenate(samples)


def _unix_median(sample: Array) -> float | None:
    """The median, if the times count from a distant origin. Only then does the size of a time show its unit."""
    positive = np.sort(sample[sample > 0]).astype(np.float64)
    distinct = np.unique(positive)  # a placeholder counts only once
    if len(distinct) < _MIN_DISTINCT:
        return None
    median = float(distinct[len(distinct) // 2])
    if _is_near(median, _in_unit_of(median, distinct)).mean() < _MIN_UNIX_SHARE:
        return None
    plausible = positive[_is_near(median, _in_unit_of(median, positive))]
    return float(plausible[len(plausible) // 2])  # in the unit of most ratings


def _in_unit_of(median: float, values: Array) -> Array:
    """`values` in the median's unit. A value that is far from the median in every unit becomes NaN."""
    half_way = _UNIT_RATIO**0.5  # to the next unit, as a factor
    in_other_unit = np.flatnonzero((values < median / half_way) | (values > median * half_way))
    with np.errstate(all="ignore"):  # 0 and negative times have no logarithm, and become NaN
        exponents = np.rint(np.log(values[in_other_unit] / median) / np.log(_UNIT_RATIO))
        converted = values[in_other_unit] / _UNIT_RATIO**exponents
    result = values.copy()
    result[in_other_unit] = np.where(_is_near(median, converted), converted, np.nan)
    return result


def _is_near(median: float, values: Array) -> Array:
    return np.asarray((values >= median / _UNIX_FACTOR) & (values <= median * _UNIX_FACTOR))


def _core_period(sample: Array) -> tuple[float, float] | None:
    """A period without strays. It leaves out the earliest and the latest time, which may be common placeholders."""
    ordered = np.sort(sample)
    distinct = np.unique(ordered)
    if len(distinct) < _MIN_DISTINCT:
        return None
    n_trimmed = max(int(_MAX_STRAY_SHARE * len(ordered)), min(_FEW_STRAYS, len(ordered) // 10))
    start = max(ordered[n_trimmed], distinct[1])
    end = min(ordered[-1 - n_trimmed], distinct[-2])
    return (float(start), float(end)) if start < end else None


def _beside_gaps(sorted_times: Array, max_gap: float) -> Array:
    """The first and the last time in each period of this length. They leave the same gaps above it as all times do."""
    with np.errstate(over="ignore"):
        periods = np.floor(sorted_times / max_gap)
    is_inner = np.zeros(len(periods), bool)
    is_inner[1:-1] = periods[:-2] == periods[2:]
    return np.asarray(sorted_times[~is_inner])


def _last_before_gap(sorted_times: Array, max_gap: float) -> int:
    """The position of the last time before the first gap above `max_gap`. Without such a gap, the last position."""
    is_before_gap = np.append(np.abs(np.diff(sorted_times)) > max_gap, True)
    return int(np.argmax(is_before_gap))
