"""Comment lines, which begin with # or %. So may an id, and then the line fits the table."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fastmc.data.meaning import Meaning, cell_key, is_number
from fastmc.io.readers.headers import TextRows, usual_width

MARKS = "#", "%"

_MIN_VALUE_SHARE = 0.9  # of the cells in a column of values; the others may be faults
_SPACED_MARK = re.compile(r"[#%]+ |[#%]{2}")
_LINE = re.compile(rb"[^\r\n]*")


@dataclass(frozen=True)
class Comments:
    """Tells a table's comments from its rows."""

    width: int
    value_columns: list[int]  # those after the first that hold numbers, or words for ratings
    has_numbered_ids: bool  # whether the first column holds only numbers
    is_spaced: bool  # whether spaces separate the cells
    meaning: Meaning

    @classmethod
    def of(cls, rows: TextRows, is_spaced: bool, meaning: Meaning) -> "Comments":
        """From a table's first rows. Only the later half shows the types, since titles and headers come first."""
        width, _ = usual_width(rows)
        full_rows = [cells for cells in rows if len(cells) == width]
        value_columns = []
        for column, cells in enumerate(zip(*full_rows[len(full_rows) // 2 :], strict=True)):
            counts = {cell: count for cell, count in Counter(cells).items() if cell_key(cell) is not None}
            n_values = sum(count for cell, count in counts.items() if meaning.recognises(cell))
            if column and n_values > _MIN_VALUE_SHARE * sum(counts.values()):
                value_columns.append(column)
        has_numbered_ids = all(is_number(cells[0]) for cells in full_rows[len(full_rows) // 2 :])
        return cls(width, value_columns, has_numbered_ids, is_spaced, meaning)

    def holds(self, cells: list[str]) -> bool:
        """Whether a row is a comment."""
        if not cells or not cells[0].startswith(MARKS):
            return False
        is_bare_mark = not cells[0].strip("#%")
        if len(cells) != self.width:
            return is_bare_mark or looks_like_comment(cells[0]) or not any(map(is_number, cells[1:]))
        if is_bare_mark and self.is_spaced:
            return True
        if not looks_like_comment(cells[0]):
            return False
        is_disabled_row = self.has_numbered_ids and is_number(cells[0].lstrip("#%"))
        return is_disabled_row or not any(cells[1:]) or not self.fits(cells)

    def fits(self, cells: list[str]) -> bool:
        """Whether a row could be one of data."""
        if len(cells) != self.width:
            return False
        values = [cells[column] for column in self.value_columns]
        return all(cell_key(cell) is None or self.meaning.recognises(cell) for cell in values)


def looks_like_comment(text: str) -> bool:
    """Whether a line begins as comments mostly do, and ids seldom."""
    return bool(_SPACED_MARK.match(text))


def likely_comments(block: bytes) -> Iterator[slice]:
    """The lines of a block that `looks_like_comment`, found without a pass over all lines."""
    if b"#" not in block and b"%" not in block:
        return
    characters = np.frombuffer(block, np.uint8)
    starts = np.flatnonzero((characters == ord("#")) | (characters == ord("%")))
    starts = starts[np.isin(characters[starts - 1], list(b"\r\n"))]  # a block also ends with a line break
    for start in starts[np.isin(characters[starts + 1], list(b" \t#%"))].tolist():
        if line := _LINE.match(block, start):
            yield slice(*line.span())
