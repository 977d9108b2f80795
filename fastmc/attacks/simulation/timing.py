"""When simulated attackers rate. Unless a burst is asked for, time must not give them away."""

import numpy as np

from fastmc._typing import Array
from fastmc.attacks.simulation.profiles import Forgery
from fastmc.attacks.timeline import Timeline
from fastmc.data.ratings import Ratings
from fastmc.errors import InputError

_DRIFT = 0.01  # of the time span: how far a fake's hours lie from its model's
_SAMPLE = 100_000


def forged_times(ratings: Ratings, forgery: Forgery, burst: float | None, random: np.random.Generator) -> Array | None:
    """A time for each forged rating: its model's sessions, moved a little, and never before the item existed."""
    if (times := ratings.cells.times) is None:
        return None
    real, cells = ratings.by_user, forgery.cells
    models = forgery.models.repeat(cells.counts)
    borrowed = times[real.indptr[models] + random.integers(real.counts[models])]
    is_sound = Timeline.of(times).is_sound
    if not (sound := is_sound(times)).all():
        real, times = real.select(sound), times[sound]
    if burst is not None and (not len(times) or times.min() == times.max()):
        raise InputError(
            "A burst needs times, and no two of these differ. Leave burst out, or name another time column."
        )
    if not len(times):
        return np.asarray(borrowed)
    first, last, tick = times.min(), times.max(), _tick(times[:_SAMPLE])
    span = float(last) - float(first)

    def moments(offsets: Array) -> Array:
        offsets = np.clip(offsets, 0, span)
        return np.asarray(first + (np.rint(offsets / tick) * tick if tick else offsets).astype(times.dtype))

    def since_first(moments: Array) -> Array:
        return np.asarray(np.where(is_sound(moments), moments, first) - first, np.float64)

    first_times = np.full(real.n_columns, last)
    np.minimum.at(first_times, real.columns, times)
    born = since_first(first_times)
    earliest, starts = born[cells.columns], cells.indptr[:-1]
    offsets = since_first(borrowed) + random.uniform(-_DRIFT * span, _DRIFT * span, cells.n_rows).repeat(cells.counts)
    offsets = np.where(offsets > span, 2 * span - offsets, np.abs(offsets))
    offsets = np.where(offsets < earliest, random.uniform(earliest, span), offsets)
    if burst is None:
        return np.where(is_sound(borrowed), moments(offsets), borrowed)

    # The strike comes after some of the target's honest life.
    begins = born + random.uniform(0.25, 1, len(born)) * np.maximum((1 - burst) * span - born, 0)
    strikes = begins[forgery.targets] + random.uniform(0, burst * span, cells.n_rows)
    offsets[starts] = strikes
    return moments(offsets)


def _tick(times: Array) -> int:
    """The step that all these times keep to, such as a day, or 0."""
    offsets = times - times.min()
    return int(np.gcd.reduce(offsets.astype(np.int64))) if (offsets % 1 == 0).all() and offsets.max() < 2**63 else 0
