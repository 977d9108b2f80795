"""Make a store of any ratings."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow.dataset

from fastmc.data.columns import NAMED_ROLES
from fastmc.data.conversion import as_ratings
from fastmc.data.ratings import Ratings
from fastmc.data.row_subset import RowSubset
from fastmc.data.streams import is_stream
from fastmc.io.preparation.external_sort import write_store_from_files
from fastmc.io.readers.input_paths import are_paths, input_files
from fastmc.io.readers.read_options import ReadingOptions
from fastmc.io.readers.reading import stored_ratings
from fastmc.io.store.contents import open_store
from fastmc.io.store.store_writer import write_ratings
from fastmc.io.store.stored_rows import StoredRows
from fastmc.io.writers.output_kinds import STORE
from fastmc.io.writers.outputs import output_folder
from fastmc.runtime.atomic import folder_entries
from fastmc.runtime.locations import FilePath, Place
from fastmc.runtime.workers import Workers


def prepare(
    source: Any, folder: FilePath, *, overwrite: bool = False, n_jobs: int | None = None, **options: Any
) -> Ratings:
    """Write ratings to a store, and open it.

    A store is a folder from which ratings can be fitted without being loaded. It appears whole or not at all.

    Parameters
    ----------
    source : path, list of paths, Ratings, frame or sparse matrix
        The ratings. Files, Arrow datasets and streams, and Polars LazyFrames may be larger than memory.
    folder : path
        Where to write the store.
    overwrite : bool, default=False
        Whether to replace a folder of other files. An older store is always replaced, and an input never.
    n_jobs : int, optional
        The number of threads. By default, one for each core.
    **options
        Those of `read_ratings`. The store holds exactly what it would return.

    Returns
    -------
    Ratings
        The ratings in the new store.
    """
    reading = ReadingOptions(**options)
    if isinstance(source, Iterator | set) and not is_stream(source):
        source = list(source)
    are_files = are_paths(source)
    inputs = input_files(source) if are_files else _files_behind(source)
    with output_folder(folder, STORE, overwrite, inputs) as scratch, Workers(n_jobs) as workers:
        ratings = stored_ratings(source, reading) if are_files else _from_memory(source, reading, workers)
        if ratings is None:
            write_store_from_files(source, reading, scratch, workers)
        else:
            write_ratings(ratings, scratch)
    return open_store(folder)


def _files_behind(source: Any) -> list[Place]:
    """The files behind an Arrow dataset, or behind a store, which may have been deleted since it was opened."""
    if isinstance(source, pyarrow.dataset.FileSystemDataset):
        return [Path(name) for name in source.files if Path(name).is_file()]
    rows = source.by_user if isinstance(source, Ratings) else None
    if isinstance(rows, RowSubset):
        rows = rows.whole
    if isinstance(rows, StoredRows):
        return folder_entries(Path(rows.address.folder))
    return []


def _from_memory(source: Any, reading: ReadingOptions, workers: Workers) -> Ratings | None:
    """None for a stream, whose rows are not in memory."""
    if isinstance(source, Ratings):
        return reading.applied_to(source, "These ratings have been read already")
    codes = "likes", "dislikes", "missing", "levels"
    reading.allow_only(*NAMED_ROLES, *codes, "implicit", "time_format", "model", reason="This table is not a file")
    return None if is_stream(source) else as_ratings(source, None, reading.request, workers)
