"""What a reader inferred about a table's columns, and which columns it left out."""

import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from fastmc._typing import Array
from fastmc.data.columns import MAX_LISTED, Request, is_unnamed, role_of
from fastmc.data.meaning import cell_key
from fastmc.errors import shown

SAMPLE_ROWS = 200

_UNIX_SECONDS = 3e8, 4.2e9  # 1979 to 2103
_DATE_NUMBERS = 19_700_101, 21_000_101
SPREADSHEET_DAYS = 36_526, 49_675  # 2000 to 2035
_TIME_RANGES = SPREADSHEET_DAYS, _DATE_NUMBERS, *(np.multiply(_UNIX_SECONDS, 1000**power) for power in range(4))
_DATE = re.compile(
    r"\d{1,4}([-/.])\w{1,9}\1\d{2}|(\d{1,2} [a-z]{3,9}|[a-z]{3,9}\.? \d{1,2}),? (\d\d:[\d:]+ \S+ )?\d{4}"
)
_MOST = 0.9  # of a column's cells


@dataclass(frozen=True)
class ColumnChoice:
    """The default is that of a matrix: nothing was inferred, and nothing left out."""

    inferred: tuple[str, ...] = ()  # the roles whose columns neither the caller nor a model named
    by_position: tuple[str, ...] = ()  # those of them that no name stood for
    left_out: Mapping[int, Hashable] = field(default_factory=dict)  # the names, by position
    first_cells: Callable[[int], list[Any]] = field(default=lambda _: [])  # of the column at a position
    is_wide: bool = False  # whether a file had a column for each item

    @classmethod
    def of(
        cls,
        names: Sequence[Hashable],
        positions: Mapping[str, int],
        request: Request,
        first_cells: Callable[[int], list[Any]],
        skipped: frozenset[int] = frozenset(),
    ) -> "ColumnChoice":
        inferred = tuple(role for role in request.roles_with_value(positions) if role not in request.given)
        if request.meaning.is_from_model:  # a batch for a model may have any shape
            inferred = ()
        by_position = tuple(role for role in inferred if role != "count" and role_of(names[positions[role]]) != role)
        taken = skipped.union(positions.values())
        left_out = {position: name for position, name in enumerate(names) if position not in taken}
        return cls(inferred, by_position, left_out, first_cells)

    @property
    def rating_hint(self) -> str:
        """Advice on another column of ratings. A matrix has none to offer."""
        if self.is_wide:
            return " If it is no item, leave the column out with skip= (--skip)."
        has_options = "rating" in self.inferred or self.left_out
        return " If the ratings are in another column, name it with rating= (--rating)." if has_options else ""

    def filled_cells(self, position: int) -> list[Any]:
        """The first cells of a column, without the empty ones. A file is read again for them."""
        return filled(self.first_cells(position))

    def describe(self) -> str:
        """The columns that were left out, for the summary. An unnamed one counts only if it is filled."""
        names = [
            f"column {position}" if is_unnamed(name) else shown(name)
            for position, name in self.left_out.items()
            if not is_unnamed(name) or self.filled_cells(position)
        ]
        rest = f" and {len(names) - MAX_LISTED:,} more" if len(names) > MAX_LISTED else ""
        return f"; left out {', '.join(names[:MAX_LISTED])}{rest}" if names else ""


def python_cells(column: Any) -> list[Any]:
    """The cells of a short Arrow array, series or NumPy array."""
    return list(column.to_pylist() if hasattr(column, "to_pylist") else column)


def filled(cells: list[Any]) -> list[Any]:
    return [cell for cell in cells if cell_key(cell) is not None and cell is not pd.NaT]


def are_times(numbers: Array) -> bool:
    """Whether most are Unix times, in any unit, a spreadsheet's day numbers, or dates such as 20240131."""
    return any(np.mean((low <= numbers) & (numbers <= high)) > _MOST for low, high in _TIME_RANGES)


def look_like_times(cells: list[Any]) -> bool:
    keys = list(map(cell_key, cells))
    if not keys:
        return False
    if all(isinstance(key, float) for key in keys):
        return are_times(np.array(keys))
    return sum(bool(_DATE.search(str(key)[:40])) for key in keys) > _MOST * len(keys)
