"""What every format offers: named columns, a batch of rows at a time."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

import numpy as np

from fastmc.data.column_choice import ColumnChoice
from fastmc.io.readers.arrow_columns import Columns
from fastmc.runtime.workers import Workers

Convert = Callable[[Columns], Columns]


@dataclass(frozen=True)
class Dialect:
    """What the caller says about a file."""

    sep: str | None = None
    encoding: str = "utf-8"
    header: bool | None = None
    sheet: str | int | None = None
    layout: Literal["long", "wide"] = "long"
    skip: Any = None  # a column, or several
    skip_rows: int = 0  # below the header
    is_shared: bool = False  # whether it also serves other files, which may have another format
    first_number: int = 0  # of the rows of a wide table without ids


class Source(Protocol):
    """One table in a file."""

    @property
    def name(self) -> str:
        """What messages call it."""

    @property
    def names(self) -> Sequence[Hashable]:
        """The columns' names, or their positions if there is no header."""

    @property
    def is_text(self) -> bool:
        """Whether the cells have no types of their own."""

    def read(self, positions: Sequence[int], convert: Convert, workers: Workers) -> Iterator[Columns]:
        """These columns in batches. Each batch is converted as soon as it is parsed."""

    def place(self, row: int) -> str:
        """Where a row stands, such as "line 12"."""


@dataclass(frozen=True)
class FileTable:
    """What one file gives: a column for each role, in batches."""

    source: Source
    names: Mapping[str, Hashable]  # by role
    batches: Iterator[Columns]
    batch_sizes: list[int]  # of the batches read so far
    place: Callable[[int], str]
    description: str  # for the summary
    n_numbered: int = 0  # the rows of a wide table whose row numbers serve as ids
    header_role: str | None = None  # whose ids stand in the header of a wide table
    choice: ColumnChoice = field(default_factory=ColumnChoice)

    def __len__(self) -> int:
        return sum(self.batch_sizes)


def locate(row: int, sizes: Sequence[int]) -> tuple[int, int]:
    """Given the sizes of a table's consecutive parts, find the part that holds a row, and the row's number in it."""
    part = int(np.searchsorted(np.cumsum(sizes), row, "right"))
    return part, row - sum(sizes[:part])
