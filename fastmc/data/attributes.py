"""What the caller knows of users or items: groups, and features that are numbers, categories or tags."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from fastmc._typing import Array
from fastmc.data.coding import encode
from fastmc.data.columns import holds_ids
from fastmc.data.frame_index import may_be_row_numbers
from fastmc.data.ids import IdMap, checked_ids
from fastmc.data.tables import as_column, as_pandas, row_place
from fastmc.errors import ArgumentError, InputError, shown
from fastmc.runtime.workers import Workers

GROUPS = "groups"
FEATURE = "feature "  # and then its name


@dataclass(frozen=True)
class Attributes:
    """A table with one row for each id. Its columns are `GROUPS` and "feature NAME"."""

    kind: str
    ids: Array
    table: pd.DataFrame
    may_be_row_numbers: bool = False  # whether nothing says that the ids are ids

    @classmethod
    def of(
        cls,
        kind: str,
        groups: Any,
        features: Any,
        workers: Workers,
        id_name: str | None = None,
        fitted: Collection[str] = (),
    ) -> "list[Attributes]":
        """The tables among `groups` and `features` that were given.

        `id_name` is what the ratings call these ids, and `fitted` names the columns that a model already has.
        """
        tables = []
        if groups is not None:
            table = _indexed(groups, kind, f"{kind}_groups", id_name, ())
            ids = _checked_index(table, kind, f"{kind}_groups", workers)
            if table.shape[1] != 1:
                raise ArgumentError(
                    f"{kind}_groups", f"must give one group per id, but it has {table.shape[1]} columns."
                )
            tables.append(cls(kind, ids, _plain(table).astype(object).set_axis([GROUPS], axis=1)))
        if features is not None:
            table = _indexed(features, kind, f"{kind}_features", id_name, fitted)
            ids = _checked_index(table, kind, f"{kind}_features", workers)
            table = table.set_axis([f"{FEATURE}{name}" for name in table.columns], axis=1)
            if table.columns.has_duplicates:
                raise InputError(f"{kind}_features has the {table.columns[table.columns.duplicated()][0]} twice.")
            tables.append(cls(kind, ids, _plain(table), may_be_row_numbers(table.index)))
        return tables

    @property
    def name(self) -> str:
        return f"{self.kind}_{'groups' if GROUPS in self.table else 'features'}"

    def check_no_column_holds(self, known: IdMap) -> None:
        """Refuse to take row numbers for ids, if a column could hold the ids just as well."""
        if not self.may_be_row_numbers or self.table.shape[1] < 2:
            return
        n_needed = int(np.count_nonzero(known.rows_of(self.ids) >= 0))
        if self.ids[0] in (0, 1) and (np.diff(self.ids) == 1).all():  # a plain count matches small ids by chance
            n_needed = min(n_needed, min(len(self.ids), len(known)) // 2)
        for name, column in self.table.items():
            cells = _possible_ids(column)
            if cells is None or np.array_equal(cells, self.ids):
                continue
            if np.count_nonzero(known.rows_of(cells) >= 0) >= max(n_needed, 1):
                raise InputError(
                    f"{self.name} does not say where its ids are: its column {shown(str(name).removeprefix(FEATURE))} "
                    f'could hold them, and so could the numbers of its rows. Call the right column "{self.kind}". '
                    f'If a frame has them in its index, name that with rename_axis("{self.kind}").'
                )


def find_id_column(names: Sequence[Hashable], kind: str, id_name: Hashable | None) -> int | None:
    """The column with the name that the ids have in the ratings, or else the one that is best named for them."""
    folded = list(map(_folded, names))
    if isinstance(id_name, str) and id_name != kind and _folded(id_name) in folded:
        return folded.index(_folded(id_name))
    named = [position for position, name in enumerate(names) if holds_ids(name, kind)]
    # "movieId" comes before "movie", which may hold a title.
    return min(
        named, key=lambda position: folded[position] != kind and not folded[position].endswith("id"), default=None
    )


def aligned(tables: list[Attributes], ids: IdMap, rows: Array) -> pd.DataFrame:
    """The attributes of these rows of `ids`, side by side. They are empty where a table lacks the id."""
    parts = []
    for attributes in tables:
        id_rows = ids.rows_of(attributes.ids)
        is_known = (id_rows >= 0) & ~pd.Index(id_rows).duplicated()
        by_row = attributes.table[is_known].set_axis(pd.Index(id_rows[is_known]))
        parts.append(by_row.reindex(rows).reset_index(drop=True))
    return pd.concat(parts, axis=1) if parts else pd.DataFrame(index=range(len(rows)))


def _folded(name: Hashable) -> str:
    """A name without its case, spaces and punctuation."""
    return "".join(filter(str.isalnum, str(name).casefold()))


def _indexed(source: Any, kind: str, name: str, id_name: str | None, fitted: Collection[str]) -> pd.DataFrame:
    """A mapping, Series or frame as a frame whose index holds the ids."""
    if isinstance(source, Mapping):
        values = list(source.values())
        are_records = bool(values) and all(isinstance(value, Mapping) for value in values)
        table = pd.DataFrame(values) if are_records else pd.Series(values).to_frame("value")
        return table.set_axis(pd.Index(as_column(list(source)), dtype=object, name=kind))
    if isinstance(source, pd.Series):
        return source.to_frame("value")
    frame = as_pandas(source)
    if frame is None:
        raise InputError(f"{name} must be a mapping, a Series or a frame, by id; not {type(source).__name__}.")
    if frame.index.nlevels > 1:
        frame = frame.reset_index(allow_duplicates=True)

    position = _id_position(frame, kind, id_name)
    if position is None:
        if may_be_row_numbers(frame.index) and not isinstance(source, pd.DataFrame):
            raise InputError(f'{name} has no column of ids. Call that column "{kind}".')
        return frame
    is_feature = f"{FEATURE}{frame.columns[position]}" in fitted  # 0.3.0 did not know the ids by every name
    kept = [column for column in range(frame.shape[1]) if column != position or is_feature]
    return frame.iloc[:, kept].set_axis(pd.Index(frame.iloc[:, position], name=kind))


def _id_position(frame: pd.DataFrame, kind: str, id_name: str | None) -> int | None:
    """The column of ids. None if they are in the index."""
    names = list(frame.columns)
    index_name = frame.index.name
    position = find_id_column(names, kind, id_name)
    if position is None or may_be_row_numbers(frame.index) or names[position] == index_name:
        return position
    is_index_named_for_ids = index_name is None or holds_ids(index_name, kind)
    return position if names[position] == id_name and not is_index_named_for_ids else None


def _checked_index(table: pd.DataFrame, kind: str, name: str, workers: Workers) -> Array:
    if table.empty:
        raise InputError(f"{name} is empty.")
    column = checked_ids(encode(as_column(table.index), workers), kind, lambda row: f"{name}, {row_place(row)}")
    ids: Array = column.distinct[column.codes]
    _, rows = IdMap.of(ids)
    is_repeat = pd.Index(rows).duplicated()
    if is_repeat.any():
        raise InputError(
            f"{name} has the {kind} {shown(ids[is_repeat][0])} twice. Keep one row for each id; tags go in a list."
        )
    return ids


def _plain(table: pd.DataFrame) -> pd.DataFrame:
    """The columns, in pandas's usual types and without the ids."""
    table = table.reset_index(drop=True).infer_objects()
    for name, dtype in table.dtypes.items():
        if isinstance(dtype, pd.ArrowDtype):
            table[name] = pa.array(table[name]).to_pandas()
        elif isinstance(dtype, pd.SparseDtype):
            table[name] = np.asarray(table[name])
    return table


def _possible_ids(column: "pd.Series[Any]") -> Array | None:
    """The cells, if they all differ and are whole numbers or text."""
    cells = np.asarray(column.dropna())
    kind = pd.api.types.infer_dtype(cells)
    if kind == "floating" and (np.abs(cells) < 2**53).all() and not (cells % 1).any():
        cells = cells.astype(np.int64)
    elif kind not in ("integer", "string"):
        return None
    return cells if len(cells) > 1 and pd.Index(cells).is_unique else None
