"""Model files in which the rows' values have run away, as repeated fold-ins of release 0.3.0 could make them.

Such a file opens with its ids, scale and history, so that it can be the `init` of a fit. It answers no query.
"""

import numpy as np

from fastmc._typing import Array
from fastmc.data.columns import PAIR
from fastmc.errors import InputError
from fastmc.factors.serialization.limits import first_out_of_range

_OF_EACH_SIDE = "factors", "prior_means", "tightness", "shifts", "cluster_probabilities"
_PATTERNS = "item_pattern", "history_pattern", "fold_item_pattern"
_ROW_ARRAYS = *_PATTERNS, *(f"{kind}_{name}" for kind in PAIR for name in _OF_EACH_SIDE)


def without_runaway_values(arrays: dict[str, Array]) -> tuple[dict[str, Array], bool]:
    """The arrays, and whether they were spoiled. Then those that a fold-in writes are filled with ones."""
    if first_out_of_range(arrays) is None:
        return arrays, False
    return arrays | {name: np.ones_like(arrays[name]) for name in _ROW_ARRAYS if name in arrays}, True


def spoiled_error() -> InputError:
    return InputError(
        "This model is spoiled: its factors are huge or not numbers, as repeated calls of fold_in could make them "
        "in fastmc 0.3.0. To repair it, fit all the ratings with this model as init= (--init)."
    )
