"""How a training table named its columns and spelled its ratings. A model reads later tables the same way."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from fastmc._typing import Array
from fastmc.data.columns import PAIR, TRIPLE, Request
from fastmc.data.meaning import Meaning, cell_key, code_key
from fastmc.data.ratings import Ratings
from fastmc.data.scale import Scale


@dataclass(frozen=True)
class Conventions:
    scale: Scale
    labels: Array | None  # the caller's dislike and like, if there were just two
    missing: list[float | str]  # the caller's codes for no rating
    column_names: Mapping[str, str]  # by role
    day_first: bool | None = None  # whether its dates began with the day, or with the month
    levels: list[float | str] | None = None  # the words of the scale, from worst to best

    @classmethod
    def of(cls, ratings: Ratings, scale: Scale, older: "Conventions | None") -> "Conventions":
        """Those of some training ratings. A warm start keeps the older model's labels."""
        cells = ratings.cells
        column_names = {} if older is None else dict(older.column_names)
        if all(isinstance(name, str) for name in cells.names):
            column_names |= dict(zip(PAIR, map(str, cells.names), strict=True))
        return cls(
            scale=scale,
            labels=cells.labels if older is None else older.labels,
            missing=_missing_codes(cells.meaning),
            column_names=column_names | cells.other_names,
            day_first=older.day_first if older is not None and cells.day_first is None else cells.day_first,
            levels=_level_codes(cells.meaning) if older is None else older.levels,
        )

    def request(self, roles: tuple[str, ...] = TRIPLE) -> Request:
        """How to find and read these columns of a later table."""
        meaning = replace(self._meaning_of_labels(), missing=self.missing or None, is_from_model=True)
        hints: dict[str, Hashable] = {
            role: name for role, name in self.column_names.items() if role in PAIR or "rating" in roles
        }
        return Request(roles, {}, meaning, hints, day_first=self.day_first)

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
