"""Self-expression by SPAMS on one thread, in each way that suits it."""

import functools

import numpy as np
import scipy.sparse

from support.dense_clustering import penalties, unit

_AT_ONCE = 250


def in_batches(points, gamma):
    """A weight of its own for every atom and point gives each point its λ, and bars it from expressing itself."""
    import spams

    points, parts = unit(points), []
    atoms, penalty = np.asfortranarray(points.T), penalties(points, gamma)
    for start in range(0, len(points), 8 * _AT_ONCE):
        at = slice(start, start + 8 * _AT_ONCE)
        weights = np.tile(penalty[at, None], len(points))
        np.fill_diagonal(weights[:, start:], 1e6)
        parts.append(spams.lassoWeighted(atoms[:, at], atoms, weights.T, lambda1=1.0, mode=2, numThreads=1).T)
    return scipy.sparse.csr_array(scipy.sparse.vstack(parts))


def on_working_sets(points, gamma, size):
    """LARS on the support and the `size` worst violators, which one float32 product finds for many points."""
    import spams

    points = unit(points)
    singles, supports, weights = points.astype(np.float32), {}, {}
    for start in range(0, len(points), _AT_ONCE):
        pending, penalty = np.arange(start, min(start + _AT_ONCE, len(points))), {}
        residuals = singles[pending]
        while len(pending):
            pulls, unfinished = np.abs(residuals @ singles.T), []
            pulls[np.arange(len(pending)), pending] = 0
            for row, its in zip(pending.tolist(), pulls, strict=True):
                support = supports.get(row, pending[:0])
                its[support] = 0
                bar = penalty.get(row) or penalty.setdefault(row, float(its.max()) / gamma)
                violators = np.flatnonzero(its > bar * (1 + 1e-4))
                if len(violators) > size:
                    violators = violators[np.argpartition(its[violators], -size)[-size:]]
                if len(violators):
                    atoms = np.concatenate([support, violators])
                    found = spams.lasso(points[row, :, None], D=points[atoms].T, lambda1=bar, mode=2, numThreads=1)
                    supports[row], weights[row] = atoms[found.indices], found.data
                    residuals[len(unfinished)] = points[row] - found.data @ points[supports[row]]
                    unfinished.append(row)
            pending, residuals = np.array(unfinished), residuals[: len(unfinished)]
    rows = np.repeat(list(supports), [len(its) for its in supports.values()])
    cells = np.concatenate([*weights.values()]), (rows, np.concatenate([*supports.values()]))
    return scipy.sparse.csr_array(cells, (len(points), len(points)))


USES = {"in batches": in_batches} | {
    f"working sets of {size}": functools.partial(on_working_sets, size=size) for size in (25, 50, 100, 200)
}
