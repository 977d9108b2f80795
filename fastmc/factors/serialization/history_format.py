"""Who rated what, and when, as part of a model file."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastmc._typing import Array
from fastmc.data.array_ops import histogram
from fastmc.data.lazy_rows import LazyRows
from fastmc.data.rows import ReadableRows, SparseRows
from fastmc.data.times import SECONDS_IN
from fastmc.data.validation import rows_ascend
from fastmc.factors.history import Times
from fastmc.factors.id_matching import KnownIds
from fastmc.factors.serialization.store_references import REFERENCE_SCHEMA, packed_references, unpacked_references
from fastmc.runtime import schema as rules
from fastmc.runtime.schema import checked_array, require
from fastmc.runtime.workers import spans

HISTORY_SCHEMA: rules.Schema = {
    "history": rules.is_flag,
    **REFERENCE_SCHEMA,
    "times?": {"unit": rules.either(rules.is_null, rules.one_of(*SECONDS_IN)), "steer_lists?": rules.is_flag},
}


def packed_history(history: ReadableRows | None, times: Times | None) -> tuple[dict[str, Any], dict[str, Array]]:
    """The ratings of a store stay there."""
    document: dict[str, Any] = {"history": history is not None}
    if history is None:
        return document, {}
    arrays = {"history_indptr": history.indptr}
    if isinstance(history, LazyRows):
        store_document, store_arrays = packed_references(history)
        document |= store_document
        arrays |= store_arrays
    else:
        arrays |= {"history_items": history.columns, "history_levels": history.codes}
    if times is not None:
        document["times"] = {"unit": times.unit, "steer_lists": times.steer_lists}
        if times.values is not None:
            arrays["history_times"] = times.values
    return document, arrays


def unpacked_history(
    document: Mapping[str, Any], arrays: Mapping[str, Array], users: KnownIds, items: KnownIds, n_levels: int
) -> tuple[ReadableRows | None, Times | None]:
    """From a model's document. Raises ValueError where the parts do not fit together."""
    history = _unpacked_rows(document, arrays, users, items, n_levels) if document["history"] else None
    return history, _unpacked_times(document["times"], arrays, history) if "times" in document else None


def _unpacked_rows(
    document: Mapping[str, Any], arrays: Mapping[str, Array], users: KnownIds, items: KnownIds, n_levels: int
) -> ReadableRows:
    indptr = checked_array(arrays, "history_indptr", np.int64, len(users) + 1)
    fits = indptr[0] == 0 and np.array_equal(np.diff(indptr), users.counts[:-1]) and indptr[-1] == items.counts.sum()
    require(fits, "the history does not fit the counts")
    if "store" in document:
        return unpacked_references(document, arrays, indptr, len(items), n_levels)
    columns = checked_array(arrays, "history_items", np.uint32, indptr[-1], within=(0, len(items) - 1))
    levels = checked_array(arrays, "history_levels", np.uint8, indptr[-1], within=(0, n_levels - 1))
    require(all(rows_ascend(indptr, columns, cells) for cells in spans(len(columns))), "history_items is out of order")
    require(np.array_equal(histogram(columns, len(items)), items.counts[:-1]), "the history does not fit the counts")
    return SparseRows(indptr, columns, levels, len(items))


def _unpacked_times(document: Mapping[str, Any], arrays: Mapping[str, Array], history: ReadableRows | None) -> Times:
    unit = document["unit"]
    require(history is not None, "there are times without a history")
    assert history is not None
    if history.is_stored:
        return Times(None, unit, document.get("steer_lists", True))
    values = arrays["history_times"]
    has_right_type = values.dtype in ((np.int64,) if unit else (np.int64, np.uint64, np.float64))
    require(has_right_type and values.shape == (history.n_cells,), "history_times has the wrong shape or type")
    require(not np.isnan(values.max()), "history_times holds NaN")
    return Times(values, unit, document.get("steer_lists", True))
