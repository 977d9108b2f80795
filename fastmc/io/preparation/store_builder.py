"""Any ratings become a store."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fastmc.data.building import cells_of_table
from fastmc.data.columns import TRIPLE
from fastmc.data.ratings import Ratings, rating_table
from fastmc.io.preparation.external_sort import write_files
from fastmc.io.readers.input_files import are_paths, input_files
from fastmc.io.readers.read_options import ReadingOptions
from fastmc.io.readers.reading import stored_ratings
from fastmc.io.store.contents import open_store
from fastmc.io.store.store_writer import write_ratings
from fastmc.io.store.stored_rows import StoredRows
from fastmc.io.writers.output_kinds import STORE
from fastmc.io.writers.outputs import output_folder
from fastmc.runtime.atomic import folder_entries
from fastmc.runtime.locations import FilePath
from fastmc.runtime.workers import Workers


def prepare(
    source: Any, folder: FilePath, *, overwrite: bool = False, n_jobs: int | None = None, **options: Any
) -> Ratings:
    """Write ratings to a store, a folder from which they can be fitted without being loaded, and open it.

    The store appears whole or not at all.

    Parameters
    ----------
    source
        Whatever `read_ratings` takes, also where that is larger than memory; or `Ratings`, a frame or a sparse matrix.
    overwrite
        Whether to replace a folder of other files. An older store is replaced anyway, and an input never.
    options
        Those of `read_ratings`. The store holds just what it would return.
    """
    reading = ReadingOptions(**options)
    source = list(source) if isinstance(source, Iterator | set) else source
    are_files = are_paths(source)
    inputs = input_files(source) if are_files else _store_files(source)
    with output_folder(folder, STORE, overwrite, inputs) as scratch, Workers(n_jobs) as workers:
        ratings = stored_ratings(source, reading, workers) if are_files else _in_memory(source, reading, workers)
        if ratings is None:
            write_files(source, reading, scratch, workers)
        else:
            write_ratings(ratings, scratch)
    return open_store(folder)


def _store_files(source: Any) -> list[Path]:
    """The files behind ratings that lie in a store. It may have been deleted since it was opened."""
    if isinstance(source, Ratings) and isinstance(source.by_user, StoredRows):
        return folder_entries(Path(source.by_user.address.folder))
    return []


def _in_memory(source: Any, reading: ReadingOptions, workers: Workers) -> Ratings:
    if isinstance(source, Ratings):
        reading.allow_only("model", since="These ratings have been read already")
        return source.explained(reading.request.meaning, workers)
    reading.allow_only(*TRIPLE, "time", "likes", "dislikes", "missing", "model", since="This table is no file")
    request = reading.request
    return Ratings(cells_of_table(rating_table(source, None, request), request, workers), workers)
