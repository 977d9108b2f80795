"""Make a store of any ratings."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow.dataset

from fastmc.data.ratings import Ratings
from fastmc.data.row_subset import RowSubset
from fastmc.data.streams import is_stream
from fastmc.errors import check_flag
from fastmc.io.preparation.appending import append_ratings, write_first_version
from fastmc.io.readers.input_paths import are_paths, input_files
from fastmc.io.readers.read_options import ReadingOptions
from fastmc.io.store.commits import commit_plain_store
from fastmc.io.store.contents import open_store
from fastmc.io.store.store_folder import INDEX, check_outside_stores, is_store, writing
from fastmc.io.store.stored_rows import StoredRows
from fastmc.io.writers.output_kinds import STORE
from fastmc.io.writers.outputs import check_keeps_inputs, check_output, output_folder
from fastmc.runtime.atomic import check_folder_destination, folder_entries
from fastmc.runtime.locations import FilePath, Place, as_place, resolved
from fastmc.runtime.remote_path import RemotePath
from fastmc.runtime.workers import Workers

_SCHEME_OF_FILE_SYSTEM = {"s3": "s3", "gcs": "gs"}  # by Arrow's name for it


def prepare(
    source: Any,
    folder: FilePath,
    *,
    append: bool = False,
    overwrite: bool = False,
    n_jobs: int | None = None,
    **options: Any,
) -> Ratings:
    """Write ratings to a store, and open it.

    A store is a folder from which ratings can be fitted without being loaded. It appears whole or not at all,
    and so does an append.

    Parameters
    ----------
    source : path, list of paths, Ratings, frame or sparse matrix
        The ratings. Files, Arrow datasets and streams, and Polars LazyFrames may be larger than memory.
    folder : path
        Where to write the store.
    append : bool, default=False
        Whether to add the ratings to the store, or to make it if there is none. They are read as the store's were,
        and a later rating of a pair replaces an earlier one. Input that has been appended before is left out.
        Models that were fitted to the store go on working.
    overwrite : bool, default=False
        Whether to replace a folder of other files. An older store is always replaced, and an input never.
    n_jobs : int, optional
        The number of threads. By default, one for each core.
    **options
        Those of `read_ratings`. The store holds exactly what it would return.

    Returns
    -------
    Ratings
        All the ratings in the store.
    """
    reading = ReadingOptions(**options)
    if isinstance(source, Iterator | set) and not is_stream(source):
        source = list(source)
    inputs = input_files(source) if are_paths(source) else _files_behind(source)
    if check_flag("append", append):
        with _appending_to(folder, overwrite, inputs) as scratch, Workers(n_jobs) as workers:
            append_ratings(source, reading, resolved(folder), scratch, workers)
    else:
        with _replacing_store(folder, overwrite, inputs) as scratch, Workers(n_jobs) as workers:
            write_first_version(source, reading, scratch, workers)
    return open_store(folder)


@contextlib.contextmanager
def _replacing_store(folder: FilePath, overwrite: bool, inputs: list[Place]) -> Iterator[Path]:
    """Yield a local scratch folder. The plain store in it then takes the place of `folder`."""
    target = resolved(folder)
    if not isinstance(target, RemotePath):
        with output_folder(folder, STORE, overwrite, inputs) as scratch:
            yield scratch
        return
    check_output(folder, STORE, overwrite, inputs)
    with writing(target) as scratch:
        yield scratch
        check_output(folder, STORE, overwrite)
        old_files = [file for file in folder_entries(target) if file.name != INDEX]
        commit_plain_store(scratch, target)
        for file in old_files:
            file.unlink(missing_ok=True)


@contextlib.contextmanager
def _appending_to(folder: FilePath, overwrite: bool, inputs: list[Place]) -> Iterator[Path]:
    """Lock the store, and yield a scratch folder. An append removes no other file, so a store may hold some."""
    check_outside_stores(folder)
    check_folder_destination(folder)
    target = resolved(folder)
    with writing(target) as scratch:
        if is_store(target):
            check_keeps_inputs(folder, inputs)
        else:
            check_output(folder, STORE, overwrite, inputs)
        yield scratch


def _files_behind(source: Any) -> list[Place]:
    """The files behind an Arrow dataset, or behind a store, which may have been deleted since it was opened."""
    if isinstance(source, pyarrow.dataset.FileSystemDataset):
        if scheme := _SCHEME_OF_FILE_SYSTEM.get(source.filesystem.type_name):
            return [RemotePath(scheme, name) for name in source.files]
        return [Path(name) for name in source.files if Path(name).is_file()]
    rows = source.by_user if isinstance(source, Ratings) else None
    if isinstance(rows, RowSubset):
        rows = rows.whole
    if isinstance(rows, StoredRows):
        return folder_entries(as_place(rows.address.folder))
    return []
