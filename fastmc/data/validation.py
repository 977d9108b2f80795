"""Checks of the ids, labels and sparse rows that models and stores both hold."""

from typing import Any

import numpy as np
import pandas as pd

from fastmc._typing import Array
from fastmc.data.ids import IdMap
from fastmc.runtime.schema import either, is_null, is_scalar, is_text, pair, require

is_code = either(is_null, is_scalar)  # what a cell of ratings may have held


def are_other_names(value: Any) -> bool:
    """Whether this holds the names of a rating, a count and a time column, or some of them."""
    roles = {"rating", "count", "time"}
    return isinstance(value, dict) and value.keys() <= roles and all(map(is_text, value.values()))


def checked_id_map(stored: Array | list[Any], kind: str) -> IdMap:
    """From an array of integers, or a document's list of text and integers."""
    if isinstance(stored, list):
        types = set(map(type, stored))
        require(types <= {str, int}, f"one {kind} id is neither text nor an integer")
        texts = stored if types == {str} else list(map(str, stored))
        "".join(texts).encode()  # raises for text that is not Unicode, which JSON can spell
        is_distinct = len(set(texts)) == len(texts)
        ids = np.fromiter(stored, object, len(stored))
    else:
        ids = stored
        require(ids.ndim == 1 and ids.dtype in (np.int64, np.uint64), f"the {kind} ids have the wrong shape or type")
        is_distinct = bool((ids[1:] > ids[:-1]).all()) or pd.Index(ids).is_unique
    require(len(ids), f"there is no {kind} id")
    require(is_distinct, f"one {kind} id occurs twice")
    return IdMap(ids)


def are_labels(labels: Any) -> bool:
    """Whether a document's entry is a dislike and a like."""
    return pair(is_code, is_code)(labels) and labels[0] != labels[1]


def label_array(labels: list[Any]) -> Array:
    return np.array(labels, object if is_text(labels[0]) else None)


def rows_ascend(indptr: Array, columns: Array, cells: slice) -> bool:
    """Whether each of these cells that does not start a row has a higher column than the cell before it."""
    start, stop, _ = cells.indices(len(columns))
    start = max(start, 1)
    is_rising = columns[start:stop] > columns[start - 1 : stop - 1]
    row_starts = indptr[indptr.searchsorted(start) : indptr.searchsorted(stop)]
    is_rising[row_starts - start] = True
    return bool(is_rising.all())
