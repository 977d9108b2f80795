"""Where the table lies in a text file: its separator, its header and its first row."""

import csv
import io
import itertools
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from fastmc.data.columns import Request, role_of
from fastmc.data.meaning import cell_key
from fastmc.errors import InputError, shown

LONGEST_LINE = 1 << 17  # characters

_SEPARATORS = "\t", ";", "|", "::", ",", " "  # of two that fit equally well, the one rarer inside cells wins
_HEAD_LINES = 200
_TITLE_ROWS = 5  # that are as full as a row of the table


@dataclass(frozen=True)
class TextFile:
    """A text file, perhaps compressed."""

    path: Path
    encoding: str

    def lines(self) -> Iterator[str]:
        with io.TextIOWrapper(pa.input_stream(self.path), self.encoding, newline="") as text:
            for number, line in enumerate(iter(lambda: text.readline(LONGEST_LINE + 1), ""), 1):
                if len(line) > LONGEST_LINE:
                    raise InputError(f"{self.path}, line {number:,} is over the limit of {LONGEST_LINE:,} characters.")
                yield line


@dataclass(frozen=True)
class Layout:
    """A separator such as "::" is parsed as its one character, with an empty field inside each."""

    file: TextFile
    separator: str
    names: Sequence[Hashable]  # positions, where there is no header
    lines_above: int
    bytes_above: int  # in UTF-8

    def records(self) -> Iterator[tuple[int, list[str]]]:
        """Each row's line number and cells. It is slow, and serves to point at a fault."""
        body = itertools.islice(self.file.lines(), self.lines_above, None)
        lines, copies = itertools.tee(line.removeprefix("\ufeff") for line in body)
        reader, n_read = csv.reader(lines, delimiter=self.separator[0]), 0
        try:
            for fields in reader:
                its_lines = list(itertools.islice(copies, reader.line_num - n_read))
                if len(its_lines) > 1:  # right only if its quotation marks are
                    next(csv.reader(its_lines, delimiter=self.separator[0], strict=True))
                yield self.lines_above + n_read + 1, fields[:: len(self.separator)]
                n_read = reader.line_num
        except csv.Error as error:
            raise InputError(
                f"{self.file.path}, line {self.lines_above + n_read + 1:,}: a quotation mark is not closed where "
                f"its cell ends ({error}). Fix that line."
            ) from None


def find_layout(file: TextFile, request: Request, separator: str | None, header: bool | None) -> Layout:
    """Read the layout off the first lines. Titles, comments and empty rows may stand above the table."""
    lines = list(itertools.islice(file.lines(), _HEAD_LINES))
    if any("\0" in line for line in lines):
        raise InputError(
            f"{file.path} holds NUL bytes: it is no {file.encoding} text. Name its encoding with encoding=."
        )
    if separator is not None:
        separator = separator.replace("\\t", "\t")
        if len(set(separator)) != 1 or not separator.isascii() or separator[0] in '"\r\n':
            raise InputError(f'sep must be one ASCII character, or a run of one such as "::", not {shown(separator)}.')
    options = {option: _split(lines, option) for option in (_SEPARATORS if separator is None else [separator])}
    separator = max(options, key=lambda option: _fit([cells for _, cells in options[option]], request))
    rows = [(end, cells) for end, cells in options[separator] if _filled(cells) > 1 and not cells[0].startswith("# ")]
    if not rows:
        raise InputError(
            f"{file.path} holds no table: no row has two cells. Name the separator with sep= (--sep)."
            if any(map(str.strip, lines))
            else f"{file.path} is empty."
        )

    width = _usual_width([cells for _, cells in rows])[0]
    place, is_header = _first_row([cells for _, cells in rows], width, request, header, file.path)
    end, cells = rows[place]
    if is_header:
        names: Sequence[Hashable] = _fitted_names(cells, [cells for _, cells in rows[place + 1 :]])
    else:
        end = max([earlier for earlier, _ in options[separator] if earlier < end], default=0)
        names = _positions([cells for _, cells in rows[place:]], width, request, file.path)
    return Layout(file, separator, names, end, len("".join(lines[:end]).encode()))


def _split(lines: list[str], separator: str) -> list[tuple[int, list[str]]]:
    """Each row's last line and trimmed cells."""
    reader, step = csv.reader((line.removeprefix("\ufeff") for line in lines), delimiter=separator[0]), len(separator)
    rows = []
    try:
        for fields in reader:
            whole = step == 1 or not any(fields[1::step])
            rows.append((reader.line_num, [field.strip() for field in fields[::step]] if whole else ["".join(fields)]))
    except csv.Error:
        pass  # an open quotation under this separator: the rows before it must do
    return rows


def _filled(cells: list[str]) -> int:
    return len(cells) - cells.count("")


def _usual_width(rows: list[list[str]]) -> tuple[int, int]:
    """The commonest number of cells, and how many rows have it. A tie goes to the later rows, below any title."""
    return Counter(len(cells) for cells in reversed(rows) if _filled(cells) > 1).most_common(1)[0]


def _fit(rows: list[list[str]], request: Request) -> tuple[bool, bool, int]:
    if not any(_filled(cells) > 1 for cells in rows):
        return False, False, 0
    width, count = _usual_width(rows)
    most = 2 * count >= sum(map(any, rows))
    return any(_names_roles(cells, request) for cells in rows), most and width >= len(request.roles), count


def _has_number(cells: list[str]) -> bool:
    return any(isinstance(cell_key(cell), float) for cell in cells)


def _names_roles(cells: list[str], request: Request) -> bool:
    """Whether a row is plainly a header: no numbers, and the names of two roles."""
    given = {str(name).casefold(): role for role, name in (request.hints | request.given).items()}
    roles = {given.get(cell.casefold()) or role_of(cell) for cell in cells} - {None}
    return len(roles) >= 2 and not _has_number(cells)


def _first_row(
    rows: list[list[str]], width: int, request: Request, header: bool | None, path: Path
) -> tuple[int, bool]:
    """The place of the header or, where there is none, of the first row of data; and which it is."""
    named = next((at for at, cells in enumerate(rows) if _names_roles(cells, request)), None)
    full = next(at for at, cells in enumerate(rows) if len(cells) == width)
    if header is not False and named is not None:
        # Rows of data above a header are no title: that header starts a second table, and will be reported.
        above = [cells for cells in rows[:named] if len(cells) == width and _filled(cells) >= len(request.roles)]
        last_cells = [cell for cells in above for cell in cells[len(request.roles) - 1 :]]
        if len(above) <= _TITLE_ROWS and not any(map(request.meaning.covers, last_cells)):
            return named, True
    if header is not None:
        return full, header
    if "rating" in request.roles and rows[full] == [str(at) for at in range(width)]:
        raise InputError(
            f"{path}: the row {', '.join(rows[full])} could be a header or a rating. "
            "Say which with header=True or False (--header, --no-header)."
        )
    first = next((at for at in range(full) if all(_has_number([cell]) for cell in rows[at] if cell)), full)
    cells, below = rows[first], [row for row in rows[first + 1 :] if len(row) == width]
    recurs = any(cell and cell == row[at] for row in below for at, cell in enumerate(cells[:width]))
    is_data = recurs or any(map(request.meaning.covers, cells))
    if "rating" not in request.roles and below and not is_data:  # text ids alone: nothing sets a header apart
        is_data = not any(map(_has_number, below)) and not any(map(role_of, cells))
    return first, not is_data


def _fitted_names(header: list[str], rows: list[list[str]]) -> list[str]:
    """A name for each column of the rows, which may have a trailing separator or, as R writes them, a row name."""
    width = _usual_width(rows)[0] if rows else len(header)
    if width == len(header) + 1 and any(cells[-1] for cells in rows if len(cells) == width):
        return ["", *header]
    return header if any(header[width:]) else (header + [""] * width)[:width]


def _positions(rows: list[list[str]], width: int, request: Request, path: Path) -> Sequence[Hashable]:
    """The names of columns without a header: their positions, and none for those that are empty."""
    rows = [cells for cells in rows if len(cells) == width]
    used = max(at for cells in rows for at, cell in enumerate(cells) if cell) + 1
    fourth = [cell_key(cells[3]) for cells in rows] if used == 4 else []
    if fourth and not request.given and all(isinstance(key, float) and key < 1e5 for key in fourth):
        raise InputError(
            f"{path} has no header, and its fourth column holds no times. Name the columns by their positions "
            f"from 0, with {', '.join(f'{role}=' for role in request.roles)} (--user, ...)."
        )
    return [*range(used), *[""] * (width - used)]
