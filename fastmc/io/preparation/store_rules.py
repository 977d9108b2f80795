"""A day's ratings are read as the store's were. What contradicts those is refused."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.data.cells import RatingCells
from fastmc.data.coding import Coded
from fastmc.data.column_choice import are_times
from fastmc.data.columns import PAIR, TRIPLE, WIDE_HINT, Request, role_of
from fastmc.data.conventions import column_names
from fastmc.data.meaning import WORDS, Meaning, as_list, code_key, numbers_among
from fastmc.data.times import comparable_times, present
from fastmc.data.values import read_distinct_values
from fastmc.errors import InputError, shown
from fastmc.io.readers.read_options import ReadingOptions
from fastmc.io.readers.source import Dialect
from fastmc.io.store.versions import time_type_of
from fastmc.runtime.workers import spans

_PREPARE_AGAIN = "prepare the store again from all the files"
_N_SAMPLED_TIMES = 1000
_UNIT_RATIO = 20  # the ranges of what looks like times in two units lie further apart, and each range is narrower


class ReadingRules(NamedTuple):
    request: Request
    dialect: Dialect


def reading_rules(stored: RatingCells, options: ReadingOptions) -> ReadingRules:
    """The rows of a wide table without ids are new users, so their numbers go on from those of the store."""
    dialect = options.dialect
    if options.layout == "wide":
        ids = stored.users.ids
        dialect = replace(dialect, first_number=int(ids.max()) + 1 if ids.dtype == np.int64 else len(ids))
    return ReadingRules(_day_request(stored, options), dialect)


def _day_request(stored: RatingCells, options: ReadingOptions) -> Request:
    """A day may have any shape, as a batch for a model may."""
    if options.implicit and not stored.is_implicit:
        raise InputError("The store holds ratings, so implicit= (--implicit) does not apply. Leave it out.")
    request = replace(options, implicit=stored.is_implicit).request
    if request.is_implicit != stored.is_implicit:
        raise InputError("The store holds ratings, and the model was fitted to clicks. Leave out model=.")
    meaning = _joined_meaning(stored, request.meaning)
    needs_numbers = not (stored.is_implicit or meaning.levels or meaning.synonyms or _are_answers(stored.values))
    hints = request.hints | column_names(stored)
    if all(isinstance(name, int) for name in stored.names) and stored.names != (0, 1):  # a table without a header
        hints |= dict(zip(PAIR, stored.names, strict=True))
    return replace(
        request,
        meaning=replace(meaning, needs_numbers=needs_numbers, is_from_model=True),
        hints=hints,
        day_first=request.day_first if stored.day_first is None else stored.day_first,
    )


def _joined_meaning(stored: RatingCells, given: Meaning) -> Meaning:
    """The store's codes, and any further ones that the caller names."""
    own = stored.meaning
    codes = {name: _joined_codes(getattr(own, name), getattr(given, name)) for name in ("likes", "dislikes", "missing")}
    has_other_levels = given.levels is not None and _keys(given.levels) != _keys(own.levels)
    has_other_likes = own.likes is None and (given.likes is not None or given.dislikes is not None)
    are_numbers_kept = own.likes is None and own.levels is None
    hides_values = are_numbers_kept and np.isin(numbers_among(given.missing or ()), stored.values).any()
    keys = [key for named in codes.values() for key in set(_keys(named))]
    if has_other_levels or has_other_likes or hides_values or len(set(keys)) < len(keys):
        raise InputError(
            f"The codes given ({given}) contradict the store, which was read with {str(own) or 'none'}. "
            f"Leave them out, or {_PREPARE_AGAIN}."
        )
    return replace(own, likes=codes["likes"], dislikes=codes["dislikes"], missing=codes["missing"])


def _joined_codes(own: list[object] | None, given: list[object] | None) -> list[object] | None:
    further = [code for code in given or () if code_key(code) not in _keys(own)]
    return [*(own or ()), *further] if further else own


def _keys(codes: object) -> list[object]:
    return [] if codes is None else list(map(code_key, as_list(codes)))


def _are_answers(values: Array) -> bool:
    """Whether words such as "yes" and "pass" could have given these values."""
    return bool(np.isin(values, list(WORDS.values())).all())


def check_columns(stored: RatingCells, day: RatingCells, request: Request) -> None:
    """An append cannot be undone, so a column with an unknown name is not taken by its position."""
    known = column_names(stored)
    for role, name in column_names(day).items():
        is_unknown = name != known.get(role, name) and role_of(name) != role and role not in request.given
        if role in TRIPLE and is_unknown:
            raise InputError(
                f"The store's {role} column was called {shown(known[role])}, and the new ratings have none of that "
                f"name. If it is {shown(name)}, say so with {role}= (--{role}).{WIDE_HINT}"
            )


def check_values(stored: RatingCells, day: RatingCells) -> None:
    """Refuse values that belong to another scale or another column."""
    noun = "count" if stored.is_implicit else "rating"
    has_flags = stored.labels is not None and stored.labels.dtype == bool
    ends = stored.ends or ((0, 1) if has_flags or stored.meaning.likes is not None else None)
    if ends is not None:
        is_foreign = ~np.isin(day.values, np.arange(1, ends[1] + 1) if stored.meaning.levels else list(WORDS.values()))
        if is_foreign.any():
            kind = "words of a scale" if stored.meaning.levels else "likes and dislikes"
            raise InputError(
                f"The store holds {kind}, and the rating {shown(day.values[is_foreign][0])} is none of them. "
                "Write the ratings as the earlier ones were written."
            )
    if are_times(day.values) and stored.values[-1] < day.values[-1] and not are_times(stored.values[-1:]):
        raise InputError(
            f"The new {noun}s look like times, such as {shown(day.values[-1])}, and those of the store do not. "
            f"Name the column of {noun}s with {noun}= (--{noun})."
        )


def joined_time_type(stored: RatingCells, day: RatingCells) -> np.dtype | None:
    """The type that holds the times of both."""
    own_type = time_type_of(stored)
    day_type = time_type_of(day)
    if stored.time_error:  # its times were left out, and so are the day's
        return None
    if day.time_error:
        raise InputError(
            day.time_error + (" The store has no times, so you can leave them out." if own_type is None else "")
        )
    if own_type is None or day_type is None:
        if own_type is not None:
            raise InputError(
                "The store has times, and the new ratings have none. Name their column with time= (--time)."
            )
        if day_type is not None:
            raise InputError(
                "The new ratings have times, and the store has none. Drop that column, leave it out with "
                f"skip= (--skip), or {_PREPARE_AGAIN}."
            )
        return None
    if (own_type.kind == "M") == (day_type.kind == "M"):
        if own_type.kind != "M":
            _check_time_units(stored, day)
        return np.result_type(own_type, day_type)
    for blank, blank_type, other_type in (day, day_type, own_type), (stored, own_type, day_type):
        if _has_only_empty_times(blank, blank_type):
            return other_type if other_type.kind == "M" else np.dtype(np.float64)
    own_kind, day_kind = ("dates", "numbers") if own_type.kind == "M" else ("numbers", "dates")
    raise InputError(f"The store's times are {own_kind}, and the new ones are {day_kind}. Write all times in one way.")


def _check_time_units(stored: RatingCells, day: RatingCells) -> None:
    """Unix times in a finer unit would always seem the later ones."""
    assert stored.time_column is not None
    assert day.time_column is not None
    samples = stored.time_column[:_N_SAMPLED_TIMES], day.time_column[:_N_SAMPLED_TIMES]
    old, new = (present(comparable_times(sample)) for sample in samples)
    if all(map(are_times, samples)) and max(old, new) > _UNIT_RATIO * min(old, new):
        raise InputError(
            f"The store has times such as {old:.0f}, and the new ratings such as {new:.0f}. They seem to be in "
            "different units, so it is not clear which are later. Write all times in one unit."
        )


def _has_only_empty_times(cells: RatingCells, time_type: np.dtype) -> bool:
    times = cells.time_column
    assert times is not None
    return all(
        np.isneginf(comparable_times(times[span].view(time_type))).all() for span in spans(cells.by_user.n_cells)
    )


class Spellings(NamedTuple):
    labels: Array | None
    words: list[str] | None


def joined_spellings(stored: RatingCells, day: RatingCells, values: Array, meaning: Meaning) -> Spellings:
    """How the input of both has spelled these values."""
    if stored.is_implicit:
        return Spellings(None, None)
    word_of: dict[float, str] = {}
    for cells in day, stored:
        word_of |= dict(zip(cells.values.tolist(), cells.words or (), strict=False))
    words = [word_of[value] for value in values.tolist()] if word_of.keys() >= set(values.tolist()) else None
    if len(values) != 2:
        return Spellings(None, words)
    for cells in stored, day:
        if len(cells.values) == 2:
            return Spellings(cells.labels, words)
    # Each has just one of the two values.
    spelled = [*as_list(meaning.dislikes), *as_list(meaning.likes)] if meaning.likes is not None else words
    distinct = values if spelled is None else np.array(spelled, object)
    column = Coded(distinct, np.arange(len(distinct)))
    return Spellings(read_distinct_values(column, meaning, lambda _: "The ratings").labels, words)
