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

from fastmc.errors import InputError, shown

MOST_STEPS = 21  # a scale with more values than this is continuous
WORDS = {
    **dict.fromkeys(("like", "liked", "yes", "y", "true", "up", "agree", "right", "correct", "yea", "👍"), 1.0),
    **dict.fromkeys(("pass", "neutral"), 0.5),
    **dict.fromkeys(("dislike", "disliked", "no", "n", "false", "down", "disagree", "wrong", "incorrect"), 0.0),
    **dict.fromkeys(("nay", "👎"), 0.0),
}
_EMPTY = frozenset(("", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"))
_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf(inity)?)")
_DECIMAL_COMMA = re.compile(r"[+-]?\d+,(\d{1,2}|\d{4,})")  # 1,234 could be either


@dataclass(frozen=True)
class Meaning:
    """The caller's word on which codes are likes, dislikes and no rating at all."""

    likes: Iterable[Any] | None = None
    dislikes: Iterable[Any] | None = None
    missing: Iterable[Any] | None = None
    synonyms: Mapping[str, float] = field(default_factory=dict)  # words that a model already knows

    def __post_init__(self) -> None:
        for name in "likes", "dislikes", "missing":  # each may be one code, or an iterator
            if (codes := getattr(self, name)) is not None:
                several = isinstance(codes, Iterable) and not isinstance(codes, str)
                object.__setattr__(self, name, list(codes) if several else [codes])

    def __str__(self) -> str:
        named = {"likes": self.likes, "dislikes": self.dislikes, "missing": self.missing}
        return "; ".join(f"{name} = {', '.join(map(str, codes))}" for name, codes in named.items() if codes)

    def table(self) -> dict[float | str | None, float]:
        """The number that each named code stands for; NaN for no rating."""
        if (self.likes is None) != (self.dislikes is None):
            raise InputError("Give likes and dislikes together: each rating must be one, the other, or missing.")
        table: dict[float | str | None, float] = {}
        for codes, number in (self.likes, 1.0), (self.dislikes, 0.0), (self.missing, math.nan):
            for code in codes or ():
                if table.setdefault(cell_key(code), number) is not number:
                    raise InputError(f"{shown(code)} is in more than one of likes, dislikes and missing.")
        return {cell_key(word): number for word, number in self.synonyms.items()} | table

    def covers(self, cell: str) -> bool:
        """Whether a cell holds a number, a known word or a named code, and so is no column name."""
        key = cell_key(cell)
        return isinstance(key, float) or key in WORDS or (key is not None and key in self.table())


def cell_key(cell: object) -> float | str | None:
    """A cell as a number, a word in lower case, or None if it is empty. So 1, "1" and " 1.0" are one code."""
    if not isinstance(cell, str) and isinstance(cell, Real | Decimal | np.bool_):  # `Real` is slow to rule out
        return None if math.isnan(cell) else float(cell)
    if cell is None or cell is pd.NA or (text := str(cell).strip().casefold().replace("−", "-")) in _EMPTY:
        return None
    if _NUMBER.fullmatch(text) or _DECIMAL_COMMA.fullmatch(text):
        return float(text.replace(",", "."))
    return text
