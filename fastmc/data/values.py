"""What the cells of a rating column say."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.data.array_ops import recoded
from fastmc.data.coding import Coded
from fastmc.data.meaning import AGREEMENT, AGREEMENT_ONLY, WORDS, CellKey, Meaning, cell_key, code_key, numbers_among
from fastmc.errors import InputError, shown

_MAX_LISTED = 21  # values in a summary
_MAX_RESPELLED = 10_000  # distinct short floats; spelling more of them is slow, and they are no steps of a scale


class RatingColumn(NamedTuple):
    """A column of ratings that equals `values[codes]`. The code `len(values)` marks an empty cell."""

    values: Array  # ascending
    codes: Array
    labels: Array | None  # the caller's dislike and like, if the column holds just these two
    words: list[str] | None  # a word for each value, if the column holds words of a scale
    meaning: Meaning  # with the levels that were recognised


def read_values(column: Coded, meaning: Meaning, where: Callable[[int], str], hint: str = "") -> RatingColumn:
    """The numbers that a column of ratings stands for. `hint` ends the message about an unknown word."""
    result = read_distinct_values(column, meaning, where, hint)
    return result._replace(codes=recoded(column.codes, result.codes))


def read_distinct_values(column: Coded, meaning: Meaning, where: Callable[[int], str], hint: str = "") -> RatingColumn:
    """As `read_values`, but with one code for each distinct cell, not for each row."""
    if meaning.needs_numbers:
        _check_numbers(column, meaning, where)
    is_numeric = column.distinct.dtype.kind in "biuf" and meaning.likes is None and meaning.levels is None
    if is_numeric:
        numbers = _numeric_cells_as_numbers(column.distinct, meaning)
    else:
        meaning = _with_agreement(column.distinct, meaning)
        numbers = _any_cells_as_numbers(column, meaning, where, hint)
    row = column.first_row(np.isinf(numbers))
    if row is not None:
        raise InputError(f"{where(row)}: the rating is infinite. Fix it, or leave it empty.")

    is_rating = np.isfinite(numbers)
    values = np.unique(numbers[is_rating])
    codes = np.where(is_rating, values.searchsorted(numbers), len(values))
    labels = _labels(column.distinct, codes, meaning) if len(values) == 2 else None
    words = None if is_numeric else _words(column.distinct, codes, len(values), meaning)
    codes = codes.astype(np.min_scalar_type(len(values)))
    return RatingColumn(integers_if_whole(values), codes, labels, words, meaning)


def describe_counts(values: Array, counts: Array) -> str:
    """Each value with its count, or the range if there are too many to list."""
    if len(values) > _MAX_LISTED:
        return f"{len(values):,} distinct, from {shown(values[0])} to {shown(values[-1])}"
    return ", ".join(f"{shown(value)} ({count:,})" for value, count in zip(values, counts, strict=True))


def not_on_scale_error(what: str) -> InputError:
    return InputError(f"{what}, but the earlier ratings were numbers on another scale. Give ratings on that scale.")


def _check_numbers(column: Coded, meaning: Meaning, where: Callable[[int], str]) -> None:
    if column.distinct.dtype.kind in "iuf":
        return
    named = meaning.table()
    cells = column.distinct.tolist()
    is_answer = [
        (isinstance(cell, bool | np.bool_) or cell_key(cell) in WORDS) and cell_key(cell) not in named for cell in cells
    ]
    row = column.first_row(np.array(is_answer, bool))
    if row is not None:
        raise not_on_scale_error(f"{where(row)}: the rating {shown(cells[column.codes[row]])} is a like or a dislike")


def _numeric_cells_as_numbers(cells: Array, meaning: Meaning) -> Array:
    """The cells as float64, with NaN for the codes that mean no rating."""
    if cells.dtype.kind == "f" and cells.itemsize < 8 and len(cells) < _MAX_RESPELLED:
        cells = cells.astype(str)  # by way of its shortest spelling, a float32 0.1 equals a float64 0.1
    numbers = cells.astype(np.float64)
    for code in meaning.table():
        numbers[numbers == code] = np.nan
    return numbers


def _with_agreement(cells: Array, meaning: Meaning) -> Meaning:
    """The five levels of agreement, if nothing else is said and a cell such as "strongly agree" calls for them."""
    if meaning.likes is not None or meaning.levels is not None or meaning.is_from_model:
        return meaning
    keys = {cell_key(cell) for cell in cells.tolist() if isinstance(cell, str)} - meaning.table().keys()
    return replace(meaning, levels=AGREEMENT) if keys & AGREEMENT_ONLY else meaning


def _any_cells_as_numbers(column: Coded, meaning: Meaning, where: Callable[[int], str], hint: str) -> Array:
    """The number for each distinct cell, which may be a word or a named code. NaN means no rating."""
    named = meaning.table()
    keys = [_key(cell, named) for cell in column.distinct.tolist()]
    numbers = _unnamed_numbers(set(keys) - {None}, named, meaning) | {None: math.nan} | named
    row = column.first_row(np.array([key not in numbers for key in keys], bool))
    if row is None:
        return np.array([numbers.get(key, math.nan) for key in keys], np.float64)
    rating = f"{where(row)}: the rating {shown(column.distinct[column.codes[row]])}"
    if meaning.likes is not None:
        raise InputError(
            f"{rating} is in none of likes, dislikes and missing. "
            "Add it to likes=, dislikes= or missing= (--likes, --dislikes, --missing)."
        )
    if meaning.levels is not None:
        raise InputError(
            f"{rating} is none of the levels {', '.join(map(shown, meaning.levels))}. "
            "Name it in missing= (--missing), or give all the words in order with levels= (--levels)."
        )
    raise InputError(
        f"{rating} is not a number. Fix it, give the words from worst to best with levels= (--levels), or say what "
        f"it means with likes=, dislikes= and missing= (--likes, --dislikes, --missing).{hint}"
    )


def _key(cell: object, named: dict[CellKey, float]) -> CellKey:
    key = code_key(cell)
    return key if isinstance(key, float) or key in named else cell_key(cell)


def _unnamed_numbers(keys: set[CellKey], named: dict[CellKey, float], meaning: Meaning) -> dict[CellKey, float]:
    """What the cells mean that the caller has not named."""
    numbers: dict[CellKey, float] = {key: key for key in keys if isinstance(key, float)}
    if meaning.likes is not None:
        return {}
    if meaning.levels is not None:
        # A model also takes its words as the numbers that `to_frame` gives.
        takes_numbers = meaning.is_from_model and not numbers_among(meaning.levels)
        return numbers if takes_numbers and numbers.keys() == keys else {}
    if not numbers.keys() - named.keys():  # among stars, a "yes" has no place on the scale
        numbers.update(WORDS.items())
    return numbers


def _words(cells: Array, codes: Array, n_values: int, meaning: Meaning) -> list[str] | None:
    """One spelling of each value, if all are levels or known words."""
    if meaning.likes is not None or not n_values:
        return None
    is_rating = codes < n_values
    spellings = dict(zip(codes[is_rating].tolist(), cells[is_rating].tolist(), strict=True))
    known = WORDS if meaning.levels is None else meaning.table()
    if not all(code_key(cell) in known for cell in spellings.values()):
        return None
    return [str(code_key(spellings[code])) for code in range(n_values)]


def _labels(cells: Array, codes: Array, meaning: Meaning) -> Array | None:
    """How the caller spells the two values. None if several of its codes stand for one of them."""
    if meaning.likes is not None:
        keys = {code_key(cell) for cell in cells[codes < 2].tolist()}
        if len(keys) != 2:
            return None
    spellings = [min(cells[codes == code].tolist(), key=str) for code in (0, 1)]
    labels = np.array(spellings, object if isinstance(spellings[0], str) else None)
    spelled_keys = [cell_key(spelling) for spelling in spellings]
    if labels.dtype == object and all(isinstance(key, float) for key in spelled_keys):
        return integers_if_whole(np.array(spelled_keys))
    return labels


def integers_if_whole(numbers: Array) -> Array:
    are_whole = (numbers == np.rint(numbers)).all() and (np.abs(numbers) < 2**53).all()
    return numbers.astype(np.int64) if are_whole else numbers
