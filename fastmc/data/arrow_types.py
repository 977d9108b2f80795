"""Arrow's many types, reduced to the few that the rest of the code handles."""

import contextlib
from typing import Any

import numpy as np
import pyarrow as pa

TEXT_DICTIONARY = pa.dictionary(pa.int32(), pa.string())

_UUID_BYTES = 16
_UUID_DASHES = [8, 12, 16, 20]  # before which hexadecimal digits they stand


def with_usual_type(column: Any) -> Any:
    """An array with the same values. UUIDs and bytes become text, and whole decimals become integers."""
    if isinstance(column, pa.ChunkedArray):
        return _with_usual_chunks(column)
    if isinstance(column, pa.ExtensionArray) and column.type.extension_name == "arrow.uuid":
        column = column.storage
    if pa.types.is_dictionary(column.type):
        return _with_usual_dictionary(column)
    if column.type == pa.binary(_UUID_BYTES):
        return _uuids_as_text(column.dictionary_encode())
    if pa.types.is_decimal(column.type) and column.type.scale == 0:
        return integers_or_text(column)
    if pa.types.is_string_view(column.type):
        return column.cast(pa.large_string())
    if column.type in (pa.binary(), pa.large_binary(), pa.binary_view()):  # Hive and Impala write text so
        with contextlib.suppress(pa.ArrowInvalid):  # not UTF-8
            return column.cast(pa.large_string())
        return column.cast(pa.large_binary())
    return column


def integers_or_text(column: Any) -> Any:
    """Long whole numbers, or their digits, as 64-bit integers if all fit."""
    with contextlib.suppress(pa.ArrowInvalid):
        return column.cast(pa.int64())
    return column.cast(pa.string())


def is_text(arrow_type: Any) -> bool:
    return bool(pa.types.is_string(arrow_type) or pa.types.is_large_string(arrow_type))


def _with_usual_chunks(column: Any) -> Any:
    chunks = list(map(with_usual_type, column.chunks or [column.combine_chunks()]))
    if len({chunk.type for chunk in chunks}) > 1:  # such as decimals of which only some fit an integer
        chunks = [chunk.cast(pa.large_string()) for chunk in chunks]
    return pa.chunked_array(chunks)


def _with_usual_dictionary(column: Any) -> Any:
    """Narrow indices would overflow when the dictionaries of several parts are merged."""
    values = with_usual_type(column.dictionary)
    if not is_text(values.type) or values.null_count:
        return values.take(column.indices)
    return pa.DictionaryArray.from_arrays(column.indices.cast(pa.int32()), values.cast(pa.string()))


def _uuids_as_text(column: Any) -> Any:
    """A dictionary of UUIDs, spelled as `str(uuid.UUID)` does. A Python object for each would take far longer."""
    distinct = column.dictionary
    content = distinct.buffers()[1][: _UUID_BYTES * len(distinct)] if len(distinct) else b""
    digits = np.frombuffer(memoryview(content).hex().encode(), np.uint8).reshape(-1, 2 * _UUID_BYTES)
    characters = np.ascontiguousarray(np.insert(digits, _UUID_DASHES, ord("-"), axis=1))
    texts = pa.array(characters.view(f"S{characters.shape[1]}").ravel(), pa.binary())
    return pa.DictionaryArray.from_arrays(column.indices, texts.cast(pa.string()))
