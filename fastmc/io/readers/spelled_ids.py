"""Ids as text files spell them. Each cell is read by itself, whatever the other cells hold."""

import contextlib
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmc._typing import Array
from fastmc.data.arrow_types import is_text
from fastmc.data.coding import Coded
from fastmc.data.ids import INTEGER_SPELLING, PLAIN_INTEGER
from fastmc.errors import InputError, shown

_SCIENTIFIC = r"^[0-9]([.,][0-9]+)?[eE]\+[0-9][0-9]$"
_MAYBE_THOUSANDS = r"^[1-9][0-9]{0,2}\.000$"  # 1.000 is 1 or 1000, so it stays text
_MAX_UNSHORTENED_DIGITS = 11  # a spreadsheet shortens only longer numbers


def spelled_ids(column: Coded, kind: str, where: Callable[[int], str], is_plain: bool = False) -> Coded:
    """The ids in their plain spelling, and as integers if all are. `is_plain` says that they have that spelling."""
    if column.distinct.dtype != object:
        return column
    given = pa.array(column.distinct).cast(pa.string())
    text = given.fill_null("") if is_plain else plainly_spelled(given.fill_null(""))
    _check_digits(text, column, kind, where)
    integers = _as_integers(text)
    if integers is not None:
        return Coded(integers, column.codes)
    return column if text.equals(given) else Coded(text.to_numpy(zero_copy_only=False), column.codes)


def plainly_spelled(cells: Any) -> Any:
    """An Arrow array without the spaces around its texts, and with 7 for 7.0 and 7e+00."""
    if pa.types.is_dictionary(cells.type):
        return pa.DictionaryArray.from_arrays(cells.indices, plainly_spelled(cells.dictionary))
    if not is_text(cells.type):
        return cells
    text = pc.utf8_trim_whitespace(cells)
    if pc.match_substring(text, ".0").true_count:  # several times faster than the patterns
        plain = pc.replace_substring_regex(text, f"^{INTEGER_SPELLING}$", r"\1")
        text = pc.if_else(pc.match_substring_regex(text, _MAYBE_THOUSANDS), text, plain)
    is_scientific = _is_scientific(text)
    if not is_scientific.any():
        return text
    respelled = [_without_exponent(cell) for cell in text.filter(is_scientific).to_pylist()]
    return pc.replace_with_mask(text, is_scientific, pa.array(respelled, text.type))


def _as_integers(text: pa.Array) -> Array | None:
    """None unless every filled cell spells an integer, and all of them fit one 64-bit type."""
    is_filled = pc.not_equal(text, "")
    if not is_filled.true_count or not _all_match(text, f"^({PLAIN_INTEGER}|)$"):
        return None
    digits = pc.if_else(is_filled, text, None)
    for integer_type in pa.int64(), pa.uint64():
        with contextlib.suppress(pa.ArrowInvalid):  # out of its range
            numbers = digits.cast(integer_type)
            return np.array(numbers.to_pylist(), object) if numbers.null_count else numbers.to_numpy()
    return None


def _all_match(text: pa.Array, pattern: str) -> bool:
    """The first few are tried first, since a mismatch mostly shows there."""
    return not any(pc.match_substring_regex(part, pattern).false_count for part in (text[:100], text))


def _is_scientific(text: pa.Array) -> Array:
    if not pc.match_substring(text, "+").true_count:  # several times faster than the pattern
        return np.zeros(len(text), bool)
    return np.array(pc.match_substring_regex(text, _SCIENTIFIC).fill_null(False))


def _without_exponent(cell: str) -> str:
    """R writes 1e+05 and NumPy 7.000e+00, and both are exact. A cell that is no exact integer stays as it is."""
    match = re.fullmatch(INTEGER_SPELLING, f"{Decimal(cell.replace(',', '.')):f}")
    return match[1] if match and not _has_lost_digits(cell) else cell


def _has_lost_digits(cell: str) -> bool:
    number = Decimal(cell.replace(",", "."))
    return bool(number >= 10**_MAX_UNSHORTENED_DIGITS) and len(number.as_tuple().digits) <= number.adjusted()


def _check_digits(text: pa.Array, column: Coded, kind: str, where: Callable[[int], str]) -> None:
    """A spreadsheet's 9.78031E+12 has merged many ids."""
    is_shortened = _is_scientific(text)
    is_shortened[is_shortened] = list(map(_has_lost_digits, text.filter(is_shortened).to_pylist()))
    row = column.first_row(is_shortened)
    if row is not None:
        raise InputError(
            f"{where(row)}: the {kind} id {shown(column.distinct[column.codes[row]])} has lost digits, as long "
            "numbers do in a spreadsheet. Export the ids again, as text."
        )
