"""Dictionary encoding: a column becomes its distinct values and a code for each row."""

from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import pyarrow as pa

from fastmc._typing import Array
from fastmc.data.array_ops import histogram
from fastmc.data.arrow_types import with_usual_type
from fastmc.errors import InputError
from fastmc.kernels import counting_sort
from fastmc.kernels.arrays import read_only
from fastmc.runtime.workers import Workers, spans

_HASHED_AT_ONCE = 1 << 21  # rows; more would delay Ctrl-C, and fewer would leave more to merge
_MIN_TABLE_SIZE = 1 << 16  # a lookup table of this size is cheap, even for a short column
_ROWS_PER_GAP = 16  # an unused value costs as much as the passes over this many rows


@dataclass(frozen=True)
class Coded:
    """A column that equals `distinct[codes]`. Checks and casts then look at each distinct value only once."""

    distinct: Array  # empty cells are among them, as None or NaN; an entry may be unused, or occur twice
    codes: Array  # uint32

    def __len__(self) -> int:
        return len(self.codes)

    def first_row(self, is_marked: Array) -> int | None:
        """The first row that holds one of the marked distinct values."""
        if not is_marked.any():
            return None
        for span in spans(len(self)):
            matches = self.marked_rows(is_marked, span)
            if matches.any():
                return int(span.start + matches.argmax())
        return None

    def marked_rows(self, is_marked: Array, rows: slice) -> Array:
        """Which of these rows hold one of the marked distinct values."""
        return np.asarray(is_marked[self.codes[rows]])


def encode(column: Any, workers: Workers, with_gaps: bool = False) -> Coded:
    """Encode a NumPy or Arrow array, or a pandas or Narwhals series.

    `with_gaps` saves two passes over small integers. They are then their own codes, and `distinct` counts up to
    the largest.
    """
    if isinstance(column, Coded):
        return column
    if isinstance(column, np.ma.MaskedArray):
        column = np.where(np.ma.getmaskarray(column), np.array(None), column.data)
    if isinstance(column, nw.Series):
        column = column.to_numpy() if column.dtype == nw.Object else column.to_arrow()
    if isinstance(column, pa.Array | pa.ChunkedArray):
        if column.null_count or not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
            return _encode_arrow(column)
        column = column.to_numpy()
    if isinstance(column, pd.Series):
        if isinstance(column.dtype, pd.CategoricalDtype):
            return _from_categories(*_without_unused(np.asarray(column.cat.categories), column.cat.codes.to_numpy()))
        column = column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array
    if isinstance(column, np.ndarray) and column.dtype.kind in "biu":
        coded = _encode_close_integers(column, with_gaps, workers)
        if coded is not None:
            return coded
    return _encode_by_hash(column, workers)


def dictionary_of(column: Any) -> tuple[Any, Array]:
    """An Arrow column's distinct values, still in Arrow, and each row's index into them: -1 for an empty cell."""
    try:
        column = with_usual_type(column)
        coded = column.dictionary_encode()
        if isinstance(coded, pa.ChunkedArray):
            coded = coded.combine_chunks()
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid) as error:
        raise unusable_column_error(column.type) from error
    indices = coded.indices.cast(pa.int32()).fill_null(-1).to_numpy()
    if pa.types.is_dictionary(column.type):
        return _without_unused(coded.dictionary, indices)
    return coded.dictionary, indices


def unusable_column_error(detail: object) -> InputError:
    return InputError(f"A column holds values that are neither numbers nor text ({detail}).")


def _encode_close_integers(column: Array, with_gaps: bool, workers: Workers) -> Coded | None:
    """Integers that lie close together index a table, which is several times faster than hashing them.

    An integer's slot in the table is its remainder by the table's size. So the pass that finds the range of the
    integers also finds their slots. Returns None if they lie too far apart.
    """
    table_size = 1 << max(len(column) // 2, _MIN_TABLE_SIZE).bit_length()
    sample = column[:: len(column) // 8 + 1].tolist()
    if not sample or max(sample) - min(sample) >= table_size:
        return None
    slots = np.empty(len(column), np.uint32)

    def fill_slots(span: slice) -> tuple[int, int]:
        integers = read_only(np.ascontiguousarray(column[span], np.int64))
        return counting_sort.wrap_around(integers, table_size, slots[span])

    lows, highs = zip(*workers.map(fill_slots, spans(len(column))), strict=True)
    low = min(lows)
    high = max(highs)
    has_overflowed = low < 0 and column.dtype.kind == "u"
    if high - low >= table_size or has_overflowed:
        return None
    if with_gaps and low >= 0 and high < len(column) // _ROWS_PER_GAP and column.dtype != bool:
        return Coded(np.arange(high + 1), slots)
    distinct = _slots_to_codes(slots, table_size, low, high, workers)
    return Coded(distinct.astype(column.dtype, copy=False), slots)


def _slots_to_codes(slots: Array, table_size: int, low: int, high: int, workers: Workers) -> Array:
    """Return the distinct integers, and overwrite each slot with its integer's index into them."""
    pieces = spans(len(slots))
    is_present = np.zeros(table_size, np.uint8)
    workers.map(lambda span: counting_sort.mark_present(slots[span], is_present), pieces)
    start = low % table_size
    stop = start + high - low + 1
    wrapped_part = is_present[: max(0, stop - table_size)]
    distinct = np.flatnonzero(np.append(is_present[start:stop], wrapped_part).view(bool)) + low
    slots_are_codes = low == 0 and len(distinct) == high + 1
    if not slots_are_codes:
        code_of_slot = np.empty(table_size, np.uint32)
        code_of_slot[distinct & (table_size - 1)] = np.arange(len(distinct))
        workers.map(lambda span: counting_sort.recode(read_only(slots[span]), code_of_slot, slots[span]), pieces)
    return distinct


def _encode_by_hash(column: Any, workers: Workers) -> Coded:
    """Hash each piece by itself, and then merge the pieces' distinct values."""
    codes = np.empty(len(column), np.uint32)

    def factorize(span: slice) -> Array:
        try:
            indices, distinct = pd.factorize(column[span])
        except TypeError as error:
            raise unusable_column_error(error) from error
        piece = _from_categories(np.asarray(distinct), indices)
        codes[span] = piece.codes
        return piece.distinct

    pieces = spans(len(column), _HASHED_AT_ONCE)
    distinct_by_piece = workers.map(factorize, pieces)
    if not pieces:
        return Coded(np.empty(0, np.int64), codes)
    if len(pieces) == 1:
        return Coded(distinct_by_piece[0], codes)
    merged_codes, distinct = pd.factorize(np.concatenate(distinct_by_piece), use_na_sentinel=False)
    start = 0
    for span, piece_distinct in zip(pieces, distinct_by_piece, strict=True):
        codes[span] = merged_codes[start:][codes[span]]
        start += len(piece_distinct)
    return Coded(distinct, codes)


def _from_categories(distinct: Array, indices: Array) -> Coded:
    """`indices` holds -1 for an empty cell."""
    codes = indices.astype(np.uint32)
    is_empty = indices < 0
    if is_empty.any():
        codes[is_empty] = len(distinct)
        distinct = np.append(distinct.astype(object), np.array([None]))
    return Coded(distinct, codes)


def _without_unused(categories: Any, indices: Array) -> tuple[Any, Array]:
    """A categorical type lists what a column may hold. A category that no row holds is no rating, and no id."""
    shifted = np.add(indices, 1, dtype=np.int32).view(np.uint32)  # an empty cell has the index -1
    used = np.flatnonzero(histogram(shifted, len(categories) + 1)[1:])
    if len(used) == len(categories):
        return categories, indices
    new_indices = np.full(len(categories) + 1, -1, np.int32)
    new_indices[used] = np.arange(len(used))
    return categories.take(used), new_indices[indices]


def _encode_arrow(column: Any) -> Coded:
    """Arrow hashes text without a Python string for each row, and integers with gaps do not become floats."""
    distinct, indices = dictionary_of(column)
    if distinct.null_count:
        return _from_categories(np.fromiter(distinct.to_pylist(), object), indices)
    return _from_categories(distinct.to_numpy(zero_copy_only=False), indices)
