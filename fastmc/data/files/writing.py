"""Result tables to CSV, TSV or Parquet, a batch at a time."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from fastmc.data.files.reading import PARQUET_SUFFIXES
from fastmc.errors import InputError
from fastmc.runtime.atomic import FilePath, check_destination, replacing

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
# What a spreadsheet would run. Plain ids such as -7, -a1B_c and @ann compute nothing, and stay as they are.
_FORMULA = r"^(\s*=|\s*[-+@].*[^\w.-]|[-+][\d.]+[-+]|[\t\r])"
_ROWS_A_WRITE = 1 << 18


def check_table_destination(path: FilePath) -> None:
    check_destination(path)
    if Path(path).suffix.lower() not in (*_SEPARATORS, *PARQUET_SUFFIXES):
        raise InputError(f"{path}: end the name in .csv, .tsv or .parquet, to say which format to write.")


def write_table(frames: Iterable[pd.DataFrame], path: FilePath) -> int:
    """Write one or more frames as one file, whole or not at all. Returns the number of rows."""
    check_table_destination(path)
    suffix = Path(path).suffix.lower()
    with replacing(path) as scratch, scratch.open("wb") as stream:
        if suffix in _SEPARATORS:
            return write_text(frames, stream, _SEPARATORS[suffix])
        schema, batches = _as_arrow(frames)
        with pyarrow.parquet.ParquetWriter(stream, schema) as writer:
            return _write_all(batches, writer)


def write_text(frames: Iterable[pd.DataFrame], stream: BinaryIO, separator: str = ",") -> int:
    """Text that a spreadsheet would take for a formula gets an apostrophe in front."""
    schema, batches = _as_arrow(frames)
    stream.write(f"{separator.join(schema.names)}\n".encode())
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter=separator)
    with pyarrow.csv.CSVWriter(stream, schema, write_options=options) as writer:
        defused = (pa.record_batch(list(map(_defused, batch.columns)), schema) for batch in batches)
        return _write_all(defused, writer)


def _write_all(batches: Iterable[Any], writer: Any) -> int:
    n_rows = 0
    for batch in batches:
        writer.write_batch(batch)
        n_rows += len(batch)
    return n_rows


def _as_arrow(frames: Iterable[pd.DataFrame]) -> tuple[Any, Iterator[Any]]:
    """The schema, and the rows in batches. Ids of mixed kinds become text."""

    def converted(frame: pd.DataFrame) -> Any:
        texts = {name: "string" for name, dtype in frame.dtypes.items() if dtype.kind == "O"}
        table = pa.Table.from_pandas(frame.astype(texts), preserve_index=False).replace_schema_metadata()
        return table.cast(
            pa.schema([(its.name, pa.string() if its.name in texts else its.type) for its in table.schema])
        )

    tables = map(converted, frames)
    first = next(tables)
    return first.schema, (
        batch for table in itertools.chain([first], tables) for batch in table.to_batches(_ROWS_A_WRITE)
    )


def _defused(column: Any) -> Any:
    return pc.replace_substring_regex(column, _FORMULA, r"'\1") if pa.types.is_string(column.type) else column
