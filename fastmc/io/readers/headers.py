"""Which of a file's first rows is the header, if any is. Titles may stand above it."""

import statistics
from collections import Counter
from collections.abc import Hashable, Sequence

from fastmc.data.columns import WIDE_HINT, Request, holds_ids, listed, role_of
from fastmc.data.meaning import MOST_STEPS, WORDS, cell_key
from fastmc.data.shape import reach_of
from fastmc.errors import InputError
from fastmc.io.readers.source import Dialect

Rows = list[list[str]]

_TITLE_ROWS = 5  # that are as full as a row of the table
_SAY_WHICH = "Say which with header=True or False (--header, --no-header)."


def find_header(rows: Rows, request: Request, dialect: Dialect, source: str) -> tuple[int, bool, Sequence[Hashable]]:
    """The place of the header or else of the first row of data; whether it is a header; and the columns' names."""
    width = usual_width(rows)[0]
    is_wide, is_by_id = dialect.layout == "wide", len(request.roles) == 1
    find_start = _start_of_wide if is_wide else _start_of_attributes if is_by_id else _start_of_long
    place, is_header = find_start(rows, width, request, dialect.header, source)
    if is_header:
        return place, True, _fitted_names(rows[place], rows[place + 1 :])
    return (
        place,
        False,
        range(width) if is_wide or is_by_id else _positions(rows[place:], width, request, dialect, source),
    )


def names_roles(cells: list[str], request: Request, at_least: int = 2) -> bool:
    """Whether a row is plainly a header: it names several roles and has no numbers, or it names three."""
    given = {str(name).casefold(): role for role, name in (request.hints | request.given).items()}
    roles = {given.get(cell.casefold()) or role_of(cell) for cell in cells if not _has_number([cell])} - {None}
    return len(roles) >= 3 or (len(roles) >= at_least and not _has_number(cells))


def n_filled(cells: list[str]) -> int:
    return len(cells) - cells.count("")


def usual_width(rows: Rows) -> tuple[int, int]:
    """The commonest number of cells, and how many rows have it. A tie goes to the later rows, below any title."""
    return Counter(len(cells) for cells in reversed(rows) if n_filled(cells) > 1).most_common(1)[0]


def _start_of_long(rows: Rows, width: int, request: Request, header: bool | None, source: str) -> tuple[int, bool]:
    named = next((at for at, cells in enumerate(rows) if names_roles(cells, request)), None)
    full = next(at for at, cells in enumerate(rows) if len(cells) == width)
    if header is not False and named is not None:
        # Rows of data above a header are no title: that header starts a second table, and will be reported.
        above = [cells for cells in rows[:named] if len(cells) == width and n_filled(cells) >= len(request.roles)]
        last_cells = [cell for cells in above for cell in cells[len(request.roles) - 1 :]]
        if len(above) <= _TITLE_ROWS and not any(map(request.meaning.covers, last_cells)):
            return named, True
    if header is not None:
        return full, header
    if "rating" in request.roles and rows[full] == [str(at) for at in range(width)]:
        raise InputError(f"{source}: the row {listed(range(width))} could be a header or a rating. {_SAY_WHICH}")
    first = next((at for at in range(full) if all(_has_number([cell]) for cell in rows[at] if cell)), full)
    cells, below = rows[first], [row for row in rows[first + 1 :] if len(row) == width]
    is_data = _recurs(cells, below) or any(map(request.meaning.covers, cells))
    if "rating" not in request.roles and below and not is_data:  # text ids alone: nothing sets a header apart
        is_data = not any(map(_has_number, below)) and not any(map(role_of, cells))
    return first, not is_data


def _start_of_attributes(
    rows: Rows, width: int, request: Request, header: bool | None, source: str
) -> tuple[int, bool]:
    """Such a table has a header, unless its first full row begins with a number or repeats a value below it."""
    usual = statistics.median_high(map(n_filled, rows))
    first = next(
        at for at, cells in enumerate(rows) if n_filled(cells) + (not cells[0]) >= usual - (len(cells) == width - 1)
    )
    cells = rows[first]
    if header is None:
        is_named = not cells[0] or holds_ids(cells[0], request.roles[0])
        header = is_named or not (_has_number(cells[:1]) or _recurs(cells, rows[first + 1 :]))
    return first if header else next(at for at, cells in enumerate(rows) if len(cells) == width), header


def _start_of_wide(rows: Rows, width: int, request: Request, header: bool | None, source: str) -> tuple[int, bool]:
    covers = request.meaning.covers
    is_title = [
        len(row) < width - 1 or (n_filled(row) <= 2 and not all(row[1:]) and not covers(next(filter(None, row))))
        for row in rows[: _TITLE_ROWS + 1]
    ]
    first = 0 if all(is_title) else is_title.index(False)
    if header is None:
        header = _names_items(rows[first], [row for row in rows[first + 1 :] if len(row) == width], request, source)
    rated = (at for at, row in enumerate(rows[:first]) if len(row) == width and any(map(covers, row[1:])))
    return first if header else next(rated, first), header


def _names_items(cells: list[str], below: Rows, request: Request, source: str) -> bool:
    """Whether the first row of a wide table is its header. Items may have numbers for names, as ratings do."""
    covers, corner = request.meaning.covers, cells[0]
    labels = [cell for cell in cells[1:] if cell_key(cell) is not None]
    if holds_ids(corner, "user") or corner.casefold() == "name" or not str(request.given.get("user", 0)).isdecimal():
        return True
    if 2 * sum(map(covers, labels)) < len(labels):
        return True
    if len(set(labels)) < len(labels):
        return False
    ids = {key for row in below if isinstance(key := cell_key(row[0]), str) or (key is not None and key % 1 == 0)}
    if not corner and len(ids) == len(below):  # a saved index
        return True
    if len(labels) < len(cells) - 1:
        return False
    if not all(map(covers, labels)) or (below and not covers(corner) and all(covers(row[0]) for row in below)):
        return True

    numbers = [key for key in map(cell_key, labels) if isinstance(key, float)]
    low, high = reach_of({cell_key(cell) for row in below for cell in row[1:]})
    n_beyond = sum(not low <= number <= high for number in numbers)
    are_whole = len(numbers) > 1 and all(map(float.is_integer, numbers))
    if 2 * n_beyond > len(numbers) or (are_whole and len(numbers) > MOST_STEPS):
        return True
    if are_whole and numbers == sorted(numbers) and (n_beyond or numbers[-1] - numbers[0] == len(numbers) - 1):
        raise InputError(f"{source}: the row {listed(cells)} could be a header or ratings. {_SAY_WHICH}")
    return False


def _has_number(cells: list[str]) -> bool:
    return any(isinstance(cell_key(cell), float) for cell in cells)


def _recurs(cells: list[str], below: Rows) -> bool:
    """Whether one of the cells stands again in its column."""
    return any(cell and cell == other for row in below for cell, other in zip(cells, row, strict=False))


def _fitted_names(header: list[str], rows: Rows) -> list[str]:
    """A name for each column of the rows, which may have a trailing separator or, as R writes them, a row name."""
    width = usual_width(rows)[0] if any(n_filled(cells) > 1 for cells in rows) else len(header)
    if width == len(header) + 1 and any(cells[-1] for cells in rows if len(cells) == width):
        return ["", *header]
    return header if any(header[width:]) else (header + [""] * width)[:width]


def _positions(rows: Rows, width: int, request: Request, dialect: Dialect, source: str) -> Sequence[Hashable]:
    """The names of columns without a header: their positions, and none for those that are empty."""
    rows = [cells for cells in rows if len(cells) == width]
    used = max(at for cells in rows for at, cell in enumerate(cells) if cell) + 1
    fourth = [key for cells in rows if (key := cell_key(cells[3])) is not None] if used == 4 else []
    n_ratings = sum(key < 1e5 if isinstance(key, float) else key in WORDS for key in fourth)
    if n_ratings > 0.9 * len(fourth) and not request.given and dialect.skip is None:
        raise InputError(
            f"{source} has no header, and its fourth column holds no times. Name the columns by their positions "
            f"from 0, with {', '.join(f'{role}=' for role in request.roles)} (--user, ...).{WIDE_HINT}"
        )
    return [*range(used), *[""] * (width - used)]
