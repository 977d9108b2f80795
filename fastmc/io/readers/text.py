"""Delimited text. Arrow parses it on several threads, and every cell stays text until fastmc casts it."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fastmc.errors import InputError
from fastmc.io.readers.arrow_columns import Columns
from fastmc.io.readers.comments import likely_comments
from fastmc.io.readers.layout import ALIGNED, Layout, delimiter_of
from fastmc.io.readers.source import Convert
from fastmc.runtime.workers import Workers

_CELLS_PER_BATCH = 1 << 19  # when reading row by row; each is a Python string until its batch is full
_MIN_BATCH_ROWS = 64


class TextSource:
    is_text = True

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.name = layout.file.name
        self.names = layout.names
        # Each block's first row and byte offset. Going row by row is slow, so it starts at the nearest block.
        self._block_offsets = {0: 0}

    def read(self, positions: Sequence[int], convert: Convert, workers: Workers) -> Iterator[Columns]:
        """Blocks can be parsed apart only while each line is a row. From the first where it is not, go row by row."""
        if self.layout.separator == ALIGNED:
            yield from map(convert, self._read_row_by_row(0, positions))
            return

        def parse(block: memoryview) -> tuple[int, int, Columns] | None:
            columns = self._parse_block(block, positions)
            return None if columns is None else (len(columns[0]), len(block), convert(columns))

        n_rows = 0
        n_bytes = 0
        for parsed in self.layout.file.parse_blocks(parse, self.layout.bytes_above, workers):
            if parsed is None:
                yield from map(convert, self._read_row_by_row(n_rows, positions))
                return
            block_rows, block_bytes, batch = parsed
            self._block_offsets[n_rows] = n_bytes
            n_rows += block_rows
            n_bytes += block_bytes
            yield batch

    def place(self, row: int) -> str:
        line, _ = next(self._rows_from(row))
        return f"{self.layout.file.unit} {line:,}"

    def _parse_block(self, block: memoryview, positions: Sequence[int]) -> Columns | None:
        """None if the block has a fault, or a row of several lines."""
        separator = self.layout.separator
        delimiter = delimiter_of(separator)
        content = self._without_comments(block)
        text = pa.py_buffer(content)
        if separator != delimiter:
            text = pc.replace_substring(pa.array([content], pa.binary()), separator, delimiter)[0].as_buffer()
        # An open quotation mark swallows the lines after it, which shows in their count. So one more is added.
        has_quotes = b'"' in content
        if has_quotes:
            text = pa.py_buffer(b"".join((text, b" \n")))
        skipped = []

        def skip_if_blank(row: Any) -> str:
            skipped.append(row.number)
            is_blank = not row.text.strip(f'{delimiter} \t"')
            return "skip" if is_blank or self.layout.is_comment(row.text.replace(delimiter, separator)) else "error"

        names = list(map(str, range(len(self.names))))
        wanted = list(map(str, positions))
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(text),
                pyarrow.csv.ReadOptions(use_threads=False, block_size=text.size + 1, column_names=names),
                pyarrow.csv.ParseOptions(
                    delimiter=delimiter, newlines_in_values=True, invalid_row_handler=skip_if_blank
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(wanted, pa.string()), include_columns=wanted),
            )
        except pa.ArrowInvalid:
            return None
        if has_quotes and len(table) + len(skipped) != _count_filled_lines(text):
            return None
        return [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns]

    def _without_comments(self, block: memoryview) -> bytes:
        """A comment may have as many cells as a row, and then the parser would take it for one."""
        content = bytes(block)
        parts = []
        start = 0
        for line in likely_comments(content):
            if self.layout.is_comment(content[line].decode(errors="replace")):
                parts.append(content[start : line.start])
                start = line.stop
        return b"".join([*parts, content[start:]]) if parts else content

    def _read_row_by_row(self, first_row: int, positions: Sequence[int]) -> Iterator[Columns]:
        rows = self._rows_from(first_row)
        batch_size = max(_MIN_BATCH_ROWS, _CELLS_PER_BATCH // len(self.names))
        while batch := [cells for _, cells in itertools.islice(rows, batch_size)]:
            columns = list(zip(*batch, strict=True))
            yield [pa.array(columns[position], pa.string()) for position in positions]

    def _rows_from(self, row: int) -> Iterator[tuple[int, list[str]]]:
        block_start = max(start for start in self._block_offsets if start <= row)
        rest = self.layout.after(self._block_offsets[block_start])
        return itertools.islice(self._rows(rest), row - block_start, None)

    def _rows(self, layout: Layout) -> Iterator[tuple[int, list[str]]]:
        """The line number and cells of each row that is as wide as the table. Any other row must be blank."""
        width = len(self.names)
        for line, cells in layout.records():
            if len(cells) == width:
                yield line, cells
            elif "".join(cells).strip():
                noun = "cells" if len(cells) > 1 else "cell"
                raise InputError(
                    f"{layout.file.where(line)} has {len(cells)} {noun}, and the table has {width} columns. "
                    "Fix that line, or name the separator with sep= (--sep)."
                )


def _count_filled_lines(text: Any) -> int:
    characters = np.frombuffer(text, np.uint8)
    line_ends = np.flatnonzero(characters == ord("\n"))
    lengths = np.diff(line_ends, prepend=-1) - 1
    lengths -= characters[line_ends - 1] == ord("\r")
    return int(np.count_nonzero(lengths > 0))
