"""Ratings that have been read already, as a model must take them."""

import numpy as np

from fastmc._typing import Array
from fastmc.data.cells import RatingCells
from fastmc.data.coding import Coded
from fastmc.data.columns import names_counts
from fastmc.data.counts import read_distinct_counts
from fastmc.data.meaning import Meaning
from fastmc.data.values import RatingColumn, not_on_scale_error, read_distinct_values
from fastmc.errors import InputError


def reread(cells: RatingCells, value_counts: Array, meaning: Meaning) -> RatingColumn | None:
    """The new values, and a new code for each old one. None if `meaning` changes nothing."""
    if cells.is_implicit:
        if not meaning.is_implicit:
            raise InputError(
                "This is implicit data, and this job needs likes and dislikes. Lists from clicks come from "
                "ImplicitRecommender (--implicit). If the table has ratings, read it without implicit=True."
            )
        return None
    used = np.flatnonzero(value_counts)
    if meaning.is_implicit:
        if cells.time_error:
            raise InputError(f"{cells.time_error} To do without times, leave them out with skip= (--skip).")
        role = "count" if names_counts(cells.other_names.get("rating")) else "rating"
        clicks = read_distinct_counts(Coded(cells.values, used), role, meaning, lambda _: "The ratings")
        if (clicks.codes[used] == len(clicks.values)).all():
            raise InputError("There are no clicks among these ratings: every one is a dislike, or counts 0.")
        return clicks
    spellings = _spellings_to_reread(cells, meaning)
    if spellings is None:
        return None
    return read_distinct_values(Coded(spellings, used), meaning, lambda _: "The ratings, by the model's codes")


def _spellings_to_reread(cells: RatingCells, meaning: Meaning) -> Array | None:
    """How the input spelled each value, if a model's `meaning` could give it another number."""
    own = cells.meaning
    labels = cells.labels
    if own.levels is not None and (meaning.needs_numbers or not meaning.is_from_model):
        return None
    if cells.words and (meaning.levels is not None or own.levels is not None):
        return np.array(cells.words, object)
    are_answers = own.likes is not None or cells.words or (labels is not None and labels.dtype.kind in "bO")
    if are_answers and (meaning.needs_numbers or meaning.levels is not None):
        raise not_on_scale_error("These ratings are likes and dislikes")
    if own.likes is not None or own.levels is not None or own.synonyms:
        return None
    has_words = labels is not None and labels.dtype == object
    if meaning.likes is None and meaning.levels is None and not (has_words and meaning.synonyms):
        return None
    return cells.values if labels is None else labels
