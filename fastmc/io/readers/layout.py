"""Where the table lies in a text file: its separator, its header and its first row."""

import csv
import itertools
import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from fastmc.data.columns import Request
from fastmc.errors import InputError, shown
from fastmc.io.readers.headers import find_header, n_filled, names_roles, usual_width
from fastmc.io.readers.input_files import InputFile
from fastmc.io.readers.source import Dialect

ALIGNED = r"\s+"  # any run of spaces and tabs, spelled as in pandas

# Of two that fit equally well, the one rarer inside cells wins.
_SEPARATORS = "\t", ";", "|", "::", ",", ALIGNED, " "
_STAND_IN = "\x1f"  # for a separator of several characters: the parsers take only one


@dataclass(frozen=True)
class Layout:
    file: InputFile
    separator: str
    names: Sequence[Hashable]  # positions, where there is no header
    lines_above: int
    bytes_above: int  # in UTF-8

    def after(self, n_bytes: int) -> "Layout":
        """Of the rest of the table, below its first blocks."""
        start = self.bytes_above + n_bytes
        return replace(
            self, lines_above=self.lines_above + self.file.n_lines(self.bytes_above, start), bytes_above=start
        )

    def records(self) -> Iterator[tuple[int, list[str]]]:
        """Each row's line number and cells."""
        lines, copies = itertools.tee(self.file.lines(self.bytes_above, self.lines_above))
        reader, n_read = _reader(lines, self.separator), 0
        try:
            for cells in reader:
                its_lines = list(itertools.islice(copies, reader.line_num - n_read))
                if len(its_lines) > 1 or (cells and cells[-1].endswith("\n")):  # right only if its quotation marks are
                    next(_reader(its_lines, self.separator, strict=True))
                yield self.lines_above + n_read + 1, cells
                n_read = reader.line_num
        except csv.Error as error:
            cause = "a quotation mark is not closed where its cell ends"
            if "limit" in str(error):  # which is a setting of the whole process, and so not ours to raise
                cause += ", or a cell is too long"
            where = self.file.where(self.lines_above + n_read + 1)
            raise InputError(f"{where}: {cause} ({error}). Fix that line.") from None


def delimiter_of(separator: str) -> str:
    return separator if len(separator) == 1 else _STAND_IN


def find_layout(file: InputFile, request: Request, dialect: Dialect) -> Layout:
    """Read the layout off the first lines. Titles, comments and empty rows may stand above the table."""
    lines, is_wide = file.head(), dialect.layout == "wide"
    separator = _best_separator(lines, request) if dialect.sep is None else _checked_separator(dialect.sep)
    split = _split(lines, separator)
    rows = [
        (end, cells)
        for end, cells in split
        if (n_filled(cells) > 1 or (is_wide and len(cells) > 1 and any(map(request.meaning.covers, cells))))
        and not cells[0].startswith("# ")
    ]
    if not any(n_filled(cells) > 1 for _, cells in rows):
        raise InputError(
            f"{file.name} holds no table: no row has two cells. Name the separator with sep= (--sep)."
            if any(map(str.strip, lines))
            else f"{file.name} is empty."
        )

    place, is_header, names = find_header([cells for _, cells in rows], request, dialect, file.name)
    end = rows[place][0]
    if not is_header:
        end = max([earlier for earlier, _ in split if earlier < end], default=0)
    return Layout(file, separator, names, end, len("".join(lines[:end]).encode()))


def _best_separator(lines: list[str], request: Request) -> str:
    options = {option: [cells for _, cells in _split(lines, option)] for option in _SEPARATORS}
    if sum(bool(re.match(r"\S*[,;|] ", line)) for line in lines) > len(lines) / 2:  # as in "a, b, c"
        del options[ALIGNED], options[" "]
    elif options[ALIGNED] == options[" "] or not any(" " in line for line in lines):
        del options[ALIGNED]  # single spaces go to the quicker parser, and between two tabs stands an empty cell
    return max(options, key=lambda option: _fit(options[option], request))


def _checked_separator(given: str) -> str:
    separator = str(given).replace("\\t", "\t")
    if not separator or not separator.isascii() or set(separator) & set('"\r\n'):
        raise InputError(f'sep must be ASCII text such as ";" or "::", without quotation marks, not {shown(given)}.')
    return separator


def _reader(lines: Iterable[str], separator: str, strict: bool = False) -> Any:
    lines = (line.removeprefix("\ufeff") for line in lines)
    if separator == ALIGNED:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
        return csv.reader(lines, delimiter=" ", skipinitialspace=True, strict=strict)
    if len(separator) > 1:
        lines = (line.replace(separator, _STAND_IN) for line in lines)
    return csv.reader(lines, delimiter=delimiter_of(separator), strict=strict)


def _split(lines: list[str], separator: str) -> list[tuple[int, list[str]]]:
    """Each row's last line and trimmed cells."""
    reader, rows = _reader(lines, separator), []
    try:
        for cells in reader:
            rows.append((reader.line_num, [cell.strip() for cell in cells]))
    except csv.Error:
        pass  # an open quotation under this separator: the rows before it must do
    return rows


def _fit(rows: list[list[str]], request: Request) -> tuple[bool, bool, int]:
    if not any(n_filled(cells) > 1 for cells in rows):
        return False, False, 0
    width, count = usual_width(rows)
    most = 2 * count >= sum(map(any, rows))
    return any(names_roles(cells, request) for cells in rows), most and width >= len(request.roles), count
