"""What the cells of a feature say: numbers, dates, vectors or labels.

A function that gives None says that the column holds something else.
"""

import re
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fastmc._typing import Array
from fastmc.data.meaning import cell_key
from fastmc.data.spreadsheet_dates import UnclearTimeError
from fastmc.data.times import TimeReader, read_times
from fastmc.errors import InputError

_MAX_STRAY_SHARE = 0.1  # of the distinct cells; with more words, a column holds labels
_SAMPLE_SIZE = 100
_PLAIN_KINDS = "string", "integer", "floating", "boolean", "categorical"
_NUMBER_KINDS = "integer", "floating", "mixed-integer-float", "decimal", "empty"
_NO_VALUE = re.compile(r"#(DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!)|[-–—?.]")  # a failed formula, or a dash
_PLAIN_NUMBER = r"^-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?$"
_GROUP_MARKS = "'\u2019 "  # beside the comma and the point
_UNIT = "^(-?)[$€£¥] ?| ?[$€£¥%]$"
_GROUPED_WITH_POINT = rf"^[-+−]?[1-9][0-9]{{0,2}}(,[0-9]{{2}})*([,{_GROUP_MARKS}][0-9]{{3}})+(\.[0-9]+)?$"
_WITH_DECIMAL_COMMA = rf"^[-+−]?([0-9]+|[1-9][0-9]{{0,2}}([.{_GROUP_MARKS}][0-9]{{3}})+)(,[0-9]+([eE][-+]?[0-9]+)?)?$"
_DATE = r"\d{4}-\d\d$|.*(\d+[-/.]\d+[-/.]\d+|[A-Za-z]{3}.*\d{4}|\d-[A-Za-z]{3}-\d)"  # a bare number is no date
_VECTOR_TEXT = r"\[.*\]$|[^|]*(\|[^|]*)+$"


def as_texts(column: "pd.Series[Any]") -> Any:
    """The cells as Arrow text, without the spaces around them."""
    return pc.utf8_trim_whitespace(pa.array(column.astype("string[pyarrow]")).cast(pa.string()))


def cell_kind(column: "pd.Series[Any]") -> str:
    """What the filled cells hold, in the words of pandas's `infer_dtype`."""
    return pd.api.types.infer_dtype(column.dropna())


def are_words(column: "pd.Series[Any]") -> bool:
    """Whether the first distinct texts already rule out numbers, dates and vectors. That saves passes over all."""
    if cell_kind(column) != "string":
        return False
    texts = pd.Series(column.unique()[:_SAMPLE_SIZE]).dropna().astype(object)
    return any(texts) and not any(re.match(rf"\W*\d|{_DATE}", text) for text in texts)


def typed_numbers(column: "pd.Series[Any]") -> Array | None:
    """From numbers of any type, flags and durations."""
    kind = cell_kind(column)
    if kind.startswith("timedelta"):
        return pd.to_timedelta(column).dt.total_seconds().to_numpy(np.float64)
    is_numeric = pd.api.types.is_numeric_dtype(column) or kind in _NUMBER_KINDS
    if not is_numeric or kind == "complex":
        return None
    numbers = np.full(len(column), np.nan)
    numbers[column.notna().to_numpy()] = column.dropna().to_numpy(np.float64)
    return numbers


def spelled_numbers(texts: Any, decimal_comma: bool = False) -> Array | None:
    """From Arrow text, such as 1,250.25 or $5. With `decimal_comma`, from text such as 1.250,25."""
    if not decimal_comma and not pc.match_substring_regex(texts, f"{_PLAIN_NUMBER}|^$").false_count:
        return np.array(pc.if_else(pc.equal(texts, ""), None, texts).cast(pa.float64()), np.float64)
    texts = _without_units(texts)
    is_grouped = pc.match_substring_regex(texts, _WITH_DECIMAL_COMMA if decimal_comma else _GROUPED_WITH_POINT)
    ungrouped = pc.replace_substring_regex(texts, f"[{'.' if decimal_comma else ','}{_GROUP_MARKS}]", "")
    texts = pc.if_else(is_grouped, pc.replace_substring(ungrouped, ",", "."), texts)

    is_plain = pc.match_substring_regex(texts, _PLAIN_NUMBER).fill_null(False)
    others = []  # empty cells, signs and the like
    for cell in texts.filter(pc.invert(is_plain)):
        key = _key_of(cell.as_py() or "")
        if isinstance(key, str):
            return None
        others.append(key)
    numbers = np.array(pc.if_else(is_plain, texts, None).cast(pa.float64()), np.float64)
    numbers[~np.array(is_plain, bool)] = np.array(others, np.float64)
    return numbers


def has_decimal_commas(texts: Any) -> bool:
    """Whether a cell such as 3,5 shows that the commas of this column do not group thousands."""
    with_commas = _without_units(texts.filter(pc.match_substring(texts, ",")))
    return bool(pc.match_substring_regex(with_commas, _GROUPED_WITH_POINT).false_count)


def stray_word(texts: Any) -> str | None:
    """A word in a column that is otherwise plainly one of measurements: nearly all cells are numbers with fractions."""
    distinct = texts.drop_null().unique()
    is_number = pc.match_substring_regex(_without_units(distinct), r"^[-+]?[0-9][0-9,.]*$")
    n_fractions = pc.match_substring_regex(distinct.filter(is_number), r"[.,][0-9]").true_count
    if 2 * n_fractions <= len(distinct) or is_number.false_count > _MAX_STRAY_SHARE * len(distinct):
        return None
    if spelled_numbers(distinct.filter(is_number), has_decimal_commas(distinct.filter(is_number))) is None:
        return None  # dates or versions, such as 1.2.3
    others = distinct.filter(pc.invert(is_number)).to_pylist()
    return next((text for text in others if isinstance(_key_of(text), str)), None)


def has_leading_zeros(texts: Any) -> bool:
    """Such digits are a code, as a postcode is."""
    return bool(pc.match_substring_regex(texts, "^0[0-9]").true_count)


def date_seconds(column: "pd.Series[Any]", reader: TimeReader) -> Array | None:
    """The seconds since 1970, from dates of any type or from text."""
    kind = cell_kind(column)
    if kind == "period":
        column = pd.Series(pd.PeriodIndex(column).to_timestamp())
    elif kind == "string":
        column = _without_empty_texts(column)
        if not column.dropna().str.match(_DATE).all():
            return None
    elif kind not in ("date", "datetime", "datetime64", "empty"):
        return None
    if column.isna().all():
        return np.full(len(column), np.nan)
    try:
        times = read_times(column, reader)
    except UnclearTimeError:
        return None
    if times.dtype.kind != "M":
        return None
    return np.asarray((times - np.datetime64(0, "s")) / np.timedelta64(1, "s"))


def vectors(column: "pd.Series[Any]", name: str, are_expected: bool = False) -> Array | None:
    """A row for each list of numbers. Lists of whole numbers without repeats are tags, unless `are_expected`."""
    cells = column.dropna()
    if cell_kind(cells) == "string":
        cells = _without_empty_texts(cells).dropna()
        if not cells.str.replace("\n", " ").str.match(_VECTOR_TEXT).all():
            return None
        cells = cells.astype(object).map(lambda text: re.findall(r"[^][|,\s]+", text))
    if not all(isinstance(cell, list | tuple | np.ndarray) for cell in cells):
        return None
    try:
        rows = {row: np.asarray(cell, np.float64).ravel() for row, cell in cells.items() if len(cell)}
    except (TypeError, ValueError):
        return None
    has_fractions = any((np.nan_to_num(vector) % 1).any() for vector in rows.values())
    sizes = sorted({len(vector) for vector in rows.values()})
    if not are_expected and not has_fractions:
        n_repeating = sum(len(np.unique(vector)) < len(vector) for vector in rows.values())
        if len(sizes) != 1 or 2 * n_repeating <= len(rows):
            return None
    if len(sizes) > 1:
        raise InputError(
            f"The {name} has lists of {sizes[0]:,} and of {sizes[-1]:,} numbers. Give an embedding one length."
        )
    matrix = np.full((len(column), max(sizes, default=0)), np.nan)
    if rows:
        matrix[np.array(list(rows))] = list(rows.values())
    return matrix


def has_text(column: "pd.Series[Any]") -> bool:
    """Whether the cells are text, perhaps with numbers among it."""
    kind = cell_kind(column)
    if kind.startswith("mixed"):
        return all(isinstance(cell, str | Number) for cell in column.dropna())
    return kind == "string"


def has_lists(column: "pd.Series[Any]") -> bool:
    return _is_mixed(column) and any(map(pd.api.types.is_list_like, column))


def labels_of(column: "pd.Series[Any]") -> tuple[Array, Array, Array]:
    """Each label's row and code, and the text of each code. Each tag of a list is a label."""
    labels = column.dropna()
    if _is_mixed(labels):
        cell_types = set(map(type, labels.to_numpy()))
        if any(issubclass(cell_type, set | frozenset) for cell_type in cell_types):  # a set has no fixed order
            labels = labels.map(lambda cell: sorted(cell, key=str) if isinstance(cell, set | frozenset) else cell)
        labels = labels.explode().dropna()
    if _is_mixed(labels):  # hashing would take True for 1, and refuse a list
        labels = labels.astype(object).map(_as_text)
    codes, distinct = pd.factorize(labels)
    text_codes, texts = pd.factorize(np.fromiter(map(_as_text, distinct.astype(object)), object))
    return labels.index.to_numpy(np.int64), text_codes[codes], texts


def _without_units(texts: Any) -> Any:
    """Wide digits and special spaces also become plain ones."""
    return pc.replace_substring_regex(pc.utf8_normalize(texts, "NFKC"), _UNIT, r"\1")


def _key_of(text: str) -> float | str | None:
    return None if _NO_VALUE.fullmatch(text) else cell_key(text)


def _without_empty_texts(column: "pd.Series[Any]") -> "pd.Series[Any]":
    texts = column.astype("string").str.strip()
    empty = [text for text in texts[texts.str.len().le(len("#DIV/0!"))].unique() if _key_of(text) is None]
    return texts.mask(texts.isin(empty))


def _is_mixed(cells: "pd.Series[Any]") -> bool:
    """Whether they are anything but plain values of one kind."""
    return cells.dtype.kind == "O" and pd.api.types.infer_dtype(cells) not in _PLAIN_KINDS


def _as_text(label: object) -> str:
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)
