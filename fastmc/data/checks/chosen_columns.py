"""Whether the right columns were taken. Naming a column overrides the check of its role."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmc._typing import Array
from fastmc.data.array_ops import pair_keys
from fastmc.data.column_choice import ColumnChoice
from fastmc.data.columns import PAIR, Request, column_name, is_unnamed, options_for, role_of
from fastmc.data.meaning import WORDS, cell_key
from fastmc.data.tables import Table
from fastmc.errors import InputError, shown

CHECKED_ROWS = 20_000  # the first rows of a table; a store's checks see the same ones

_UNIX_SECONDS = 3e8, 4.2e9  # 1979 to 2103
_DATE_NUMBERS = 19_700_101, 21_000_101
_SPREADSHEET_DAYS = 36_526, 49_675  # 2000 to 2035
_TIME_RANGES = _SPREADSHEET_DAYS, _DATE_NUMBERS, *(np.multiply(_UNIX_SECONDS, 1000**power) for power in range(4))
_DATE = re.compile(
    r"\d{1,4}([-/.])\w{1,9}\1\d{2}|(\d{1,2} [a-z]{3,9}|[a-z]{3,9}\.? \d{1,2}),? (\d\d:[\d:]+ \S+ )?\d{4}"
)
_MOST = 0.9  # of a column's cells
_MAX_RATING = 100
_MIN_RATINGS_TO_JUDGE = 100
_MIN_REPEATS = 4
# How many ratings would by chance differ from their id's first, before it is suspect that none does.
_EVIDENCE_ALONE = 15
_EVIDENCE_WITH_RIVAL = 2  # another column holds what could be ratings
_EVIDENCE_WITH_NAMED_RIVAL = 1  # and its name says so


@dataclass(frozen=True)
class ColumnChecks:
    table: Table
    positions: Mapping[str, int]
    choice: ColumnChoice

    @classmethod
    def of(cls, table: Table, positions: Mapping[str, int], request: Request) -> "ColumnChecks":
        choice = table.choice or ColumnChoice.of(table.names, positions, request, table.first_cells)
        return cls(table, positions, choice)

    def check_ratings(self, values: Array, users: Array, items: Array, codes: Array) -> None:
        """Check the rating column, given its distinct values and the ratings among the first `CHECKED_ROWS` rows."""
        if "rating" not in self.choice.inferred or not len(codes):
            return
        if values[-1] >= _SPREADSHEET_DAYS[0] and _are_times(values[codes]):
            raise self._rating_error(f"looks like times, such as {shown(values[codes[0]])}")
        for kind, ids in zip(PAIR, (users, items), strict=True):
            if _has_one_value_each(ids, codes):
                _, first_of_pair = np.unique(pair_keys(users, items), return_index=True)
                self._check_is_chance(kind, ids[first_of_pair], codes[first_of_pair])
        for position, name in self.choice.left_out.items():
            if is_unnamed(name) and _are_among(self.choice.filled_cells(position), values):
                raise self._rating_error(f"has a rival: column {position} has no name, and holds the same values")

    def check_repeats(self, n_ratings: int, n_repeated: int, has_conflicts: bool) -> None:
        """Check the pairs that occur again. `has_conflicts` says whether any has two different ratings."""
        roles = self.choice.by_position
        if roles and n_repeated > max(n_ratings / 2, _MIN_REPEATS):  # as when the ratings were taken for the items
            taken = ", ".join(f"{role} = {self._name(role)}" for role in roles)
            raise InputError(
                f"{self.table.source}: by position, {taken}. But then {n_repeated:,} of {n_ratings:,} rows "
                f"repeat a pair of user and item. Name the columns with {options_for(roles)}."
            )
        if has_conflicts and "time" not in self.positions:
            self._check_no_times_left_out()

    def _check_no_times_left_out(self) -> None:
        for position, name in self.choice.left_out.items():
            if _look_like_times(self.choice.filled_cells(position)):
                column = f"column {position}" if is_unnamed(name) else f"the column {shown(name)}"
                raise InputError(
                    f"{self.table.source}: a pair has several ratings, and {column} looks like times that could decide "
                    "which counts. Name it with time= (--time) when you read the table, or drop that column."
                )

    def _check_is_chance(self, kind: str, ids: Array, codes: Array) -> None:
        """Refuse one value for each id, such as an item's mean rating, unless chance explains it."""
        n_ids = len(np.unique(ids))
        shares = np.bincount(codes) / len(codes)
        evidence = (len(ids) - n_ids) * (1 - shares @ shares)
        problem = f"has only one value for each {kind}"
        for position, name in self.choice.left_out.items():
            needed = _EVIDENCE_WITH_NAMED_RIVAL if role_of(name) == "rating" else _EVIDENCE_WITH_RIVAL
            if evidence >= needed and not is_unnamed(name) and _could_be_ratings(self.choice.filled_cells(position)):
                raise self._rating_error(f"{problem}, and {shown(name)} could hold the ratings")
        if len(codes) >= _MIN_RATINGS_TO_JUDGE and evidence >= _EVIDENCE_ALONE:
            raise self._rating_error(problem)

    def _name(self, role: str) -> str:
        name = self.table.names[self.positions[role]]
        return f"column {name}" if isinstance(name, int) else column_name(self.table.names, self.positions[role])

    def _rating_error(self, problem: str) -> InputError:
        others = [role for role in self.choice.by_position if role != "rating"]
        also = f" Name the other columns too, with {options_for(others)}." if others else ""
        return InputError(
            f"{self.table.source}: the rating column, {self._name('rating')}, {problem}. Name the column of ratings "
            f"with rating= (--rating) when you read the table, even if it is this one.{also}"
        )


def _has_one_value_each(ids: Array, codes: Array) -> bool:
    code_of_id = np.empty(int(ids.max()) + 1, codes.dtype)
    code_of_id[ids] = codes
    return bool((code_of_id[ids] == codes).all())


def _are_times(numbers: Array) -> bool:
    """Whether most are Unix times, in any unit, a spreadsheet's day numbers, or dates such as 20240131."""
    return any(np.mean((low <= numbers) & (numbers <= high)) > _MOST for low, high in _TIME_RANGES)


def _look_like_times(cells: list[Any]) -> bool:
    keys = list(map(cell_key, cells))
    if not keys:
        return False
    if all(isinstance(key, float) for key in keys):
        return _are_times(np.array(keys))
    return sum(bool(_DATE.search(str(key)[:40])) for key in keys) > _MOST * len(keys)


def _could_be_ratings(cells: list[Any]) -> bool:
    keys = set(map(cell_key, cells))
    return len(keys) > 1 and all(abs(key) <= _MAX_RATING if isinstance(key, float) else key in WORDS for key in keys)


def _are_among(cells: list[Any], values: Array) -> bool:
    """Whether the cells hold several of these values, again and again. A saved row index holds each only once."""
    keys = set(map(cell_key, cells))
    return 1 < len(keys) <= len(cells) / 2 and all(isinstance(key, float) and key in values for key in keys)
