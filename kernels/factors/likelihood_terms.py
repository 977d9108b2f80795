"""The formulas of the likelihood. Kernels call them on vectors or on float32 numbers, and Python calls them on arrays.

A rating answers two questions.

1. Is it a like? This is a logistic model. Its logit has the mean z and the variance s.
2. Which grade is it, among the likes or among the dislikes? This is an ordered logit in βz + d. The likes and the
   dislikes each have a slope β. The shift d is the sum of the user's shift and the item's.

The evidence of a rating is its residual r, the slope of the log-likelihood, and its weight w, the curvature.
"""

import math

import numpy as np

from fastmc.kernels.compiler import inlined
from fastmc.kernels.simd.elementwise import Numbers, clamped_exp, sqrt
from fastmc.kernels.simd.vector import LANES

# The rows of a table of levels. It has a column for each level.
LIKED, SLOPE, CUT_BELOW, CUT_ABOVE = range(4)
MAX_LEVELS = LANES

# The share of a grade's evidence that counts. A grade follows the same factors as a like only roughly, so its full
# evidence would make P(like) overconfident.
GRADE_SHARE = 0.5

# These are float32, or Numba would compute a single number in float64.
_ONE = np.float32(1)
_PI_EIGHTHS = np.float32(math.pi / 8)


@inlined
def sigmoid(x: Numbers) -> Numbers:
    """σ(x). In float64 it is strictly between 0 and 1. On arrays it is several times faster than SciPy's expit."""
    return 1 / (1 + clamped_exp(-x))


@inlined
def moderation(variance: Numbers) -> Numbers:
    """MacKay's κ, by which a logit's variance shrinks it: E σ(z) ≈ σ(κ E z)."""
    return _ONE / sqrt(_ONE + _PI_EIGHTHS * variance)


@inlined
def moderated_logit(mean: Numbers, variance: Numbers) -> Numbers:
    """The logit of E σ(z), for a Gaussian z."""
    return moderation(variance) * mean


@inlined
def expected_sigmoid(mean: Numbers, variance: Numbers) -> Numbers:
    """E σ(z), for a Gaussian z. For the logit of a like, this is P(like)."""
    return sigmoid(moderated_logit(mean, variance))


@inlined
def like_evidence(z: Numbers, s: Numbers, liked: Numbers) -> tuple[Numbers, Numbers]:
    """r and w of the first question. `liked` is 1 or 0."""
    kappa = moderation(s)
    p = sigmoid(kappa * z)
    # Far from 0, κp(1 − p) alone understates the cost of variance. Separable data would then drift to infinity.
    tail = 1 + 0.25 * (1 - kappa * kappa) * abs(kappa * z)
    return liked - p, kappa * p * (1 - p) * tail


@inlined
def grade_logit(z: Numbers, s: Numbers, slope: Numbers, shift: Numbers) -> tuple[Numbers, Numbers]:
    """The mean and the variance of the second question's logit."""
    return slope * z + shift, slope * slope * s


@inlined
def grade_probability(mean: Numbers, variance: Numbers, cut_below: Numbers, cut_above: Numbers) -> Numbers:
    """The probability of the grade between two cuts, given the answer to the first question."""
    return expected_sigmoid(cut_above - mean, variance) - expected_sigmoid(cut_below - mean, variance)


@inlined
def grade_evidence(mean: Numbers, variance: Numbers, cut_below: Numbers, cut_above: Numbers) -> tuple[Numbers, Numbers]:
    """r and w of the second question, with respect to its own logit."""
    below = expected_sigmoid(cut_below - mean, variance)
    above = expected_sigmoid(cut_above - mean, variance)
    return below + above - 1, moderation(variance) * (below * (1 - below) + above * (1 - above))


@inlined
def total_evidence(
    like_residual: Numbers, like_weight: Numbers, slope: Numbers, grade_residual: Numbers, grade_weight: Numbers
) -> tuple[Numbers, Numbers]:
    """r and w of both questions together, with respect to z."""
    residual = like_residual + GRADE_SHARE * slope * grade_residual
    weight = like_weight + GRADE_SHARE * slope * slope * grade_weight
    return residual, weight
