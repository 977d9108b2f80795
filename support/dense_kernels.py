"""Each kernel in plain, dense NumPy, for tests to check against and benchmarks to race."""

import numpy as np
from scipy.special import expit

from fastmc.kernels.arrays import BLOCK_SIZE
from fastmc.kernels.factors import newton, prior_passes
from fastmc.kernels.factors.likelihood_terms import CUT_ABOVE, CUT_BELOW, GRADE_SHARE, LIKED, SLOPE
from fastmc.kernels.ranking.scoring import pick_floor
from fastmc.runtime.workers import Workers
from support import dense_picks


def dense(rows):
    """The mask of rated cells, and their codes."""
    shape = rows.n_rows, rows.n_columns
    cells = np.repeat(np.arange(rows.n_rows), np.diff(rows.indptr)), rows.columns
    mask = np.zeros(shape, bool)
    mask[cells] = True
    codes = np.zeros(shape, int)
    codes[cells] = rows.codes
    return mask, codes


def means_and_variances(side):
    """Copies in float64."""
    return side.means.astype(float), side.variances.astype(float)


def logits(users, items):
    """The mean z and the variance s of every cell's logit."""
    a, v = means_and_variances(users)
    b, c = means_and_variances(items)
    return a @ b.T, (a * a + v) @ c.T + v @ (b * b).T


def moderation(s):
    return (1 + np.pi / 8 * s) ** -0.5


def probabilities(users, items):
    z, s = logits(users, items)
    return expit(moderation(s) * z)


def precisions(side):
    return np.where(side.prior_table[prior_passes.FACTOR], side.tightness[:, None], 1.0) * side.precision


def half_sweep(own, other, mask, levels, likelihood, step_size=1.0):
    """The new means, variances and shifts of `own`, after one Newton step for each block of columns."""
    means, variances = means_and_variances(own)
    shifts = own.shifts.astype(float)
    partner_means, partner_variances = means_and_variances(other)
    liked = likelihood.table[LIKED][levels]
    slopes = likelihood.table[SLOPE][levels].astype(float)
    _, s = logits(own, other)

    for block in np.split(np.arange(own.width), own.width // BLOCK_SIZE):
        z = means @ partner_means.T
        cell_shifts = np.where(liked, shifts[:, [1]] + other.shifts[:, 1], shifts[:, [0]] + other.shifts[:, 0])
        like_residuals, like_weights = _like_terms(z, s, liked)
        grade_residuals, grade_weights = _grade_terms(slopes * z + cell_shifts, slopes**2 * s, likelihood.table, levels)
        residuals = mask * (like_residuals + GRADE_SHARE * slopes * grade_residuals)
        weights = mask * (like_weights + GRADE_SHARE * slopes**2 * grade_weights)

        partners = partner_means[:, block]
        variance_terms = weights @ partner_variances[:, block]
        precision = precisions(own)[:, block]
        free = own.free[block]
        deviation = (means - own.prior_means)[:, block]
        gradient = residuals @ partners - variance_terms * means[:, block] - precision * deviation
        step = step_size * _newton_direction(gradient, weights, partners, variance_terms + precision)
        step *= free / np.maximum(1, np.linalg.norm(step, axis=1, keepdims=True) / newton.LONGEST_STEP)
        means[:, block] += step

        target = free / (weights @ partners**2 + newton.VARIANCE_SHARE * variance_terms + precision)
        variances[:, block] = target + newton.VARIANCE_LAG * (1 - precision * target) * (variances[:, block] - target)

        if block[0] == 0 and likelihood.table[SLOPE].any():
            bias_step = step[:, :2].sum(axis=1, keepdims=True)
            _update_shifts(shifts, mask, liked, grade_residuals - grade_weights * slopes * bias_step, grade_weights)
    return means, variances, shifts


def _like_terms(z, s, liked):
    """The residual and the weight of each cell, for like against dislike."""
    kappa = moderation(s)
    p = expit(kappa * z)
    return liked - p, kappa * p * (1 - p) * (1 + (1 - kappa**2) * abs(kappa * z) / 4)


def _grade_terms(z, s, table, levels):
    """The same for the grade, whose own logit has the mean z and the variance s."""
    kappa = moderation(s)
    below = expit(kappa * (table[CUT_BELOW][levels] - z))
    above = expit(kappa * (table[CUT_ABOVE][levels] - z))
    return below + above - 1, kappa * (below * (1 - below) + above * (1 - above))


def _newton_direction(gradient, weights, partners, diagonal):
    outer_products = (partners[:, :, None] * partners[:, None, :]).reshape(len(partners), -1)
    curvature = (weights @ outer_products).reshape(-1, BLOCK_SIZE, BLOCK_SIZE)
    curvature += diagonal[:, :, None] * np.eye(BLOCK_SIZE)
    return np.linalg.solve(curvature, gradient[..., None])[..., 0]


def _update_shifts(shifts, mask, liked, residuals, weights):
    """A Newton step for each row's shift among its dislikes, and for that among its likes."""
    for column, cells in enumerate((mask * (1 - liked), mask * liked)):
        gradient = (cells * residuals).sum(axis=1) - newton.SHIFT_PRECISION * shifts[:, column]
        curvature = (cells * weights).sum(axis=1) + newton.SHIFT_PRECISION
        shifts[:, column] += np.clip(gradient / curvature, -1, 1)


def residual_product(own, other, mask, liked, x):
    """The residuals times x, and the log-loss."""
    z = own.means.astype(float) @ other.means.T
    residuals = mask * (liked - expit(z))
    losses = mask * (np.logaddexp(0, z) - liked * z)
    return residuals @ x, losses.sum()


def deviations(side):
    """The derivatives by the prior mean, Σγ, Σλ(a − μ)² and the new tightness. See `prior_passes`."""
    precision = precisions(side)
    deviation = side.means.astype(float) - side.prior_means
    determined = side.free * np.maximum(1 - precision * side.variances, 0)
    curvature = precision * np.maximum(determined, prior_passes.MIN_DETERMINED)
    derivatives = np.stack([precision * deviation, curvature], axis=1)

    is_factor = side.prior_table[prior_passes.FACTOR]
    degrees = prior_passes.DEGREES_OF_FREEDOM
    best_tightness = (determined @ is_factor + degrees) / ((side.precision * deviation**2) @ is_factor + degrees)
    tightness = np.sqrt(side.tightness * best_tightness)
    return derivatives, determined.sum(axis=0), (precision * deviation**2).sum(axis=0), tightness


def list_scores(model, by="pick_and_like"):
    """The score of every item for every user with ratings; -inf where it is rated."""
    scores = probabilities(model.users.side, model.items.side)[:-1, :-1]
    if by == "pick_and_like":
        with Workers(1) as workers:
            picks = dense_picks.pick_scores(model.picks.model(workers), model.events)
        scores *= picks.clip(pick_floor(len(model.items)))
    is_rated, _ = dense(model.history)
    return np.where(is_rated, -np.inf, scores)


class PaperModel:
    """The paper's objective and gradients, on whole matrices. `parts` are P, S, Q and T."""

    def __init__(self, mask, liked, user_groups, item_groups, penalty):
        self.likes = mask & (liked == 1)
        self.dislikes = mask & (liked == 0)
        self.indicators = [np.eye(groups.max() + 1)[groups] for groups in (user_groups, item_groups)]
        self.penalty = penalty

    def factors(self, parts):
        p, s, q, t = parts
        return p + self.indicators[0] @ s, q + self.indicators[1] @ t

    def objective(self, parts):
        a, b = self.factors(parts)
        z = a @ b.T
        loss = np.logaddexp(0, -z[self.likes]).sum() + np.logaddexp(0, z[self.dislikes]).sum()
        return loss + self.penalty * sum((part**2).sum() for part in parts)

    def gradient(self, parts, which):
        """With respect to `parts[which]`."""
        a, b = self.factors(parts)
        p = 1 / (1 + np.exp(-(a @ b.T)))
        slopes = self.likes * (p - 1) + self.dislikes * p
        side, is_group_offset = divmod(which, 2)
        gradient = slopes @ b if side == 0 else slopes.T @ a
        if is_group_offset:
            gradient = self.indicators[side].T @ gradient
        return gradient + 2 * self.penalty * parts[which]
