"""Ratings and pairs from files."""

from collections.abc import Hashable, Iterable, Iterator
from typing import Any, Literal

from fastmc.data.building import cells_of_table
from fastmc.data.columns import Request
from fastmc.data.ratings import Ratings
from fastmc.data.streams import is_stream
from fastmc.data.tables import Table
from fastmc.io.readers.arrow_columns import load_batches, whole_columns
from fastmc.io.readers.input_paths import Paths, named_store
from fastmc.io.readers.read_options import ReadingOptions
from fastmc.io.readers.source import Dialect
from fastmc.io.readers.table_reader import TableReader
from fastmc.io.store.contents import open_store
from fastmc.runtime.workers import Workers


def read_ratings(
    path: Paths,
    *,
    implicit: bool = False,
    layout: Literal["long", "wide"] = "long",
    user: Hashable | None = None,
    item: Hashable | None = None,
    rating: Hashable | None = None,
    count: Hashable | None = None,
    time: Hashable | None = None,
    time_format: str | None = None,
    skip: Any = None,
    skip_rows: int = 0,
    likes: Iterable[Any] | None = None,
    dislikes: Iterable[Any] | None = None,
    missing: Iterable[Any] | None = None,
    levels: Iterable[Any] | None = None,
    sheet: str | int | None = None,
    sep: str | None = None,
    encoding: str = "utf-8",
    header: bool | None = None,
    model: Any = None,
    n_jobs: int | None = None,
) -> Ratings:
    """Read ratings from files.

    The format is found from the file: delimited text, Parquet, JSON Lines, a workbook, Matrix Market or SciPy's
    .npz, plain or compressed. So are the separator, the header and the columns.

    Parameters
    ----------
    path : path or list of paths
        A file, a pattern such as "logs/*.csv", a folder of Parquet parts, a list of those, or "-" for standard input.
        The folder of a store is opened, as by `open_store`.
    implicit : bool, default=False
        Whether each row is a click, a purchase or the like: a user and an item, perhaps with a time and a count.
        Repeats and counts of a pair are then added up.
    layout : {"long", "wide"}, default="long"
        "long" has one row for each rating. "wide" has one row for each user and one column for each item.
    user, item, rating, count, time : str or int, optional
        A column's name, or its position from 0. In a wide table, `user` is the column of ids.
    time_format : str, optional
        How times in text are written, in the codes of `strptime`, such as "%d/%m/%Y". By default, it is found.
    skip : str, int or list, optional
        Columns to leave out.
    skip_rows : int, default=0
        The number of rows to leave out directly below the header, in text or a workbook.
    likes, dislikes, missing : scalar or list, optional
        The codes that stand for a like, for a dislike, and for no rating.
    levels : list, optional
        The words of a scale, from worst to best. They are read as 1, 2, 3 and so on.
    sheet : str or int, optional
        A workbook's sheet, by name or by position from 0.
    sep : str, optional
        The separator of delimited text.
    encoding : str, default="utf-8"
        The encoding of text. It is never guessed.
    header : bool, optional
        Whether the table has a header.
    model : GS1MC, CDMC or ImplicitRecommender, optional
        A fitted model. Its column names and its codes for likes and dislikes are used, unless others are given.
    n_jobs : int, optional
        The number of threads. By default, one for each core.

    Returns
    -------
    Ratings
    """
    if isinstance(path, Iterator) and not is_stream(path):
        path = list(path)
    options = ReadingOptions(
        implicit=implicit,
        layout=layout,
        user=user,
        item=item,
        rating=rating,
        count=count,
        time=time,
        time_format=time_format,
        skip=skip,
        skip_rows=skip_rows,
        likes=likes,
        dislikes=dislikes,
        missing=missing,
        levels=levels,
        sheet=sheet,
        sep=sep,
        encoding=encoding,
        header=header,
        model=model,
    )
    with Workers(n_jobs) as workers:
        stored = stored_ratings(path, options)
        if stored is not None:
            return stored
        table, request = read_table(path, options.request, options.dialect, workers)
        return Ratings(cells_of_table(table, request, workers), workers)


def stored_ratings(path: Paths, options: ReadingOptions) -> Ratings | None:
    """The ratings of the store that `path` names, if it names one."""
    store = named_store(path)
    if store is None:
        return None
    return options.applied_to(open_store(store), f"The ratings of the store {store} were read when it was prepared")


def read_table(path: Paths, request: Request, dialect: Dialect, workers: Workers) -> tuple[Table, Request]:
    """Only the columns that the request needs, and the request for that narrower table."""
    reader = TableReader(path, request, dialect, workers)
    columns = whole_columns(load_batches(reader, "the files"), len(reader.names))
    return reader.table(columns)
