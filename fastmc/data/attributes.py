"""What the caller knows of users or items: groups, and features that are numbers, categories or tags."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from fastmc._typing import Array
from fastmc.data.array_ops import offsets
from fastmc.data.columns import holds_ids
from fastmc.data.ids import IdMap, checked_ids
from fastmc.data.rows import SparseRows
from fastmc.data.tables import as_column, encode
from fastmc.errors import InputError, shown
from fastmc.kernels.arrays import aligned_zeros, padded_width
from fastmc.runtime.workers import Workers

GROUPS, NUMBERS = "groups", "numbers"
MAX_NUMBERS = 2048
_PLAIN_KINDS = "string", "integer", "floating", "boolean", "categorical"
_LARGEST = 1e150  # the square of much more would overflow
_FARTHEST = 5.0  # standard deviations: beyond them a linear effect is not to be trusted


@dataclass(frozen=True)
class Attributes:
    """A table with a row an id. Its columns are `GROUPS` and "feature NAME"."""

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
                raise InputError(f"{kind}_groups must give one group an id, but it has {table.shape[1]} columns.")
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
        places = ids.rows_of(attributes.ids)
        found = (places >= 0) & ~pd.Index(places).duplicated()
        parts.append(attributes.table[found].set_axis(pd.Index(places[found])).reindex(rows).reset_index(drop=True))
    return pd.concat(parts, axis=1) if parts else pd.DataFrame(index=range(len(rows)))


@dataclass(frozen=True)
class Encoding:
    """How attributes become covariates: labels as memberships, and numbers on a common scale."""

    labels: dict[str, list[str]]
    numbers: dict[str, tuple[float, float]]  # centre and spread

    @classmethod
    def learned_from(cls, table: pd.DataFrame) -> "Encoding":
        labels, numbers = {}, {}
        for name, column in table.items():
            if pd.api.types.is_numeric_dtype(column) or column.dtype.kind in "mM":
                values = _as_numbers(column, str(name))
                values = values[~np.isnan(values)] if column.notna().any() else np.zeros(1)
                is_flag = np.isin(values, (0, 1)).all()  # a rare flag must not be blown up
                numbers[str(name)] = float(values.mean()), 0.5 if is_flag else float(values.std()) or 1.0
            else:
                _, places, texts = _as_labels(column)
                sizes = np.bincount(places, minlength=len(texts))
                # A label with a single bearer says nothing of any other row.
                labels[str(name)] = sorted(texts[sizes >= (1 if name == GROUPS else 2)])
        if len(numbers) > MAX_NUMBERS:
            raise InputError(f"There are {len(numbers):,} numeric features; the limit is {MAX_NUMBERS:,}.")
        return cls(labels, numbers)

    @property
    def names(self) -> set[str]:
        return {*self.labels, *self.numbers}

    @property
    def width(self) -> int:
        """The columns that hold the numbers, in whole vectors."""
        return padded_width(len(self.numbers))

    def covariates(self, table: pd.DataFrame) -> dict[str, SparseRows | Array]:
        """An empty number counts as the mean, and an empty or new label as none."""
        covariates: dict[str, SparseRows | Array] = {}
        for name, known in self.labels.items():
            rows, places, texts = _as_labels(table[name])
            columns = pd.Index(known, dtype=object).get_indexer(pd.Index(texts, dtype=object))[places]
            rows = rows[columns >= 0]
            indptr, columns = offsets(np.bincount(rows, minlength=len(table))), columns[columns >= 0]
            covariates[name] = SparseRows(indptr, columns.astype(np.uint32), np.zeros(len(rows), np.uint8), len(known))
        if self.numbers:
            numbers = covariates[NUMBERS] = aligned_zeros(len(table), self.width)
            for at, (name, (centre, spread)) in enumerate(self.numbers.items()):
                scaled = (_as_numbers(table[name], name) - centre) / spread
                numbers[:, at] = np.nan_to_num(scaled).clip(-_FARTHEST, _FARTHEST)
        return covariates


def _by_id(source: Any, kind: str, name: str, workers: Workers) -> tuple[Array, pd.DataFrame]:
    """The checked ids of a mapping, Series or frame, and its other columns."""
    if isinstance(source, Mapping):
        ids, values = as_column(list(source)), list(source.values())
        records = bool(values) and all(isinstance(value, Mapping) for value in values)
        table = pd.DataFrame(values) if records else pd.Series(values).to_frame("value")
    elif isinstance(source, pd.Series):
        ids, table = as_column(source.index), source.to_frame("value")
    elif isinstance(frame := nw.from_native(source, eager_only=True, pass_through=True), nw.DataFrame):
        table = frame.to_pandas()
        named = [column for column in table if holds_ids(column, kind)]
        indexed = table.index.name is not None or not pd.api.types.is_integer_dtype(table.index)
        if named and not (indexed and table.index.name not in named):
            ids, table = as_column(table[named[0]]), table.drop(columns=named[0])
        elif isinstance(source, pd.DataFrame):
            ids = as_column(table.index)
        else:
            raise InputError(f'{name} has no column of ids. Call that column "{kind}".')
    else:
        raise InputError(f"{name} must be a mapping, a Series or a frame, by id; not {type(source).__name__}.")
    if table.empty:
        raise InputError(f"{name} is empty.")
    column = checked_ids(encode(ids, workers), kind, lambda row: f"{name}, row {row:,} (counting from 0)")
    ids = column.distinct[column.codes]
    if (twice := pd.Index(IdMap.of(ids)[1]).duplicated()).any():
        raise InputError(f"{name} has the {kind} {shown(ids[twice][0])} twice. Keep one row an id; tags go in a list.")
    return ids, table.reset_index(drop=True).infer_objects()


def _as_numbers(column: "pd.Series[Any]", name: str) -> Array:
    if column.dtype.kind in "mM":
        spans: Any = (
            column if column.dtype.kind == "m" else pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")
        )
        column = spans.dt.total_seconds()
    try:
        values = column.astype("Float64").to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError):
        raise InputError(f"The {name} held numbers when the model was fitted, and now holds other values.") from None
    if (np.abs(values) > _LARGEST).any():
        raise InputError(f"The {name} has an infinite value. Fix it, or leave it empty.")
    return values


def _as_labels(column: "pd.Series[Any]") -> tuple[Array, Array, Array]:
    """Each label's row and its place among the distinct labels, and those as text. Each tag of a list is a label."""
    labels = column.dropna()
    if _is_mixed(labels):
        if any(issubclass(kind, set | frozenset) for kind in set(map(type, labels.to_numpy()))):  # in no fixed order
            labels = labels.map(lambda cell: sorted(cell, key=str) if isinstance(cell, set | frozenset) else cell)
        labels = labels.explode().dropna()
    if _is_mixed(labels):  # hashing would take True for 1, and refuse a list
        labels = labels.astype(object).map(_spelled)
    places, distinct = pd.factorize(labels)
    merged, texts = pd.factorize(np.fromiter(map(_spelled, distinct.astype(object)), object))
    return labels.index.to_numpy(np.int64), merged[places], texts


def _is_mixed(cells: "pd.Series[Any]") -> bool:
    """Whether they are anything but plain values of one kind."""
    return cells.dtype.kind == "O" and pd.api.types.infer_dtype(cells) not in _PLAIN_KINDS


def _spelled(label: object) -> str:
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)
