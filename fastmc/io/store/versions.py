"""The versions of a store. Version 0 is what was prepared, and each append makes the next.

A model refers to the version that it was fitted to. Ids and values are numbered in ascending order, so new ones shift
the numbers of the others. This record gives the numbers that each version had.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.data.cells import RatingCells
from fastmc.data.times import SECONDS_IN, time_numbers
from fastmc.io.store.index import DIRECTIONS, Direction
from fastmc.io.store.mapped_columns import damaged_store
from fastmc.io.store.store_folder import Archive
from fastmc.runtime import schema as rules
from fastmc.runtime.archive import write_archive
from fastmc.runtime.locations import Place
from fastmc.runtime.schema import checked_array, require

FOREVER = 2**32 - 1  # the end of a value that the latest version has

_TIME_TYPES = "<i8", "<u8", "<f8", *(f"<M8[{unit}]" for unit in SECONDS_IN)
_DOCUMENT: rules.Schema = {
    "fingerprints": rules.distinct(rules.is_text),
    "time_types": rules.list_of(rules.one_of(*_TIME_TYPES)),
}
_RECEIPTS: rules.Schema = {
    "receipts?": rules.list_of(rules.is_text),
    "latest_receipts?": rules.list_of(rules.is_text),
    "file_sizes?": rules.list_of(rules.whole(1)),
}


class Receipts(NamedTuple):
    """Digests of the input that a store holds. `preparation.retries` makes them."""

    lasting: frozenset[str] = frozenset()
    latest: frozenset[str] = frozenset()  # of the latest append only
    sizes: frozenset[int] = frozenset()  # of the files that may grow

    @classmethod
    def in_document(cls, document: Mapping[str, Any]) -> "Receipts":
        rules.check_document(document, _RECEIPTS)
        lasting = frozenset(document.get("receipts", ()))
        return cls(lasting, frozenset(document.get("latest_receipts", ())), frozenset(document.get("file_sizes", ())))

    def as_document(self) -> dict[str, Any]:
        return {
            "receipts": sorted(self.lasting),
            "latest_receipts": sorted(self.latest),
            "file_sizes": sorted(self.sizes),
        }


@dataclass(frozen=True)
class Versions:
    fingerprints: list[str]  # of each version
    time_types: list[str]  # of each version, as NumPy spells them; empty without times
    first_versions: Mapping[Direction, Array]  # of each user and of each item; an id never goes
    values: Array  # float64, ascending; a count of clicks that has gone and come back stands twice
    value_spans: Array  # for each of those, the first version that has it, and the first that has lost it
    receipts: Receipts

    @property
    def latest(self) -> int:
        return len(self.fingerprints) - 1

    def n_rows(self, direction: Direction, version: int) -> int:
        return int(np.count_nonzero(self.first_versions[direction] <= version))

    def renumbering(self, direction: Direction, old: int, new: int) -> Array:
        """For each row of version `old`, its number in `new`. A row that `new` lacks gets that of the one before it."""
        first_versions = self.first_versions[direction]
        return np.asarray((np.cumsum(first_versions <= new, dtype=np.int32) - 1)[first_versions <= old])

    def values_at(self, version: int) -> Array:
        starts, stops = self.value_spans.T
        return np.asarray(self.values[(starts <= version) & (version < stops)])

    def time_type(self, version: int) -> np.dtype | None:
        return np.dtype(self.time_types[version]) if self.time_types else None

    def next_values(self, values: Array) -> tuple[Array, Array]:
        """The `values` and `value_spans` after a new version that has these values."""
        version = self.latest + 1
        spans = self.value_spans.copy()
        is_present = spans[:, 1] == FOREVER
        spans[is_present & ~np.isin(self.values, values), 1] = version
        new_values = np.setdiff1d(values, self.values[is_present])
        places = self.values.searchsorted(new_values, "right")
        return np.insert(self.values, places, new_values), np.insert(spans, places, [version, FOREVER], axis=0)

    def write(self, file: Path) -> Archive:
        document = {"fingerprints": self.fingerprints, "time_types": self.time_types} | self.receipts.as_document()
        arrays = {f"{direction}.first_versions": self.first_versions[direction] for direction in DIRECTIONS}
        write_archive(file, document, arrays | {"values": self.values, "value_spans": self.value_spans})
        return Archive.of(file)


def read_versions(folder: Place, archive: Archive) -> Versions:
    document, arrays = archive.read(folder)
    with rules.refusing(lambda cause: damaged_store(folder, f"{archive.name}: {cause}")):
        return _checked_versions(document, arrays)


def time_type_of(cells: RatingCells) -> np.dtype | None:
    """The type of the times of a store, where dates are not just numbers."""
    if cells.time_column is None:
        return None
    return cells.time_column[0:0].dtype if cells.time_unit is None else np.dtype(f"M8[{cells.time_unit}]")


def converted_times(numbers: Array, old_type: np.dtype, new_type: np.dtype) -> Array:
    """The numbers of some times in another type. Between dates and numbers, only empty times may be converted."""
    if (old_type.kind == "M") != (new_type.kind == "M"):
        empty = np.array("NaT", new_type) if new_type.kind == "M" else np.array(-np.inf)
        return converted_times(time_numbers(empty.repeat(len(numbers))), empty.dtype, new_type)
    with np.errstate(invalid="ignore"):  # an empty time has no integer, but then a version of integers lacks it
        return time_numbers(numbers.view(old_type).astype(new_type, copy=False))


def _checked_versions(document: Mapping[str, Any], arrays: Mapping[str, Array]) -> Versions:
    rules.check_document(document, _DOCUMENT)
    n_versions = len(document["fingerprints"])
    time_types = document["time_types"]
    require(n_versions and len(time_types) in (0, n_versions), "the types of times do not fit the versions")
    first_versions = {
        direction: checked_array(arrays, f"{direction}.first_versions", np.uint32, None, within=(0, n_versions - 1))
        for direction in DIRECTIONS
    }
    values = checked_array(arrays, "values", np.float64, None)
    require(np.isfinite(values).all() and (values[1:] >= values[:-1]).all(), "values is not finite and ascending")
    value_spans = checked_array(arrays, "value_spans", np.uint32, len(values), 2)
    receipts = Receipts.in_document(document)
    return Versions(document["fingerprints"], time_types, first_versions, values, value_spans, receipts)
