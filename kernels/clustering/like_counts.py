"""Counts each item's ratings, likes and passes among some users."""

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.compiler import kernel


@kernel
def count_likes(
    indptr: Array, columns: Array, levels: Array, rows: Array, first_like: int, pass_level: int, out: Array
) -> None:
    """Add the ratings in these `rows` to out[column, 0], the likes to [column, 1] and the passes to [column, 2]."""
    for row in rows:
        for cell in range(indptr[row], indptr[row + 1]):
            column = columns[np.uintp(cell)]
            out[column, 0] += 1
            out[column, 1] += levels[np.uintp(cell)] >= first_like
            out[column, 2] += levels[np.uintp(cell)] == pass_level
