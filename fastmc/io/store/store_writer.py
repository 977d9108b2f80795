"""Writes a store's files, a block of whole rows at a time."""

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
from fastmc.io.store.index import DIRECTIONS, FORMAT, FORMAT_OF_RATINGS, Direction, write_index
from fastmc.io.store.mapped_columns import ColumnWriter


class StoreWriter:
    """Use it in a `with` block: append each direction's rows in their order, and then finish."""

    def __init__(self, folder: Path, n_values: int) -> None:
        self._folder = folder
        self._value_counts = np.zeros(n_values, np.int64)
        self._counts: dict[Direction, list[Array]] = {direction: [] for direction in DIRECTIONS}
        self._files: dict[str, ColumnWriter] = {}

    def __enter__(self) -> Self:
        self._open_files = ExitStack()
        return self

    def __exit__(self, *_: object) -> None:
        self._open_files.close()

    def append(self, direction: Direction, rows: SparseRows, times: Array | None = None) -> None:
        self._counts[direction].append(rows.counts)
        self._file(f"{direction}.columns", np.dtype(np.uint32)).append(rows.columns)
        self._file(f"{direction}.codes", np.min_scalar_type(len(self._value_counts))).append(rows.codes)
        if times is not None:
            self._file(f"{direction}.times", np.dtype(f"{times.dtype.kind}8")).append(times)
        if direction == "by_user":
            self._value_counts += histogram(rows.codes, len(self._value_counts))

    def finish(self, cells: RatingCells) -> None:
        """Write the contents and the index. The rows and times of `cells` are not used."""
        for file in self._files.values():
            file.sync()
        write_contents(self._folder, cells, self._value_counts)
        indptrs = {direction: offsets(np.concatenate(counts)) for direction, counts in self._counts.items()}
        version = FORMAT if cells.is_implicit else FORMAT_OF_RATINGS
        write_index(self._folder, version, len(self._value_counts), indptrs, self._files)

    def _file(self, name: str, dtype: np.dtype) -> ColumnWriter:
        if name not in self._files:
            self._files[name] = self._open_files.enter_context(ColumnWriter(self._folder / name, dtype))
        return self._files[name]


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
