"""Updating items from new ratings alone, for a model that was saved without the earlier ones.

What the model believed of an item stands in for those ratings: it is the prior of the update.
"""

import numpy as np

from fastmc._typing import Array
from fastmc.data.rows import SparseRows
from fastmc.factors.model import Model
from fastmc.factors.side import Side, opinion_evidence
from fastmc.kernels.factors.newton import LONGEST_STEP
from fastmc.kernels.factors.row_evidence import GRADIENT_ROW
from fastmc.kernels.simd.vector import LANES
from fastmc.runtime.workers import Workers, spans

_ROWS_AT_ONCE = 1024  # their evidence stays in cache


def update_online(model: Model, rows: Array, cells: SparseRows, before: Side, workers: Workers) -> None:
    """A Newton step for the leading 16 columns of the items in `rows`, whose beliefs were `before` these `cells`."""
    part = model.items.side.take(rows)
    has_variances = model.solver != "map"
    # Each of the item's old ratings counts like one of its new ones, where there is no variance to say more.
    old_per_new = model.items.counts[rows] / cells.counts - 1
    diagonal = np.arange(LANES)

    def step(at: slice) -> None:
        evidence = opinion_evidence(part, model.users.side, cells, at, model.likelihood).astype(np.float64)
        curvature = evidence[:, :LANES]
        if has_variances:
            precision = 1 / np.maximum(before.variances[at, :LANES], 1e-12)
        else:
            precision = part.precision[:LANES] + old_per_new[at, None] * curvature[:, diagonal, diagonal]
        curvature[:, diagonal, diagonal] += precision
        gradient = evidence[:, GRADIENT_ROW] - precision * (part.means[at, :LANES] - before.means[at, :LANES])
        steps = np.linalg.solve(curvature, gradient[:, :, None])[:, :, 0] * part.free[:LANES]
        part.means[at, :LANES] += steps / np.maximum(1, np.linalg.norm(steps, axis=1, keepdims=True) / LONGEST_STEP)
        if has_variances:
            part.variances[at, :LANES] = part.free[:LANES] / curvature[:, diagonal, diagonal]

    workers.map(step, spans(len(rows), _ROWS_AT_ONCE))
    model.items.side.put(rows, part)
