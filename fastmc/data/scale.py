"""The scale of the ratings, and the rule for what is a like."""

import math
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from fastmc._typing import Array
from fastmc.data.checks.like_rule import check_rule_for_likes
from fastmc.data.columns import IMPLICIT_HINT
from fastmc.data.meaning import MAX_STEPS
from fastmc.data.ratings import Ratings
from fastmc.data.values import describe_counts
from fastmc.errors import ArgumentError, InputError, shown

_MAX_GRADES_PER_SIDE = 6  # among the likes, and among the dislikes
_STEP_TOLERANCE = 0.01  # in steps: how far a rating may lie from a step
_CONTINUOUS_MARGIN = 0.25  # of the range: a continuous scale's ends are only the extremes seen so far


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
    level_means: tuple[float, ...] = ()  # the mean training rating of each level, if there are grades

    @classmethod
    def of(cls, values: Array, counts: Array, like_at: Any, bounds: Any) -> "Scale":
        """The scale of these distinct values, which occur `counts` times. It has no grades yet."""
        values = values.astype(np.float64)
        if np.count_nonzero(counts) < 2:
            raise InputError(
                f"Every rating is {shown(values[counts.argmax()])}. The method needs dislikes as well as likes."
                + IMPLICIT_HINT
            )
        low, high = (float(values[0]), float(values[-1])) if bounds is None else _checked_bounds(bounds, values)
        # Two values alone are a dislike and a like. A stated scale also has the steps between them.
        is_binary = bounds is None and len(values) == 2
        step = high - low if is_binary else _step(np.union1d(values, [low, high]))
        threshold, strictly_above = _threshold(like_at, low, high, values, counts)
        return cls(low, high, step, threshold, strictly_above)

    @classmethod
    def of_ratings(cls, ratings: Ratings, like_at: Any, bounds: Any) -> "Scale":
        """As `of`, but a rule for likes that nobody has stated must pass the checks."""
        cells = ratings.cells
        if bounds is None:
            bounds = cells.ends
        if like_at is None and bounds is None:
            check_rule_for_likes(cells, ratings.value_counts)
        return cls.of(ratings.values, ratings.value_counts, like_at, bounds)

    def check_agrees(self, values: Array, counts: Array, like_at: Any, bounds: Any) -> None:
        """Refuse arguments that ask for another scale or rule than this one, which a warm start carries over."""
        if bounds is not None and _checked_bounds(bounds, values) != (self.low, self.high):
            raise InputError(f"scale={shown(bounds)} contradicts init ({self}). Leave one of them out.")
        if like_at is None:
            return
        threshold, strictly_above = _threshold(like_at, self.low, self.high, values, counts)
        is_at_midpoint = math.isclose(self.like_at, self.low / 2 + self.high / 2, abs_tol=1e-9)
        if like_at == "mean" and self.strictly_above and not is_at_midpoint:
            return  # the mean moves a little each night, and the older one stays
        requested = replace(self, like_at=threshold, strictly_above=strictly_above)
        if (requested.liked(values) != self.liked(values)).any():
            raise InputError(f"like_at={shown(like_at)} contradicts init ({self}). Leave one of them out.")

    def for_training(self, values: Array, counts: Array, graded: bool) -> "Scale":
        """This scale with the grades that these ratings have, or with none."""
        liked = self.liked(values)
        if not (counts[liked].any() and counts[~liked].any()):
            raise InputError(
                f"Every rating is a {'like' if counts[liked].any() else 'dislike'} ({self}): "
                f"{describe_counts(values, counts)}. The method needs both: set like_at= (--like-at) between them."
                + (IMPLICIT_HINT if counts[liked].any() else "")
            )
        if not graded:
            return replace(self, dislike_grades=(), like_grades=(), level_means=())
        dislike_grades = _grades(values[~liked], counts[~liked])
        like_grades = _grades(values[liked], counts[liked])
        scale = replace(self, dislike_grades=dislike_grades, like_grades=like_grades)
        levels = scale.levels(values)
        means = np.bincount(levels, counts * values.astype(np.float64)) / np.bincount(levels, counts)
        return replace(scale, level_means=tuple(means.tolist()) if scale.has_grades else ())

    @property
    def has_grades(self) -> bool:
        return bool(self.dislike_grades or self.like_grades)

    @property
    def level_values(self) -> Array:
        """The rating that each level stands for. A model of 0.3.0 kept no means, and takes each level's middle."""
        if self.level_means:
            return np.array(self.level_means)
        first_like = self.like_at
        if self.step:
            n_steps = (self.like_at - self.low) / self.step
            n_steps = math.floor(n_steps + _STEP_TOLERANCE) + 1 if self.strictly_above else math.ceil(n_steps)
            first_like = self.low + n_steps * self.step
        starts = np.array([self.low, *self.dislike_grades, first_like, *self.like_grades, self.high + self.step])
        return np.asarray((starts[:-1] + starts[1:] - self.step) / 2)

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
        self._check_on_scale(values)
        return values > self.like_at if self.strictly_above else values >= self.like_at

    def levels(self, values: Array) -> Array:
        """Each rating's level: the grades of dislike from 0 up, then those of like."""
        dislike_levels = np.searchsorted(self.dislike_grades, values, "right")
        like_levels = self.first_like + np.searchsorted(self.like_grades, values, "right")
        return np.where(self.liked(values), like_levels, dislike_levels).astype(np.uint8)

    def __str__(self) -> str:
        steps = f" in steps of {self.step:.6g}" if self.step else ""
        rule = f"above {self.like_at:.6g}" if self.strictly_above else f"{self.like_at:.6g} or more"
        return f"{self.low:.6g} to {self.high:.6g}{steps}; a like is {rule}"

    def _check_on_scale(self, values: Array) -> None:
        margin = (self.high - self.low) * (1e-6 if self.step else _CONTINUOUS_MARGIN)
        is_outside = (values < self.low - margin) | (values > self.high + margin)
        is_off = is_outside | ~_is_on_step(values, self.low, self.step) if self.step else is_outside
        if not is_off.any():
            return
        first = int(is_off.argmax())
        # scale= sets the ends, and gives whole steps between them. It cannot give finer ones.
        scale_would_help = is_outside[first] or (self.step > 1 and values[first].is_integer())
        remedy = "with scale=(low, high)" if scale_would_help else "to ratings that include this value"
        raise InputError(
            f"The rating {shown(values[first])} is off the model's scale ({self}). "
            f"Give ratings on that scale, or fit a new model {remedy}."
        )


def _threshold(like_at: Any, low: float, high: float, values: Array, counts: Array) -> tuple[float, bool]:
    """Where likes begin, and whether a like must lie strictly above that."""
    if like_at is None:
        midpoint = low / 2 + high / 2
        nearest = float(values[np.abs(values - midpoint).argmin()])
        # Rounding must not turn the middle rating of 0.1 ... 0.7 into a like.
        is_middle_rating = abs(nearest - midpoint) < 1e-6 * (high - low)
        return nearest if is_middle_rating else midpoint, True
    if isinstance(like_at, str) and like_at == "mean":
        return float((values * counts).sum() / counts.sum()), True
    if not isinstance(like_at, Real) or not math.isfinite(like_at):
        raise ArgumentError("like_at", f'must be a number or "mean", not {shown(like_at)}.')
    return float(like_at), False


def _checked_bounds(bounds: Any, values: Array) -> tuple[float, float]:
    try:
        low, high = map(float, () if isinstance(bounds, str | bytes | dict) else bounds)  # "15" is not (1, 5)
    except (TypeError, ValueError):
        raise ArgumentError(
            "scale", f"must be the lowest and highest rating, such as (1, 5), not {shown(bounds)}."
        ) from None
    if not -math.inf < low <= values[0] <= values[-1] <= high < math.inf:
        raise InputError(f"The ratings run from {shown(values[0])} to {shown(values[-1])}, off scale={shown(bounds)}.")
    return low, high


def _step(values: Array) -> float:
    """The spacing that every rating must keep to: 1, a half, or the smallest gap. 0 if none of them fits."""
    if len(values) > MAX_STEPS:
        return 0.0
    candidates = [1.0, 0.5]
    if len(values) > 2:  # the gap between the two ends says nothing about the steps
        candidates.append(float(np.diff(values).min()))
    for step in candidates:
        has_a_step_for_each = (values[-1] - values[0]) / step >= len(values) - 1 - _STEP_TOLERANCE
        if has_a_step_for_each and _is_on_step(values, values[0], step).all():
            return step
    return 0.0


def _is_on_step(values: Array, low: float, step: float) -> Array:
    steps = (values - low) / step
    return np.asarray(np.abs(steps - np.rint(steps)) < _STEP_TOLERANCE)


def _grades(values: Array, counts: Array) -> tuple[float, ...]:
    """Where each grade but the first begins: at every value or, among many values, at their quantiles."""
    values = values[counts > 0]
    counts = counts[counts > 0]
    if len(values) <= _MAX_GRADES_PER_SIDE:
        return tuple(values[1:].tolist())
    n_below = np.cumsum(counts) - counts
    quantiles = n_below * _MAX_GRADES_PER_SIDE // counts.sum()
    return tuple(values[1:][np.diff(quantiles) > 0].tolist())
