"""Ids as text files spell them."""

import contextlib
from collections.abc import Callable
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmc._typing import Array
from fastmc.data.coding import Coded
from fastmc.data.ids import INTEGER_SPELLING
from fastmc.errors import InputError, shown

_SCIENTIFIC = r"^[0-9]([.,][0-9]+)?[eE]\+[0-9][0-9]$"
_MAX_UNSHORTENED_DIGITS = 11  # a spreadsheet shortens only longer numbers


def spelled_ids(column: Coded, kind: str, where: Callable[[int], str]) -> Coded:
    """Remove the spaces around the ids. If every id plainly spells an integer, make them integers."""
    if column.distinct.dtype != object:
        return column
    given = pa.array(column.distinct).cast(pa.string())
    text = pc.utf8_trim_whitespace(given.fill_null(""))
    plain = _without_thousands_marks(_without_exponents(text, column, kind, where))
    integers = _as_integers(plain)
    if integers is not None:
        return Coded(integers, column.codes)
    return column if text.equals(given) else Coded(text.to_numpy(zero_copy_only=False), column.codes)


def _as_integers(text: pa.Array) -> Array | None:
    """None unless every filled cell spells an integer, and all of them fit one 64-bit type."""
    is_filled = pc.not_equal(text, "")
    if not is_filled.true_count or not _all_match(text, f"^({INTEGER_SPELLING}|)$"):
        return None
    digits = pc.if_else(is_filled, pc.replace_substring_regex(text, r"\..*", ""), None)
    for integer_type in pa.int64(), pa.uint64():
        with contextlib.suppress(pa.ArrowInvalid):  # out of its range
            numbers = digits.cast(integer_type)
            return np.array(numbers.to_pylist(), object) if numbers.null_count else numbers.to_numpy()
    return None


def _all_match(text: pa.Array, pattern: str) -> bool:
    """The first few are tried first, since a mismatch mostly shows there."""
    return not any(pc.match_substring_regex(part, pattern).false_count for part in (text[:100], text))


def _any_match(text: pa.Array, pattern: str) -> bool:
    return bool(pc.match_substring_regex(text, pattern).true_count)


def _without_thousands_marks(text: pa.Array) -> pa.Array:
    """Among 7 and 998, the id 1,204 or 1.204 is a number that a spreadsheet has formatted. 7.000 alone is 7."""
    for mark in ",", r"\.", "[ \u00a0\u202f']":
        if not _all_match(text, f"^([1-9][0-9]{{0,2}}({mark}[0-9]{{3}})*|0|)$"):
            continue
        if _any_match(text, "^[0-9]+$") and _any_match(text, f"{mark}0*[1-9]|,"):
            return pc.replace_substring_regex(text, mark, "")
    return text


def _has_lost_digits(number: Decimal) -> bool:
    return bool(number >= 10**_MAX_UNSHORTENED_DIGITS) and len(number.as_tuple().digits) <= number.adjusted()


def _without_exponents(text: pa.Array, column: Coded, kind: str, where: Callable[[int], str]) -> pa.Array:
    """R writes 1e+05 and NumPy 7.000e+00, and both are exact. A spreadsheet's 9.78031E+12 has merged many ids."""
    if not pc.match_substring(text, "+").true_count:  # several times faster than the pattern
        return text
    is_scientific = pc.match_substring_regex(text, _SCIENTIFIC)
    numbers = [Decimal(cell.replace(",", ".")) for cell in text.filter(is_scientific).to_pylist()]
    is_shortened = np.zeros(len(text), bool)
    is_shortened[is_scientific.to_numpy(zero_copy_only=False)] = list(map(_has_lost_digits, numbers))
    row = column.first_row(is_shortened)
    if row is not None:
        raise InputError(
            f"{where(row)}: the {kind} id {shown(column.distinct[column.codes[row]])} has lost digits, as long "
            "numbers do in a spreadsheet. Export the ids again, as text."
        )
    return pc.replace_with_mask(text, is_scientific, pa.array([f"{number:f}" for number in numbers], pa.string()))
