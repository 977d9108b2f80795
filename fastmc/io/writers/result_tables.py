"""Result tables to CSV, TSV, Parquet or JSON Lines, a batch at a time."""

import csv
import io
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from fastmc.errors import InputError, check_choice, shown
from fastmc.runtime.atomic import replacing
from fastmc.runtime.locations import FilePath
from fastmc.runtime.workers import Workers, spans

_FORMATS = {".csv": "csv", ".tsv": "tsv", ".parquet": "parquet", ".pq": "parquet", ".jsonl": "json", ".ndjson": "json"}
_SEPARATORS = {"csv": ",", "tsv": "\t"}
_FORMULA_START = r"(?s)^(\s*[-+=@].|[\t\r])"
_NUMBER = r"^\s*[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_ROWS_PER_WRITE = 1 << 18
_BATCHES_PER_THREAD = 2


def table_format(path: FilePath) -> str:
    """The format that a file's name asks for."""
    suffix = Path(path).suffix.lower()
    if suffix not in _FORMATS:
        raise InputError(f"{path}: end the name in .csv, .tsv, .parquet or .jsonl, to say which format to write.")
    return _FORMATS[suffix]


def is_for_spreadsheets(path: FilePath) -> bool:
    return table_format(path) in _SEPARATORS


def check_no_formula(cells: Any) -> None:
    """Refuse text that a spreadsheet would run. Escaping it unasked would break the joins of a job."""
    dtype = getattr(cells, "dtype", np.dtype(object))
    if dtype.kind in "biuf":
        return
    texts = cells if isinstance(cells, pa.Array) else _as_text(pd.Series(cells))
    formulas = texts.filter(_is_formula(texts))
    if len(formulas):
        raise InputError(
            f"{shown(formulas[0].as_py())} starts like a formula, which a spreadsheet would run on opening the CSV. "
            "Choose --csv-ids exact to keep such text as it is, --csv-ids spreadsheet to put an apostrophe in "
            "front, or a .parquet or .jsonl file."
        )


def write_table(
    frames: Iterable[pd.DataFrame], path: FilePath, csv_ids: str | None = None, n_jobs: int | None = 1
) -> int:
    """Write one or more frames as one file, whole or not at all. Returns the number of rows."""
    file_format = table_format(path)
    with replacing(path) as scratch, scratch.open("wb") as stream:
        if file_format in _SEPARATORS:
            return write_csv(frames, stream, _SEPARATORS[file_format], csv_ids, n_jobs)
        return _write_json_lines(frames, stream) if file_format == "json" else _write_parquet(frames, stream)


def write_csv(
    frames: Iterable[pd.DataFrame], stream: BinaryIO, separator: str, csv_ids: str | None, n_jobs: int | None
) -> int:
    """Write delimited text, and return the number of rows.

    `csv_ids` says what happens to text that starts like a formula: "exact" keeps it, "spreadsheet" puts an
    apostrophe in front, and None makes it an error.
    """
    check_choice("csv_ids", csv_ids, (None, "exact", "spreadsheet"))

    def guarded(column: Any) -> Any:
        if csv_ids == "exact" or not pa.types.is_string(column.type):
            return column
        if csv_ids is None:
            check_no_formula(column)
            return column
        return pc.if_else(_is_formula(column), pc.binary_join_element_wise("'", column, ""), column)

    def as_lines(batch: Any) -> Any:
        lines = pa.BufferOutputStream()
        options = pyarrow.csv.WriteOptions(include_header=False, delimiter=separator)
        pyarrow.csv.write_csv(pa.record_batch(list(map(guarded, batch.columns)), schema), lines, options)
        return lines.getvalue()

    schema, batches = _as_arrow(frames)
    header = io.StringIO()  # Arrow would quote every name
    csv.writer(header, delimiter=separator).writerow(guarded(pa.array(schema.names)).to_pylist())
    stream.write(header.getvalue().removesuffix("\r\n").encode() + b"\n")
    n_rows = 0
    with Workers(n_jobs) as workers:  # formatting the numbers is most of the work
        while group := list(itertools.islice(batches, _BATCHES_PER_THREAD * workers.count)):
            stream.writelines(workers.map(as_lines, group))
            n_rows += sum(map(len, group))
    return n_rows


def json_lines(frames: Iterable[pd.DataFrame]) -> Iterator[bytes]:
    """The rows as JSON objects, one on each line, in batches. A fault in the first frame is raised at once."""
    _, batches = _as_arrow(frames)
    exact_frames = (batch.to_pandas(integer_object_nulls=True) for batch in batches)
    return (
        frame.to_json(orient="records", lines=True, double_precision=15, force_ascii=False, date_format="iso").encode()
        for frame in exact_frames
    )


def _write_json_lines(frames: Iterable[pd.DataFrame], stream: BinaryIO) -> int:
    n_rows = 0
    for lines in json_lines(frames):
        stream.write(lines)
        n_rows += lines.count(b"\n")
    return n_rows


def _write_parquet(frames: Iterable[pd.DataFrame], stream: BinaryIO) -> int:
    n_rows = 0
    schema, batches = _as_arrow(frames)
    with pyarrow.parquet.ParquetWriter(stream, schema) as writer:
        for batch in batches:
            writer.write_batch(batch)
            n_rows += len(batch)
    return n_rows


def _as_arrow(frames: Iterable[pd.DataFrame]) -> tuple[Any, Iterator[Any]]:
    """The schema, and the rows in batches that are not empty. Ids of mixed kinds become text."""

    def converted(rows: pd.DataFrame) -> Any:
        return pa.record_batch([_as_array(column) for _, column in rows.items()], list(map(str, rows.columns)))

    frames = iter(frames)
    first = next(frames)
    all_frames = itertools.chain([first], frames)
    pieces = (frame.iloc[span] for frame in all_frames for span in spans(len(frame), _ROWS_PER_WRITE))
    return converted(first.iloc[:0]).schema, map(converted, pieces)


def _as_array(column: "pd.Series[Any]") -> Any:
    return _as_text(column).cast(pa.string()) if column.dtype.kind == "O" else pa.array(column)


def _as_text(cells: "pd.Series[Any]") -> Any:
    """A copy: a slice would keep the offsets of its column, and those of `pa.string()` end at 2 GB."""
    texts = pa.array(cells.astype("string"))
    return texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else pa.concat_arrays([texts])


def _is_formula(texts: Any) -> Any:
    """Mark the texts that a spreadsheet would run."""
    # The patterns are slow, so they see only the texts whose first character fits. Spaces, + and - sort before ".".
    is_candidate = pc.or_(pc.less(texts, "."), pc.or_(pc.starts_with(texts, "="), pc.starts_with(texts, "@")))
    is_candidate = is_candidate.fill_null(False)
    candidates = texts.filter(is_candidate)
    is_formula = pc.and_not(
        pc.match_substring_regex(candidates, _FORMULA_START), pc.match_substring_regex(candidates, _NUMBER)
    )
    return pc.replace_with_mask(is_candidate, is_candidate, is_formula)
