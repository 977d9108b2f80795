"""Files with one row for each user, or item: groups, features, titles and lists of ids."""

import re
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fastmc._typing import Array
from fastmc.data.building import id_column
from fastmc.data.coding import dictionary_of, encode
from fastmc.data.columns import Request, check_distinct_names, holds_ids, is_unnamed
from fastmc.data.meaning import cell_key
from fastmc.data.tables import Table
from fastmc.errors import InputError
from fastmc.io.readers.arrow_columns import Columns, compacted, is_blank, load_batches, whole_columns
from fastmc.io.readers.formats import open_source
from fastmc.io.readers.input_file import BYTE_ORDER_MARK, InputFile
from fastmc.io.readers.input_paths import expanded
from fastmc.io.readers.source import Dialect, Source
from fastmc.io.readers.spelled_ids import spelled_ids
from fastmc.runtime.locations import FilePath
from fastmc.runtime.workers import Workers

_FAILED_FORMULA = re.compile(r"#(DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!)")  # a spreadsheet's cell without a value
_PLAIN_NUMBER = r"^-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?$"


class _TableById(NamedTuple):
    ids: "pd.Index[Any]"
    table: Table  # the other columns that have names
    is_text: bool  # whether the cells have no types of their own


def read_attributes(path: FilePath, kind: str, encoding: str = "utf-8", n_jobs: int | None = None) -> pd.DataFrame:
    """A file with one row for each user, or item, as a frame by id.

    The ids are in the column that is named for them, or else in the first. In text, a column of numbers is
    numeric, and "Action|Comedy" is a list of tags.
    """
    ids, table, is_text = _read_by_id(path, kind, encoding, n_jobs)
    check_distinct_names(table.names, table.source)
    features = {
        str(name): _parse_feature(column) if is_text else column.to_pandas()
        for name, column in zip(table.names, table.columns, strict=True)
    }
    return pd.DataFrame(features, pd.RangeIndex(len(ids))).set_axis(ids)


def read_titles(path: FilePath, encoding: str = "utf-8", n_jobs: int | None = None) -> "pd.Series[str]":
    """The items' titles, by id. They are in the column that is named for them, or else in the first beside the ids."""
    ids, table, _ = _read_by_id(path, "item", encoding, n_jobs)
    if not table.names:
        raise InputError(f"{table.source} has only ids. Give a column of titles beside them.")
    named = (position for position, name in enumerate(table.names) if str(name).casefold().endswith(("title", "name")))
    cells = table.columns[next(named, 0)].to_pandas().set_axis(ids)
    titles: pd.Series[str] = cells.dropna().astype(str).str.strip()
    return titles[titles != ""].rename("title")


def read_ids(path: FilePath, encoding: str = "utf-8") -> list[str]:
    """A text file with one id on each line."""
    ids = []
    for name in expanded(path):
        file = InputFile.from_name(name, encoding)
        with file.naming_errors():
            ids += [line.removeprefix(BYTE_ORDER_MARK).strip().strip('"') for line in file.lines()]
    return [id_ for id_ in ids if id_]


def _read_by_id(path: FilePath, kind: str, encoding: str, n_jobs: int | None) -> _TableById:
    file_name, *others = expanded(path)
    if others:
        raise InputError(f"{path} matches {len(others) + 1:,} files. Give the {kind}s in one.")
    file = InputFile.from_name(file_name, encoding)
    with file.naming_errors(), Workers(n_jobs) as workers:
        source = open_source(file, Request((kind,)), Dialect(encoding=encoding))
        id_position = next((position for position, name in enumerate(source.names) if holds_ids(name, kind)), 0)
        columns = _read_columns(source, id_position, workers)
        is_filled = ~np.all([is_blank(column).to_numpy() for column in columns], axis=0)
        id_table = Table([kind], [encode(columns[id_position], workers)], source.name, source.place)
        if source.is_text:
            id_table = replace(id_table, columns=[spelled_ids(id_table.columns[0], kind, id_table.where)])
        ids = id_column(id_table, {kind: 0}, kind, is_filled, workers)
    kept = [position for position, name in enumerate(source.names) if position != id_position and not is_unnamed(name)]
    names = [source.names[position] for position in kept]
    table = Table(names, [columns[position].filter(is_filled) for position in kept], source.name)
    return _TableById(pd.Index(ids.distinct[ids.codes], name=kind), table, source.is_text)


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
    numbers = _parse_numbers(texts)
    if numbers is not None:
        return numbers[codes]
    labels = pc.if_else(pc.equal(texts, ""), None, texts).to_numpy(zero_copy_only=False)
    are_tags = pc.match_substring(texts, "|")
    tags = pc.split_pattern(texts.filter(are_tags), "|").to_pylist()
    labels[are_tags.to_numpy(zero_copy_only=False)] = np.fromiter(tags, object)
    return np.asarray(labels[codes])


def _parse_numbers(texts: Any) -> Array | None:
    """None if one of the texts is a word, or a code with a leading zero, such as a postcode."""
    is_plain = pc.match_substring_regex(texts, _PLAIN_NUMBER)
    others = []  # empty cells, decimal commas and the like
    for cell in texts.filter(pc.invert(is_plain)):
        text = cell.as_py() or ""
        key = None if _FAILED_FORMULA.fullmatch(text) else cell_key(text)
        if isinstance(key, str):
            return None
        others.append(key)
    if pc.match_substring_regex(texts, "^0[0-9]").true_count:
        return None
    plain = pc.if_else(is_plain, texts, None).cast(pa.float64())
    numbers = pc.replace_with_mask(plain, pc.invert(is_plain), pa.array(others, pa.float64()))
    return np.asarray(numbers.to_numpy(zero_copy_only=False))
