"""Which column of a wide table holds the ids, and which columns are items."""

import itertools
import re
import shlex
from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from fastmc._typing import Array
from fastmc.data.array_ops import pair_keys
from fastmc.data.coding import Coded, encode
from fastmc.data.columns import Request, check_distinct_names, find_column, holds_ids, is_unnamed, listed, role_of
from fastmc.data.meaning import MAX_STEPS, Meaning, cell_key, is_number, numbers_among
from fastmc.data.shape import plausible_range
from fastmc.errors import InputError, shown
from fastmc.io.readers.arrow_columns import concatenate
from fastmc.io.readers.source import Source
from fastmc.runtime.workers import Workers

_POLIS_USER_COLUMNS = {"group-id", "n-comments", "n-votes", "n-agree", "n-disagree", "xid"}
_QUALTRICS_ID = "responseid"
_QUALTRICS_USER_COLUMNS = re.compile(
    r"(start|end|recorded)date|status|ipaddress|progress|duration.*|finished|recipient.*|externalreference"
    r"|location(lat|long)itude|distributionchannel|userlanguage"
)
_NEVER_AN_ITEM = re.compile(r".*id|item|(user|participant|respondent|timestamp|__index).*")
_OTHER_ID_NAMES = _QUALTRICS_ID, "name", "__index_level_0__"
_MIN_STRAY_VALUES = 5  # fewer distinct values far off the scale may be codes
_MIN_REMARKS = 3  # fewer words in a column may be typing errors
_MIN_CELLS_FOR_SCALE = 10  # fewer cells do not show the scale
_N_SCALE_COLUMNS = 4  # that are read to see whether another column is like them
_MIN_DISTINCT_SHARE = 0.9  # of a column of text, if it holds ids and not, say, parties
_MAX_USUAL_RATING = 10  # a column of distinct whole numbers above it holds ids


def find_id_column(source: Source, request: Request, skipped: set[int], workers: Workers) -> int | None:
    """The column that the caller names, or that is named for users, or else a first column that holds ids."""
    names = source.names
    if other_roles := request.given.keys() - {"user"}:
        role = min(other_roles)
        raise InputError(f"In a wide table each column is an item. Leave out {role}= (--{role}).")
    if "user" in request.given:
        return find_column(names, "user", request.given["user"], source.name)
    candidates = [column for column, name in enumerate(names) if column not in skipped and role_of(name) != "time"]
    named = [column for column in candidates if role_of(names[column]) == "user"]
    named += [column for column in candidates[:1] if _names_item_ids(names[column])]
    named += [column for column in candidates if holds_ids(names[column], "user")]
    named += [column for column in candidates if str(names[column]).casefold() in _OTHER_ID_NAMES]
    for column in named:
        if not is_an_item(source, column, request.meaning, workers):
            return column
    for column in candidates:
        [cells] = _count_filled_cells(source, [column], workers)
        if not is_unnamed(names[column]):
            return column if _are_ids(cells, request.meaning) else None
        if cells:  # a saved index; without cells, it is an empty column to the left of the table
            return column
    return None


def _names_item_ids(name: Hashable) -> bool:
    """Such as "item" and "movieId". "Beer" may be an item itself."""
    return role_of(name) == "item" and bool(_NEVER_AN_ITEM.fullmatch(str(name).casefold()))


def find_item_columns(
    source: Source, remaining: list[int], keeps_all: bool, meaning: Meaning, workers: Workers
) -> list[int]:
    """The `remaining` columns, without those whose names show that they are not items."""
    names = source.names
    unnamed_items = [
        column for column in remaining if is_unnamed(names[column]) and is_an_item(source, column, meaning, workers)
    ]
    columns = [column for column in remaining if not is_unnamed(names[column]) or column in unnamed_items]
    if not keeps_all:
        if unnamed_items:
            raise not_items_error(source, unnamed_items, "the header gives no name to the ratings in")
        user_columns = _columns_about_the_user(source, meaning, workers)
        columns = [column for column in columns if column not in user_columns]
        _check_item_names(source, columns)
    if not columns:
        raise InputError(f"{source.name}: no column of {listed(names)} is left for the items.")
    check_distinct_names((item_name(names, column) for column in columns), source.name)
    return columns


def item_name(names: Sequence[Hashable], column: int) -> str:
    return f"column {column}" if is_unnamed(names[column]) else str(names[column])


class FilledCells:
    """What the cells show about the columns that were taken for items."""

    def __init__(self, source: Source, columns: list[int], items: Array, values: Coded, meaning: Meaning) -> None:
        """`items` holds each cell's index into `columns`."""
        self._source = source
        self._columns = np.array(columns)
        self._items = items
        self._codes = values.codes
        named = meaning.table()
        keys = [None if key in named else key for key in map(cell_key, values.distinct.tolist())]
        self._numbers = np.array([key if isinstance(key, float) else np.nan for key in keys], float)
        self._is_rating = np.array([meaning.recognises(cell) for cell in values.distinct.tolist()], bool)
        self._is_text = np.array([isinstance(key, str) for key in keys], bool) & ~self._is_rating

    def check_one_scale(self) -> None:
        """Refuse columns such as a count or an age. They stand at the sides, so the middle shows the scale."""
        width = len(self._columns)
        middle_codes = self._codes[(self._items >= width // 3) & (self._items < width - width // 3)]
        is_in_middle = np.bincount(middle_codes, minlength=len(self._numbers)) > 0
        scale = np.unique(self._numbers[is_in_middle & np.isfinite(self._numbers)])
        if len(scale) > MAX_STEPS:
            scale = scale[1:-1]  # an end may be a code for "unrated"
        if len(middle_codes) < _MIN_CELLS_FOR_SCALE or len(scale) < 2:
            return
        margin = (scale[-1] - scale[0]) / 2
        is_far_value = (self._numbers < scale[0] - margin) | (self._numbers > scale[-1] + margin)
        is_far = is_far_value[self._codes]
        far_pairs = np.unique(pair_keys(self._items[is_far], self._codes[is_far]))
        is_stray = np.bincount(far_pairs >> 32, minlength=width) >= _MIN_STRAY_VALUES
        if is_stray.any():
            finding = f"the ratings run from {shown(scale[0])} to {shown(scale[-1])}, and far beyond in"
            raise not_items_error(self._source, self._columns[is_stray], finding)

    def remark_columns(self, has_ids: bool) -> set[int]:
        """The columns with only text, among ratings. If no ids were found, they might be the ids."""
        if not self._is_text.any():
            return set()
        n_texts = self._count_by_column(self._is_text)
        n_ratings = self._count_by_column(self._is_rating)
        remarks = self._columns[(n_texts >= _MIN_REMARKS) & (n_ratings == 0)]
        if np.count_nonzero(n_ratings) <= len(remarks):
            return set()
        if len(remarks) and not has_ids:
            raise not_items_error(self._source, remarks, "there are no ratings, and only text in")
        return set(remarks.tolist())

    def _count_by_column(self, is_marked_value: Array) -> Array:
        return np.bincount(self._items[is_marked_value[self._codes]], minlength=len(self._columns))


def _check_item_names(source: Source, columns: list[int]) -> None:
    """Refuse named columns in front of numbered items."""
    names = source.names
    leading = list(itertools.takewhile(lambda column: not is_number(names[column]), columns))
    rest = columns[len(leading) :]
    if 0 < len(leading) < len(rest) and all(is_number(names[column]) for column in rest):
        raise not_items_error(source, leading, "the items have numbers for names, unlike")


def not_items_error(source: Source, columns: Iterable[int], finding: str) -> InputError:
    names = [int(column) if is_unnamed(source.names[column]) else source.names[column] for column in columns]
    noun = "columns" if len(names) > 1 else "column"
    skip = ", ".join(map(shown, names))
    flag = shlex.quote(",".join(map(str, names)))
    return InputError(
        f"{source.name}: {finding} {noun} {listed(names)}. Leave that out with skip=[{skip}] (--skip {flag}), "
        'or name the ids with user= (--user). If all are items, pass skip=[] (--skip "").'
    )


def _columns_about_the_user(source: Source, meaning: Meaning, workers: Workers) -> set[int]:
    """Times, and what Polis and Qualtrics add to each row."""
    names = [str(name).casefold() for name in source.names]
    is_qualtrics = _QUALTRICS_ID in names
    return {
        column
        for column, name in enumerate(names)
        if name in _POLIS_USER_COLUMNS
        or (is_qualtrics and _QUALTRICS_USER_COLUMNS.fullmatch(name))
        or (role_of(name) == "time" and not is_an_item(source, column, meaning, workers))
    }


def is_an_item(source: Source, column: int, meaning: Meaning, workers: Workers) -> bool:
    """Whether a column holds ratings, though its name, such as "Judge" or "Time", or the lack of one, says not."""
    if _NEVER_AN_ITEM.fullmatch(str(source.names[column]).casefold()):
        return False
    others = [other for other, name in enumerate(source.names) if other != column and not is_unnamed(name)]
    middle = others[len(others) // 2 :][:_N_SCALE_COLUMNS]
    cells, *other_cells = _count_filled_cells(source, [column, *middle], workers)
    n_filled = sum(count for _, count in cells)
    if len(cells) == n_filled and (column == 0 or _are_ids(cells, meaning)):
        return False
    scale = {cell_key(cell) for cell, _ in itertools.chain(*other_cells)}
    low, high = plausible_range(scale)

    def is_on_scale(cell: str) -> bool:
        key = cell_key(cell)
        return key in scale or (low <= key <= high if isinstance(key, float) else meaning.recognises(cell))

    return 2 * sum(count for cell, count in cells if is_on_scale(cell)) > n_filled


def _count_filled_cells(source: Source, positions: list[int], workers: Workers) -> list[list[tuple[str, int]]]:
    """For each of these columns, each distinct filled cell and how often it occurs."""
    batches = list(source.read(positions, list, workers))
    counted = []
    for number in range(len(positions)):
        column = encode(concatenate([batch[number] for batch in batches]), workers)
        counts = np.bincount(column.codes, minlength=len(column.distinct))
        cells = zip(column.distinct, counts, strict=True)
        counted.append([(str(cell), count) for cell, count in cells if count and cell_key(cell) is not None])
    return counted


def _are_ids(cells: list[tuple[str, int]], meaning: Meaning) -> bool:
    """Whether a column's distinct cells and their counts look like ids, and not like ratings."""
    n_rows = sum(count for _, count in cells)
    n_unknown_words = sum(count for cell, count in cells if not meaning.recognises(cell))
    if 2 * n_unknown_words > n_rows:
        return len(cells) >= _MIN_DISTINCT_SHARE * n_rows
    integers = sorted(number for number in numbers_among(cell for cell, _ in cells) if number.is_integer())
    if not integers or len(integers) < n_rows:
        return False
    counts_up = integers[0] in (0, 1) and integers[-1] - integers[0] == n_rows - 1
    return n_rows > MAX_STEPS or integers[0] > _MAX_USUAL_RATING or (counts_up and n_rows > 2)
