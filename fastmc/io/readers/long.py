"""A table with a row for each rating, or pair."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmc._typing import Array
from fastmc.data.columns import OTHER_TIME, Request, skipped
from fastmc.data.tables import Place
from fastmc.io.readers.input_files import Columns
from fastmc.io.readers.source import Dialect, Source, is_blank, narrowed
from fastmc.runtime.workers import Workers


@dataclass(frozen=True)
class Part:
    """What one file gives: a column for each role, in batches."""

    source: Source
    names: Mapping[str, Hashable]  # by role
    batches: Iterator[Columns]
    sizes: list[int]  # of the batches so far
    place: Place
    taken: str  # what the summary says of it
    n_numbered: int = 0  # the rows of a wide table whose numbers serve as ids

    def __len__(self) -> int:
        return sum(self.sizes)


def read_long(source: Source, request: Request, dialect: Dialect, workers: Workers) -> Part:
    """The request's columns, and then the times if they can matter. Rows in which the former are empty are dropped."""
    left_out = skipped(source.names, dialect.skip, source.name)
    found = request.find(["" if at in left_out else name for at, name in enumerate(source.names)], source.name)
    roles = [role for role in (*request.roles, *["time", OTHER_TIME] * ("rating" in request.roles)) if role in found]

    def compact(columns: Columns) -> Columns:
        return [narrowed(one, at < len(request.roles)) if source.is_text else one for at, one in enumerate(columns)]

    def convert(columns: Columns) -> Columns:
        """The columns, and then the places of the dropped rows. Those are rare, and cheap to find once compact."""
        compacted = compact(columns)
        if (blank := _blank_rows(compacted[: len(request.roles)])) is None:
            return [*compacted, pa.array([], pa.uint64())]
        return [*compact([column.filter(pc.invert(blank)) for column in columns]), pc.indices_nonzero(blank)]

    sizes: list[int] = []
    dropped: list[Array] = []

    def batches() -> Iterator[Columns]:
        for columns in source.read([found[role] for role in roles], convert, workers):
            sizes.append(len(columns[0]))
            dropped.append(columns.pop().to_numpy())
            yield columns

    def place(row: int) -> str:
        at = int(np.searchsorted(np.cumsum(sizes), row, "right"))
        within = np.delete(np.arange(sizes[at] + len(dropped[at])), dropped[at])[row - sum(sizes[:at])]
        return source.place(sum(sizes[:at]) + sum(map(len, dropped[:at])) + int(within))

    names = {role: source.names[found[role]] for role in roles}
    return Part(source, names, batches(), sizes, place, f"long; {request.described(source.names, found)}")


def _blank_rows(columns: Columns) -> "pa.BooleanArray | None":
    blank = None
    for column in reversed(columns):
        blank = is_blank(column) if blank is None else pc.and_(blank, is_blank(column))
        if not blank.true_count:
            return None
    return blank
