"""Which column of a table is which."""

import functools
import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field

from fastmc.data.meaning import Meaning
from fastmc.errors import InputError, shown

PAIR = ("user", "item")
TRIPLE = ("user", "item", "rating")
OTHER_TIME = "other time"  # a second column that could hold the times: a fault only where the times matter

# Without case, punctuation and "id". Where two columns fit a role, one with a name from _OWN_NAMES wins.
_OWN_NAMES = "user", "item", "rating", "timestamp"
_NAMES = {
    "user": "user u uid customer reviewer rater voter member participant student reader visitor person account",
    "item": "item i iid movie film product asin isbn book anime song track joke business article question game",
    "rating": "rating ratings overall stars star score vote like liked label correct value thumb thumbs",
    "time": "timestamp time date datetime ts unixreviewtime createdat updatedat ratedat reviewdate ratingdate",
}
_SPELLINGS = {role: names.split() for role, names in _NAMES.items()}


@functools.lru_cache(maxsize=1024)
def role_of(name: Hashable) -> str | None:
    """The role that a column's name announces, if any."""
    if not isinstance(name, str):
        return None
    stem = _stem(name)
    known = next((role for role, names in _SPELLINGS.items() if stem in names), None)
    return known or ("rating" if stem.endswith("rating") else None)


def holds_ids(name: Hashable, kind: str) -> bool:
    """Whether a column of a table about users, or about items, is named for their ids."""
    return role_of(name) == kind or str(name).casefold() == "id"


@dataclass(frozen=True)
class Request:
    """The columns that a caller needs from a table, and what it has said about them."""

    roles: Sequence[str]
    named: Mapping[str, Hashable | None] = field(default_factory=dict)
    meaning: Meaning = field(default_factory=Meaning)
    hints: dict[str, Hashable] = field(default_factory=dict)  # names to go by, if the table has them all

    @property
    def given(self) -> dict[str, Hashable]:
        return {role: name for role, name in self.named.items() if name is not None}

    def find(self, names: Sequence[Hashable], source: str) -> dict[str, int]:
        """The position of each role's column, and of a time column where there is one.

        A column that the caller names comes first, then one whose name says what it is. The roles that remain
        go by position, but only when exactly as many columns remain.
        """
        hints = self.hints if not self.given and all(name in names for name in self.hints.values()) else {}
        found = {role: _position(names, role, name, source) for role, name in (hints | self.given).items()}
        if len(set(found.values())) < len(found):
            raise InputError(f"{source}: one column is named for two of {', '.join(found)}. Name one for each.")
        announced = [role_of(name) for name in names]
        for role in [role for role in _SPELLINGS if role not in found]:
            fits = [at for at, its in enumerate(announced) if its == role and at not in found.values()]
            fits = [at for at in fits if _stem(names[at]) in _OWN_NAMES] or fits
            if len(fits) > 1 and role in self.roles:
                raise ambiguous(source, role, [names[at] for at in fits])
            found |= dict(zip((role, OTHER_TIME) if role == "time" else (role,), fits, strict=False))

        open_roles = [role for role in self.roles if role not in found]
        spare = [at for at, name in enumerate(names) if at not in found.values() and not _is_filler(name)]
        if [names[at] for at in spare] == spare and not found and len(open_roles) < len(spare) <= len(_SPELLINGS):
            open_roles = list(_SPELLINGS)[: len(spare)]  # no header: user, item, rating, time
        if open_roles and len(spare) != len(open_roles):
            lacking = open_roles[len(spare) if len(spare) < len(open_roles) else 0]
            wide = " For a table with a column an item, use Ratings.from_matrix." if len(names) > 20 else ""
            raise InputError(
                f"{source}: found no {lacking} column among {_listed(names)}. Name the columns "
                f"with {', '.join(f'{role}= (--{role})' for role in open_roles)}.{wide}"
            )
        return found | dict(zip(open_roles, spare, strict=False))


def ambiguous(source: str, role: str, names: Sequence[Hashable]) -> InputError:
    return InputError(f"{source}: {_listed(names)} could each be the {role} column. Name one with {role}= (--{role}).")


def _position(names: Sequence[Hashable], role: str, name: Hashable, source: str) -> int:
    """A named column: by its exact name, by its name in another letter case, or by its position from 0."""
    exact = [at for at, other in enumerate(names) if other == name]
    close = [at for at, other in enumerate(names) if str(other).strip().casefold() == str(name).casefold()]
    if len(fits := exact or close) == 1:
        return fits[0]
    if not fits and str(name).isdecimal() and int(str(name)) < len(names):
        return int(str(name))
    trouble = "several columns are" if fits else "no column is"
    raise InputError(f"{source}: {trouble} called {shown(name)}. Choose the {role} column from {_listed(names)}.")


def _stem(name: Hashable) -> str:
    """A name without its case, punctuation and "id": User-ID, userId and user are one."""
    letters = re.sub(r"[\W_]", "", str(name).casefold())
    return letters if len(letters) <= 3 else re.sub(r"^id|(id|idx|index|key)$", "", letters)


def _is_filler(name: Hashable) -> bool:
    """A column without a name, such as a saved row index."""
    return bool(re.fullmatch(r"\s*|Unnamed: \d+|__index_level_\d+__", str(name)))


def _listed(names: Sequence[Hashable]) -> str:
    return ", ".join(map(shown, names[:12])) + (f" and {len(names) - 12:,} more" if len(names) > 12 else "")
