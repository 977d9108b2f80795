"""Algorithm 1 of the UMA paper, on full matrices."""

import numpy as np


def dense_iterations(m, rated, tau, alpha, kappa, beta, delta):
    """X, Y and the objective after each iteration. `m` is 0 off the mask `rated`."""
    x = y = multiplier = np.zeros_like(m)
    while True:
        n = multiplier / beta + m - x - y
        z = np.where(rated, min(1, delta / max(np.linalg.norm(n[rated]), 1e-30)) * n, n)
        left, values, right = np.linalg.svd(m + multiplier / beta - y - z, full_matrices=False)
        values = np.maximum(values - 1 / beta, 0)
        x = left * values @ right
        t = ((alpha + beta) / beta * m + multiplier / beta - z - x) * beta / (beta + kappa)
        y = np.sign(t) * np.maximum(np.abs(t) - tau / (beta + kappa), 0)
        multiplier = multiplier - beta * (x + y + z - m)
        yield x, y, values.sum() + (tau * np.abs(y) - alpha * m * y + kappa / 2 * y**2).sum()


def centred_matrix(ratings):
    """Stars less 3, and the mask of rated cells."""
    wide = ratings.pivot(index="user", columns="item", values="rating").astype(float) - 3
    return wide.fillna(0).to_numpy(), wide.notna().to_numpy()
