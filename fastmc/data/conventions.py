"""How a training table named its columns and spelled its ratings. A model reads later tables the same way."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from fastmc._typing import Array
from fastmc.data.cells import RatingCells
from fastmc.data.columns import PAIR, TRIPLE, Request
from fastmc.data.meaning import Meaning, cell_key, code_key
from fastmc.data.ratings import Ratings
from fastmc.data.scale import Scale


@dataclass(frozen=True, kw_only=True)
class TableHabits(ABC):
    """What holds for tables of ratings and of clicks alike."""

    missing: list[float | str]  # the caller's codes for no rating
    column_names: Mapping[str, str]  # by role
    day_first: bool | None = None  # whether its dates began with the day, or with the month

    @abstractmethod
    def request(self) -> Request:
        """How to find and read the columns of a later table of the same kind."""

    def pair_request(self) -> Request:
        """How to find the user and the item in any table."""
        hints: dict[str, Hashable] = {role: name for role, name in self.column_names.items() if role in PAIR}
        meaning = replace(self.request().meaning, is_implicit=False)
        return Request(PAIR, {}, meaning, hints, day_first=self.day_first)


@dataclass(frozen=True, kw_only=True)
class ClickConventions(TableHabits):
    @classmethod
    def of(cls, clicks: Ratings) -> "ClickConventions":
        cells = clicks.cells
        return cls(missing=_missing_codes(cells.meaning), column_names=column_names(cells), day_first=cells.day_first)

    def request(self) -> Request:
        meaning = Meaning(missing=self.missing or None, is_from_model=True, is_implicit=True)
        return Request(PAIR, {}, meaning, dict(self.column_names.items()), day_first=self.day_first)


@dataclass(frozen=True, kw_only=True)
class Conventions(TableHabits):
    scale: Scale
    labels: Array | None  # the caller's dislike and like, if there were just two
    levels: list[float | str] | None = None  # the words of the scale, from worst to best

    @classmethod
    def of(cls, ratings: Ratings, scale: Scale, older: "Conventions | None") -> "Conventions":
        """Those of some training ratings. A warm start keeps the older model's labels."""
        cells = ratings.cells
        older_names = {} if older is None else dict(older.column_names)
        return cls(
            scale=scale,
            labels=cells.labels if older is None else older.labels,
            missing=_missing_codes(cells.meaning),
            column_names=older_names | column_names(cells),
            day_first=older.day_first if older is not None and cells.day_first is None else cells.day_first,
            levels=_level_codes(cells.meaning) if older is None else older.levels,
        )

    def request(self) -> Request:
        meaning = replace(self._meaning_of_labels(), missing=self.missing or None, is_from_model=True)
        return Request(TRIPLE, {}, meaning, dict(self.column_names.items()), day_first=self.day_first)

    def _meaning_of_labels(self) -> Meaning:
        if self.levels is not None:
            return Meaning(levels=self.levels)
        ends = [self.scale.low, self.scale.high]
        labels = self.labels
        if labels is not None and labels.dtype == object:
            return Meaning(synonyms=dict(zip(labels, ends, strict=True)))
        if ends != [0, 1]:
            return Meaning(needs_numbers=True)
        if labels is not None and labels.tolist() != ends:  # codes, such as 6 for a dislike and 1 for a like
            return Meaning(likes=labels[1:], dislikes=labels[:1])
        return Meaning()


def column_names(cells: RatingCells) -> dict[str, str]:
    """By role, as far as the table had names."""
    has_names = all(isinstance(name, str) for name in cells.names)
    id_names = dict(zip(PAIR, map(str, cells.names), strict=True)) if has_names else {}
    return id_names | cells.other_names


def _level_codes(meaning: Meaning) -> list[float | str] | None:
    if meaning.levels is None:
        return None
    return ["" if key is None else key for key in map(code_key, meaning.levels)]


def _missing_codes(meaning: Meaning) -> list[float | str]:
    """None are kept where likes and dislikes have become 1 and 0, since a 0 in a later table could mean either."""
    if meaning.likes is not None:
        return []
    keys = [key for key in map(cell_key, meaning.missing or ()) if key is not None]
    return [str(key) if key in (np.inf, -np.inf) else key for key in keys]  # JSON has no infinity
