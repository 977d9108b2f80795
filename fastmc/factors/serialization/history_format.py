"""Who rated what, and when, as part of a model file."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastmc._typing import Array
from fastmc.data.array_ops import offsets
from fastmc.data.lazy_rows import LazyRows
from fastmc.data.overlaid_rows import OverlaidRows
from fastmc.data.rows import ReadableRows, SparseRows
from fastmc.data.times import SECONDS_IN
from fastmc.data.validation import rows_ascend
from fastmc.factors.history import Times
from fastmc.factors.id_matching import KnownIds
from fastmc.factors.serialization.store_references import REFERENCE_SCHEMA, packed_reference, unpacked_reference
from fastmc.runtime import schema as rules
from fastmc.runtime.schema import checked_array, require
from fastmc.runtime.workers import spans

_UNIT = rules.either(rules.is_null, rules.one_of(*SECONDS_IN))
HISTORY_SCHEMA: rules.Schema = {
    "history": rules.is_flag,
    **REFERENCE_SCHEMA,
    "over_store?": {"times": rules.is_flag, "unit": _UNIT},
    "times?": {"unit": _UNIT, "steer_lists?": rules.is_flag},
}


def packed_history(history: ReadableRows | None, times: Times | None) -> tuple[dict[str, Any], dict[str, Array]]:
    """The ratings of a store stay there. Only those that were folded in since are packed."""
    document: dict[str, Any] = {"history": history is not None}
    if history is None:
        return document, {}
    arrays = {"history_indptr": history.indptr}
    if times is not None:
        document["times"] = {"unit": times.unit, "steer_lists": times.steer_lists}
        if times.values is not None:
            arrays["history_times"] = times.values
    if isinstance(history, OverlaidRows):
        document["over_store"] = {"times": history.older_has_times, "unit": history.older_unit}
        arrays |= {"history_older_indptr": history.older.indptr, "history_newer_indptr": history.newer.indptr}
        arrays |= _packed_cells(history.newer)
        if history.newer_times is not None:
            arrays["history_times"] = history.newer_times
        history = history.older
    if not isinstance(history, LazyRows):
        return document, arrays | _packed_cells(history)
    reference_document, reference_arrays = packed_reference(history)
    return document | reference_document, arrays | reference_arrays


def unpacked_history(
    document: Mapping[str, Any], arrays: Mapping[str, Array], users: KnownIds, items: KnownIds, n_levels: int
) -> tuple[ReadableRows | None, Times | None]:
    """From a model's document. Raises ValueError where the parts do not fit together."""
    history = _unpacked_rows(document, arrays, users, items, n_levels) if document["history"] else None
    return history, _unpacked_times(document["times"], arrays, history) if "times" in document else None


def _packed_cells(rows: ReadableRows) -> dict[str, Array]:
    return {"history_items": rows.columns, "history_levels": rows.codes}


def _unpacked_rows(
    document: Mapping[str, Any], arrays: Mapping[str, Array], users: KnownIds, items: KnownIds, n_levels: int
) -> ReadableRows:
    indptr = _checked_indptr(arrays, "history_indptr", len(users))
    fits = np.array_equal(np.diff(indptr), users.counts[:-1]) and indptr[-1] == items.counts.sum()
    require(fits, "the history does not fit the counts")
    if "over_store" in document:
        return _unpacked_overlay(document, arrays, indptr, items.counts[:-1], n_levels)
    if "store" in document:
        return unpacked_reference(document, arrays, indptr, len(items), n_levels)
    rows = _unpacked_cells(arrays, indptr, len(items), n_levels)
    require(np.array_equal(rows.column_counts(), items.counts[:-1]), "the history does not fit the counts")
    return rows


def _unpacked_overlay(
    document: Mapping[str, Any], arrays: Mapping[str, Array], indptr: Array, item_counts: Array, n_levels: int
) -> OverlaidRows:
    """Which newer cells replace older ones shows only when the store is read. The counts are checked again then."""
    n_users = len(indptr) - 1
    n_items = len(item_counts)
    older_indptr = _checked_indptr(arrays, "history_older_indptr", n_users)
    older = unpacked_reference(document, arrays, older_indptr, n_items, n_levels)
    newer = _unpacked_cells(arrays, _checked_indptr(arrays, "history_newer_indptr", n_users), n_items, n_levels)
    n_added = np.diff(indptr) - older.counts
    require(((n_added >= 0) & (n_added <= newer.counts)).all(), "the folded-in ratings do not fit the counts")
    newer_times = _checked_times(arrays, newer.n_cells, (np.float64,)) if "times" in document else None
    older_times = document["over_store"]
    return OverlaidRows(
        older, newer, indptr, offsets(item_counts), newer_times, older_times["times"], older_times["unit"]
    )


def _checked_indptr(arrays: Mapping[str, Array], name: str, n_rows: int) -> Array:
    indptr = checked_array(arrays, name, np.int64, n_rows + 1)
    require(indptr[0] == 0 and (indptr[1:] >= indptr[:-1]).all(), f"{name} is out of order")
    return indptr


def _unpacked_cells(arrays: Mapping[str, Array], indptr: Array, n_items: int, n_levels: int) -> SparseRows:
    columns = checked_array(arrays, "history_items", np.uint32, indptr[-1], within=(0, n_items - 1))
    levels = checked_array(arrays, "history_levels", np.uint8, indptr[-1], within=(0, n_levels - 1))
    require(all(rows_ascend(indptr, columns, cells) for cells in spans(len(columns))), "history_items is out of order")
    return SparseRows(indptr, columns, levels, n_items)


def _unpacked_times(document: Mapping[str, Any], arrays: Mapping[str, Array], history: ReadableRows | None) -> Times:
    unit = document["unit"]
    require(history is not None, "there are times without a history")
    assert history is not None
    require(unit is None or not isinstance(history, OverlaidRows), "folded-in times have a unit")
    values = None
    if not history.is_stored:
        values = _checked_times(arrays, history.n_cells, (np.int64,) if unit else (np.int64, np.uint64, np.float64))
    return Times(values, unit, document.get("steer_lists", True))


def _checked_times(arrays: Mapping[str, Array], n_cells: int, types: tuple[type, ...]) -> Array:
    values = arrays["history_times"]
    require(values.dtype in types and values.shape == (n_cells,), "history_times has the wrong shape or type")
    require(not np.isnan(values.max(initial=0)), "history_times holds NaN")
    return values
