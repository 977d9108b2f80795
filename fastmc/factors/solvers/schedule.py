"""When the default solver does what, and when it stops. Its age is the number of sweeps that it has made."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from fastmc.factors.priors.covariates import ACTIVITY
from fastmc.factors.solvers.solver import Setup
from fastmc.runtime import schema

AGE_FOR_PATTERN = 1  # a fit that is cut to one sweep does not pay for the SVD
_SWEEPS_FOR_NEW_FACTORS = 5  # after a growth of the rank, or a warm start that is not close
_SWEEPS_AFTER_CLOSE_START = 2

_STEP_SIZE = 1.55  # over-relaxation: the sides move in turn, so each does well to go past its own optimum
_CLOSE_STEP_SIZE = 1.2
_STEP_DECAY = 0.8  # each time that rows begin to oscillate
_MIN_STEP_SIZE = 0.5

_TOLERANCE = 2.5e-3  # the gain that a finished fit may leave, as a share of its loss
_FAR_START_SHARE = 0.25  # of the tolerance; factors that were seeded from the residuals move little at first
_SLOWEST_RATE = 0.9  # at which the changes are taken to fall

# The tolerance shrinks, down to this share, where the changes understate the gain that is left or sweeps are cheap.
_LEAST_SHARE = 0.02
_AMPLE_RATINGS = 80_000  # a sweep over fewer takes about a millisecond
_AMPLE_ROW = 10  # ratings; with fewer, the predictions of rated cells settle before those of other cells
_AMPLE_SIGNAL = 0.18  # nats saved; with less, spare factors take long to switch off
# Polls and tests have more of their cells filled than this. They go on gaining from many small changes.
_USUAL_FILL = 0.065
_SHARE_WHEN_FULL = 0.1

_STORED: schema.Schema = {
    "age": schema.whole(1),
    "earliest_stop?": schema.whole(1),
    "tolerance": schema.number(1e-12, 0.1),
    "stride": schema.number(0.1, 2),  # the step size; from 2 on, the steps diverge
    "last_move": schema.number(0, 1e30),
}


class Pace(NamedTuple):
    """The ages at which a cold fit first learns the factors' precisions, revives spare factors, and may stop."""

    precisions: int
    revival: int
    stop: int


_USUAL_PACE = Pace(precisions=1, revival=3, stop=5)
# Factors emerge slowly from short rows, and from groups and features. Early precisions would switch them off.
_SLOW_PACE = Pace(precisions=3, revival=7, stop=10)
_SHORT_ROW = 6  # ratings


@dataclass
class Schedule:
    """The solver's progress. A checkpoint stores it."""

    pace: Pace
    age: int
    earliest_stop: int
    tolerance: float
    step_size: float = _STEP_SIZE
    last_change: float = math.inf

    @classmethod
    def cold(cls, setup: Setup) -> "Schedule":
        pace = _pace(setup)
        return cls(pace, 0, pace.stop, _tolerance(setup))

    @classmethod
    def warm(cls, setup: Setup, is_close: bool) -> "Schedule":
        """A close start only has to follow a few new ratings. Any other begins by reviving its spare factors."""
        pace = _pace(setup)
        if is_close:
            return cls(pace, pace.stop, pace.stop + _SWEEPS_AFTER_CLOSE_START, _tolerance(setup), _CLOSE_STEP_SIZE)
        return cls(pace, pace.revival, pace.revival + _SWEEPS_FOR_NEW_FACTORS, _FAR_START_SHARE * _tolerance(setup))

    @classmethod
    def from_stored(cls, stored: Any, setup: Setup) -> "Schedule":
        """Raises ValueError if an entry is out of range."""
        schema.check_document(stored, _STORED, "schedule")
        pace = _pace(setup)
        age = int(stored["age"])
        earliest_stop = int(stored.get("earliest_stop", max(pace.stop, age + _SWEEPS_FOR_NEW_FACTORS)))
        return cls(pace, age, earliest_stop, stored["tolerance"], stored["stride"], stored["last_move"])

    def stored(self) -> dict[str, float]:
        return {
            "age": self.age,
            "earliest_stop": self.earliest_stop,
            "tolerance": self.tolerance,
            "stride": self.step_size,
            "last_move": self.last_change,
        }

    @property
    def can_judge_factors(self) -> bool:
        """Whether even the newest factors have had a few sweeps."""
        return self.age >= self.earliest_stop - 2

    def record_sweep(self, loss: float, entropy: float, change: float) -> bool:
        """Returns whether the fit may stop. `change` is how far the sweep has moved the predictions, in nats.

        The changes fall by about the same rate in each sweep. The sum of that series is the gain that is left.
        """
        self.age += 1
        last_change = self.last_change
        self.last_change = change
        if last_change == math.inf:  # there is no rate yet
            return False
        if self.age >= self.earliest_stop and change > last_change:  # some rows have begun to oscillate
            self.step_size = max(_MIN_STEP_SIZE, _STEP_DECAY * self.step_size)

        rate = change / last_change if change < _SLOWEST_RATE * last_change else _SLOWEST_RATE
        gain_left = change * rate / (1 - rate)
        signal = min(1, max(_LEAST_SHARE, (max(0, entropy - loss) / _AMPLE_SIGNAL) ** 2))
        limit = self.tolerance * signal * loss
        if self.age == self.earliest_stop - 1:  # one sweep early, if very little is left
            return gain_left <= limit / 2
        return self.age >= self.earliest_stop and gain_left <= limit

    def wait_for_new_factors(self) -> None:
        self.earliest_stop = self.age + _SWEEPS_FOR_NEW_FACTORS
        self.step_size = _STEP_SIZE


def _pace(setup: Setup) -> Pace:
    has_attributes = any(covariates.keys() - {ACTIVITY} for covariates in setup.covariates.values())
    return _SLOW_PACE if has_attributes or setup.problem.shorter_rows < _SHORT_ROW else _USUAL_PACE


def _tolerance(setup: Setup) -> float:
    by_user = setup.problem.by_user
    fill = by_user.n_cells / (by_user.n_rows * by_user.n_columns)
    share = min(
        by_user.n_cells / _AMPLE_RATINGS,
        (setup.problem.shorter_rows / _AMPLE_ROW) ** 3,
        max(_SHARE_WHEN_FULL, (_USUAL_FILL / max(fill, _USUAL_FILL)) ** 3),
    )
    return _TOLERANCE * max(_LEAST_SHARE, share)
