"""When the default solver does what, and when it stops."""

import math
from dataclasses import dataclass
from typing import Any

from fastmc.data.rows import ReadableRows
from fastmc.runtime import schema

# The age is the number of sweeps made.
AGE_FOR_PATTERN = 1  # a fit that is cut to one sweep does not pay for the SVD
AGE_FOR_PRECISIONS = 1
AGE_TO_REVIVE = 3
_AGE_TO_STOP = 5  # and as many sweeps follow each growth of the rank

_STEP_SIZE = 1.55  # over-relaxation: the sides move in turn, so each does well to go past its own optimum
_CLOSE_STEP_SIZE = 1.2
_STEP_DECAY = 0.8  # each time that rows begin to oscillate
_MIN_STEP_SIZE = 0.5

_TOLERANCE = 2.5e-3  # the gain that a finished fit may leave, as a share of its loss
# The tolerance shrinks for a table below either size. Sweeps of a small table are cheap. In a sparse one, each row
# follows its own few ratings, so their predictions settle before those of other cells do.
_AMPLE_RATINGS = 80_000
_AMPLE_RATINGS_PER_ID = 6
# It also shrinks if the model saves fewer nats than this, since spare factors then take long to switch off.
_AMPLE_SIGNAL = 0.18
_LEAST_SHARE = 0.02
_SLOWEST_RATE = 0.9

_STORED: schema.Schema = {
    "age": schema.whole(1),
    "earliest_stop?": schema.whole(1),
    "tolerance": schema.number(1e-12, 0.1),
    "stride": schema.number(0.1, 2),  # the step size; from 2 on, the steps diverge
    "last_move": schema.number(0, 1e30),
}


@dataclass
class Schedule:
    """The solver's progress. A checkpoint stores it."""

    age: int
    tolerance: float
    earliest_stop: int = _AGE_TO_STOP
    step_size: float = _STEP_SIZE
    last_change: float = math.inf

    @classmethod
    def cold(cls, by_user: ReadableRows) -> "Schedule":
        return cls(0, _tolerance(by_user))

    @classmethod
    def warm(cls, by_user: ReadableRows, is_close: bool) -> "Schedule":
        """A close start only has to follow a few new ratings. Any other revives its spare factors."""
        if is_close:
            return cls(AGE_TO_REVIVE + 1, _tolerance(by_user), AGE_TO_REVIVE + 3, _CLOSE_STEP_SIZE)
        return cls(AGE_TO_REVIVE, _tolerance(by_user), AGE_TO_REVIVE + _AGE_TO_STOP)

    @classmethod
    def from_stored(cls, stored: Any) -> "Schedule":
        """Raises ValueError if an entry is out of range."""
        schema.check_document(stored, _STORED, "schedule")
        earliest_stop = int(stored.get("earliest_stop", max(_AGE_TO_STOP, stored["age"] + 2)))
        return cls(int(stored["age"]), stored["tolerance"], earliest_stop, stored["stride"], stored["last_move"])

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
        """Whether even the newest factors have had three sweeps."""
        return self.age >= self.earliest_stop - 2

    def record_sweep(self, loss: float, entropy: float, change: float) -> bool:
        """Returns whether the fit may stop. `change` is how far the sweep has moved the predictions, in nats.

        The changes fall by about the same rate in each sweep. The sum of that series is the gain that is left.
        """
        self.age += 1
        if self.age >= self.earliest_stop and change > self.last_change:  # some rows have begun to oscillate
            self.step_size = max(_MIN_STEP_SIZE, _STEP_DECAY * self.step_size)
        rate = change / self.last_change if change < _SLOWEST_RATE * self.last_change else _SLOWEST_RATE
        self.last_change = change
        signal = min(1, max(_LEAST_SHARE, ((entropy - loss) / _AMPLE_SIGNAL) ** 2))
        gain_left = change * rate / (1 - rate)
        limit = self.tolerance * signal * loss
        if self.age == self.earliest_stop - 1 and rate > 0:  # one sweep early, if very little is left
            return gain_left <= limit / 2
        return self.age >= self.earliest_stop and gain_left <= limit

    def wait_for_new_factors(self, by_user: ReadableRows) -> None:
        self.earliest_stop = self.age + _AGE_TO_STOP
        self.tolerance = _tolerance(by_user)


def _tolerance(by_user: ReadableRows) -> float:
    ample = max(_AMPLE_RATINGS, _AMPLE_RATINGS_PER_ID * (by_user.n_rows + by_user.n_columns))
    return _TOLERANCE * min(1, max(_LEAST_SHARE, by_user.n_cells / ample))
