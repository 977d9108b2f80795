"""Each kernel in plain, dense NumPy, for tests to check against and benchmarks to race."""

import numpy as np
from scipy.special import expit

from fastmc.kernels.factors import newton, prior_passes
from fastmc.kernels.factors.likelihood_terms import CUT_ABOVE, CUT_BELOW, GRADE_SHARE, LIKED, SLOPE
from fastmc.kernels.ranking.selection import pick_floor


def dense(rows):
    """The mask of rated cells, and their codes."""
    mask, codes = np.zeros((rows.n_rows, rows.n_columns), bool), np.zeros((rows.n_rows, rows.n_columns), int)
    at = np.repeat(np.arange(rows.n_rows), np.diff(rows.indptr)), rows.columns
    mask[at], codes[at] = True, rows.codes
    return mask, codes


def logits(users, items):
    """z and s of every cell."""
    (a, v), (b, c) = (side.factors.astype(float).transpose(1, 0, 2) for side in (users, items))
    return a @ b.T, (a * a + v) @ c.T + v @ (b * b).T


def moderation(s):
    return (1 + np.pi / 8 * s) ** -0.5


def probabilities(users, items):
    z, s = logits(users, items)
    return expit(moderation(s) * z)


def precisions(side):
    return np.where(side.prior_table[prior_passes.FACTOR], side.tightness[:, None], 1.0) * side.precision


def half_sweep(own, other, mask, levels, likelihood, stride=1.0):
    """The new means, variances and shifts."""
    table = likelihood.table
    (a, v), (b, c) = (side.factors.astype(float).transpose(1, 0, 2) for side in (own, other))
    liked, slope, precision = table[LIKED][levels], table[SLOPE][levels].astype(float), precisions(own)
    shifts, s = own.shifts.astype(float), logits(own, other)[1]
    kappa, grade_kappa = moderation(s), moderation(slope**2 * s)
    for block in np.split(np.arange(own.width), own.width // 16):
        z = a @ b.T
        p = expit(kappa * z)
        grade = slope * z + np.where(liked, shifts[:, [1]] + other.shifts[:, 1], shifts[:, [0]] + other.shifts[:, 0])
        below, above = (expit(grade_kappa * (table[cut][levels] - grade)) for cut in (CUT_BELOW, CUT_ABOVE))
        grade_r = mask * (below + above - 1)
        grade_w = mask * grade_kappa * (below * (1 - below) + above * (1 - above))
        r = mask * (liked - p) + GRADE_SHARE * slope * grade_r
        w = mask * kappa * p * (1 - p) * (1 + (1 - kappa**2) * abs(kappa * z) / 4) + GRADE_SHARE * slope**2 * grade_w

        part, doubt, lam, free = b[:, block], w @ c[:, block], precision[:, block], own.free[block]
        curvature = (w @ (part[:, :, None] * part[:, None, :]).reshape(-1, 256)).reshape(-1, 16, 16)
        gradient = r @ part - doubt * a[:, block] - lam * (a - own.prior_means)[:, block]
        step = stride * np.linalg.solve(curvature + (doubt + lam)[:, :, None] * np.eye(16), gradient[..., None])[..., 0]
        step *= free / np.maximum(1, np.linalg.norm(step, axis=1, keepdims=True) / newton.LONGEST_STEP)
        a[:, block] += step
        fresh = free / (w @ part**2 + newton.VARIANCE_SHARE * doubt + lam)
        v[:, block] = fresh + newton.VARIANCE_LAG * (1 - lam * fresh) * (v[:, block] - fresh)
        if block[0] == 0 and table[SLOPE].any():
            for side, among in enumerate((1 - liked, liked)):
                pull = (among * (grade_r - grade_w * slope * step[:, :2].sum(axis=1, keepdims=True))).sum(axis=1)
                weight = (among * grade_w).sum(axis=1) + newton.SHIFT_PRECISION
                shifts[:, side] += np.clip((pull - newton.SHIFT_PRECISION * shifts[:, side]) / weight, -1, 1)
    return a, v, shifts


def residual_product(own, other, mask, liked, x):
    z = own.means.astype(float) @ other.means.T
    return (mask * (liked - expit(z))) @ x, (mask * (np.logaddexp(0, z) - liked * z)).sum()


def deviations(side):
    """The forces, Σγ, Σλ(a − μ)² and the new tightness."""
    lam, deviation = precisions(side), side.means.astype(float) - side.prior_means
    gamma, factor = side.free * np.maximum(1 - lam * side.variances, 0), side.prior_table[prior_passes.FACTOR]
    forces = np.stack([lam * deviation, lam * np.maximum(gamma, prior_passes.MIN_DETERMINED)], axis=1)
    nu = prior_passes.DEGREES_OF_FREEDOM
    learned = (gamma @ factor + nu) / ((side.precision * deviation**2) @ factor + nu)
    return forces, gamma.sum(axis=0), (lam * deviation**2).sum(axis=0), np.sqrt(side.tightness * learned)


def list_scores(model, by="pick_and_like"):
    """The score of every item for every user with ratings; -inf where it is rated."""
    p_like = probabilities(model.users.side, model.items.side)[:-1, :-1]
    pattern, user_counts, item_counts = model.known_pattern, model.users.counts[:-1], model.items.counts[:-1]
    picks = (pattern.users.astype(float) * pattern.denoised_strengths(user_counts, item_counts)) @ pattern.items.T
    picks *= np.sqrt(np.outer(user_counts + 5, item_counts + 5))
    return np.where(
        dense(model.history)[0], -np.inf, p_like if by == "like" else picks.clip(pick_floor(len(item_counts))) * p_like
    )


class PaperModel:
    """The paper's objective and gradients, on whole matrices. `parts` are P, S, Q and T."""

    def __init__(self, mask, liked, user_groups, item_groups, penalty):
        self.likes, self.dislikes = (mask & (liked == value) for value in (1, 0))
        self.indicators = [np.eye(groups.max() + 1)[groups] for groups in (user_groups, item_groups)]
        self.penalty = penalty

    def factors(self, parts):
        return parts[0] + self.indicators[0] @ parts[1], parts[2] + self.indicators[1] @ parts[3]

    def objective(self, parts):
        a, b = self.factors(parts)
        z = a @ b.T
        loss = np.logaddexp(0, -z[self.likes]).sum() + np.logaddexp(0, z[self.dislikes]).sum()
        return loss + self.penalty * sum((part**2).sum() for part in parts)

    def gradient(self, parts, which):
        a, b = self.factors(parts)
        p = 1 / (1 + np.exp(-(a @ b.T)))
        slopes = self.likes * (p - 1) + self.dislikes * p
        by_row = slopes @ b if which < 2 else slopes.T @ a
        return (self.indicators[which // 2].T @ by_row if which % 2 else by_row) + 2 * self.penalty * parts[which]
