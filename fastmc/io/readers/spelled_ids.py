"""Ids as text files spell them."""

import contextlib
from collections.abc import Callable
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmc.data.ids import INTEGER_SPELLING
from fastmc.data.tables import Coded
from fastmc.errors import InputError, shown

_SCIENTIFIC = r"^[0-9]([.,][0-9]+)?[eE]\+[0-9][0-9]$"
_SHOWN_IN_FULL = 11  # digits: a spreadsheet shortens only longer numbers


def spelled_ids(column: Coded, kind: str, where: Callable[[int], str]) -> Coded:
    """Ids without the spaces around them; as integers, if every one plainly spells one."""
    if column.distinct.dtype != object:
        return column
    given = pa.array(column.distinct).cast(pa.string())
    text = pc.utf8_trim_whitespace(given.fill_null(""))
    spelled, filled = _without_groups(_without_exponents(text, column, kind, where)), pc.not_equal(text, "")
    if filled.true_count and _all_match(spelled, f"^({INTEGER_SPELLING}|)$"):
        digits = pc.if_else(filled, pc.replace_substring_regex(spelled, r"\..*", ""), None)
        for integers in pa.int64(), pa.uint64():
            with contextlib.suppress(pa.ArrowInvalid):  # out of its range
                numbers = digits.cast(integers)
                return Coded(
                    np.array(numbers.to_pylist(), object) if numbers.null_count else numbers.to_numpy(), column.codes
                )
    return column if text.equals(given) else Coded(text.to_numpy(zero_copy_only=False), column.codes)


def _all_match(text: pa.Array, pattern: str) -> bool:
    """Where some do not, that mostly shows in the first few."""
    return not any(pc.match_substring_regex(some, pattern).false_count for some in (text[:100], text))


def _without_groups(text: pa.Array) -> pa.Array:
    """Among 7 and 998, the id 1,204 or 1.204 is a number that a spreadsheet has formatted. 7.000 alone is 7."""
    for mark in ",", r"\.", "[ \u00a0\u202f']":
        fits = _all_match(text, f"^([1-9][0-9]{{0,2}}({mark}[0-9]{{3}})*|0|)$")
        if fits and all(pc.match_substring_regex(text, some).true_count for some in ("^[0-9]+$", f"{mark}0*[1-9]|,")):
            return pc.replace_substring_regex(text, mark, "")
    return text


def _without_exponents(text: pa.Array, column: Coded, kind: str, where: Callable[[int], str]) -> pa.Array:
    """R writes 1e+05 and NumPy 7.000e+00, and both are exact. A spreadsheet's 9.78031E+12 has merged many ids."""
    if not pc.match_substring(text, "+").true_count:  # several times faster than the pattern
        return text
    is_scientific = pc.match_substring_regex(text, _SCIENTIFIC)
    numbers = [Decimal(cell.replace(",", ".")) for cell in text.filter(is_scientific).to_pylist()]
    is_shortened = np.zeros(len(text), bool)
    is_shortened[is_scientific.to_numpy(zero_copy_only=False)] = [
        number >= 10**_SHOWN_IN_FULL and len(number.as_tuple().digits) <= number.adjusted() for number in numbers
    ]
    if (row := column.first_row(is_shortened)) is not None:
        raise InputError(
            f"{where(row)}: the {kind} id {shown(column.distinct[column.codes[row]])} has lost digits, as long "
            "numbers do in a spreadsheet. Export the ids again, as text."
        )
    return pc.replace_with_mask(text, is_scientific, pa.array([f"{number:f}" for number in numbers], pa.string()))
