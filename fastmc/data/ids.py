"""The ids of users and items: their checks, and the map between ids and row numbers."""

import itertools
import re
import uuid
from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fastmc._typing import Array
from fastmc.data.array_ops import recoded
from fastmc.data.coding import Coded, encode
from fastmc.data.tables import as_column
from fastmc.errors import InputError, shown
from fastmc.runtime.workers import Workers

MAX_IDS = 2**31 - 1
PLAIN_INTEGER = "0|-?[1-9][0-9]{0,19}"
INTEGER_SPELLING = rf"({PLAIN_INTEGER})(\.0+)?"
_MAX_DIGITS = 20
_MAX_SLOTS_PER_ID = 8  # up to here, a lookup table is smaller than a hash map
_INTEGER = re.compile(INTEGER_SPELLING)


class IdMap:
    """Distinct ids; an id's position is its row number.

    The ids are 64-bit integers, or objects: text, perhaps with integers among it. An integer and the text that
    spells it ("7" or "7.0", but not "007") find each other.
    """

    def __init__(self, ids: Array) -> None:
        self.ids = ids

    @classmethod
    def of(cls, ids: Array) -> "tuple[IdMap, Array]":
        """The map of some checked ids, in ascending order, and the row of each."""
        if len(ids) > MAX_IDS:
            raise InputError(f"There are {len(ids):,} distinct ids on one side; the limit is {MAX_IDS:,}.")
        if ids.dtype != object and (ids[1:] > ids[:-1]).all():
            return cls(ids), np.arange(len(ids), dtype=np.uint32)
        keys = pc.rank(as_arrow_text(ids), tiebreaker="dense").to_numpy() if ids.dtype == object else ids
        _, first, rows = np.unique(keys, return_index=True, return_inverse=True)
        return cls(ids[first]), rows.astype(np.uint32)

    def __len__(self) -> int:
        return len(self.ids)

    def rows_of(self, ids: Array) -> Array:
        """The row of each checked id, or -1."""
        if ids.dtype == self.ids.dtype != object:
            return self._rows_of_integers(ids)
        texts = map(str, ids.tolist())
        rows = np.fromiter(map(self._by_text.get, texts, itertools.repeat(-1)), np.int64, len(ids))
        unmatched = np.flatnonzero(rows < 0)
        if len(unmatched):
            rows[unmatched] = [self._by_integer.get(spelled_integer(id_), -1) for id_ in ids[unmatched].tolist()]
        return rows

    def rows_or_end(self, ids: Array) -> Array:
        """As `rows_of`, but as uint32, and with the row after the last for an unknown id."""
        rows = self.rows_of(ids)
        return np.where(rows < 0, len(self), rows).astype(np.uint32)

    def extended(self, ids: Array) -> "IdMap":
        """This map, and after it those of `ids` that it lacks. No id changes its row."""
        new = IdMap.of(ids[self.rows_of(ids) < 0])[0].ids
        if not len(new):
            return self
        if new.dtype == self.ids.dtype != object:
            return IdMap(np.concatenate([self.ids, new]))
        if self.ids.dtype != object:  # among integers, a new "7" is 7
            new = np.fromiter(map(_integer_if_spelled, new), object)
            new = IdMap.of(new)[0].ids
        return IdMap(narrowed(np.concatenate([self.ids.astype(object), new.astype(object)])))

    @cached_property
    def hashes(self) -> Array:
        """64 bits for each id. They are the same in every map, however the id is spelled."""
        if self.ids.dtype != object:
            return self.ids.astype(np.uint64)
        hashes: Array = pd.util.hash_array(_as_text(self.ids), categorize=False)
        for row, number in self._integers():
            hashes[row] = number % 2**64
        return hashes

    def _rows_of_integers(self, ids: Array) -> Array:
        table = self._by_offset
        if table is None:
            return np.asarray(self._index.get_indexer(pd.Index(ids)), np.int64)
        offsets = (ids - self._smallest).view(np.uint64)  # an id below the smallest wraps around to past the end
        slots = np.minimum(offsets, len(table) - 1).view(np.int64)
        return np.asarray(table[slots], np.int64)

    @cached_property
    def _smallest(self) -> Any:
        return self.ids.min()

    @cached_property
    def _by_offset(self) -> Array | None:
        """For integers that lie close together: the row of each from the smallest on, and then a -1."""
        if not len(self):
            return None
        extent = int(self.ids.max()) - int(self._smallest) + 1
        if extent > _MAX_SLOTS_PER_ID * len(self):
            return None
        table = np.full(extent + 1, -1, np.int32)
        table[self.ids - self._smallest] = np.arange(len(self))
        return table

    @cached_property
    def _index(self) -> "pd.Index[Any]":
        return pd.Index(self.ids)

    @cached_property
    def _by_text(self) -> dict[str, int]:
        return dict(zip(map(str, self.ids.tolist()), itertools.count()))

    @cached_property
    def _by_integer(self) -> dict[int | None, int]:
        return {number: row for row, number in self._integers()}

    def _integers(self) -> list[tuple[int, int]]:
        """The rows whose ids are integers, or plainly spell one, and those integers."""
        is_integer = pc.match_substring_regex(as_arrow_text(self.ids), f"^{INTEGER_SPELLING}$")
        rows = pc.indices_nonzero(is_integer).to_pylist()
        return [(row, int(str(self.ids[row]).partition(".")[0])) for row in rows]


def spelled_integer(id_: object) -> int | None:
    """The integer that an id is, or plainly spells."""
    match = _INTEGER.fullmatch(str(id_))
    return int(match[1]) if match else None


def checked_ids(column: Coded, kind: str, where: Callable[[int], str]) -> Coded:
    """The column's values as integers or text. Anything else is an error."""
    ids, codes = checked_distinct_ids(column, kind, where)
    return Coded(ids, recoded(column.codes, codes))


def checked_distinct_ids(column: Coded, kind: str, where: Callable[[int], str]) -> tuple[Array, Array]:
    """As `checked_ids`, but with one code for each distinct value, not for each row."""
    ids = column.distinct
    same_codes = np.arange(len(ids), dtype=np.uint32)
    if ids.dtype.kind in "iu":
        return narrowed(ids), same_codes
    if ids.dtype.kind == "f" and ((ids == np.rint(ids)) & (np.abs(ids) < exact_below(ids.dtype))).all():
        return ids.astype(np.int64), same_codes
    types = set(map(type, ids)) if ids.dtype == object else None
    if types == {int}:
        return narrowed(ids), same_codes
    if types == {str} and all(map(str.strip, ids)):
        return ids, same_codes

    cleaned = np.fromiter(map(_as_id, ids), object, len(ids))
    is_bad = pd.isna(cleaned)
    row = column.first_row(is_bad)
    if row is not None:
        raise _bad_id_error(ids[column.codes[row]], kind, where(row))
    new_codes = np.maximum(np.cumsum(~is_bad) - 1, 0)  # no row holds a bad value, so its code does not matter
    return narrowed(cleaned[~is_bad]), new_codes.astype(np.uint32)


def id_list(ids: Any, kind: str, name: str, workers: Workers) -> Coded:
    """One id, or any collection of them, checked. `name` is the argument that a message points at."""
    if isinstance(ids, Mapping):
        raise InputError(f"{name} must be a list of {kind} ids, not a mapping.")
    return checked_ids(
        encode(as_column(ids), workers), kind, lambda entry: f"{name}, entry {entry:,} (counting from 0)"
    )


def mask_without(known: IdMap, named: Any, kind: str, allow_unknown: bool, workers: Workers) -> Array:
    """Mark the known ids that are not named."""
    column = id_list(named, kind, f"{kind}s", workers)
    ids = column.distinct[np.unique(column.codes)]
    rows = known.rows_of(ids)
    if (rows < 0).any() and not allow_unknown:
        raise InputError(
            f"The {kind} {shown(ids[rows < 0][0])} has no ratings here; the ids look like "
            f"{shown(known.ids[0])}. Check the spelling, or pass allow_unknown=True."
        )
    keep = np.ones(len(known), bool)
    keep[rows[rows >= 0]] = False
    return keep


def _integer_if_spelled(id_: object) -> object:
    number = spelled_integer(id_)
    return id_ if number is None else number


def _bad_id_error(value: Any, kind: str, place: str) -> InputError:
    if value is None or pd.isna(value) is True or not str(value).strip():
        return InputError(f"{place}: the {kind} id is empty. Fill it in, or remove that row.")
    return InputError(
        f"{place}: the {kind} id {shown(value)} is neither text nor an exact integer. "
        f"Give the ids as text or integers, or name another column with {kind}= (--{kind})."
    )


def _as_id(value: object) -> int | str | None:
    if isinstance(value, str | uuid.UUID):
        return str(value) if str(value).strip() else None
    if isinstance(value, Integral) and not isinstance(value, bool):
        return int(value)
    if isinstance(value, Decimal) and value.is_finite() and value.adjusted() < _MAX_DIGITS and value % 1 == 0:
        return int(value)
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return int(value) if abs(float(value)) < exact_below(np.dtype(type(value))) else None
    return None


def exact_below(dtype: np.dtype) -> float:
    """From here up a float stands for several integers, so distinct ids may have merged."""
    return 2.0 ** (np.finfo(dtype).nmant + 1)


def narrowed(ids: Array) -> Array:
    """The ids as 64-bit integers where all are integers that fit."""
    if not len(ids) or ids.dtype.kind == "i":
        return ids.astype(np.int64, copy=False)
    if ids.dtype == object and pd.api.types.infer_dtype(ids) != "integer":
        return ids
    low = int(ids.min())
    high = int(ids.max())
    if low >= -(2**63) and high < 2**63:
        return ids.astype(np.int64, copy=False)
    return ids.astype(np.uint64) if low >= 0 and high < 2**64 else ids


def as_arrow_text(ids: Array) -> Any:
    try:
        return pa.array(_as_text(ids), pa.large_string())
    except UnicodeError as error:
        raise InputError(
            f"An id is not valid Unicode text ({error}). Decode the ids with their real encoding."
        ) from None


def _as_text(ids: Array) -> Array:
    return np.fromiter(map(str, ids.tolist()), object, len(ids))
