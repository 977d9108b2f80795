"""The ids of a store, with those of a day among them."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmc._typing import Array
from fastmc.data.columns import Request
from fastmc.data.ids import MAX_IDS, IdMap, as_arrow_text, narrowed, spelled_integer
from fastmc.data.meaning import Meaning
from fastmc.data.ratings import Ratings
from fastmc.errors import InputError, shown
from fastmc.io.preparation.external_sort import write_store_from_files
from fastmc.io.readers.source import Dialect
from fastmc.io.store.contents import open_store
from fastmc.io.store.versions import time_type_of
from fastmc.runtime.workers import Workers


class GrownIds(NamedTuple):
    ids: IdMap  # in the order that one reading of all the files would give
    new_places: Array  # before which of the store's ids each new one stands
    day_rows: Array  # the row of each of the day's ids

    def inserted(self, old: Array, new: int) -> Array:
        """An array with an entry for each of the store's ids, with `new` for each new id."""
        return np.insert(old, self.new_places, new)


def grown_ids(stored: IdMap, day: IdMap, kind: str) -> GrownIds:
    """The store's ids keep their order and their type: among texts a new 7 is "7", and among integers "7" is 7."""
    if stored.ids.dtype == object:
        old_ids = stored.ids
        day_ids, old_rows = _among_texts(stored, day)
    else:
        old_ids, day_ids = _in_one_integer_type(stored.ids, day.ids, kind)
        old_rows = IdMap(old_ids).rows_of(day_ids)
    is_new = old_rows < 0
    new, new_rows = IdMap.of(day_ids[is_new])
    if len(stored) + len(new) > MAX_IDS:
        raise InputError(f"There would be {len(stored) + len(new):,} distinct {kind}s; the limit is {MAX_IDS:,}.")
    # The places must ascend even among ids that are out of order, as those of simulated attackers are.
    new_places = np.maximum.accumulate(_sort_keys(old_ids).searchsorted(_sort_keys(new.ids)))
    day_rows = old_rows + new_places.searchsorted(old_rows, "right")
    day_rows[is_new] = new_places[new_rows] + new_rows
    return GrownIds(IdMap(np.insert(old_ids, new_places, new.ids)), new_places, day_rows.astype(np.uint32))


def renumbered(day: Ratings, user_rows: Array, item_rows: Array, folder: Path, workers: Workers) -> Ratings:
    """The day, sorted again on disk, with these numbers as its ids."""
    time_type = time_type_of(day.cells)
    roles = {role: role for role in ("user", "item", "count" if day.is_implicit else "rating")}

    def batch(block: slice) -> pa.RecordBatch:
        rows = day.by_user.part(block)
        columns = user_rows[block].repeat(rows.counts), item_rows[rows.columns], day.values[rows.codes]
        table = dict(zip(roles, columns, strict=True))
        if day.cells.time_column is not None and time_type is not None:
            start, stop = day.by_user.bounds(block)[[0, -1]]
            table["time"] = day.cells.time_column[start:stop].view(time_type)
        return pa.record_batch(table)

    blocks = day.by_user.blocks
    stream = pa.RecordBatchReader.from_batches(batch(blocks[0]).schema, map(batch, blocks))
    request = Request.for_fitting(Meaning(is_implicit=day.is_implicit, is_from_model=True), roles, None)
    folder.mkdir()
    write_store_from_files(stream, request, Dialect(), folder, workers)
    return open_store(folder)


def _among_texts(stored: IdMap, day: IdMap) -> tuple[Array, Array]:
    """The day's ids as text, and the row of each in the store, or -1."""
    texts = as_arrow_text(day.ids)
    rows = pc.index_in(texts, as_arrow_text(stored.ids)).fill_null(-1).to_numpy()
    return texts.to_numpy(zero_copy_only=False), rows.astype(np.int64)


def _in_one_integer_type(stored: Array, day: Array, kind: str) -> tuple[Array, Array]:
    if day.dtype == object:
        numbers = list(map(spelled_integer, day))
        if None in numbers:
            raise _other_type_error(day[numbers.index(None)], kind)
        day = narrowed(np.array(numbers, object))
    ends = np.array([int(stored.min()), int(stored.max()), int(day.min()), int(day.max())], object)
    dtype = narrowed(ends).dtype
    if dtype.kind == "O":
        raise _other_type_error(max(ends[2:], key=abs), kind)
    return stored.astype(dtype, copy=False), day.astype(dtype, copy=False)


def _other_type_error(id_: object, kind: str) -> InputError:
    return InputError(
        f"The store's {kind} ids are 64-bit integers, and the new {kind} id {shown(id_)} does not fit among them. "
        f"Correct it, name another column with {kind}= (--{kind}), or prepare the store again from all the files."
    )


def _sort_keys(ids: Array) -> Array:
    """Integers among texts sort as text."""
    return np.fromiter(map(str, ids), object, len(ids)) if ids.dtype == object else ids
