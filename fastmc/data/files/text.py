"""Delimited text. Arrow parses it, and every cell stays text until fastmc casts it."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fastmc.data.files.layout import Layout
from fastmc.errors import InputError
from fastmc.runtime.memory import check_memory

_BLOCK_BYTES = 1 << 24
_CODED_TEXT = pa.dictionary(pa.int32(), pa.string())


def read_columns(layout: Layout, coded: Sequence[int], plain: Sequence[int]) -> tuple[list[Any], Callable[[int], str]]:
    """The columns at these positions, dictionary-encoded and plain, and a function that gives a row's line.

    Rows in which the coded columns are all empty are left out.
    """
    wanted = [str(len(layout.separator) * at) for at in (*coded, *plain)]
    types = dict(zip(wanted, [_CODED_TEXT] * len(coded) + [pa.string()] * len(plain), strict=True))
    batches, spans_lines = [], False
    try:
        for batch in _batches(layout, types):
            spans_lines = spans_lines or any(map(_has_line_break, batch.columns))
            batches.append(_without_blank_rows(batch.select(wanted), len(coded)))
            if len(batches) % 16 == 0:  # what is read needs as much again to be sorted
                needed = 2 * sum(batch.nbytes for batch in batches)
                check_memory(needed, f"Reading {layout.file.path}", "Use fewer ratings, or a larger machine.")
    except pa.ArrowInvalid as error:
        if "Empty CSV" not in str(error):
            _point_at_fault(layout)
            raise InputError(f"{layout.file.path} cannot be read: {error}") from error
    if spans_lines:  # Arrow lets a stray quotation mark swallow the rows that follow
        _point_at_fault(layout)

    def place(row: int) -> str:
        filled = (line for line, cells in layout.records() if any("".join(cells[at : at + 1]).strip() for at in coded))
        return f"line {next(itertools.islice(filled, row, None)):,}"

    return pa.Table.from_batches(batches, pa.schema(types)).columns, place


def _batches(layout: Layout, types: dict[str, Any]) -> Any:
    names = [str(at) for at in range(len(layout.separator) * (len(layout.names) - 1) + 1)]
    filler = layout.separator[0] + ' \t"'
    with pa.input_stream(layout.file.path) as raw:
        stream = pa.transcoding_input_stream(raw, layout.file.encoding, "utf-8")
        stream.read(layout.bytes_above)
        yield from pyarrow.csv.open_csv(
            stream,
            pyarrow.csv.ReadOptions(column_names=names, block_size=_BLOCK_BYTES),
            pyarrow.csv.ParseOptions(
                delimiter=layout.separator[0],
                newlines_in_values=True,
                invalid_row_handler=lambda row: "error" if row.text.strip(filler) else "skip",
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.binary()) | types),
        )


def _has_line_break(column: Any) -> bool:
    cells = column.dictionary if pa.types.is_dictionary(column.type) else column
    text = cells.buffers()[2]
    return text is not None and b"\n" in text.to_pybytes()


def _without_blank_rows(batch: Any, n_coded: int) -> Any:
    blank = None
    for column in batch.columns[:n_coded]:
        empty = pc.equal(pc.utf8_trim_whitespace(column.dictionary), "")
        if not empty.true_count:
            return batch
        blank = empty.take(column.indices) if blank is None else pc.and_(blank, empty.take(column.indices))
    return batch.filter(pc.invert(blank))


def _point_at_fault(layout: Layout) -> None:
    """Raise for the first row that is not as wide as the table, or whose quotation marks are broken."""
    for line, cells in layout.records():
        if len(cells) != len(layout.names) and "".join(cells).strip():
            raise InputError(
                f"{layout.file.path}, line {line:,} has {len(cells)} cell{'s' * (len(cells) > 1)}, and the table has "
                f"{len(layout.names)} columns. Fix that line, or name the separator with sep= (--sep)."
            )
