"""Delimited text. Arrow parses it on several threads, and every cell stays text until fastmc casts it."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fastmc.errors import InputError
from fastmc.io.readers.input_files import Columns
from fastmc.io.readers.layout import ALIGNED, Layout, delimiter_of
from fastmc.io.readers.source import Convert
from fastmc.runtime.workers import Workers

_CELLS_A_BATCH = 1 << 19


class TextSource:
    is_text = True

    def __init__(self, layout: Layout) -> None:
        self.layout, self.name, self.names = layout, layout.file.name, layout.names
        # The rows before each block, and their bytes. Going row by row is slow, so it starts at the nearest of these.
        self._block_starts = {0: 0}

    def read(self, positions: Sequence[int], convert: Convert, workers: Workers) -> Iterator[Columns]:
        """Blocks can be parsed apart only while each line is a row. From the first where it is not, go row by row."""

        def parse(block: memoryview) -> tuple[int, int, Columns] | None:
            columns = self._parse(block, positions)
            return None if columns is None else (len(columns[0]), len(block), convert(columns))

        n_rows = n_bytes = 0
        if self.layout.separator != ALIGNED:
            for parsed in self.layout.file.parsed(parse, self.layout.bytes_above, workers):
                if parsed is None:
                    break
                self._block_starts[n_rows] = n_bytes
                n_rows, n_bytes = n_rows + parsed[0], n_bytes + parsed[1]
                yield parsed[2]
            else:
                return
        rows, size = self._rows_from(n_rows), max(64, _CELLS_A_BATCH // len(self.names))
        while batch := [cells for _, cells in itertools.islice(rows, size)]:
            columns = list(zip(*batch, strict=True))
            yield convert([pa.array(columns[at], pa.string()) for at in positions])

    def place(self, row: int) -> str:
        line, _ = next(self._rows_from(row))
        return f"{self.layout.file.unit} {line:,}"

    def _parse(self, block: memoryview, positions: Sequence[int]) -> Columns | None:
        separator, delimiter = self.layout.separator, delimiter_of(self.layout.separator)
        text = pa.py_buffer(block)
        if separator != delimiter:
            text = pc.replace_substring(pa.array([block], pa.binary()), separator, delimiter)[0].as_buffer()
        # An open quotation mark swallows the lines after it, which shows in their count. So one more is added.
        if is_quoted := (np.frombuffer(text, np.uint8) == ord('"')).any():
            text = pa.py_buffer(b"".join((text, b" \n")))
        skipped = []

        def skip_if_blank(row: Any) -> str:
            skipped.append(row.number)
            return "error" if row.text.strip(f'{delimiter} \t"') else "skip"

        names, wanted = list(map(str, range(len(self.names)))), list(map(str, positions))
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
        if is_quoted and len(table) + len(skipped) != _filled_lines(text):
            return None
        return [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns]

    def _rows_from(self, row: int) -> Iterator[tuple[int, list[str]]]:
        start = max(start for start in self._block_starts if start <= row)
        return itertools.islice(self._rows(self.layout.after(self._block_starts[start])), row - start, None)

    def _rows(self, layout: Layout) -> Iterator[tuple[int, list[str]]]:
        """The line number and cells of each row that is as wide as the table. Any other must be blank."""
        width = len(self.names)
        for line, cells in layout.records():
            if len(cells) == width:
                yield line, cells
            elif "".join(cells).strip():
                raise InputError(
                    f"{layout.file.where(line)} has {len(cells)} cell{'s' * (len(cells) > 1)}, and the table has "
                    f"{width} columns. Fix that line, or name the separator with sep= (--sep)."
                )


def _filled_lines(text: Any) -> int:
    letters = np.frombuffer(text, np.uint8)
    ends = np.flatnonzero(letters == ord("\n"))
    lengths = np.diff(ends, prepend=-1) - 1
    return int(np.count_nonzero(lengths > (letters[ends - 1] == ord("\r"))))
