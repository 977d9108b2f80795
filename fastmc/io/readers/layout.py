"""Where the table lies in a text file: its separator, its header and its first row."""

import csv
import itertools
import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from fastmc.data.columns import Request
from fastmc.errors import ArgumentError, InputError, shown
from fastmc.io.readers.headers import TextRows, find_header, n_filled, names_roles, usual_width
from fastmc.io.readers.input_file import BYTE_ORDER_MARK, InputFile
from fastmc.io.readers.source import Dialect

ALIGNED = r"\s+"  # any run of spaces and tabs, spelled as in pandas

# Of two that fit equally well, the earlier one wins. It is the rarer one inside cells.
_SEPARATORS = "\t", ";", "|", "::", ",", ALIGNED, " "
_PLACEHOLDER = "\x1f"  # for a separator of several characters: the parsers take only one
_OPEN_QUOTE = "a quotation mark is not closed where its cell ends"


@dataclass(frozen=True)
class Layout:
    file: InputFile
    separator: str
    names: Sequence[Hashable]  # positions, where there is no header
    lines_above: int
    bytes_above: int  # in UTF-8

    def after(self, n_bytes: int) -> "Layout":
        """The layout of the rest of the table, below its first blocks."""
        start = self.bytes_above + n_bytes
        n_lines = self.file.count_lines(self.bytes_above, start)
        return replace(self, lines_above=self.lines_above + n_lines, bytes_above=start)

    def records(self) -> Iterator[tuple[int, list[str]]]:
        """Each row's line number and cells."""
        lines, copies = itertools.tee(self.file.lines(self.bytes_above, self.lines_above))
        reader = _csv_reader(lines, self.separator)
        n_lines_read = 0
        try:
            for cells in reader:
                line = self.lines_above + n_lines_read + 1
                row_lines = list(itertools.islice(copies, reader.line_num - n_lines_read))
                if len(row_lines) > 1 or (cells and cells[-1].endswith("\n")):
                    self._check_quotes(row_lines, line)
                yield line, cells
                n_lines_read = reader.line_num
        except csv.Error as error:  # the limit on a cell's length belongs to the whole process, so it stays
            where = self.file.where(self.lines_above + n_lines_read + 1)
            raise InputError(f"{where}: {_OPEN_QUOTE}, or a cell is too long ({error}). Fix that line.") from None

    def _check_quotes(self, row_lines: list[str], line: int) -> None:
        """A row with a line break in a cell is right only if its quotation marks are."""
        try:
            next(_csv_reader(row_lines, self.separator, strict=True))
        except csv.Error as error:
            raise InputError(f"{self.file.where(line)}: {_OPEN_QUOTE} ({error}). Fix that line.") from None


class _HeadRow(NamedTuple):
    last_line: int
    cells: list[str]  # without the spaces around them


def delimiter_of(separator: str) -> str:
    """The single character that the parsers see in place of a separator."""
    return separator if len(separator) == 1 else _PLACEHOLDER


def find_layout(file: InputFile, request: Request, dialect: Dialect) -> Layout:
    """Read the layout off the first lines. Titles, comments and empty rows may stand above the table."""
    lines = file.head()
    separator = _best_separator(lines, request) if dialect.sep is None else _checked_separator(dialect.sep)
    all_rows = _split(lines, separator)
    rows = [row for row in all_rows if _could_be_in_table(row.cells, request, dialect)]
    if not any(map(str.strip, lines)):
        raise InputError(f"{file.name} is empty.")
    if not any(n_filled(row.cells) > 1 for row in rows):
        raise InputError(f"{file.name} holds no table: no row has two cells. Name the separator with sep= (--sep).")

    start, names = find_header([row.cells for row in rows], request, dialect, file.name)
    lines_above = rows[start.row].last_line
    if not start.is_header:
        lines_above = max((row.last_line for row in all_rows if row.last_line < lines_above), default=0)
    bytes_above = len("".join(lines[:lines_above]).encode())
    return Layout(file, separator, names, lines_above, bytes_above)


def _could_be_in_table(cells: list[str], request: Request, dialect: Dialect) -> bool:
    """Not a comment, and not a lone cell, unless that is a rating in a wide table."""
    if len(cells) < 2 or cells[0].startswith("# "):
        return False
    return n_filled(cells) > 1 or (dialect.layout == "wide" and any(map(request.meaning.recognises, cells)))


def _best_separator(lines: list[str], request: Request) -> str:
    rows_by_separator = {separator: [row.cells for row in _split(lines, separator)] for separator in _SEPARATORS}
    n_spaced_lines = sum(bool(re.match(r"\S*[,;|] ", line)) for line in lines)  # such as "a, b, c"
    if n_spaced_lines > len(lines) / 2:
        del rows_by_separator[ALIGNED], rows_by_separator[" "]
    elif rows_by_separator[ALIGNED] == rows_by_separator[" "] or not any(" " in line for line in lines):
        # Single spaces go to the faster parser, and two tabs have an empty cell between them.
        del rows_by_separator[ALIGNED]
    return max(rows_by_separator, key=lambda separator: _score(rows_by_separator[separator], request))


def _checked_separator(given: str) -> str:
    separator = str(given).replace("\\t", "\t")
    if not separator or not separator.isascii() or set(separator) & set('"\r\n'):
        raise ArgumentError(
            "sep", f'must be ASCII text such as ";" or "::", without quotation marks, not {shown(given)}.'
        )
    return separator


def _csv_reader(lines: Iterable[str], separator: str, strict: bool = False) -> Any:
    lines = (line.removeprefix(BYTE_ORDER_MARK) for line in lines)
    if separator == ALIGNED:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
        return csv.reader(lines, delimiter=" ", skipinitialspace=True, strict=strict)
    if len(separator) > 1:
        lines = (line.replace(separator, _PLACEHOLDER) for line in lines)
    return csv.reader(lines, delimiter=delimiter_of(separator), strict=strict)


def _split(lines: list[str], separator: str) -> list[_HeadRow]:
    reader = _csv_reader(lines, separator)
    rows = []
    try:
        for cells in reader:
            rows.append(_HeadRow(reader.line_num, [cell.strip() for cell in cells]))
    except csv.Error:
        pass  # a quotation mark stays open under this separator, so use the rows before it
    return rows


def _score(rows: TextRows, request: Request) -> tuple[bool, bool, int]:
    """How well a separator fits, given the rows that it makes. The earlier entries count more."""
    if not any(n_filled(cells) > 1 for cells in rows):
        return False, False, 0
    width, n_full_rows = usual_width(rows)
    has_header = any(names_roles(cells, request) for cells in rows)
    n_filled_rows = sum(map(any, rows))
    is_regular = 2 * n_full_rows >= n_filled_rows and width >= len(request.roles)
    return has_header, is_regular, n_full_rows
