"""Which column of a wide table holds the ids, and which are items."""

import itertools
from collections import Counter
from collections.abc import Container, Iterable

import numpy as np

from fastmc._typing import Array
from fastmc.data.columns import Request, holds_ids, is_filler, listed, position, role_of
from fastmc.data.meaning import MOST_STEPS, Meaning, cell_key
from fastmc.data.tables import Coded, encode
from fastmc.errors import InputError, shown
from fastmc.io.readers.source import Source, joined
from fastmc.io.readers.totals import is_total
from fastmc.runtime.workers import Workers

_ABOUT_THE_USER = {"group-id", "n-comments", "n-votes", "n-agree", "n-disagree", "xid"}  # in an export from Polis
_STRAY_VALUES = 5  # so many distinct values far off the scale are no codes
_LEAST_REMARKS = 3  # fewer words in a column may be slips


def id_position(source: Source, request: Request, left_out: set[int], workers: Workers) -> int | None:
    """The column that the caller names, or is named for users, or is a saved index; or a first one that holds ids."""
    names = source.names
    if role := min(request.given.keys() - {"user"}, default=None):
        raise InputError(f"In a wide table each column is an item. Leave out {role}= (--{role}).")
    if "user" in request.given:
        return position(names, "user", request.given["user"], source.name)
    kept = [at for at, name in enumerate(names) if at not in left_out and role_of(name) != "time"]
    named = [at for at in kept if role_of(names[at]) == "user"] + [at for at in kept if holds_ids(names[at], "user")]
    if named := named + [at for at in kept if str(names[at]).casefold() in ("name", "__index_level_0__")]:
        return named[0]
    for at in kept:  # the table may begin some empty columns in
        column = encode(joined([cells for (cells,) in source.read([at], list, workers)]), workers)
        counts = zip(column.distinct, np.bincount(column.codes, minlength=len(column.distinct)), strict=True)
        cells = [(str(cell), count) for cell, count in counts if count and cell_key(cell) is not None]
        if cells or not is_filler(names[at]):
            return at if is_filler(names[at]) or _are_ids(cells, request.meaning) else None
    return None


def item_positions(source: Source, taken: Container[int | None], keeps_all: bool) -> list[int]:
    """The columns that remain, less those whose names show that they are no items."""
    names = source.names
    spare = [at for at, name in enumerate(names) if at not in taken and not is_filler(name)]
    if not keeps_all:
        spare = [at for at in spare if role_of(names[at]) != "time" and not _is_about_the_user(names[at])]
        numbered = list(itertools.dropwhile(lambda at: not _is_number(names[at]), spare))
        leading = spare[: len(spare) - len(numbered)]
        if 0 < len(leading) < len(numbered) and all(_is_number(names[at]) for at in numbered):
            raise _no_items(source, leading, "the items have numbers for names, unlike")
        if totals := [at for at in spare[-2:] if is_total(names[at])]:
            raise _no_items(source, totals, "the ratings seem to be summed up in")
    if not spare:
        raise InputError(f"{source.name}: no column of {listed(names)} is left for the items.")
    name, count = Counter(names[at] for at in spare).most_common(1)[0]
    if count > 1:
        raise InputError(f"{source.name}: {count} columns are called {shown(name)}. Give each item its own name.")
    return spare


class FilledCells:
    """What the cells show of the columns that were taken for items."""

    def __init__(self, source: Source, positions: list[int], columns: Array, values: Coded, meaning: Meaning) -> None:
        self.source, self.positions, self.columns, self.codes = source, np.array(positions), columns, values.codes
        named, keys = meaning.table(), list(map(cell_key, values.distinct.tolist()))
        self.numbers = np.array([key if isinstance(key, float) and key not in named else np.nan for key in keys], float)
        self.is_text = np.array([isinstance(key, str) and key not in named for key in keys], bool)

    def check_one_scale(self) -> None:
        """Refuse columns such as a count or an age. They stand at the sides, so the middle shows the scale."""
        numbers, width = self.numbers, len(self.positions)
        in_middle = self.codes[(self.columns >= width // 3) & (self.columns < width - width // 3)]
        scale = np.unique(numbers[(np.bincount(in_middle, minlength=len(numbers)) > 0) & np.isfinite(numbers)])
        scale = scale[1:-1] if len(scale) > MOST_STEPS else scale  # an end may be a code for "unrated"
        if len(in_middle) < 10 or len(scale) < 2:
            return
        reach = (scale[-1] - scale[0]) / 2
        is_far = ((numbers < scale[0] - reach) | (numbers > scale[-1] + reach))[self.codes]
        far = np.unique(self.columns[is_far].astype(np.int64) << 32 | self.codes[is_far])
        if (is_stray := np.bincount(far >> 32, minlength=width) >= _STRAY_VALUES).any():
            ends = f"{shown(scale[0])} to {shown(scale[-1])}"
            raise _no_items(self.source, self.positions[is_stray], f"the ratings run from {ends}, and far beyond in")

    def remarks(self, has_ids: bool) -> set[int]:
        """The columns of nothing but text, in a table of numbers. Where no ids were found, they might be those."""
        if not self.is_text.any():
            return set()
        width = len(self.positions)
        n_texts = np.bincount(self.columns[self.is_text[self.codes]], minlength=width)
        n_numbers = np.bincount(self.columns[np.isfinite(self.numbers)[self.codes]], minlength=width)
        found = self.positions[(n_texts >= _LEAST_REMARKS) & (n_numbers == 0)]
        if np.count_nonzero(n_numbers) <= len(found):
            return set()
        if len(found) and not has_ids:
            raise _no_items(self.source, found, "the ratings are numbers, and there is only text in")
        return set(found.tolist())


def _no_items(source: Source, positions: Iterable[int], finding: str) -> InputError:
    names = [source.names[at] for at in positions]
    return InputError(
        f"{source.name}: {finding} column{'s' * (len(names) > 1)} {listed(names)}. Name the ids with user= (--user), "
        'and columns that are no items with skip= (--skip). If all are items, pass skip=[] (--skip "").'
    )


def _is_about_the_user(name: object) -> bool:
    return str(name).casefold() in _ABOUT_THE_USER


def _is_number(name: object) -> bool:
    return isinstance(cell_key(name), float)


def _are_ids(cells: list[tuple[str, int]], meaning: Meaning) -> bool:
    """Whether a column's distinct cells and their counts look like ids, and not like ratings."""
    n_rows = sum(count for _, count in cells)
    if 2 * sum(count for cell, count in cells if not meaning.covers(cell)) > n_rows:
        return 2 * len(cells) > n_rows
    numbers = sorted(key for cell, _ in cells if isinstance(key := cell_key(cell), float) and key.is_integer())
    if not numbers or len(numbers) < n_rows:
        return False
    counts_up = numbers[0] in (0, 1) and numbers[-1] - numbers[0] == n_rows - 1
    return n_rows > MOST_STEPS or numbers[0] > 10 or (counts_up and n_rows > 2)
