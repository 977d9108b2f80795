"""The scale of the ratings, and the rule for what is a like."""

import math
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from fastmc._typing import Array
from fastmc.data.meaning import MOST_STEPS
from fastmc.data.ratings import counted
from fastmc.errors import InputError, shown

_GRADES_A_SIDE = 6  # at most, among the likes and among the dislikes
_LARGE_TABLE = 100  # in fewer ratings, any value may be absent by chance
_RARE = 10


@dataclass(frozen=True)
class Scale:
    """Ratings run from `low` to `high` in steps of `step`, or continuously if that is 0."""

    low: float
    high: float
    step: float
    like_at: float  # the rule's threshold
    strictly_above: bool  # whether a rating at the threshold is still a dislike
    dislike_grades: tuple[float, ...] = ()  # where the second, third, ... grade of dislike begins
    like_grades: tuple[float, ...] = ()

    @classmethod
    def of(cls, values: Array, counts: Array, like_at: Any, bounds: Any) -> "Scale":
        """The scale of these distinct values, which occur `counts` times. It has no grades yet."""
        values = values.astype(np.float64)
        if np.count_nonzero(counts) < 2:
            raise InputError(
                f"Every rating is {shown(values[counts.argmax()])}. The method needs dislikes as well as likes."
            )
        low, high = (float(values[0]), float(values[-1])) if bounds is None else _checked_bounds(bounds, values)
        if like_at is None and bounds is None and not _is_scale(values, counts):
            raise InputError(
                f"The ratings look like codes, not like a scale: {counted(values, counts)}. Say what they mean "
                "with likes=, dislikes= and missing= when you read them (--likes, --dislikes, --missing), "
                "or where likes begin with like_at= (--like-at)."
            )
        return cls(low, high, _step(np.union1d(values, [low, high])), *_threshold(like_at, low, high, values, counts))

    def check_agrees(self, values: Array, counts: Array, like_at: Any, bounds: Any) -> None:
        """Refuse arguments that ask for another scale or rule than this one, which a warm start carries over."""
        if bounds is not None and _checked_bounds(bounds, values) != (self.low, self.high):
            raise InputError(f"scale={shown(bounds)} contradicts init ({self}). Leave one of them out.")
        if like_at is None:
            return
        threshold, strictly_above = _threshold(like_at, self.low, self.high, values, counts)
        is_at_a_mean = self.strictly_above and not math.isclose(
            self.like_at, self.low / 2 + self.high / 2, abs_tol=1e-9
        )
        if like_at == "mean" and is_at_a_mean:  # the mean moves a little each night, and the older one stays
            return
        if (replace(self, like_at=threshold, strictly_above=strictly_above).liked(values) != self.liked(values)).any():
            raise InputError(f"like_at={shown(like_at)} contradicts init ({self}). Leave one of them out.")

    def for_training(self, values: Array, counts: Array, graded: bool) -> "Scale":
        """This scale with the grades that these ratings have, or with none."""
        liked = self.liked(values)
        if not (counts[liked].any() and counts[~liked].any()):
            raise InputError(
                f"Every rating is a {'like' if counts[liked].any() else 'dislike'} ({self}): "
                f"{counted(values, counts)}. The method needs both: set like_at= (--like-at) between them."
            )
        low, high = (_grades(values[side], counts[side]) if graded else () for side in (~liked, liked))
        return replace(self, dislike_grades=low, like_grades=high)

    @property
    def first_like(self) -> int:
        """The lowest level that is a like."""
        return len(self.dislike_grades) + 1

    @property
    def n_levels(self) -> int:
        return self.first_like + len(self.like_grades) + 1

    def liked(self, values: Array) -> Array:
        """Which of these ratings are likes. A rating off the scale is an error."""
        values = values.astype(np.float64)
        # A continuous scale's ends are only the extremes seen so far.
        slack = (self.high - self.low) * (1e-6 if self.step else 0.25)
        off = (values < self.low - slack) | (values > self.high + slack)
        if self.step:
            steps = (values - self.low) / self.step
            off |= np.abs(steps - np.rint(steps)) > 0.01
        if off.any():
            raise InputError(
                f"The rating {shown(values[off][0])} is off the model's scale ({self}). "
                "Give ratings on that scale, or fit a new model with scale=(low, high)."
            )
        return values > self.like_at if self.strictly_above else values >= self.like_at

    def levels(self, values: Array) -> Array:
        """Each rating's level: the grades of dislike from 0 up, then those of like."""
        among_likes = self.first_like + np.searchsorted(self.like_grades, values, "right")
        return np.where(self.liked(values), among_likes, np.searchsorted(self.dislike_grades, values, "right")).astype(
            np.uint8
        )

    def __str__(self) -> str:
        steps = f" in steps of {self.step:.6g}" if self.step else ""
        rule = f"above {self.like_at:.6g}" if self.strictly_above else f"{self.like_at:.6g} or more"
        return f"{self.low:.6g} to {self.high:.6g}{steps}; a like is {rule}"


def _threshold(like_at: Any, low: float, high: float, values: Array, counts: Array) -> tuple[float, bool]:
    if like_at is None:
        midpoint = low / 2 + high / 2
        nearest = float(values[np.abs(values - midpoint).argmin()])
        # Rounding must not turn the middle rating of 0.1 ... 0.7 into a like.
        return nearest if abs(nearest - midpoint) < 1e-6 * (high - low) else midpoint, True
    if isinstance(like_at, str) and like_at == "mean":
        return float((values * counts).sum() / counts.sum()), True
    if not isinstance(like_at, Real) or not math.isfinite(like_at):
        raise InputError(f'like_at must be a number or "mean", not {shown(like_at)}.')
    return float(like_at), False


def _checked_bounds(bounds: Any, values: Array) -> tuple[float, float]:
    try:
        low, high = map(float, () if isinstance(bounds, str | bytes | dict) else bounds)  # "15" is not (1, 5)
    except (TypeError, ValueError):
        raise InputError(f"scale must be the lowest and highest rating, such as (1, 5), not {shown(bounds)}.") from None
    if not -math.inf < low <= values[0] <= values[-1] <= high < math.inf:
        raise InputError(f"The ratings run from {shown(values[0])} to {shown(values[-1])}, off scale={shown(bounds)}.")
    return low, high


def _is_scale(values: Array, counts: Array) -> bool:
    """Whether the midpoint of the values means anything."""
    gaps = np.diff(values)
    if len(values) == 2:
        return True
    if len(values) > 3 and (outer := max(gaps[0], gaps[-1])) > 2 * (values[-1] - values[0] - outer):
        return False  # such as 99 for "unrated", in a table of any size
    if len(values) > MOST_STEPS:
        return bool(max(gaps[0], gaps[-1]) < (values[-1] - values[0]) / 2)
    if counts.sum() < _LARGE_TABLE:
        return True
    steps = gaps / gaps.min()
    even = np.abs(steps - 1) < 0.05
    middle = len(gaps) // 2
    if len(gaps) % 2 and abs(steps[middle] - 2) < 0.05 and np.delete(even, middle).all():
        return True  # no neutral answer: -2, -1, 1, 2
    beside_rare = (np.abs(steps - 2) < 0.05) & (np.maximum(counts[:-1], counts[1:]) < _RARE)
    return bool((even | beside_rare).all())


def _step(values: Array) -> float:
    """The spacing that every rating must keep to, or 0."""
    if len(values) == 2:
        return float(values[1] - values[0])
    for step in 1.0, 0.5, float(np.diff(values).min()):
        steps = (values - values[0]) / step
        if (
            len(values) <= MOST_STEPS
            and steps[-1] >= len(values) - 1.01
            and np.abs(steps - np.rint(steps)).max() < 0.01
        ):
            return step
    return 0.0


def _grades(values: Array, counts: Array) -> tuple[float, ...]:
    """Where each grade but the first begins: at every value, or, among many, at their quantiles."""
    values, counts = values[counts > 0], counts[counts > 0]
    if len(values) <= _GRADES_A_SIDE:
        return tuple(values[1:].tolist())
    below = (np.cumsum(counts) - counts) * _GRADES_A_SIDE // counts.sum()
    return tuple(values[1:][np.diff(below) > 0].tolist())
