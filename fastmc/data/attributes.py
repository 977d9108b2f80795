"""What the caller knows of users or items: groups, and features that are numbers, categories or tags."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from fastmc._typing import Array
from fastmc.data.array_ops import offsets
from fastmc.data.coding import encode
from fastmc.data.columns import holds_ids
from fastmc.data.ids import IdMap, checked_ids
from fastmc.data.rows import SparseRows
from fastmc.data.streams import in_memory
from fastmc.data.tables import as_column, row_place
from fastmc.errors import ArgumentError, InputError, shown
from fastmc.kernels.arrays import aligned_zeros, padded_width
from fastmc.runtime.workers import Workers

GROUPS = "groups"
NUMBERS = "numbers"
MAX_NUMBERS = 2048
_PLAIN_KINDS = "string", "integer", "floating", "boolean", "categorical"
_MAX_MAGNITUDE = 1e150  # the square of much more would overflow
_MAX_DEVIATIONS = 5.0  # standard deviations; beyond them, a linear effect cannot be trusted


@dataclass(frozen=True)
class Attributes:
    """A table with one row for each id. Its columns are `GROUPS` and "feature NAME"."""

    kind: str
    ids: Array
    table: pd.DataFrame

    @classmethod
    def of(cls, kind: str, groups: Any, features: Any, workers: Workers) -> "list[Attributes]":
        """The tables among `groups` and `features` that were given."""
        tables = []
        if groups is not None:
            ids, table = _by_id(groups, kind, f"{kind}_groups", workers)
            if table.shape[1] != 1:
                raise ArgumentError(
                    f"{kind}_groups", f"must give one group per id, but it has {table.shape[1]} columns."
                )
            tables.append(cls(kind, ids, table.astype(object).set_axis([GROUPS], axis=1)))
        if features is not None:
            ids, table = _by_id(features, kind, f"{kind}_features", workers)
            table.columns = pd.Index([f"feature {name}" for name in table.columns])
            if table.columns.has_duplicates:
                raise InputError(f"{kind}_features has the {table.columns[table.columns.duplicated()][0]} twice.")
            tables.append(cls(kind, ids, table))
        return tables

    @property
    def name(self) -> str:
        return f"{self.kind}_{'groups' if GROUPS in self.table else 'features'}"


def aligned(tables: list[Attributes], ids: IdMap, rows: Array) -> pd.DataFrame:
    """The attributes of these rows of `ids`, side by side. They are empty where a table lacks the id."""
    parts = []
    for attributes in tables:
        id_rows = ids.rows_of(attributes.ids)
        is_known = (id_rows >= 0) & ~pd.Index(id_rows).duplicated()
        by_row = attributes.table[is_known].set_axis(pd.Index(id_rows[is_known]))
        parts.append(by_row.reindex(rows).reset_index(drop=True))
    return pd.concat(parts, axis=1) if parts else pd.DataFrame(index=range(len(rows)))


@dataclass(frozen=True)
class Encoding:
    """How attributes become covariates: labels as memberships, and numbers on a common scale."""

    labels: dict[str, list[str]]
    numbers: dict[str, tuple[float, float]]  # centre and spread

    @classmethod
    def learned_from(cls, table: pd.DataFrame) -> "Encoding":
        labels = {}
        numbers = {}
        for name, column in table.items():
            if pd.api.types.is_numeric_dtype(column) or column.dtype.kind in "mM":
                numbers[str(name)] = _centre_and_spread(_as_numbers(column, str(name)))
            else:
                _, codes, texts = _as_labels(column)
                counts = np.bincount(codes, minlength=len(texts))
                min_count = 1 if name == GROUPS else 2  # a label that one row has says nothing of any other row
                labels[str(name)] = sorted(texts[counts >= min_count])
        if len(numbers) > MAX_NUMBERS:
            raise InputError(f"There are {len(numbers):,} numeric features; the limit is {MAX_NUMBERS:,}.")
        return cls(labels, numbers)

    @property
    def names(self) -> set[str]:
        return {*self.labels, *self.numbers}

    @property
    def width(self) -> int:
        """The number of columns that hold the numbers, with padding."""
        return padded_width(len(self.numbers))

    def covariates(self, table: pd.DataFrame) -> dict[str, SparseRows | Array]:
        """An empty number counts as the mean, and an empty or new label as none."""
        covariates: dict[str, SparseRows | Array] = {}
        for name, known in self.labels.items():
            covariates[name] = _memberships(table[name], known)
        if self.numbers:
            numbers = aligned_zeros(len(table), self.width)
            for column, (name, (centre, spread)) in enumerate(self.numbers.items()):
                scaled = (_as_numbers(table[name], name) - centre) / spread
                numbers[:, column] = np.nan_to_num(scaled).clip(-_MAX_DEVIATIONS, _MAX_DEVIATIONS)
            covariates[NUMBERS] = numbers
        return covariates


def _centre_and_spread(values: Array) -> tuple[float, float]:
    values = values[~np.isnan(values)]
    if not len(values):
        values = np.zeros(1)
    if np.isin(values, (0, 1)).all():  # dividing by its deviation would make a rare flag huge
        return float(values.mean()), 0.5
    return float(values.mean()), float(values.std()) or 1.0


def _memberships(column: "pd.Series[Any]", known: list[str]) -> SparseRows:
    """For each row, which of the known labels it has."""
    rows, codes, texts = _as_labels(column)
    labels = pd.Index(known, dtype=object).get_indexer(pd.Index(texts, dtype=object))[codes]
    is_known = labels >= 0
    indptr = offsets(np.bincount(rows[is_known], minlength=len(column)))
    return SparseRows(indptr, labels[is_known].astype(np.uint32), np.zeros(indptr[-1], np.uint8), len(known))


def _by_id(source: Any, kind: str, name: str, workers: Workers) -> tuple[Array, pd.DataFrame]:
    """The checked ids of a mapping, Series or frame, and its other columns."""
    id_cells, table = _split_off_ids(source, kind, name)
    if table.empty:
        raise InputError(f"{name} is empty.")
    column = checked_ids(encode(id_cells, workers), kind, lambda row: f"{name}, {row_place(row)}")
    ids = column.distinct[column.codes]
    _, rows = IdMap.of(ids)
    is_repeat = pd.Index(rows).duplicated()
    if is_repeat.any():
        raise InputError(
            f"{name} has the {kind} {shown(ids[is_repeat][0])} twice. Keep one row for each id; tags go in a list."
        )
    return ids, table.reset_index(drop=True).infer_objects()


def _split_off_ids(source: Any, kind: str, name: str) -> tuple[Any, pd.DataFrame]:
    if isinstance(source, Mapping):
        values = list(source.values())
        are_records = bool(values) and all(isinstance(value, Mapping) for value in values)
        table = pd.DataFrame(values) if are_records else pd.Series(values).to_frame("value")
        return as_column(list(source)), table
    if isinstance(source, pd.Series):
        return as_column(source.index), source.to_frame("value")
    frame = nw.from_native(in_memory(source), eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        raise InputError(f"{name} must be a mapping, a Series or a frame, by id; not {type(source).__name__}.")

    table = frame.to_pandas()
    id_columns = [column for column in table if holds_ids(column, kind)]
    has_own_index = table.index.name is not None or not pd.api.types.is_integer_dtype(table.index)
    if id_columns and (not has_own_index or table.index.name in id_columns):
        return as_column(table[id_columns[0]]), table.drop(columns=id_columns[0])
    if isinstance(source, pd.DataFrame):
        return as_column(table.index), table
    raise InputError(f'{name} has no column of ids. Call that column "{kind}".')


def _as_numbers(column: "pd.Series[Any]", name: str) -> Array:
    if column.dtype.kind == "M":
        column = pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    try:
        values = column.astype("Float64").to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError):
        raise InputError(f"The {name} held numbers when the model was fitted, and now holds other values.") from None
    if (np.abs(values) > _MAX_MAGNITUDE).any():
        raise InputError(f"The {name} has an infinite value. Fix it, or leave it empty.")
    return values


def _as_labels(column: "pd.Series[Any]") -> tuple[Array, Array, Array]:
    """Each label's row and code, and the text of each code. Each tag of a list is a label."""
    labels = column.dropna()
    if _is_mixed(labels):
        cell_types = set(map(type, labels.to_numpy()))
        if any(issubclass(cell_type, set | frozenset) for cell_type in cell_types):  # a set has no fixed order
            labels = labels.map(lambda cell: sorted(cell, key=str) if isinstance(cell, set | frozenset) else cell)
        labels = labels.explode().dropna()
    if _is_mixed(labels):  # hashing would take True for 1, and refuse a list
        labels = labels.astype(object).map(_as_text)
    codes, distinct = pd.factorize(labels)
    text_codes, texts = pd.factorize(np.fromiter(map(_as_text, distinct.astype(object)), object))
    return labels.index.to_numpy(np.int64), text_codes[codes], texts


def _is_mixed(cells: "pd.Series[Any]") -> bool:
    """Whether they are anything but plain values of one kind."""
    return cells.dtype.kind == "O" and pd.api.types.infer_dtype(cells) not in _PLAIN_KINDS


def _as_text(label: object) -> str:
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)
