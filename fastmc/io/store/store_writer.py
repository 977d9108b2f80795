"""Writes the files of a plain store or of a part, a block of whole rows at a time."""

from contextlib import ExitStack
from pathlib import Path

import numpy as np
from typing_extensions import Self

from fastmc._typing import Array
from fastmc.data.array_ops import histogram, offsets
from fastmc.data.cells import RatingCells
from fastmc.data.ratings import Ratings
from fastmc.data.rows import SparseRows
from fastmc.io.store.contents import write_contents
from fastmc.io.store.index import DIRECTIONS, FORMAT_OF_CLICKS, FORMAT_OF_RATINGS, Direction, write_index
from fastmc.io.store.manifest import PartEntry
from fastmc.io.store.mapped_columns import ColumnWriter
from fastmc.io.store.parts import PartRows, count_added, stamp_type, write_part_archive
from fastmc.io.store.store_folder import CONTENTS, new_prefix


class _CellWriter:
    """Use it in a `with` block: append each direction's rows in their order, and then finish."""

    def __init__(self, folder: Path, prefix: str, n_values: int) -> None:
        self._folder = folder
        self._prefix = prefix
        self._n_values = n_values
        self._counts: dict[Direction, list[Array]] = {direction: [] for direction in DIRECTIONS}
        self._files: dict[str, ColumnWriter] = {}

    def __enter__(self) -> Self:
        self._open_files = ExitStack()
        return self

    def __exit__(self, *_: object) -> None:
        self._open_files.close()

    def _append_cells(self, direction: Direction, rows: SparseRows, times: Array | None) -> None:
        self._counts[direction].append(rows.counts)
        self._file(f"{direction}.columns", np.dtype(np.uint32)).append(rows.columns)
        self._file(f"{direction}.codes", np.min_scalar_type(self._n_values)).append(rows.codes)
        if times is not None:
            self._file(f"{direction}.times", np.dtype(f"{times.dtype.kind}8")).append(times)

    def _sync(self) -> None:
        for file in self._files.values():
            file.sync()

    def _file(self, name: str, dtype: np.dtype) -> ColumnWriter:
        if name not in self._files:
            self._files[name] = self._open_files.enter_context(
                ColumnWriter(self._folder / (self._prefix + name), dtype)
            )
        return self._files[name]


class StoreWriter(_CellWriter):
    """Writes a plain store."""

    def __init__(self, folder: Path, n_values: int) -> None:
        super().__init__(folder, "", n_values)
        self._value_counts = np.zeros(n_values, np.int64)

    def append(self, direction: Direction, rows: SparseRows, times: Array | None = None) -> None:
        self._append_cells(direction, rows, times)
        if direction == "by_user":
            self._value_counts += histogram(rows.codes, self._n_values)

    def finish(self, cells: RatingCells) -> None:
        """Write the contents and the index. The rows and times of `cells` are not used."""
        self._sync()
        write_contents(self._folder / CONTENTS, cells, self._value_counts)
        indptrs = {direction: offsets(np.concatenate(counts)) for direction, counts in self._counts.items()}
        version = FORMAT_OF_CLICKS if cells.is_implicit else FORMAT_OF_RATINGS
        write_index(self._folder, version, self._n_values, indptrs, self._files)


class PartWriter(_CellWriter):
    """Writes a part for the versions from `first` to `last`. Its codes are indices into `values`."""

    def __init__(self, folder: Path, commit: int, values: Array, first: int, last: int) -> None:
        super().__init__(folder, new_prefix(commit), len(values))
        self._values = values
        self._first = first
        self._last = last
        self._n_added: dict[Direction, list[Array]] = {direction: [] for direction in DIRECTIONS}

    def append(self, direction: Direction, rows: SparseRows, stamps: Array, times: Array | None) -> None:
        self._append_cells(direction, rows, times)
        self._file(f"{direction}.stamps", stamp_type(self._last)).append(stamps)
        self._n_added[direction].append(count_added(rows.indptr, stamps, self._last))

    def finish(self, row_numbers: dict[Direction, Array], is_replaced: bool = False) -> list[PartEntry]:
        """The part, or none if it got no cell. `row_numbers` has those of all rows that were appended."""
        if not self._files["by_user.columns"].size:
            return []
        self._sync()
        rows = {
            name: PartRows.of(
                row_numbers[name], np.concatenate(self._counts[name]), np.concatenate(self._n_added[name])
            )
            for name in DIRECTIONS
        }
        archive = write_part_archive(self._folder / f"{self._prefix}part.npz", self._values, rows, self._files)
        return [PartEntry(archive, self._prefix, self._first, self._last, is_replaced)]


def write_ratings(ratings: Ratings, folder: Path) -> None:
    """Fill an empty folder with the store of these ratings."""
    by_user = ratings.by_user
    times = ratings.cells.time_column
    with StoreWriter(folder, len(ratings.values)) as writer:
        for block in by_user.blocks:
            cells = slice(by_user.indptr[block.start], by_user.indptr[block.stop])
            writer.append("by_user", by_user.part(block), None if times is None else times[cells])
        for block in ratings.by_item.blocks:
            writer.append("by_item", ratings.by_item.part(block))
        writer.finish(ratings.cells)
