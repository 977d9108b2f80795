"""Which of a file's first rows is the header, if any is. Titles may stand above it."""

import re
import statistics
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from fastmc.data.columns import WIDE_HINT, Request, holds_ids, listed, options_for, role_of
from fastmc.data.meaning import MAX_STEPS, WORDS, Meaning, cell_key, is_number, numbers_among
from fastmc.data.shape import plausible_range
from fastmc.errors import InputError
from fastmc.io.readers.source import Dialect

TextRows = list[list[str]]

_MAX_TITLE_ROWS = 5  # that are as full as a row of the table
_MIN_TIME = 1e5  # in a fourth column without a header, a smaller number is more likely a rating
_DIGIT = re.compile(r"\d")
_SAY_WHICH = "Say which with header=True or False (--header, --no-header)."


class TableStart(NamedTuple):
    row: int  # the header, or else the first row of data
    is_header: bool


def find_header(
    rows: TextRows, request: Request, dialect: Dialect, source: str
) -> tuple[TableStart, Sequence[Hashable]]:
    """Where the table starts, and the names of its columns."""
    width, _ = usual_width(rows)
    is_wide = dialect.layout == "wide"
    is_by_id = len(request.roles) == 1
    if is_wide:
        start = _start_of_wide(rows, width, request, dialect.header, source)
    elif is_by_id:
        start = _start_of_attributes(rows, width, request.roles[0], dialect.header)
    else:
        start = _start_of_long(rows, width, request, dialect.header, source)
    if start.is_header:
        return start, _names_from_header(rows[start.row], rows[start.row + 1 :])
    if is_wide or is_by_id:
        return start, range(width)
    return start, _names_without_header(_full_rows(rows[start.row :], width), request, dialect, source)


def names_roles(cells: list[str], request: Request, at_least: int = 2) -> bool:
    """Whether a row is plainly a header: it names several roles and has no numbers, or it names three roles."""
    given = {str(name).casefold(): role for role, name in (request.hints | request.given).items()}
    roles = {given.get(cell.casefold()) or role_of(cell) for cell in cells if not is_number(cell)} - {None}
    return len(roles) >= 3 or (len(roles) >= at_least and not _has_number(cells))


def n_filled(cells: list[str]) -> int:
    return len(cells) - cells.count("")


def usual_width(rows: TextRows) -> tuple[int, int]:
    """The commonest number of cells, and how many rows have it. A tie goes to the later rows, below any title."""
    widths = Counter(len(cells) for cells in reversed(rows) if n_filled(cells) > 1)
    return widths.most_common(1)[0]


def _start_of_long(rows: TextRows, width: int, request: Request, header: bool | None, source: str) -> TableStart:
    if header is not False:
        named_row = _row_that_names_roles(rows, width, request)
        if named_row is not None:
            return TableStart(named_row, True)
    first_full = _first_full_row(rows, width)
    if header is not None:
        return TableStart(first_full, header)
    has_ratings = "rating" in request.roles
    if has_ratings and rows[first_full] == list(map(str, range(width))):
        raise InputError(f"{source}: the row {listed(range(width))} could be a header or a rating. {_SAY_WHICH}")

    # A short row of numbers is a faulty row of data, not a title.
    first = next((row for row in range(first_full) if all(map(is_number, filter(None, rows[row])))), first_full)
    cells = rows[first]
    below = _full_rows(rows[first + 1 :], width)
    is_data = _is_data(cells, below, request.meaning, source)
    if not has_ratings and below and not is_data:  # among text ids alone, nothing sets a header apart
        is_name = map(_is_name_above_numbers, cells, map(list, zip(*below, strict=True)))
        is_data = not any(map(_has_number, below)) and not any(map(role_of, cells)) and not all(is_name)
    return TableStart(first, not is_data)


def _row_that_names_roles(rows: TextRows, width: int, request: Request) -> int | None:
    """None also if data stands above that row. It then starts a second table, which will be reported as a fault."""
    named_row = next((row for row, cells in enumerate(rows) if names_roles(cells, request)), None)
    if named_row is None:
        return None
    n_roles = len(request.roles)
    above = [cells for cells in _full_rows(rows[:named_row], width) if n_filled(cells) >= n_roles]
    last_cells = [cell for cells in above for cell in cells[n_roles - 1 :]]
    are_titles = len(above) <= _MAX_TITLE_ROWS and not any(map(request.meaning.recognises, last_cells))
    return named_row if are_titles else None


def _start_of_attributes(rows: TextRows, width: int, kind: str, header: bool | None) -> TableStart:
    """Such a table has a header, unless its first full row begins with a number or repeats a value below it."""
    usual_filled = statistics.median_high(map(n_filled, rows))

    def is_filled(cells: list[str]) -> bool:
        # A header may leave the name of the id column empty, or leave it out.
        n_excused = int(not cells[0]) + int(len(cells) == width - 1)
        return n_filled(cells) + n_excused >= usual_filled

    first = next(row for row, cells in enumerate(rows) if is_filled(cells))
    if header is None:
        corner = rows[first][0]
        is_data = is_number(corner) or _recurs(rows[first], rows[first + 1 :])
        header = not corner or holds_ids(corner, kind) or not is_data
    return TableStart(first if header else _first_full_row(rows, width), header)


def _start_of_wide(rows: TextRows, width: int, request: Request, header: bool | None, source: str) -> TableStart:
    meaning = request.meaning
    top_rows = rows[: _MAX_TITLE_ROWS + 1]
    first = next((row for row, cells in enumerate(top_rows) if not _is_title(cells, width, meaning)), 0)
    if header is None:
        header = _names_items(rows[first], _full_rows(rows[first + 1 :], width), request, source)
    if not header:  # a user with few ratings looks like a title
        for row, cells in enumerate(rows[:first]):
            if len(cells) == width and any(map(meaning.recognises, cells[1:])):
                return TableStart(row, False)
    return TableStart(first, header)


def _is_title(cells: list[str], width: int, meaning: Meaning) -> bool:
    if len(cells) < width - 1:
        return True
    if holds_ids(cells[0], "user") and cells[1] and not is_number(cells[1]):  # such as id,question,,,
        return False
    is_mostly_empty = n_filled(cells) <= 2 and not all(cells[1:])
    return is_mostly_empty and not meaning.recognises(next(filter(None, cells)))


def _names_items(cells: list[str], below: TextRows, request: Request, source: str) -> bool:
    """Whether the first row of a wide table is its header. Items may have numbers for names, as ratings do."""
    recognises = request.meaning.recognises
    corner = cells[0]
    labels = [cell for cell in cells[1:] if cell_key(cell) is not None]
    is_user_given_by_name = not str(request.given.get("user", 0)).isdecimal()
    if holds_ids(corner, "user") or corner.casefold() == "name" or is_user_given_by_name:
        return True
    if 2 * sum(map(recognises, labels)) < len(labels):
        return True
    if len(set(labels)) < len(labels):
        return False
    if not corner and _are_distinct_ids([row[0] for row in below]):  # a saved index
        return True
    if len(labels) < len(cells) - 1:
        return False
    if not all(map(recognises, labels)):
        return True
    if below and not recognises(corner) and all(recognises(row[0]) for row in below):
        return True
    return _are_item_numbers(cells, below, source)


def _are_item_numbers(cells: list[str], below: TextRows, source: str) -> bool:
    """Whether the numbers in a first row are too large, or too many, to be ratings."""
    numbers = numbers_among(cells[1:])
    low, high = plausible_range({cell_key(cell) for row in below for cell in row[1:]})
    n_beyond = sum(not low <= number <= high for number in numbers)
    are_whole = len(numbers) > 1 and all(map(float.is_integer, numbers))
    if 2 * n_beyond > len(numbers) or (are_whole and len(numbers) > MAX_STEPS):
        return True
    if are_whole and numbers == sorted(numbers) and (n_beyond or numbers[-1] - numbers[0] == len(numbers) - 1):
        raise InputError(f"{source}: the row {listed(cells)} could be a header or ratings. {_SAY_WHICH}")
    return False


def _are_distinct_ids(cells: list[str]) -> bool:
    ids = {key for key in map(cell_key, cells) if isinstance(key, str) or (key is not None and key % 1 == 0)}
    return len(ids) == len(cells)


def _full_rows(rows: TextRows, width: int) -> TextRows:
    return [cells for cells in rows if len(cells) == width]


def _first_full_row(rows: TextRows, width: int) -> int:
    return next(row for row, cells in enumerate(rows) if len(cells) == width)


def _has_number(cells: list[str]) -> bool:
    return any(map(is_number, cells))


def _is_data(cells: list[str], below: TextRows, meaning: Meaning, source: str) -> bool:
    """Whether a first row that names no two roles is data. A word such as "liked" could be a rating or a name."""
    if _has_number(cells):
        return True
    columns = [[row[column] for row in below if column < len(row)] for column in range(len(cells))]
    others = [(cell, column) for cell, column in zip(cells, columns, strict=True) if not meaning.recognises(cell)]
    if any(cell and cell in column for cell, column in others):
        return True
    words = [
        cell
        for cell, column in zip(cells, columns, strict=True)
        if meaning.recognises(cell) and not _names_column(cell, column)
    ]
    if not words or any(_is_name_above_numbers(cell, column) for cell, column in others):
        return False
    if below and all(map(role_of, words)) and not any(_DIGIT.search(cell) for cell in cells):
        raise InputError(f"{source}: the row {listed(cells)} could be a header or a rating. {_SAY_WHICH}")
    return True


def _is_name_above_numbers(cell: str, below: list[str]) -> bool:
    return bool(cell) and not _DIGIT.search(cell) and len(below) > 1 and all(map(_DIGIT.search, below))


def _names_column(word: str, below: list[str]) -> bool:
    """A word such as "liked" or "correct" is a name if the ratings below it are spelled in another way."""
    own_key = cell_key(word)
    keys = [key for key in map(cell_key, below) if key is not None]
    if not keys or own_key in keys:
        return False
    if all(isinstance(key, float) for key in keys):
        return True
    synonyms = [key for key in keys if key in WORDS and WORDS[str(key)] == WORDS.get(str(own_key))]
    if role_of(word) == "rating":
        return bool(synonyms) or WORDS.keys().isdisjoint(keys)
    return len(synonyms) > 1 and len(set(synonyms)) == 1


def _recurs(cells: list[str], below: TextRows) -> bool:
    """Whether one of the cells occurs again in its column."""
    return any(cell and cell == other for row in below for cell, other in zip(cells, row, strict=False))


def _names_from_header(header: list[str], rows: TextRows) -> list[str]:
    """A name for each column of the rows. They may have a trailing separator or, as R writes them, a row name."""
    width = usual_width(rows)[0] if any(n_filled(cells) > 1 for cells in rows) else len(header)
    has_row_names = width == len(header) + 1 and any(cells[-1] for cells in _full_rows(rows, width))
    if has_row_names:
        return ["", *header]
    return header if any(header[width:]) else (header + [""] * width)[:width]


def _names_without_header(rows: TextRows, request: Request, dialect: Dialect, source: str) -> Sequence[Hashable]:
    """The columns' positions serve as their names. Empty columns at the end get no name."""
    n_used = 1 + max(column for cells in rows for column, cell in enumerate(cells) if cell)
    is_by_position = not request.given and dialect.skip is None and not request.is_implicit
    if n_used == 4 and is_by_position and _are_ratings([cells[3] for cells in rows]):
        raise InputError(
            f"{source} has no header, and its fourth column holds no times. Name the columns by their positions "
            f"from 0, with {options_for(request.roles)}.{WIDE_HINT}"
        )
    return [*range(n_used), *[""] * (len(rows[0]) - n_used)]


def _are_ratings(cells: list[str]) -> bool:
    """Whether nearly all filled cells are small numbers or words for ratings, and so not times."""
    keys = [key for key in map(cell_key, cells) if key is not None]
    n_ratings = sum(key < _MIN_TIME if isinstance(key, float) else key in WORDS for key in keys)
    return n_ratings > 0.9 * len(keys)
