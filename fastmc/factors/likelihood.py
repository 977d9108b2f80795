"""The likelihood's own parameters: the cuts between grades, and how steeply grades follow the logit.

Where grades carry nothing, their slope falls to 0 and the fit is the binary one.
"""

import numpy as np

from fastmc._typing import Array
from fastmc.factors.side import moderation, sigmoid
from fastmc.kernels.arrays import aligned_zeros
from fastmc.kernels.factors.likelihood_terms import CUT_ABOVE, CUT_BELOW, LIKED, MAX_LEVELS, SLOPE

NO_CUT = 1e9
_START_SLOPE = 0.5
_STEEPEST = 2.0


def level_table(level_counts: Array, first_like: int) -> Array:
    """The table of kernels.likelihood, with cuts that match how often each level occurs."""
    table = aligned_zeros(4, MAX_LEVELS)
    table[LIKED, first_like:], table[CUT_BELOW], table[CUT_ABOVE] = 1, -NO_CUT, NO_CUT
    for low, high in _graded_ranges(first_like, len(level_counts)):
        counts = level_counts[low:high] + 0.5
        below = np.cumsum(counts)[:-1]
        _set_grades(table, low, high, np.log(below / (counts.sum() - below)), _START_SLOPE)
    return table


def refit_grades(
    table: Array, first_like: int, n_levels: int, levels: Array, means: Array, variances: Array, shifts: Array
) -> None:
    """A Newton step for the cuts and slopes, on each cut's above-or-below loss over a sample of ratings."""
    for low, high in _graded_ranges(first_like, n_levels):
        among = np.flatnonzero((levels >= low) & (levels < high))
        z, s, slope, cuts = means[among], variances[among], table[SLOPE, low], table[CUT_ABOVE, low : high - 1]
        kappa = moderation(slope * slope * s)
        above = sigmoid(kappa * (slope * z + shifts[among] - cuts[:, None]))
        residuals: Array = (levels[among] > np.arange(low, high - 1, dtype=np.uint8)[:, None]) - above
        weights = kappa * above * (1 - above)
        pulls, stiffness, doubt = residuals.sum(axis=1), weights.sum(axis=1) + 1, (weights * s).sum()
        centres = (weights * z).sum(axis=1) / stiffness
        gradient = (residuals * z).sum() - (pulls * centres).sum() - slope * doubt
        curvature = (weights * (z * z)).sum() - (stiffness * centres**2).sum() + doubt + 1
        change = np.clip(slope + np.clip(gradient / curvature, -0.25, 0.25), -_STEEPEST, _STEEPEST) - slope
        cuts = cuts + np.clip(centres * change - pulls / stiffness, -1, 1)
        _set_grades(table, low, high, np.maximum.accumulate(cuts), slope + change)


def _graded_ranges(first_like: int, n_levels: int) -> list[tuple[int, int]]:
    return [(low, high) for low, high in ((0, first_like), (first_like, n_levels)) if high - low > 1]


def _set_grades(table: Array, low: int, high: int, cuts: Array, slope: float) -> None:
    table[CUT_ABOVE, low : high - 1] = table[CUT_BELOW, low + 1 : high] = cuts
    table[SLOPE, low : None if low else high] = slope  # the last lane always has the likes' slope
