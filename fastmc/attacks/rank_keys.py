"""Keys: the upper half of a value's float32. It is precise enough for a rank, and small enough to index a table."""

import numpy as np

from fastmc._typing import Array

N_KEYS = 1 << 16


def rank_keys(values: Array) -> Array:
    return np.asarray(values.astype(np.float32, copy=False).view(np.uint32) >> 16, np.uint16)


def key_values(keys: Array) -> Array:
    return np.asarray((keys.astype(np.uint32) << 16).view(np.float32))
