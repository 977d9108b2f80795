"""What a single cell says: a number, a word for a like or a dislike, or nothing."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from fastmc.errors import ArgumentError, InputError, check_flag, shown

CellKey = float | str | None

MAX_STEPS = 21  # a scale with more values than this is continuous
_LIKE_WORDS = "like", "liked", "yes", "y", "true", "up", "agree", "right", "correct", "yea", "👍"
NEUTRAL_WORDS = "pass", "neutral"
_DISLIKE_WORDS = "dislike", "disliked", "no", "n", "false", "down", "disagree", "wrong", "incorrect", "nay", "👎"
WORDS = dict.fromkeys(_LIKE_WORDS, 1.0) | dict.fromkeys(NEUTRAL_WORDS, 0.5) | dict.fromkeys(_DISLIKE_WORDS, 0.0)
AGREEMENT = "strongly disagree", "disagree", "neutral", "agree", "strongly agree"
_NEITHER = "neither agree nor disagree", "neither disagree nor agree"  # other names of "neutral"
AGREEMENT_ONLY = frozenset((*AGREEMENT, *_NEITHER)) - WORDS.keys()  # these show that there are five levels
_EMPTY = frozenset(("", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"))
_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf(inity)?)")
_DECIMAL_COMMA = re.compile(r"[+-]?\d+,(\d{1,2}|\d{4,})")  # the comma in 1,234 could also separate thousands


@dataclass(frozen=True)
class Meaning:
    """The codes that the caller names for likes, for dislikes and for no rating."""

    likes: Iterable[Any] | None = None
    dislikes: Iterable[Any] | None = None
    missing: Iterable[Any] | None = None
    levels: Iterable[Any] | None = None  # the words of a scale, from worst to best
    synonyms: Mapping[str, float] = field(default_factory=dict)  # words that a model already knows
    needs_numbers: bool = False  # a model's scale is not 0 to 1, so a like must not be read as 1
    is_from_model: bool = False  # the scale is then settled, and nothing is inferred from the ratings
    is_implicit: bool = False  # a row is a click, a purchase or the like, and a value says how many

    def __post_init__(self) -> None:
        check_flag("implicit", self.is_implicit)
        if isinstance(self.levels, set | frozenset):
            raise ArgumentError("levels", "must be a list, from worst to best. A set has no order.")
        for name in "likes", "dislikes", "missing", "levels":
            codes = getattr(self, name)
            if codes is not None:
                object.__setattr__(self, name, as_list(codes))
                if self.is_implicit and name != "missing":
                    raise InputError(f"Implicit data has no likes or dislikes, so {name}= (--{name}) does not apply.")

    def __str__(self) -> str:
        named = {"likes": self.likes, "dislikes": self.dislikes, "missing": self.missing, "levels": self.levels}
        return "; ".join(f"{name} = {', '.join(map(str, codes))}" for name, codes in named.items() if codes)

    def table(self) -> dict[CellKey, float]:
        """The number that each named code stands for. NaN means no rating."""
        if (self.likes is None) != (self.dislikes is None):
            raise InputError(
                "Give likes and dislikes together, with likes= and dislikes= (--likes, --dislikes): "
                "each rating must be one, the other, or missing."
            )
        table: dict[CellKey, float] = {}
        for codes, number in (self.likes, 1.0), (self.dislikes, 0.0), (self.missing, math.nan):
            for code in codes or ():
                if code_key(code) in table:
                    raise InputError(f"{shown(code)} is in more than one of likes, dislikes and missing.")
            table |= {code_key(code): number for code in codes or ()}
        synonyms = {code_key(word): number for word, number in self.synonyms.items()}
        return synonyms | self._level_table() | table

    def recognises(self, cell: str) -> bool:
        """Whether a cell holds a number, a known word or a named code, and so is no column name."""
        key = cell_key(cell)
        if isinstance(key, float) or key in WORDS or key in AGREEMENT_ONLY:
            return True
        return bool(cell.strip()) and code_key(cell) in self.table()

    def _level_table(self) -> dict[CellKey, float]:
        if self.levels is None:
            return {}
        if self.likes is not None:
            raise InputError("Give either levels= (--levels), or likes= and dislikes= (--likes, --dislikes).")
        keys = list(map(code_key, self.levels))
        if len(set(keys)) < max(len(keys), 2):
            raise ArgumentError(
                "levels", f"must be two or more different words, from worst to best, not {self.levels}."
            )
        table = {key: float(number) for number, key in enumerate(keys, 1)}
        return dict.fromkeys(_NEITHER, table["neutral"]) | table if "neutral" in table else table


def as_list(values: Any) -> list[Any]:
    """An argument that is one value, or any collection of them."""
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]


def cell_key(cell: object) -> CellKey:
    """A cell as a number, a word in lower case, or None if it is empty. So 1, "1" and " 1.0" are one code."""
    if not isinstance(cell, str) and isinstance(cell, Real | Decimal | np.bool_):  # `Real` is slow to rule out
        return None if math.isnan(cell) else float(cell)
    if cell is None or cell is pd.NA:
        return None
    text = str(cell).strip().casefold().replace("−", "-")
    if text in _EMPTY:
        return None
    if _NUMBER.fullmatch(text) or _DECIMAL_COMMA.fullmatch(text):
        return float(text.replace(",", "."))
    return text


def code_key(code: object) -> CellKey:
    """As `cell_key`, but a word such as "None" stays a word. It is no empty cell once the caller has named it."""
    key = cell_key(code)
    return code.strip().casefold() or None if key is None and isinstance(code, str) else key


def is_number(cell: object) -> bool:
    return isinstance(cell_key(cell), float)


def numbers_among(cells: Iterable[object]) -> list[float]:
    """The numbers that some of these cells hold."""
    return [key for key in map(cell_key, cells) if isinstance(key, float)]
