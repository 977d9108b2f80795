"""Ratings and pairs from files."""

from collections.abc import Hashable, Iterable, Iterator
from typing import Any, Literal

from fastmc.data.building import cells_of_table
from fastmc.data.columns import Request
from fastmc.data.ratings import Ratings
from fastmc.data.tables import Table
from fastmc.io.readers.batches import Batches
from fastmc.io.readers.input_files import Paths, held, named_store
from fastmc.io.readers.read_options import ReadingOptions
from fastmc.io.readers.source import Dialect, whole_columns
from fastmc.io.store.contents import open_store
from fastmc.runtime.workers import Workers


def read_ratings(
    path: Paths,
    *,
    layout: Literal["long", "wide"] = "long",
    user: Hashable | None = None,
    item: Hashable | None = None,
    rating: Hashable | None = None,
    time: Hashable | None = None,
    skip: Any = None,
    likes: Iterable[Any] | None = None,
    dislikes: Iterable[Any] | None = None,
    missing: Iterable[Any] | None = None,
    sheet: str | int | None = None,
    sep: str | None = None,
    encoding: str = "utf-8",
    header: bool | None = None,
    model: Any = None,
    n_jobs: int | None = None,
) -> Ratings:
    """Read ratings from a file, a pattern such as "logs/*.csv", a list of those, or "-" for standard input.

    The format is found from the file: delimited text, Parquet, JSON Lines, a workbook, Matrix Market or SciPy's
    .npz, plain or compressed. So are the separator, the header and the columns. The folder of a store is opened,
    as by `open_store`.

    Parameters
    ----------
    layout
        "long" has a row for each rating. "wide" has a row for each user and a column for each item.
    user, item, rating, time
        A column's name, or its position from 0. In a wide table, `user` is the column of ids.
    skip
        Columns to leave out.
    likes, dislikes, missing
        The codes that stand for a like, for a dislike, and for no rating.
    sheet
        A workbook's sheet, by name or by position from 0.
    model
        A fitted model. Its column names and its codes for likes and dislikes then hold, unless others are given.
    """
    path = list(path) if isinstance(path, Iterator) else path
    options = ReadingOptions(
        layout, user, item, rating, time, skip, likes, dislikes, missing, sheet, sep, encoding, header, model
    )
    with Workers(n_jobs) as workers:
        if (stored := stored_ratings(path, options, workers)) is not None:
            return stored
        table, request = read_table(path, options.request, options.dialect, workers)
        return Ratings(cells_of_table(table, request, workers), workers)


def stored_ratings(path: Paths, options: ReadingOptions, workers: Workers) -> Ratings | None:
    """The ratings of the store that `path` names, if it names one."""
    if (store := named_store(path)) is None:
        return None
    options.allow_only("model", since=f"The ratings of the store {store} were read when it was prepared")
    return open_store(store).explained(options.request.meaning, workers)


def read_table(path: Paths, request: Request, dialect: Dialect, workers: Workers) -> tuple[Table, Request]:
    """Only the columns that the request needs, and the request for that narrower table."""
    batches = Batches(path, request, dialect, workers)
    return batches.table(whole_columns(held(batches, "the files"), len(batches.names)))
