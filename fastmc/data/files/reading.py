"""Ratings, pairs and attributes from files."""

import codecs
import contextlib
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from fastmc.data.building import cells_of_table, id_column
from fastmc.data.columns import OTHER_TIME, TRIPLE, Request, holds_ids
from fastmc.data.files.layout import TextFile, find_layout
from fastmc.data.files.text import read_columns
from fastmc.data.ids import INTEGER_SPELLING
from fastmc.data.meaning import Meaning, cell_key
from fastmc.data.ratings import Ratings
from fastmc.data.tables import Coded, Table, encode
from fastmc.errors import InputError, shown
from fastmc.runtime.atomic import FilePath
from fastmc.runtime.memory import check_memory
from fastmc.runtime.workers import Workers

PARQUET_SUFFIXES = ".parquet", ".pq"
_OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".json", ".jsonl", ".ndjson", ".mtx", ".zip", ".xz", ".tar", ".fastmc")


@dataclass(frozen=True)
class Dialect:
    """What the caller says of a text file."""

    sep: str | None = None
    encoding: str = "utf-8"
    header: bool | None = None


def read_ratings(
    path: FilePath,
    *,
    user: Hashable | None = None,
    item: Hashable | None = None,
    rating: Hashable | None = None,
    time: Hashable | None = None,
    likes: Iterable[Any] | None = None,
    dislikes: Iterable[Any] | None = None,
    missing: Iterable[Any] | None = None,
    sep: str | None = None,
    encoding: str = "utf-8",
    header: bool | None = None,
    n_jobs: int | None = None,
) -> Ratings:
    """Read a CSV, TSV or Parquet file with a row a rating. Text may be compressed (.gz, .bz2, .zst).

    The separator, the header and the columns are found from the file. `user`, `item`, `rating` and `time` name
    columns, or give their positions from 0. `likes` and `dislikes` list the codes that stand for each, and
    `missing` those that are no rating.
    """
    given = {"user": user, "item": item, "rating": rating, "time": time}
    request = Request(TRIPLE, given, Meaning(likes, dislikes, missing))
    with Workers(n_jobs) as workers:
        table, request = read_table(path, request, Dialect(sep, encoding, header), workers)
        return Ratings(cells_of_table(table, request, workers), workers)


def read_table(path: FilePath, request: Request, dialect: Dialect, workers: Workers) -> tuple[Table, Request]:
    """Only the columns that the request needs, and the request for that narrower table."""
    with _reading(path, dialect.encoding) as file:
        if _is_parquet(file):
            names = pyarrow.parquet.read_schema(file).names
            found = _needed(request, names, path)
            table = Table([names[at] for at in found.values()], _parquet_columns(file, found.values()), str(path))
        else:
            layout = find_layout(TextFile(file, dialect.encoding), request, dialect.sep, dialect.header)
            found = _needed(request, layout.names, path)
            places = list(found.values())
            columns, place = read_columns(layout, places[: len(request.roles)], places[len(request.roles) :])
            columns[:2] = [_ids(encode(column, workers)) for column in columns[:2]]
            table = Table([layout.names[at] for at in places], columns, str(path), place)
    named = dict(zip(request.roles if OTHER_TIME in found else found, table.names, strict=False))
    return table, Request(request.roles, named, request.meaning)


def read_attributes(path: FilePath, kind: str, encoding: str = "utf-8") -> pd.DataFrame:
    """A file with a header and a row for each user, or item, as a frame by id.

    The ids are in the column that is named for them, or else in the first. In text, a column of numbers is
    numeric, and "Action|Comedy" is a list of tags.
    """
    with _reading(path, encoding) as file, Workers() as workers:
        if _is_parquet(file):
            names = pyarrow.parquet.read_schema(file).names
            at = _id_position(names, kind)
            table = Table(names, _parquet_columns(file, range(len(names))), str(path))
            as_feature = pa.ChunkedArray.to_pandas
        else:
            layout = find_layout(TextFile(file, encoding), Request((kind,)), None, True)
            names, at = list(layout.names), _id_position(layout.names, kind)
            columns, place = read_columns(layout, range(len(names)), [])
            coded = [encode(column, workers) for column in columns]
            coded[at] = _ids(coded[at])
            table, as_feature = Table(names, coded, str(path), place), _feature
        ids = id_column(table, {kind: at}, kind, None, workers)
    frame = pd.DataFrame({name: as_feature(table.columns[k]) for k, name in enumerate(names) if k != at and name})
    return frame.set_axis(pd.Index(ids.distinct[ids.codes], name=kind))


def read_ids(path: FilePath, encoding: str = "utf-8") -> list[str]:
    """A text file with an id on each line."""
    with _reading(path, encoding) as file:
        lines = (line.removeprefix("\ufeff").strip().strip('"') for line in TextFile(file, encoding).lines())
        return [line for line in lines if line]


@contextlib.contextmanager
def _reading(path: FilePath, encoding: str) -> Iterator[Path]:
    """The file, if it is one that can be read. Faults in its bytes become errors that name it."""
    if not isinstance(path, str) and not hasattr(path, "__fspath__"):
        raise InputError(
            f"Expected the path of a file, not {type(path).__name__}. For a frame, use Ratings.from_frame."
        )
    file = Path(path).expanduser()
    if not file.is_file():
        raise InputError(
            f"{path} is a folder or a pipe. Name a file." if file.exists() else f"{path}: there is no such file."
        )
    if other := next((suffix for suffix in file.suffixes[-2:] if suffix.lower() in _OTHER_FORMATS), None):
        raise InputError(f"{path}: {other} files are not read. Save the table as CSV, TSV or Parquet.")
    try:
        codecs.lookup(encoding)
    except LookupError:
        raise InputError(
            f"There is no encoding called {shown(encoding)}. Try utf-8, utf-16, cp1252 or latin-1."
        ) from None
    try:
        yield file
    except UnicodeError as error:
        raise InputError(
            f"{path} is not {encoding} text. Name its encoding with encoding= (--encoding), such as cp1252 or utf-16."
        ) from error
    except (OSError, pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InputError(f"{path} cannot be read: {error}") from error


def _needed(request: Request, names: Any, path: FilePath) -> dict[str, int]:
    """The positions of the request's roles, in order, and then of the times if they can matter."""
    found = request.find(names, str(path))
    return {
        role: found[role]
        for role in (*request.roles, *["time", OTHER_TIME] * ("rating" in request.roles))
        if role in found
    }


def _is_parquet(file: Path) -> bool:
    with file.open("rb") as stream:
        return file.suffix.lower() in PARQUET_SUFFIXES or stream.read(5) == b"PAR1\x15"


def _parquet_columns(file: Path, positions: Iterable[int]) -> list[Any]:
    with pyarrow.parquet.ParquetFile(file) as parquet:
        schema = pa.schema([parquet.schema_arrow.field(at) for at in positions])
        n_rows = parquet.metadata.num_rows
        check_memory((8 * len(schema) + 16) * n_rows, f"Reading {n_rows:,} rows of {file}", "Use a larger machine.")
        batches = parquet.iter_batches(1 << 20, columns=schema.names)
        return list(pa.Table.from_batches((batch.select(schema.names) for batch in batches), schema).columns)


def _ids(column: Coded) -> Coded:
    """Ids without the spaces around them; as integers, if every one plainly spells one."""
    text = pc.utf8_trim_whitespace(pa.array(column.distinct, pa.string()))
    filled = pc.not_equal(text, "")
    if filled.true_count and pc.all(pc.match_substring_regex(text.filter(filled), f"^{INTEGER_SPELLING}$")).as_py():
        digits = pc.if_else(filled, pc.replace_substring_regex(text, r"\..*", ""), None)
        for kind in pa.int64(), pa.uint64():
            with contextlib.suppress(pa.ArrowInvalid):  # out of its range
                numbers = digits.cast(kind)
                return Coded(
                    np.array(numbers.to_pylist(), object) if numbers.null_count else numbers.to_numpy(), column.codes
                )
    return Coded(text.to_numpy(zero_copy_only=False), column.codes)


def _id_position(names: Any, kind: str) -> int:
    return next((at for at, name in enumerate(names) if holds_ids(name, kind)), 0)


def _feature(column: Coded) -> Any:
    cells = [cell.strip() for cell in column.distinct]
    keys = list(map(cell_key, cells))
    is_code = any(cell[:1] == "0" and cell[1:2].isdigit() for cell in cells)  # such as a postcode
    if not is_code and not any(isinstance(key, str) for key in keys):
        return np.array(keys, np.float64)[column.codes]
    return np.fromiter((cell.split("|") if "|" in cell else cell or None for cell in cells), object)[column.codes]
