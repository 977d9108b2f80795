"""How a model file refers to a history in a store: which store, and which part of it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastmc._typing import Array
from fastmc.data.lazy_rows import LazyRows
from fastmc.data.marks import Marks
from fastmc.data.row_subset import RowSubset
from fastmc.io.store.index import Address
from fastmc.io.store.stored_rows import StoredRows
from fastmc.runtime import schema as rules
from fastmc.runtime.schema import checked_array, require

REFERENCE_SCHEMA: rules.Schema = {
    "store?": {"folder": rules.is_text, "fingerprint": rules.is_text},
    "part_of_store?": rules.is_flag,
}


def packed_reference(history: LazyRows) -> tuple[dict[str, Any], dict[str, Array]]:
    """Of a store, or of a part of one."""
    document: dict[str, Any] = {}
    arrays = {}
    if isinstance(history, RowSubset):
        document["part_of_store"] = True
        arrays["history_store_indptr"] = history.whole.indptr
        arrays["history_marks"] = history.marks.bits
        arrays["history_kept_users"] = history.is_kept_row.view(np.uint8)
        arrays["history_kept_items"] = history.is_kept_column.view(np.uint8)
        history = history.whole
    assert isinstance(history, StoredRows)
    assert history.recoding is not None
    document["store"] = history.address._asdict()
    arrays["history_recoding"] = history.recoding
    return document, arrays


def unpacked_reference(
    document: Mapping[str, Any], arrays: Mapping[str, Array], indptr: Array, n_items: int, n_levels: int
) -> LazyRows:
    """The rows with this `indptr`. The store is not yet opened."""
    address = Address(document["store"]["folder"], document["store"]["fingerprint"])
    recoding = checked_array(arrays, "history_recoding", np.uint8, None, within=(0, n_levels - 1))
    if not document.get("part_of_store"):
        return StoredRows(address, "by_user", indptr, n_items, recoding)

    is_kept_user = checked_array(arrays, "history_kept_users", np.uint8, None, within=(0, 1)).view(bool)
    is_kept_item = checked_array(arrays, "history_kept_items", np.uint8, None, within=(0, 1)).view(bool)
    require(0 < is_kept_item.sum() <= n_items, "history_kept_items does not fit the items")
    store_indptr = checked_array(arrays, "history_store_indptr", np.int64, len(is_kept_user) + 1)
    require(store_indptr[0] == 0 and (store_indptr[1:] > store_indptr[:-1]).all(), "the store's rows are out of order")
    whole = StoredRows(address, "by_user", store_indptr, len(is_kept_item), recoding)
    marks = Marks(checked_array(arrays, "history_marks", np.uint8, (whole.n_cells + 7) // 8), whole.n_cells)
    part = RowSubset(whole, marks, is_kept_user, is_kept_item, (len(indptr) - 1, n_items))
    require(np.array_equal(part.indptr, indptr), "history_marks does not fit the counts")
    return part
