"""Files with one row for each user, or item: groups, features, titles and lists of ids."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from fastmc._typing import Array
from fastmc.data import feature_cells
from fastmc.data.attributes import find_id_column
from fastmc.data.building import id_column
from fastmc.data.coding import dictionary_of, encode
from fastmc.data.columns import check_distinct_names, find_column, is_unnamed, listed
from fastmc.data.meaning import is_number
from fastmc.data.tables import Table
from fastmc.data.totals import is_total
from fastmc.errors import InputError, shown
from fastmc.io.readers.arrow_columns import Columns, compacted, is_blank, load_batches, whole_columns
from fastmc.io.readers.input_file import BYTE_ORDER_MARK, InputFile
from fastmc.io.readers.input_paths import expanded
from fastmc.io.readers.joined_parts import JoinedParts
from fastmc.io.readers.source import Dialect, Source
from fastmc.io.readers.spelled_ids import spelled_ids
from fastmc.runtime.locations import FilePath
from fastmc.runtime.workers import Workers

_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
_DATE_IN_WORDS = rf"^(?:\w+,? )?(?:\d+[ -]{_MONTH}|{_MONTH}(?: \d+)?),?[ -]\d+$"
_TIME = rf"\d:\d\d:\d\d|\d[T ]\d\d?:\d\d|{_DATE_IN_WORDS}"
_TEXT_NAMES = ("title",), ("name",), ("body", "text", "statement", "question", "label", "description")  # best first


class _TableById(NamedTuple):
    ids: "pd.Index[Any]"
    table: Table  # the other columns that have names
    is_text: bool  # whether the cells have no types of their own


def read_attributes(
    path: FilePath, kind: str, encoding: str = "utf-8", n_jobs: int | None = None, id_name: Hashable | None = None
) -> pd.DataFrame:
    """A file with one row for each user, or item, as a frame by id.

    The ids are in the column `id_name`, or in one that is named for them, or else in the first. In text, a column
    of numbers is numeric, and "Action|Comedy" is a list of tags.
    """
    ids, table, is_text = _read_by_id(path, kind, encoding, n_jobs, id_name)
    check_distinct_names(table.names, table.source)
    features = {
        str(name): _parse_feature(column) if is_text else column.to_pandas()
        for name, column in zip(table.names, table.columns, strict=True)
    }
    return pd.DataFrame(features, pd.RangeIndex(len(ids))).set_axis(ids)


def read_titles(
    path: FilePath,
    encoding: str = "utf-8",
    n_jobs: int | None = None,
    id_name: Hashable | None = None,
    column: str | None = None,
) -> "pd.Series[str]":
    """The items' titles, by id. They are in `column`, or in one that is named for them, or in the first with words."""
    ids, table, _ = _read_by_id(path, "item", encoding, n_jobs, id_name)
    if not table.names:
        raise InputError(f"{table.source} has only ids. Give a column of titles beside them.")
    position = _find_titles(table) if column is None else _find_named_titles(table, column)
    cells = table.columns[position].to_pandas().set_axis(ids)
    titles: pd.Series[str] = cells.dropna().astype(str).str.replace("[\u00a0\u202f]", " ", regex=True).str.strip()
    return titles[titles != ""].rename("title")


def read_ids(path: FilePath, encoding: str = "utf-8") -> list[str]:
    """A text file with one id on each line."""
    ids = []
    for name in expanded(path):
        file = InputFile.from_name(name, encoding)
        with file.naming_errors():
            ids += [line.removeprefix(BYTE_ORDER_MARK).strip().strip('"') for line in file.lines()]
    return [id_ for id_ in ids if id_]


def _find_named_titles(table: Table, column: str) -> int:
    """Without a header, a column's name is its position in the file."""
    names = list(map(str, table.names))
    if column.isdecimal() and column not in names:
        raise InputError(f"{table.source}: no column of titles is called {column}. Choose from {listed(table.names)}.")
    return find_column(names, "title", column, table.source)


def _find_titles(table: Table) -> int:
    names = [str(name).strip().casefold() for name in table.names]
    if "title" in names:
        return names.index("title")
    with_words = [position for position, column in enumerate(table.columns) if _has_words(column.to_pandas())]
    for endings in _TEXT_NAMES:
        named = [position for position in with_words if names[position].endswith(endings)]
        if named:
            return min(named, key=lambda position: names[position] not in endings)
    if not with_words:
        raise InputError(
            f"{table.source}: found no titles in {listed(table.names)}, only numbers and times. "
            "Name the column with --titles-column."
        )
    return with_words[0]


def _has_words(column: "pd.Series[Any]") -> bool:
    """Whether most filled cells are text that is no number, date or time."""
    cells = column.dropna().astype(object)
    if feature_cells.cell_kind(cells) != "string":
        return False
    texts = cells[cells.str.strip() != ""]
    are_words = texts.str.contains(r"[^\W\d_]") & ~texts.str.contains(_TIME)
    return bool(2 * are_words.sum() >= max(len(texts), 1))


def _read_by_id(path: FilePath, kind: str, encoding: str, n_jobs: int | None, id_name: Hashable | None) -> _TableById:
    source = JoinedParts(path, kind, Dialect(encoding=encoding))
    with Workers(n_jobs) as workers:
        named_position = find_id_column(source.names, kind, id_name)
        id_position = named_position or 0
        columns = _read_columns(source, id_position, workers)
        is_filled = ~np.all([is_blank(column).to_numpy() for column in columns], axis=0)
        id_table = Table([kind], [encode(columns[id_position], workers)], source.name, source.place)
        if source.is_text:
            id_table = replace(id_table, columns=[spelled_ids(id_table.columns[0], kind, id_table.where)])
        _check_no_total(columns[id_position], is_filled, id_table)
        ids = id_column(id_table, {kind: 0}, kind, is_filled, workers)
    kept = [position for position, name in enumerate(source.names) if position != id_position and not is_unnamed(name)]
    names = [source.names[position] for position in kept]
    table = Table(names, [columns[position].filter(is_filled) for position in kept], source.name)
    index_name = None if named_position is None else kind  # a first column may only number the rows
    return _TableById(pd.Index(ids.distinct[ids.codes], name=index_name), table, source.is_text)


def _check_no_total(ids: Any, is_filled: Array, table: Table) -> None:
    """Where all other ids are numbers, a last one such as "Total" is no id."""
    rows = np.flatnonzero(is_filled)
    if len(rows) < 2 or not is_total(last := ids[rows[-1]].as_py()):
        return
    if all(map(is_number, ids.take(rows[:-1]).to_pylist())):
        raise InputError(f"{table.where(rows[-1])}: {shown(last)} sums up the table. Remove that row.")


def _read_columns(source: Source, id_position: int, workers: Workers) -> Columns:
    def compact_ids(batch: Columns) -> Columns:
        if source.is_text:
            batch[id_position] = compacted(batch[id_position], may_encode=False)
        return batch

    n_columns = len(source.names)
    batches = source.read(range(n_columns), compact_ids, workers)
    return whole_columns(load_batches(batches, source.name), n_columns)


def _parse_feature(column: Any) -> Array:
    """A column of text as numbers, or else as labels and lists of tags."""
    distinct, codes = dictionary_of(column)
    texts = pc.utf8_trim_whitespace(distinct)
    numbers = feature_cells.spelled_numbers(texts, feature_cells.has_decimal_commas(texts))
    if numbers is not None and not feature_cells.has_leading_zeros(texts):
        return numbers[codes]
    labels = pc.if_else(pc.equal(texts, ""), None, texts).to_numpy(zero_copy_only=False)
    are_tags = pc.match_substring(texts, "|")
    tags = pc.split_pattern(texts.filter(are_tags), "|").to_pylist()
    labels[are_tags.to_numpy(zero_copy_only=False)] = np.fromiter(tags, object)
    return np.asarray(labels[codes])
