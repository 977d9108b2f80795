"""Files with a row for each user, or item: groups, features, titles and lists of ids."""

import re
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fastmc._typing import Array
from fastmc.data.building import id_column
from fastmc.data.columns import Request, holds_ids, is_filler
from fastmc.data.meaning import cell_key
from fastmc.data.tables import Table, dictionary_of, encode
from fastmc.errors import InputError, shown
from fastmc.io.readers.formats import open_source
from fastmc.io.readers.input_files import InputFile, expanded, held
from fastmc.io.readers.source import Dialect, is_blank, narrowed, whole_columns
from fastmc.io.readers.spelled_ids import spelled_ids
from fastmc.runtime.locations import FilePath
from fastmc.runtime.workers import Workers

_FAILED_FORMULA = re.compile(r"#(DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!)")  # as a spreadsheet saves it: no value
_PLAIN_NUMBER = r"^-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?$"


def read_attributes(path: FilePath, kind: str, encoding: str = "utf-8", n_jobs: int | None = None) -> pd.DataFrame:
    """A file with a row for each user, or item, as a frame by id.

    The ids are in the column that is named for them, or else in the first. In text, a column of numbers is
    numeric, and "Action|Comedy" is a list of tags.
    """
    table, ids, is_text = _by_id(path, kind, encoding, n_jobs)
    for name, count in Counter(table.names).most_common(1):
        if count > 1:
            raise InputError(f"{table.source}: {count} columns are called {shown(name)}. Give each its own name.")
    features = {
        str(name): _feature(column) if is_text else column.to_pandas()
        for name, column in zip(table.names, table.columns, strict=True)
    }
    return pd.DataFrame(features, pd.RangeIndex(len(ids))).set_axis(ids)


def read_titles(path: FilePath, encoding: str = "utf-8", n_jobs: int | None = None) -> "pd.Series[str]":
    """The items' titles, by id: the column that is named for them, or else the first beside the ids."""
    table, ids, _ = _by_id(path, "item", encoding, n_jobs)
    if not table.names:
        raise InputError(f"{table.source} has only ids. Give a column of titles beside them.")
    named = (at for at, name in enumerate(table.names) if str(name).casefold().endswith(("title", "name")))
    titles: pd.Series[str] = table.columns[next(named, 0)].to_pandas().set_axis(ids).dropna().astype(str).str.strip()
    return titles[titles != ""].rename("title")


def read_ids(path: FilePath, encoding: str = "utf-8") -> list[str]:
    """A text file with an id on each line."""
    ids = []
    for name in expanded(path):
        file = InputFile.named(name, encoding)
        with file.naming_faults():
            ids += [line.removeprefix("\ufeff").strip().strip('"') for line in file.lines()]
    return [one for one in ids if one]


def _by_id(path: FilePath, kind: str, encoding: str, n_jobs: int | None) -> "tuple[Table, pd.Index[Any], bool]":
    """A file's named columns beside the ids, the ids, and whether the cells are untyped text."""
    name, *others = expanded(path)
    if others:
        raise InputError(f"{path} matches {len(others) + 1:,} files. Give the {kind}s in one.")
    file = InputFile.named(name, encoding)
    with file.naming_faults(), Workers(n_jobs) as workers:
        source = open_source(file, Request((kind,)), Dialect(encoding=encoding))
        names = source.names
        ids_at = next((at for at, name in enumerate(names) if holds_ids(name, kind)), 0)

        def compact(batch: list[Any]) -> list[Any]:
            return [narrowed(one, False) if at == ids_at and source.is_text else one for at, one in enumerate(batch)]

        columns = whole_columns(held(source.read(range(len(names)), compact, workers), source.name), len(names))
        table = Table([kind], [encode(columns[ids_at], workers)], source.name, source.place)
        if source.is_text:
            table = replace(table, columns=[spelled_ids(table.columns[0], kind, table.where)])
        filled = ~np.all([is_blank(column).to_numpy() for column in columns], axis=0)
        ids = id_column(table, {kind: 0}, kind, filled, workers)
    kept = [at for at, name in enumerate(names) if at != ids_at and not is_filler(name)]
    table = Table([names[at] for at in kept], [columns[at].filter(filled) for at in kept], source.name)
    return table, pd.Index(ids.distinct[ids.codes], name=kind), source.is_text


def _feature(column: Any) -> Array:
    """A column of text as numbers, or else as labels and lists of tags."""
    distinct, places = dictionary_of(column)
    texts = pc.utf8_trim_whitespace(distinct)
    if (numbers := _numbers(texts)) is not None:
        return numbers[places]
    labels = pc.if_else(pc.equal(texts, ""), None, texts).to_numpy(zero_copy_only=False)
    are_tags = pc.match_substring(texts, "|")
    tags = pc.split_pattern(texts.filter(are_tags), "|").to_pylist()
    labels[are_tags.to_numpy(zero_copy_only=False)] = np.fromiter(tags, object)
    return np.asarray(labels[places])


def _numbers(texts: Any) -> Array | None:
    """None if one of the texts is a word, or a code with a leading zero, such as a postcode."""
    is_plain = pc.match_substring_regex(texts, _PLAIN_NUMBER)
    others = []  # empty cells, decimal commas and the like
    for text in texts.filter(pc.invert(is_plain)):
        if isinstance(key := None if _FAILED_FORMULA.fullmatch(text.as_py() or "") else cell_key(text.as_py()), str):
            return None
        others.append(key)
    if pc.match_substring_regex(texts, "^0[0-9]").true_count:
        return None
    plain = pc.if_else(is_plain, texts, None).cast(pa.float64())
    numbers = pc.replace_with_mask(plain, pc.invert(is_plain), pa.array(others, pa.float64()))
    return np.asarray(numbers.to_numpy(zero_copy_only=False))
