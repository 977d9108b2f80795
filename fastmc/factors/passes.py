"""Passes: neither likes nor dislikes. P(like) counts them as no like, while groups and scores leave them out."""

import math

import numpy as np

from fastmc.data.array_ops import recoded
from fastmc.data.conventions import Conventions
from fastmc.data.meaning import NEUTRAL_WORDS
from fastmc.data.rows import ReadableRows


def pass_level(conventions: Conventions) -> int | None:
    """The level of a pass, or None if the ratings have no passes.

    A pass is the middle of a scale: of one with three values, of one around 0, or of one that calls it "neutral".
    Three stars of five are a weak rating, and no pass.
    """
    scale = conventions.scale
    middle = scale.low / 2 + scale.high / 2
    if not scale.step or not scale.dislike_grades or not math.isclose(scale.dislike_grades[-1], middle, abs_tol=1e-6):
        return None
    words = conventions.levels
    has_three_values = round((scale.high - scale.low) / scale.step) == 2
    is_called_neutral = bool(words and words[len(words) // 2] in NEUTRAL_WORDS)
    return scale.first_like - 1 if has_three_values or middle == 0 or is_called_neutral else None


def likes_and_dislikes(ratings: ReadableRows, conventions: Conventions) -> ReadableRows:
    """From rows of levels, the same rows without passes, and with 1 for a like and 0 for a dislike."""
    levels = np.arange(conventions.scale.n_levels)
    level_of_pass = pass_level(conventions)
    if level_of_pass is not None:
        ratings = ratings.select(recoded(ratings.codes, levels != level_of_pass))
    return ratings.recoded((levels >= conventions.scale.first_like).astype(np.uint8))
