"""What 16 ratings say about their logits: a residual r (the slope of the log-likelihood) and a weight w.

A rating answers two questions. Is it a like? That has the logit z. Which grade, among the likes or among the
dislikes? That is an ordered logit in βz + d, with a slope β for each of the two, and d the sum of the user's and
the item's shifts for it.
"""

from fastmc.kernels.compiler import inlined
from fastmc.kernels.factors.logits import moderation, sigmoid
from fastmc.kernels.simd.vector import LANES, Vector, magnitude

# A table of levels has these rows, with a lane for each level.
LIKED, SLOPE, CUT_BELOW, CUT_ABOVE = range(4)
MAX_LEVELS = LANES


@inlined
def like_evidence(z: Vector, s: Vector, liked: Vector) -> tuple[Vector, Vector]:
    """r and w of the first question."""
    kappa = moderation(s)
    p = sigmoid(kappa * z)
    # κp(1 − p) alone understates what variance costs far from 0, and lets separable data drift to infinity.
    tail = 1 + 0.25 * (1 - kappa * kappa) * magnitude(kappa * z)
    return liked - p, kappa * p * (1 - p) * tail


@inlined
def grade_evidence(logit: Vector, s: Vector, cut_below: Vector, cut_above: Vector) -> tuple[Vector, Vector]:
    """r and w of the second question, with respect to its own logit."""
    kappa = moderation(s)
    below, above = sigmoid(kappa * (cut_below - logit)), sigmoid(kappa * (cut_above - logit))
    return below + above - 1, kappa * (below * (1 - below) + above * (1 - above))
