"""The logit z = a·b of a cell, and its variance s = (a² + v)·c + v·b².

A side's factors have the shape (rows, 2, width): means a (or b), then variances v (or c). The width is a
multiple of 16.
"""

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.compiler import inlined, kernel
from fastmc.kernels.simd.vector import LANES, load, prefetch, splat, total

_AHEAD = 8


@inlined
def logit_of(users: Array, user: int, items: Array, item: int) -> tuple[float, float]:
    """z and s of one cell."""
    width = users.shape[2]
    mean = variance = splat(0)
    for lane in range(0, width, LANES):
        a, v = load(users, 2 * user * width + lane), load(users, (2 * user + 1) * width + lane)
        b, c = load(items, 2 * item * width + lane), load(items, (2 * item + 1) * width + lane)
        mean += a * b
        variance += (a * a + v) * c + v * b * b
    return total(mean), total(variance)


@kernel
def pair_logits(users: Array, items: Array, user_rows: Array, item_rows: Array, means: Array, variances: Array) -> None:
    """z and s of each pair of rows."""
    width = users.shape[2]
    for at in range(len(user_rows)):
        if at + _AHEAD < len(user_rows):
            upcoming = 2 * width * np.intp(user_rows[np.uintp(at + _AHEAD)])
            prefetch(users, upcoming)
            prefetch(users, upcoming + width)
        means[at], variances[at] = logit_of(users, user_rows[at], items, item_rows[at])
