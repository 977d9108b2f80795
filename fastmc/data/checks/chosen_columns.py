"""Whether the right columns were taken. Naming a column overrides the check of its role."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmc._typing import Array
from fastmc.data.array_ops import pair_keys
from fastmc.data.column_choice import SPREADSHEET_DAYS, ColumnChoice, are_times, look_like_times
from fastmc.data.columns import PAIR, Request, column_name, is_unnamed, options_for, role_of
from fastmc.data.meaning import WORDS, cell_key
from fastmc.data.tables import Table
from fastmc.errors import InputError, shown

CHECKED_ROWS = 20_000  # the first rows of a table; a store's checks see the same ones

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
    is_implicit: bool

    @classmethod
    def of(cls, table: Table, positions: Mapping[str, int], request: Request) -> "ColumnChecks":
        choice = table.choice or ColumnChoice.of(table.names, positions, request, table.first_cells)
        return cls(table, positions, choice, request.is_implicit)

    @property
    def value_role(self) -> str:
        return "count" if self.is_implicit else "rating"

    def check_ratings(self, values: Array, users: Array, items: Array, codes: Array) -> None:
        """Check the ratings or counts, given their distinct values and those among the first `CHECKED_ROWS` rows."""
        if self.value_role not in self.choice.inferred or not len(codes):
            return
        if values[-1] >= SPREADSHEET_DAYS[0] and are_times(values[codes]):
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
        if self.is_implicit:  # repeats are usual, and they count
            return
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
            if look_like_times(self.choice.filled_cells(position)):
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
            is_rival = evidence >= needed and not is_unnamed(name) and not self.is_implicit
            if is_rival and _could_be_ratings(self.choice.filled_cells(position)):
                raise self._rating_error(f"{problem}, and {shown(name)} could hold the ratings")
        if len(codes) >= _MIN_RATINGS_TO_JUDGE and evidence >= _EVIDENCE_ALONE:
            raise self._rating_error(problem)

    def _name(self, role: str) -> str:
        name = self.table.names[self.positions[role]]
        return f"column {name}" if isinstance(name, int) else column_name(self.table.names, self.positions[role])

    def _rating_error(self, problem: str) -> InputError:
        role = self.value_role
        others = [other for other in self.choice.by_position if other != role]
        also = f" Name the other columns too, with {options_for(others)}." if others else ""
        if self.is_implicit:
            also += " To count each row once, drop the column, or leave it out with skip= (--skip)."
        return InputError(
            f"{self.table.source}: the {role} column, {self._name(role)}, {problem}. Name the column of {role}s "
            f"with {options_for([role])} when you read the table, even if it is this one.{also}"
        )


def _has_one_value_each(ids: Array, codes: Array) -> bool:
    code_of_id = np.empty(int(ids.max()) + 1, codes.dtype)
    ids = ids.astype(np.intp)  # or NumPy would convert them for each lookup
    code_of_id[ids] = codes
    return bool((code_of_id.take(ids) == codes).all())


def _could_be_ratings(cells: list[Any]) -> bool:
    keys = set(map(cell_key, cells))
    return len(keys) > 1 and all(abs(key) <= _MAX_RATING if isinstance(key, float) else key in WORDS for key in keys)


def _are_among(cells: list[Any], values: Array) -> bool:
    """Whether the cells hold several of these values, again and again. A saved row index holds each only once."""
    keys = set(map(cell_key, cells))
    return 1 < len(keys) <= len(cells) / 2 and all(isinstance(key, float) and key in values for key in keys)
