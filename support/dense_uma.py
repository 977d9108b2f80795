"""Algorithm 1 of the UMA paper, on full matrices and in the paper's letters."""

from typing import NamedTuple

import numpy as np


class DenseIteration(NamedTuple):
    low_rank: np.ndarray  # X
    attack: np.ndarray  # Y
    objective: float


def dense_iterations(m, is_rated, tau, alpha, kappa, beta, delta):
    """Yield the state after each iteration. `m` is 0 outside the mask `is_rated`."""
    x = y = multiplier = np.zeros_like(m)
    while True:
        # Z: project the rated cells on the ball of radius δ.
        n = multiplier / beta + m - x - y
        noise_scale = min(1, delta / max(np.linalg.norm(n[is_rated]), 1e-30))
        z = np.where(is_rated, noise_scale * n, n)

        # X: shrink the singular values.
        left, singular_values, right = np.linalg.svd(m + multiplier / beta - y - z, full_matrices=False)
        singular_values = np.maximum(singular_values - 1 / beta, 0)
        x = left * singular_values @ right

        # Y: soft thresholding.
        unshrunk = ((alpha + beta) / beta * m + multiplier / beta - z - x) * beta / (beta + kappa)
        y = np.sign(unshrunk) * np.maximum(np.abs(unshrunk) - tau / (beta + kappa), 0)

        multiplier = multiplier - beta * (x + y + z - m)
        attack_cost = (tau * np.abs(y) - alpha * m * y + kappa / 2 * y**2).sum()
        yield DenseIteration(x, y, singular_values.sum() + attack_cost)


def centred_matrix(ratings):
    """The stars minus 3, and the mask of the rated cells."""
    wide = ratings.pivot(index="user", columns="item", values="rating").astype(float) - 3
    return wide.fillna(0).to_numpy(), wide.notna().to_numpy()
