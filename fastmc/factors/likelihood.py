"""The likelihood of a rating, with its own parameters: the cuts between grades, and the slopes of the grades.

The formulas are in kernels.factors.likelihood_terms. Where the grades carry no information, their slope falls to 0
and the fit is the binary one.
"""

from dataclasses import dataclass

import numpy as np

from fastmc._typing import Array
from fastmc.data.rows import SparseRows
from fastmc.kernels.arrays import aligned_zeros
from fastmc.kernels.factors.evidence import RatingBlock
from fastmc.kernels.factors.likelihood_terms import (
    CUT_ABOVE,
    CUT_BELOW,
    LIKED,
    MAX_LEVELS,
    SLOPE,
    expected_sigmoid,
    grade_logit,
    moderated_logit,
    moderation,
    sigmoid,
)

NO_CUT = 1e9  # stands for infinity: there is no cut below the lowest grade, or above the highest

_START_SLOPE = 0.5
_MAX_SLOPE = 2.0  # without a limit, grades that the factors separate would make the slope grow for ever
# Limits on one Newton step. Longer steps overshoot while the factors are still moving.
_MAX_SLOPE_STEP = 0.25
_MAX_CUT_STEP = 1
_PSEUDO_COUNT = 0.5  # added to the count of each level, so that an unused level has finite cuts


@dataclass(frozen=True, eq=False)
class Likelihood:
    """How the level of a rating follows from its logit. The dislikes' levels come first, and then the likes'."""

    table: Array  # (4, MAX_LEVELS): for each level, whether it is a like, its slope, and its cuts below and above
    first_like: int
    n_levels: int

    @classmethod
    def from_counts(cls, level_counts: Array, first_like: int) -> "Likelihood":
        """A start, with cuts that match how often each level occurs."""
        table = aligned_zeros(4, MAX_LEVELS)
        table[LIKED, first_like:] = 1
        table[CUT_BELOW] = -NO_CUT
        table[CUT_ABOVE] = NO_CUT
        likelihood = cls(table, first_like, len(level_counts))
        for grades in likelihood._graded_ranges():
            counts = level_counts[grades.start : grades.stop] + _PSEUDO_COUNT
            below = np.cumsum(counts)[:-1]
            likelihood._set_grades(grades, np.log(below / (counts.sum() - below)), _START_SLOPE)
        return likelihood

    @property
    def liked(self) -> Array:
        """1 for each level that is a like, and 0 for the others."""
        return np.asarray(self.table[LIKED])

    @property
    def is_graded(self) -> bool:
        """Whether any grade has a slope."""
        return bool(np.count_nonzero(self.table[SLOPE]))

    def like_probability(self, means: Array, variances: Array) -> Array:
        """P(like) in float64, from the mean and the variance of each logit."""
        return np.asarray(sigmoid(moderated_logit(means, variances).astype(np.float64)))

    def expected_grade(self, is_like: bool, values: Array, means: Array, variances: Array, shifts: Array) -> Array:
        """The expected rating, given that it is a like, or a dislike. `values` holds the rating of each level."""
        grades = range(self.first_like, self.n_levels) if is_like else range(self.first_like)
        mean, variance = grade_logit(means, variances, self.table[SLOPE, grades.start], shifts)
        expected = np.full(len(means), values[grades.start])
        for level in grades[:-1]:
            p_higher = expected_sigmoid(mean - self.table[CUT_ABOVE, level], variance)
            expected += (values[level + 1] - values[level]) * p_higher
        return expected

    def rating_block(self, rows: SparseRows) -> RatingBlock:
        """These ratings and this likelihood, as the kernels take them."""
        return RatingBlock(rows.indptr, *rows.kernel_cells(), self.table, self.first_like, self.is_graded)

    def refit(self, levels: Array, means: Array, variances: Array, shifts: Array) -> None:
        """Take one Newton step for the cuts and the slopes, in place.

        The arguments describe a sample of ratings: the level of each, the mean and the variance of its logit, and
        the sum of its user's and its item's shifts.
        """
        for grades in self._graded_ranges():
            chosen = np.flatnonzero((levels >= grades.start) & (levels < grades.stop))
            self._refit_grades(grades, levels[chosen], means[chosen], variances[chosen], shifts[chosen])

    def _refit_grades(self, grades: range, levels: Array, z: Array, s: Array, shifts: Array) -> None:
        """The loss is a logistic one for each cut: is the rating above the cut, or below?"""
        levels_below_cuts = np.arange(grades.start, grades.stop - 1, dtype=np.uint8)
        slope = self.table[SLOPE, grades.start]
        cuts = self.table[CUT_ABOVE, levels_below_cuts]

        # These have the shape (cuts, ratings).
        mean, variance = grade_logit(z, s, slope, shifts)
        p_above = expected_sigmoid(mean - cuts[:, None], variance)
        residuals = (levels > levels_below_cuts[:, None]) - p_above
        weights = moderation(variance) * p_above * (1 - p_above)

        # Each cut's logits are centred, which separates the slope's step from the cuts' steps. The ones are a ridge.
        cut_gradients = residuals.sum(axis=1)
        cut_curvatures = weights.sum(axis=1) + 1
        centres = (weights * z).sum(axis=1) / cut_curvatures
        weighted_variance = (weights * s).sum()
        gradient = (residuals * z).sum() - (cut_gradients * centres).sum() - slope * weighted_variance
        curvature = (weights * (z * z)).sum() - (cut_curvatures * centres**2).sum() + weighted_variance + 1

        slope_step = np.clip(gradient / curvature, -_MAX_SLOPE_STEP, _MAX_SLOPE_STEP)
        slope_step = np.clip(slope + slope_step, -_MAX_SLOPE, _MAX_SLOPE) - slope
        cut_steps = np.clip(centres * slope_step - cut_gradients / cut_curvatures, -_MAX_CUT_STEP, _MAX_CUT_STEP)
        self._set_grades(grades, np.maximum.accumulate(cuts + cut_steps), slope + slope_step)

    def _graded_ranges(self) -> list[range]:
        """The dislikes' levels and the likes' levels, where they have more than one."""
        ranges = range(self.first_like), range(self.first_like, self.n_levels)
        return [grades for grades in ranges if len(grades) > 1]

    def _set_grades(self, grades: range, cuts: Array, slope: float) -> None:
        self.table[CUT_ABOVE, grades.start : grades.stop - 1] = cuts
        self.table[CUT_BELOW, grades.start + 1 : grades.stop] = cuts
        # The likes' slope fills the unused columns too, so that a kernel finds it in the last one.
        stop = grades.stop if grades.start == 0 else MAX_LEVELS
        self.table[SLOPE, grades.start : stop] = slope
