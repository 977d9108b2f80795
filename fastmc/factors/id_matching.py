"""How ids find their rows. If a model knows none of them, columns are usually swapped, or the spelling differs."""

from typing import Protocol

from fastmc._typing import Array, Kind
from fastmc.data.array_ops import histogram, recoded
from fastmc.data.coding import Coded
from fastmc.data.encoding import Encoding
from fastmc.data.ids import IdMap
from fastmc.errors import InputError, shown

MANY_IDS = 100  # so many ids, none of them known, are a mismatch and not bad luck


class KnownIds(Protocol):
    """The users, or the items, of any model."""

    @property
    def kind(self) -> Kind: ...

    @property
    def ids(self) -> IdMap: ...

    @property
    def counts(self) -> Array:
        """Each id's number of ratings, and then a 0 for any unknown id."""

    @property
    def encoding(self) -> Encoding: ...

    def __len__(self) -> int: ...


def locate(population: KnownIds, ids: Coded, allow_unknown: bool) -> Array:
    """The row of each id of a query."""
    rows = population.ids.rows_or_end(ids.distinct)
    if len(rows) >= MANY_IDS and not allow_unknown:
        is_used = histogram(ids.codes, len(rows)) > 0
        if is_used.sum() >= MANY_IDS and (rows[is_used] == len(population)).all():
            raise mismatch("the query", population.kind, ids.distinct[is_used], population.ids.ids)
    return recoded(ids.codes, rows)


def mismatch(source: str, kind: str, given: Array, known: Array) -> InputError:
    """The error for ids of which none is known."""
    return InputError(
        f"None of the {len(given):,} {kind}s of {source} is known: it has ids like {shown(given[0])}, and the "
        f"model's ratings have ids like {shown(known[0])}. Check the columns and the spelling of the ids, or pass "
        "allow_unknown=True (--allow-unknown)."
    )
