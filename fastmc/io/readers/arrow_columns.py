"""Operations on the Arrow columns that the readers produce."""

import contextlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmc.data.arrow_types import TEXT_DICTIONARY, is_text
from fastmc.data.building import USE_A_STORE
from fastmc.data.coding import Coded, unusable_column_error
from fastmc.data.ids import exact_below
from fastmc.errors import InputError
from fastmc.runtime.memory import check_memory
from fastmc.runtime.workers import Workers

Columns = list[Any]  # Arrow arrays
Result = TypeVar("Result")

_INTEGER_TYPES = (2, pa.int8()), (9, pa.int32()), (18, pa.int64())  # with the number of digits that always fit
_BATCHES_PER_CHECK = 16  # of the free memory


def compacted(column: Any, may_encode: bool) -> Any:
    """Text in a smaller form that loses nothing: integers if all of it plainly spells them, or else a dictionary."""
    if not pa.types.is_string(column.type):
        return column
    n_digits = _max_digits(column)
    if n_digits is not None:
        for max_digits, integer_type in _INTEGER_TYPES:
            if n_digits <= max_digits:
                return column.cast(integer_type)
    return column.dictionary_encode() if may_encode else column


def concatenate(chunks: Sequence[Any]) -> Any:
    """Arrays as one column. If their types differ, it holds numbers if all do, dates if all do, or else text."""
    chunks = [chunk for chunk in chunks if len(chunk)]
    if len({chunk.type for chunk in chunks}) <= 1:
        return pa.chunked_array(chunks, chunks[0].type if chunks else pa.string())
    chunks = list(map(_as_integers_if_whole, chunks))
    common_type = _common_type([chunk for chunk in chunks if chunk.null_count < len(chunk)])
    return pa.chunked_array([_cast(chunk, common_type) for chunk in chunks])


def whole_columns(batches: Sequence[Columns], n_columns: int) -> Columns:
    return [concatenate([batch[position] for batch in batches]) for position in range(n_columns)]


def load_batches(batches: Iterable[Columns], name: str) -> list[Columns]:
    """All batches in memory. Stop early if twice as much again, which sorting them needs, would not fit."""
    loaded = []
    n_bytes = 0
    for batch in batches:
        loaded.append(batch)
        n_bytes += sum(column.nbytes for column in batch)
        if len(loaded) % _BATCHES_PER_CHECK == 0:
            check_memory(2 * n_bytes, f"Reading {name}", USE_A_STORE)
    return loaded


def map_columns(work: Callable[[int, Workers], Result], columns: Columns, workers: Workers) -> list[Result]:
    """Call `work` with each column's position, and with the threads that it may use.

    Integers are encoded on all threads. Arrow hashes text on just one, so text columns run side by side.
    """
    positions = range(len(columns))
    if any(isinstance(column, Coded) or pa.types.is_integer(column.type) for column in columns):
        return [work(position, workers) for position in positions]
    with Workers(1) as one_thread:
        return workers.map(lambda position: work(position, one_thread), positions)


def is_blank(column: Any) -> Any:
    """Mark the cells that hold nothing, or only spaces."""
    if isinstance(column, pa.ChunkedArray):
        return pa.chunked_array(map(is_blank, column.chunks), pa.bool_())
    if pa.types.is_dictionary(column.type):
        return is_blank(column.dictionary).take(column.indices).fill_null(True)
    if is_text(column.type):
        return pc.or_(pc.equal(column, ""), pc.utf8_is_space(column)).fill_null(True)
    return column.is_null(nan_is_null=True)


def _max_digits(texts: Any) -> int | None:
    """The length of the longest text, if each is a run of digits without a leading zero.

    A regular expression would say the same, but would take longer than parsing the file.
    """
    if not len(texts) or texts.null_count:
        return None
    _, offset_buffer, content = texts.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32, len(texts) + 1, 4 * texts.offset)
    if offsets[0] == offsets[-1]:
        return None
    characters = np.frombuffer(content, np.uint8, offsets[-1])
    used = characters[offsets[0] :]
    for part in used[:100], used:  # other text mostly shows at the start
        if part.min() < ord("0") or part.max() > ord("9"):
            return None
    lengths = np.diff(offsets)
    if lengths.min() == 0:
        return None
    longest = int(lengths.max())
    has_leading_zero = longest > 1 and ((characters.take(offsets[:-1]) == ord("0")) & (lengths > 1)).any()
    return None if has_leading_zero else longest


def _as_integers_if_whole(chunk: Any) -> Any:
    """So 12345678901.0 is the same id as 12345678901 and "12345678901", and not "1.2345678901e+10"."""
    if pa.types.is_decimal(chunk.type):
        with contextlib.suppress(pa.ArrowInvalid):
            return chunk.cast(pa.int64())
    if not pa.types.is_floating(chunk.type):
        return chunk
    numbers = chunk.to_numpy(zero_copy_only=False)
    is_empty = np.isnan(numbers)
    is_whole = (numbers == np.rint(numbers)) & (np.abs(numbers) < exact_below(numbers.dtype))
    if not (is_whole | is_empty).all():
        return chunk
    return pa.array(np.where(is_empty, 0, numbers).astype(np.int64), mask=is_empty)


def _common_type(chunks: Sequence[Any]) -> Any:
    types = {chunk.type for chunk in chunks}
    if len(types) <= 1:
        return next(iter(types), pa.string())
    if all(map(pa.types.is_signed_integer, types)):
        return max(types, key=lambda integer_type: integer_type.bit_width)
    if all(map(pa.types.is_integer, types)):
        if all(pc.max(chunk).as_py() < 2**63 for chunk in chunks):
            return pa.int64()
        return pa.uint64() if all(pc.min(chunk).as_py() >= 0 for chunk in chunks) else pa.string()
    if all(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind) for kind in types):
        # A wider type would hide that an id was rounded, and would make two ratings of 0.1.
        return pa.float32() if pa.float32() in types else pa.float64()
    if all(pa.types.is_timestamp(kind) or pa.types.is_date(kind) for kind in types):
        return pa.timestamp("ns" if any(getattr(kind, "unit", "") == "ns" for kind in types) else "us", "UTC")
    _check_can_be_text(chunks)
    return TEXT_DICTIONARY if any(map(pa.types.is_dictionary, types)) else pa.string()


def _check_can_be_text(chunks: Sequence[Any]) -> None:
    """As text, an id that a float has rounded would no longer be noticed."""
    for chunk in chunks:
        if pa.types.is_floating(chunk.type):
            numbers = chunk.to_numpy(zero_copy_only=False)
            rounded = numbers[np.isfinite(numbers) & (np.abs(numbers) >= exact_below(numbers.dtype))]
            if len(rounded):
                raise InputError(
                    f"A column holds text, and also the number {rounded[0]}, which has lost digits. "
                    "Write all of the column as text."
                )


def _cast(chunk: Any, arrow_type: Any) -> Any:
    if chunk.null_count == len(chunk):
        return pa.nulls(len(chunk), arrow_type)
    try:
        if pa.types.is_dictionary(arrow_type):
            chunk = chunk.dictionary_encode()
        return chunk.cast(arrow_type, safe=not pa.types.is_floating(arrow_type))
    except pa.ArrowException as error:
        raise unusable_column_error(chunk.type) from error
