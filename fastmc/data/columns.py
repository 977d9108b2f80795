"""Which column of a table is which."""

import functools
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from fastmc.data.meaning import Meaning
from fastmc.errors import InputError, shown

PAIR = ("user", "item")
TRIPLE = ("user", "item", "rating")
OTHER_TIME = "other time"  # a second column that could hold the times: a fault only where the times matter
WIDE_HINT = ' For a column an item, read the file with layout="wide" (--layout wide), or use Ratings.from_matrix.'

# Without case, punctuation and "id". Where two columns fit a role, the one from the earlier line wins.
_NAMES = {
    "user": """user
        u uid customer reviewer rater voter member participant student reader visitor person account
        respondent learner listener viewer player judge annotator username""",
    "item": """item
        i iid movie film product asin isbn book anime song track joke business article question game
        sku problem exercise recipe restaurant hotel wine beer video app statement parentasin""",
    "rating": """rating
        overall
        ratings stars star score vote like liked label correct value thumb thumbs
        iscorrect answeredcorrectly islike isliked isrecommended recommended votedup thumbsup""",
    "time": """timestamp
        time date datetime ts unixreviewtime createdat updatedat ratedat reviewdate ratingdate""",
}
_RANKS = {
    name: (role, rank)
    for role, lines in _NAMES.items()
    for rank, line in enumerate(lines.split("\n"))
    for name in line.split()
}
_FILLER = re.compile(r"\s*|Unnamed: \d+|__index_level_\d+__")
_ITEMS_ONLY_WITH_ID = "content", "comment", "post"  # without it, they hold a review's text


def role_of(name: Hashable) -> str | None:
    """The role that a column's name announces, if any."""
    return _role_and_rank(name)[0]


def holds_ids(name: Hashable, kind: str) -> bool:
    """Whether a column of a table about users, or about items, is named for their ids."""
    return role_of(name) == kind or str(name).casefold() == "id"


@dataclass(frozen=True)
class Request:
    """The columns that a caller needs from a table, and what it has said about them."""

    roles: Sequence[str]
    named: Mapping[str, Hashable | None] = field(default_factory=dict)
    meaning: Meaning = field(default_factory=Meaning)
    hints: dict[str, Hashable] = field(default_factory=dict)  # names for the other roles, if the table has them

    @property
    def given(self) -> dict[str, Hashable]:
        return {role: name for role, name in self.named.items() if name is not None}

    def find(self, names: Sequence[Hashable], source: str) -> dict[str, int]:
        """The position of each role's column, and of a time column where there is one.

        A column that the caller names comes first, then one whose name says what it is. The roles that remain
        go by position, but only when exactly as many columns remain.
        """
        found = {role: position(names, role, name, source) for role, name in self.given.items()}
        hints = {role: name for role, name in self.hints.items() if role not in found}
        if all(name in names for name in hints.values()):
            hinted = {role: position(names, role, name, source) for role, name in hints.items()}
            found |= {role: at for role, at in hinted.items() if at not in found.values()}
        if len(set(found.values())) < len(found):
            raise InputError(f"{source}: one column is named for two of {', '.join(found)}. Name one for each.")
        announced = [role_of(name) for name in names]
        for role in [role for role in _NAMES if role not in found and role in announced]:
            fits = [at for at, its in enumerate(announced) if its == role and at not in found.values()]
            best = min((_role_and_rank(names[at])[1] for at in fits), default=0)
            fits = [at for at in fits if _role_and_rank(names[at])[1] == best]
            if len(fits) > 1 and role in self.roles:
                raise ambiguous(source, role, [names[at] for at in fits])
            found |= dict(zip((role, OTHER_TIME) if role == "time" else (role,), fits, strict=False))

        open_roles = [role for role in self.roles if role not in found]
        spare = [at for at, name in enumerate(names) if at not in found.values() and not is_filler(name)]
        if [names[at] for at in spare] == spare and not found and len(open_roles) < len(spare) <= len(_NAMES):
            open_roles = list(_NAMES)[: len(spare)]  # no header: user, item, rating, time
        if open_roles and len(spare) != len(open_roles):
            lacking = open_roles[len(spare) if len(spare) < len(open_roles) else 0]
            wide = WIDE_HINT if len(names) > 3 and "rating" in open_roles else ""
            raise InputError(
                f"{source}: found no {lacking} column among {listed(names)}. Name the columns "
                f"with {', '.join(f'{role}= (--{role})' for role in open_roles)}.{wide}"
            )
        return found | dict(zip(open_roles, spare, strict=False))

    def described(self, names: Sequence[Hashable], found: Mapping[str, int]) -> str:
        """Which column was taken for what."""
        roles = [*self.roles, *["time"] * ("time" in found and OTHER_TIME not in found)]
        return ", ".join(f"{role} = {column_name(names, found[role])}" for role in roles)

    def is_guess(self, names: Mapping[str, Hashable]) -> bool:
        """Whether these columns, by role, might as well be those of a wide table: no name says otherwise."""
        item, said = names["item"], self.hints | self.given
        if "item" in self.given or _stem(item) == "item" or str(item).casefold().endswith("id"):
            return False
        if isinstance(names.get("time"), int):  # no header, and a fourth column of times
            return False
        return any(role_of(names[role]) != role and role not in said for role in ("item", "rating"))


def column_name(names: Sequence[Hashable], at: int) -> str:
    return shown(names[at]) if isinstance(names[at], str) and not is_filler(names[at]) else f"column {at}"


def skipped(names: Sequence[Hashable], skip: Any, source: str) -> set[int]:
    """The positions of a named column, or of several."""
    several = isinstance(skip, Iterable) and not isinstance(skip, str)
    chosen = [] if skip is None else skip if several else [skip]
    return {position(names, "skipped", name, source) for name in chosen if name != ""}


def ambiguous(source: str, role: str, names: Sequence[Hashable]) -> InputError:
    return InputError(
        f"{source}: {listed(names)} could each be the {role} column. Name one with {role}= (--{role})."
        + WIDE_HINT * (role == "rating")
    )


def position(names: Sequence[Hashable], role: str, name: Hashable, source: str) -> int:
    """A named column: by its exact name, by its name in another letter case, or by its position from 0."""
    exact = [at for at, other in enumerate(names) if other == name]
    close = [at for at, other in enumerate(names) if str(other).strip().casefold() == str(name).casefold()]
    if len(fits := exact or close) == 1:
        return fits[0]
    if not fits and str(name).isdecimal() and int(str(name)) < len(names):
        return int(str(name))
    trouble = "several columns are" if fits else "no column is"
    raise InputError(f"{source}: {trouble} called {shown(name)}. Choose the {role} column from {listed(names)}.")


@functools.lru_cache(maxsize=1024)
def _role_and_rank(name: Hashable) -> tuple[str | None, int]:
    if not isinstance(name, str):
        return None, 0
    stem = _stem(name)
    if stem in _ITEMS_ONLY_WITH_ID and name.strip().casefold().endswith("id"):
        return "item", 3
    return _RANKS.get(stem) or (("rating", 2) if stem.endswith("rating") else (None, 0))


def _stem(name: Hashable) -> str:
    """A name without its case, punctuation and "id": User-ID, userId and user are one."""
    letters = re.sub(r"[\W_]", "", str(name).casefold())
    return letters if len(letters) <= 3 else re.sub(r"^id|(id|idx|index|key)$", "", letters)


def is_filler(name: Hashable) -> bool:
    """A column without a name, such as a saved row index."""
    return isinstance(name, str) and bool(_FILLER.fullmatch(name))


def listed(names: Sequence[Hashable]) -> str:
    return ", ".join(map(shown, names[:12])) + (f" and {len(names) - 12:,} more" if len(names) > 12 else "")
