"""Rows near the top of a file that are neither its header nor its data."""

import re

from fastmc.data.meaning import cell_key, is_number
from fastmc.data.shape import plausible_range
from fastmc.errors import InputError, shown
from fastmc.io.readers.comments import MARKS, Comments, looks_like_comment
from fastmc.io.readers.headers import TextRows

_MAX_EXTRA_ROWS = 3


def check_one_header_row(below: TextRows, n_skipped: int, comments: Comments, source: str) -> None:
    """Refuse further rows of a header, such as the questions and import ids that Qualtrics writes."""
    n_extra = 0
    for number, cells in enumerate(below[:_MAX_EXTRA_ROWS]):
        if any(cell.startswith('{"ImportId"') for cell in cells) or (number == n_extra and _is_text(cells, comments)):
            n_extra = number + 1
    if n_extra:
        n_rows = n_skipped + n_extra
        rows = f"{n_rows} rows below the header hold" if n_rows > 1 else "row below the header holds"
        raise InputError(
            f"{source}: the {rows} text and no ratings. Skip that with skip_rows={n_rows} (--skip-rows {n_rows})."
        )


def check_marked_rows(rows: TextRows, n_skipped: int, comments: Comments, source: str) -> None:
    """Refuse first rows such as "%users 60 30". They fit the table, but are unlike the rows below them."""
    n_marked = next((number for number, cells in enumerate(rows) if not cells[0].startswith(MARKS)), 0)
    below = [cells for cells in rows[n_marked:] if len(cells) == comments.width]
    if not below or any(cells[0].startswith(MARKS) for cells in below):
        return
    for number, cells in reversed(list(enumerate(rows[:n_marked]))):
        if comments.fits(cells) and not _resembles(cells, below):
            n_rows = n_skipped + number + 1
            raise InputError(
                f"{source}: the row {shown(' '.join(cells))} could be a comment or data. Skip a comment with "
                f"skip_rows={n_rows} (--skip-rows {n_rows}), or keep the row with header=False (--no-header)."
            )


def check_no_blocks(lines_above: list[str], source: str) -> None:
    """Refuse a table without a header that follows a line such as "7:". None of its columns holds the items."""
    if lines_above and re.fullmatch(r"\W*\d+:\s*", lines_above[-1]):
        raise InputError(
            f"{source} is laid out in blocks, as the Netflix Prize's files are: a line such as "
            f"{shown(lines_above[-1].strip())} names the item of the rows below it. "
            "This layout is not read. Write the item into each row, and remove those lines."
        )


def _resembles(cells: list[str], below: TextRows) -> bool:
    """Whether a row has numbers and text where those below do, and a rating that could be one of theirs."""
    columns = list(zip(*below, strict=True))
    if looks_like_comment(cells[0]) and cells[1] not in columns[1]:
        return False
    if any(cell and is_number(cell) not in map(is_number, column) for cell, column in zip(cells, columns, strict=True)):
        return False
    rating = cell_key(cells[2]) if len(cells) > 2 else None
    if not isinstance(rating, float):
        return True
    low, high = plausible_range(set(map(cell_key, columns[2])))
    return low <= rating <= high


def _is_text(cells: list[str], comments: Comments) -> bool:
    """Whether a row has only text where the others have values. One such cell may be a typing error."""
    if len(cells) != comments.width:
        return False
    filled = [cells[column] for column in comments.value_columns if cell_key(cells[column]) is not None]
    return len(filled) > 1 and not any(map(comments.meaning.recognises, filled))
