"""Counts each item's ratings and likes among some users."""

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.compiler import kernel


@kernel
def count_likes(indptr: Array, columns: Array, levels: Array, rows: Array, first_like: int, out: Array) -> None:
    """Add the ratings in these `rows` to out[column, 0], and the likes to out[column, 1]."""
    for row in rows:
        for cell in range(indptr[row], indptr[row + 1]):
            column = columns[np.uintp(cell)]
            out[column, 0] += 1
            out[column, 1] += levels[np.uintp(cell)] >= first_like
