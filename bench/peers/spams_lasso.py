"""Self-expression by SPAMS on one thread, in each way that suits it."""

import functools

import numpy as np
import scipy.sparse

from support.dense_clustering import penalties, unit

# Larger batches make fewer calls, and need more memory.
_POINTS_PER_WEIGHTED_CALL = 2000
_POINTS_PER_PRODUCT = 250
_TOLERANCE = 1e-4  # of the check for violators, which is in float32


def in_batches(points, gamma):
    """The weighted Lasso. The weights give each point its own λ, and keep a point from representing itself."""
    import spams

    points = unit(points)
    atoms = np.asfortranarray(points.T)
    lambdas = penalties(points, gamma)
    parts = []
    for start in range(0, len(points), _POINTS_PER_WEIGHTED_CALL):
        batch = slice(start, start + _POINTS_PER_WEIGHTED_CALL)
        weights = np.tile(lambdas[batch, None], len(points))
        np.fill_diagonal(weights[:, start:], 1e6)
        parts.append(spams.lassoWeighted(atoms[:, batch], atoms, weights.T, lambda1=1.0, mode=2, numThreads=1).T)
    return scipy.sparse.csr_array(scipy.sparse.vstack(parts))


def on_working_sets(points, gamma, size):
    """LARS on the support and the `size` worst violators, which one float32 product finds for many points."""
    points = unit(points)
    points32 = points.astype(np.float32)
    supports = {}
    weights = {}
    for start in range(0, len(points), _POINTS_PER_PRODUCT):
        batch = np.arange(start, min(start + _POINTS_PER_PRODUCT, len(points)))
        _solve_batch(points, points32, batch, gamma, size, supports, weights)
    rows = np.repeat(list(supports), [len(support) for support in supports.values()])
    columns = np.concatenate(list(supports.values()))
    values = np.concatenate(list(weights.values()))
    return scipy.sparse.csr_array((values, (rows, columns)), (len(points), len(points)))


def _solve_batch(points, points32, pending, gamma, size, supports, weights):
    """Enter the solutions for the `pending` rows in `supports` and `weights`."""
    import spams

    lambdas = {}
    no_atoms = pending[:0]
    residuals = points32[pending]
    while len(pending):
        correlations_by_row = np.abs(residuals @ points32.T)
        correlations_by_row[np.arange(len(pending)), pending] = 0
        unfinished = []
        for row, correlations in zip(pending.tolist(), correlations_by_row, strict=True):
            support = supports.get(row, no_atoms)
            correlations[support] = 0
            if row not in lambdas:
                lambdas[row] = float(correlations.max()) / gamma
            violators = np.flatnonzero(correlations > lambdas[row] * (1 + _TOLERANCE))
            if len(violators) == 0:
                continue
            if len(violators) > size:
                violators = violators[np.argpartition(correlations[violators], -size)[-size:]]
            atoms = np.concatenate([support, violators])
            solution = spams.lasso(points[row, :, None], D=points[atoms].T, lambda1=lambdas[row], mode=2, numThreads=1)
            supports[row] = atoms[solution.indices]
            weights[row] = solution.data
            residuals[len(unfinished)] = points[row] - solution.data @ points[supports[row]]
            unfinished.append(row)
        pending = np.array(unfinished)
        residuals = residuals[: len(unfinished)]


USES = {
    "in batches": in_batches,
    **{f"working sets of {size}": functools.partial(on_working_sets, size=size) for size in (25, 50, 100, 200)},
}
