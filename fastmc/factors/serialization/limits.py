"""The range of each learned array in a model file or a checkpoint. Outside it, the kernels may overflow.

A model with a value out of range is spoiled, and a checkpoint is damaged.
"""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.factors.likelihood import NO_CUT
from fastmc.kernels.factors.likelihood_terms import CUT_BELOW, SLOPE
from fastmc.kernels.factors.prior_passes import PRECISION
from fastmc.runtime.schema import is_within

_LARGEST = 1e4  # a fit's values stay about a thousand times smaller
_SMALLEST = 1e-12  # of what is divided by
_HIGHEST_PRECISION = 1e12  # that of a column that is not fitted


class Limit(NamedTuple):
    names: str  # a regular expression, without the side
    low: float
    high: float
    part: Callable[[Array], Array] = np.asarray


_LIMITS = (
    Limit("factors|prior_means|shifts|attribute_parts", -_LARGEST, _LARGEST),
    Limit("factors", 0, _LARGEST, lambda factors: factors[:, 1]),
    Limit("tightness", 1e-6, _LARGEST),  # the kernels take 1 from it in float32
    Limit("prior_table", 1e-6, _HIGHEST_PRECISION, lambda table: table[PRECISION]),
    Limit(r"(cold_)?effects_\d+", -_LARGEST, _LARGEST, lambda rows: rows[:-1]),
    Limit(r"(cold_)?effects_\d+", _SMALLEST, _HIGHEST_PRECISION, lambda rows: rows[-1]),
    Limit("level_table", -3, 3, lambda table: table[SLOPE]),
    Limit("level_table", -_LARGEST, _LARGEST, lambda table: table[CUT_BELOW:][np.abs(table[CUT_BELOW:]) != NO_CUT]),
    Limit("pattern|history_pattern|fold_item_pattern|users|items", -_LARGEST, _LARGEST),
    Limit("(pattern_)?strengths", 0, 2),
    Limit("fold_surprise|margins", -(_LARGEST**2), _LARGEST**2),
    Limit("cluster_(means|covariances|context)", -_LARGEST, _LARGEST),
    Limit("cluster_probabilities", 0, 1.001),  # for rounding
)


def first_out_of_range(arrays: Mapping[str, Array]) -> str | None:
    """The name of an array of floats that is outside its range, or None. Other types are for the loaders."""
    for name, array in arrays.items():
        for limit in _LIMITS:
            applies = array.dtype in (np.float32, np.float64) and re.fullmatch(f"(user_|item_)?({limit.names})", name)
            if applies and not is_within(limit.part(array), limit.low, limit.high):
                return name
    return None
