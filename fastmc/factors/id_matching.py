"""Ids of which a model knows none. They usually mean swapped columns or another spelling."""

from fastmc._typing import Array
from fastmc.errors import InputError, shown

MANY_IDS = 100  # so many ids, none of them known, are a mismatch and not bad luck


def mismatch(source: str, kind: str, given: Array, known: Array) -> InputError:
    """The error for ids of which none is known."""
    return InputError(
        f"None of the {len(given):,} {kind}s of {source} is known: it has ids like {shown(given[0])}, and the "
        f"model's ratings have ids like {shown(known[0])}. Check the columns and the spelling of the ids, or pass "
        "allow_unknown=True (--allow-unknown)."
    )
