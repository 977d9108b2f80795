"""What a reader inferred about a table's columns, and which columns it left out."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from fastmc.data.columns import MAX_LISTED, Request, is_unnamed, role_of
from fastmc.data.meaning import cell_key
from fastmc.errors import shown

SAMPLE_ROWS = 200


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
        inferred = tuple(role for role in request.roles if role not in request.given)
        if request.meaning.is_from_model:  # a batch for a model may have any shape
            inferred = ()
        by_position = tuple(role for role in inferred if role_of(names[positions[role]]) != role)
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
        return [cell for cell in self.first_cells(position) if cell_key(cell) is not None and cell is not pd.NaT]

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
