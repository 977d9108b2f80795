"""Where the table lies in a text file: its separator, its header and its first row."""

import csv
import itertools
import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from fastmc.data.columns import Request, holds_ids
from fastmc.errors import ArgumentError, InputError, NoRatingsError, shown
from fastmc.io.readers.comment_headers import names_in_comment
from fastmc.io.readers.comments import MARKS, Comments, looks_like_comment
from fastmc.io.readers.extra_rows import check_marked_rows, check_no_blocks, check_one_header_row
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
    comments: Comments

    def is_comment(self, line: str) -> bool:
        return line.startswith(MARKS) and any(self.comments.holds(row.cells) for row in _split([line], self.separator))

    def after(self, n_bytes: int) -> "Layout":
        """The layout of the rest of the table, below its first `n_bytes`."""
        start = self.bytes_above + n_bytes
        n_lines = self.file.count_lines(self.bytes_above, start)
        return replace(self, lines_above=self.lines_above + n_lines, bytes_above=start)

    def records(self) -> Iterator[tuple[int, list[str]]]:
        """Each row's line number and cells, without the comments."""
        lines, copies = itertools.tee(self.file.lines(self.bytes_above, self.lines_above))
        reader = _csv_reader(lines, self.separator)
        n_lines_read = 0
        try:
            for cells in reader:
                line = self.lines_above + n_lines_read + 1
                row_lines = list(itertools.islice(copies, reader.line_num - n_lines_read))
                if len(row_lines) > 1 or (cells and cells[-1].endswith("\n")):
                    self._check_quotes(row_lines, line)
                if not self.is_comment(row_lines[0]):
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
    if not any(map(_is_filled, lines)) and not any(map(_is_filled, file.lines())):
        raise NoRatingsError(f"{file.name} is empty.")
    plain_lines = [line for line in lines if not looks_like_comment(line.removeprefix(BYTE_ORDER_MARK))] or lines
    separator = _best_separator(plain_lines, request) if dialect.sep is None else _checked_separator(dialect.sep)
    plain_rows = [row.cells for row in _split(plain_lines, separator) if n_filled(row.cells) > 1]
    if not plain_rows:
        raise _no_table_error(file)
    comments = Comments.of(plain_rows, separator in (" ", ALIGNED), request.meaning)
    all_rows = _split(lines, separator)
    rows = _table_rows(all_rows, lines, comments, request, dialect, file.name)
    if not any(n_filled(row.cells) > 1 for row in rows):
        raise _no_table_error(file)

    start, names = find_header([row.cells for row in rows], request, dialect, file.name)
    lines_above = rows[start.row].last_line
    if not start.is_header:
        lines_above = max((row.last_line for row in all_rows if row.last_line < lines_above), default=0)
        check_no_blocks(lines[:lines_above], file.name)
    below = [
        row for row in all_rows if row.last_line > lines_above and any(row.cells) and not comments.holds(row.cells)
    ]
    if dialect.skip_rows > len(below):
        raise ArgumentError("skip_rows", f"must be at most {len(below)} for {file.name}, not {dialect.skip_rows}.")
    if dialect.skip_rows:
        lines_above = below[dialect.skip_rows - 1].last_line
    if start.is_header and request.has_values:
        check_one_header_row([row.cells for row in below[dialect.skip_rows :]], dialect.skip_rows, comments, file.name)
    if not start.is_header and dialect.header is None and request.has_values:
        check_marked_rows([row.cells for row in below[dialect.skip_rows :]], dialect.skip_rows, comments, file.name)
    bytes_above = len("".join(lines[:lines_above]).encode())
    layout = Layout(file, separator, names, lines_above, bytes_above, comments)
    return layout.after(max(file.n_skipped_bytes - bytes_above, 0))


def _is_filled(line: str) -> bool:
    return bool(line.removeprefix(BYTE_ORDER_MARK).strip())


def _no_table_error(file: InputFile) -> InputError:
    return InputError(f"{file.name} holds no table: no row has two cells. Name the separator with sep= (--sep).")


def _table_rows(
    all_rows: list[_HeadRow], lines: list[str], comments: Comments, request: Request, dialect: Dialect, source: str
) -> list[_HeadRow]:
    """The rows without the comments, but with a header that stands in a comment."""
    rows = [
        row for row in all_rows if _could_be_in_table(row.cells, request, dialect) and not comments.holds(row.cells)
    ]
    rows = _without_leading_comments(rows, comments, request)
    if not rows or dialect.header is False:
        return rows
    first = rows[0]
    is_header = names_roles(first.cells, request) or holds_ids(first.cells[0], request.roles[0])
    if is_header or not comments.fits(first.cells):
        return rows
    for row in reversed(all_rows):
        if row.last_line < first.last_line and row.cells and row.cells[0].startswith(MARKS):
            line = lines[row.last_line - 1]
            if names := names_in_comment(line, row.cells, comments.width, request, dialect, source):
                return [_HeadRow(row.last_line, names), *rows]
    return rows


def _without_leading_comments(rows: list[_HeadRow], comments: Comments, request: Request) -> list[_HeadRow]:
    """A comment may fit the table by chance. Above the header, it is a comment all the same."""
    n_marked = next((number for number, row in enumerate(rows) if not row.cells[0].startswith(MARKS)), 0)
    if not n_marked:
        return rows
    plain = rows[n_marked:]
    if names_roles(plain[0].cells, request):
        return plain
    if comments.value_columns:
        return rows
    # Among text ids alone, any sentence with a separator fits.
    known_ids = {row.cells[1] for row in plain}
    return [row for row in rows[:n_marked] if not looks_like_comment(row.cells[0]) or row.cells[1] in known_ids] + plain


def _could_be_in_table(cells: list[str], request: Request, dialect: Dialect) -> bool:
    """Not a lone cell, unless that is a rating in a wide table."""
    if len(cells) < 2:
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
