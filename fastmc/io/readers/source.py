"""What every format offers: named columns, a batch of rows at a time."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmc.data.tables import Coded
from fastmc.errors import InputError
from fastmc.io.readers.input_files import Columns
from fastmc.runtime.workers import Workers

Convert = Callable[[Columns], Columns]
Result = TypeVar("Result")


@dataclass(frozen=True)
class Dialect:
    """What the caller says of a file."""

    sep: str | None = None
    encoding: str = "utf-8"
    header: bool | None = None
    sheet: str | int | None = None
    layout: Literal["long", "wide"] = "long"
    skip: Any = None  # a column, or several
    is_shared: bool = False  # with files that are read apart, and may be of another format


class Source(Protocol):
    """One table in a file."""

    @property
    def name(self) -> str:
        """As messages call it."""

    @property
    def names(self) -> Sequence[Hashable]:
        """Of the columns; their positions, where there is no header."""

    @property
    def is_text(self) -> bool:
        """Whether the cells have no types of their own."""

    def read(self, positions: Sequence[int], convert: Convert, workers: Workers) -> Iterator[Columns]:
        """These columns in batches, each converted as soon as it is parsed."""

    def place(self, row: int) -> str:
        """Where a row stands, such as "line 12"."""


def narrowed(column: Any, coded: bool) -> Any:
    """Text in a cheaper form that loses nothing: as integers where all of it plainly spells them, or else coded."""
    if not pa.types.is_string(column.type):
        return column
    if (n_digits := _most_digits(column)) is not None and n_digits <= 18:
        return column.cast(pa.int8() if n_digits <= 2 else pa.int32() if n_digits <= 9 else pa.int64())
    return column.dictionary_encode() if coded else column


def _most_digits(texts: Any) -> int | None:
    """The length of the longest text, if each is a run of digits without a leading zero.

    A regular expression says the same, and takes longer than parsing the file.
    """
    if not len(texts) or texts.null_count:
        return None
    _, offsets, content = texts.buffers()
    ends = np.frombuffer(offsets, np.int32, len(texts) + 1, 4 * texts.offset)
    letters = np.frombuffer(content or b"", np.uint8, ends[-1])
    stretches = letters[ends[0] :][:100], letters[ends[0] :]  # other text mostly shows at once
    if ends[0] == ends[-1] or any(text.min() < ord("0") or text.max() > ord("9") for text in stretches):
        return None
    lengths = np.diff(ends)
    longest = int(lengths.max())
    if lengths.min() == 0 or (longest > 1 and ((letters.take(ends[:-1]) == ord("0")) & (lengths > 1)).any()):
        return None
    return longest


def joined(chunks: Sequence[Any]) -> Any:
    """Arrays as one column. Where their types differ, it holds 64-bit integers or text."""
    chunks = [chunk for chunk in chunks if len(chunk)]
    kinds = {chunk.type for chunk in chunks}
    if len(kinds) <= 1:
        return pa.chunked_array(chunks, next(iter(kinds), pa.string()))
    if all(map(pa.types.is_signed_integer, kinds)):
        widest = max(kinds, key=lambda kind: kind.bit_width)
        return pa.chunked_array([chunk.cast(widest) for chunk in chunks])
    if any(map(pa.types.is_dictionary, kinds)):
        coded = (chunk if pa.types.is_dictionary(chunk.type) else chunk.dictionary_encode() for chunk in chunks)
        return pa.chunked_array([_as_text(chunk, pa.dictionary(pa.int32(), pa.string())) for chunk in coded])
    return pa.chunked_array([_as_text(chunk, pa.string()) for chunk in chunks])


def whole_columns(batches: Sequence[Columns], count: int) -> Columns:
    return [joined([batch[at] for batch in batches]) for at in range(count)]


def on_threads(work: Callable[[int, Workers], Result], columns: Columns, workers: Workers) -> list[Result]:
    """`work` on each column's position. Integers are numbered on all threads, but Arrow hashes text on just one."""
    if any(isinstance(column, Coded) or pa.types.is_integer(column.type) for column in columns):
        return [work(at, workers) for at in range(len(columns))]
    with Workers(1) as alone:
        return workers.map(lambda at: work(at, alone), range(len(columns)))


def is_blank(column: Any) -> Any:
    """Marks the cells that hold nothing, or only spaces."""
    if isinstance(column, pa.ChunkedArray):
        return pa.chunked_array(map(is_blank, column.chunks), pa.bool_())
    if pa.types.is_dictionary(column.type):
        return is_blank(column.dictionary).take(column.indices).fill_null(True)
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        return pc.or_(pc.equal(column, ""), pc.utf8_is_space(column)).fill_null(True)
    return column.is_null(nan_is_null=True)


def _as_text(chunk: Any, kind: Any) -> Any:
    try:
        return chunk.cast(kind)
    except pa.ArrowException as error:
        raise InputError(f"A column holds values that are neither numbers nor text ({chunk.type}).") from error
