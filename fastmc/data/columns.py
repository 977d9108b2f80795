"""Which column of a table has which role: user, item, rating, count or time."""

import functools
import re
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from fastmc.data.meaning import Meaning, as_list
from fastmc.errors import InputError, shown

PAIR = ("user", "item")
TRIPLE = ("user", "item", "rating")
ROLES = (*TRIPLE, "time")
NAMED_ROLES = (*ROLES, "count")  # those whose columns a caller may name
OTHER_TIME = "other time"  # a second column that could hold the times; it is an error only if the times matter
WIDE_HINT = ' For a column an item, read the file with layout="wide" (--layout wide), or use Ratings.from_matrix.'
IMPLICIT_HINT = " For clicks or likes alone, use ImplicitRecommender, and read files with implicit=True (--implicit)."
MAX_LISTED = 12  # column names in a message

# Names without case, punctuation and "id". If two columns fit a role, the one from the earlier line wins.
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
_ROLES_AND_RANKS = {
    name: (role, rank)
    for role, lines in _NAMES.items()
    for rank, line in enumerate(lines.split("\n"))
    for name in line.split()
}
# These names matter only in implicit data.
_COUNT = re.compile(
    r"count|weight|frequency|quantity|qty|n|(n|num|is)?"
    r"(counts|(click|play|listen|view|visit|purchase|interaction)(s|count)|click|clicked|played|purchased|bought)"
)
_CLICKS_TIME = re.compile(
    r"when|day|(event|click|order|purchase|invoice|view|play|listen|watch|visit|transaction|checkin|unix|t)e?d?"
    r"(time|timestamp|date|dat|datetime|at|ts)|(time|timestamp|date|ts)(utc|s|ms|us|ns)"
)
_TYPE_SUFFIX = re.compile(r":(token|float)(_seq)?$")  # RecBole writes user_id:token
_UNNAMED = re.compile(r"\s*|Unnamed: \d+|__index_level_\d+__")
_ITEMS_ONLY_WITH_ID = "content", "comment", "post"  # without "id", these columns hold a review's text


@dataclass(frozen=True)
class Request:
    """The columns that a caller needs from a table, and what the caller has said about them."""

    roles: Sequence[str]
    named: Mapping[str, Hashable | None] = field(default_factory=dict)  # the caller's column for a role
    meaning: Meaning = field(default_factory=Meaning)
    hints: dict[str, Hashable] = field(default_factory=dict)  # names for the other roles, if the table has them
    time_format: str | None = None  # the caller's, for times in text
    day_first: bool | None = None  # how a model's training table wrote dates such as 01/02/2024

    @classmethod
    def for_fitting(cls, meaning: Meaning, named: Mapping[str, Hashable | None], time_format: str | None) -> "Request":
        """For a table of ratings, or of implicit data."""
        if meaning.is_implicit and named.get("rating") is not None:
            raise InputError("Implicit data has no ratings. For a column of counts, use count= (--count).")
        if not meaning.is_implicit and named.get("count") is not None:
            raise InputError("count= (--count) is for clicks and the like. Add implicit=True (--implicit).")
        return cls(PAIR if meaning.is_implicit else TRIPLE, named, meaning, time_format=time_format)

    @property
    def is_implicit(self) -> bool:
        return self.meaning.is_implicit

    @property
    def has_values(self) -> bool:
        """Whether the table holds ratings or clicks, and not only ids. Its times are then read too."""
        return self.is_implicit or "rating" in self.roles

    def roles_with_value(self, found: Collection[str]) -> list[str]:
        """The roles that are needed and, for implicit data, the count or the rating if it is among those `found`."""
        optional = [role for role in ("count", "rating") if self.is_implicit and role in found]
        return [*self.roles, *optional[:1]]

    @property
    def given(self) -> dict[str, Hashable]:
        """The roles whose columns the caller has named."""
        return {role: name for role, name in self.named.items() if name is not None}

    def find(self, names: Sequence[Hashable], source: str) -> dict[str, int]:
        """The position of each role's column, and of a time column if there is one.

        A column that the caller names comes first, then one whose name says what it is. The roles that remain
        go by position, but only when exactly as many columns remain.
        """
        positions = self.find_named(names, source)
        if self.is_implicit and "count" not in positions:
            positions |= _find_count(names, set(positions.values()), source)
        for role in ROLES:
            if role in positions or (role == "rating" and "count" in positions):
                continue
            matches = _best_matches(names, role, taken=set(positions.values()))
            if len(matches) > 1 and role in self.roles:
                raise InputError(ambiguous_columns(source, role, [names[match] for match in matches]))
            if matches:
                positions[role] = matches[0]
            if len(matches) > 1 and role == "time":
                positions[OTHER_TIME] = matches[1]
        return positions | self._find_by_position(names, positions, source)

    def describe(self, names: Sequence[Hashable], positions: Mapping[str, int]) -> str:
        """Which column was used for which role."""
        roles = self.roles_with_value(positions)
        if "time" in positions and OTHER_TIME not in positions:
            roles.append("time")
        return ", ".join(f"{role} = {column_name(names, positions[role])}" for role in roles)

    def could_be_wide(self, names: Mapping[str, Hashable]) -> bool:
        """Whether these columns, by role, might as well be those of a wide table, since no name says otherwise."""
        item = names["item"]
        if self.is_implicit or "item" in self.given or _stem(item) == "item" or str(item).casefold().endswith("id"):
            return False
        if isinstance(names.get("time"), int):  # no header, and a fourth column of times
            return False
        stated = self.given.keys() | {
            role for role, name in self.hints.items() if role in PAIR or names.get(role) == name
        }
        return any(role_of(names[role]) != role and role not in stated for role in ("item", "rating"))

    def find_named(self, names: Sequence[Hashable], source: str) -> dict[str, int]:
        """The columns that the caller names, and the hinted ones that the table has. The ids' hints hold together."""
        positions = {role: find_column(names, role, name, source) for role, name in self.given.items()}
        hints = {role: name for role, name in self.hints.items() if role not in positions}
        has_hinted_ids = all(name in names for role, name in hints.items() if role in PAIR)
        for role, name in hints.items():
            if name in names and (has_hinted_ids or role not in PAIR):
                position = find_column(names, role, name, source)
                if position not in positions.values():
                    positions[role] = position
        if len(set(positions.values())) < len(positions):
            raise InputError(f"{source}: one column is named for two of {', '.join(positions)}. Name one for each.")
        return positions

    def _find_by_position(self, names: Sequence[Hashable], known: Mapping[str, int], source: str) -> dict[str, int]:
        """The roles that are not `known` yet take the free columns, in order."""
        roles = [role for role in self.roles if role not in known]
        free = [column for column, name in enumerate(names) if column not in known.values() and not is_unnamed(name)]
        has_no_header = [names[column] for column in free] == free
        if has_no_header and not known and len(roles) < len(free) <= len(ROLES):
            roles = list(ROLES[: len(free)])
        if roles and len(free) != len(roles):
            lacking = roles[len(free)] if len(free) < len(roles) else roles[0]
            options = options_for(roles)
            hint = WIDE_HINT if len(names) > 3 and ("rating" in roles or self.is_implicit) else ""
            if "rating" in roles and len(free) == len(roles) - 1:
                hint += IMPLICIT_HINT
            raise InputError(
                f"{source}: found no {lacking} column among {listed(names)}. Name the columns with {options}.{hint}"
            )
        return dict(zip(roles, free, strict=False))


def matrix_roles(meaning: Meaning) -> tuple[str, ...]:
    """What the rows, the columns and the cells of a matrix are."""
    return (*PAIR, "count") if meaning.is_implicit else TRIPLE


def role_of(name: Hashable) -> str | None:
    """The role that a column's name stands for, if any."""
    return _role_and_rank(name)[0]


def holds_ids(name: Hashable, kind: str) -> bool:
    """Whether a column of a table about users, or about items, is named for their ids."""
    return role_of(name) == kind or _untyped(name).strip() == "id"


def names_counts(name: Hashable) -> bool:
    return isinstance(name, str) and bool(_COUNT.fullmatch(_stem(name))) and not names_ids(name)


def names_clicks_time(name: Hashable) -> bool:
    """Whether a column of times is named for the clicks, as event_time is and release_date is not."""
    return bool(_CLICKS_TIME.fullmatch(_stem(name)))


def names_ids(name: Hashable) -> bool:
    """Whether a name says that its column holds ids of any kind, as session_id does."""
    return _untyped(name).endswith(("id", "idx", "index", "key"))


def is_unnamed(name: Hashable) -> bool:
    """Whether a column has no real name, as a saved row index has none."""
    return isinstance(name, str) and bool(_UNNAMED.fullmatch(name))


def find_column(names: Sequence[Hashable], role: str, name: Hashable, source: str) -> int:
    """The position of a column: by its exact name, by its name in another letter case, or by its position from 0."""
    matches = [column for column, other in enumerate(names) if other == name]
    if not matches:
        folded = str(name).casefold()
        matches = [
            column for column, other in enumerate(names) if folded in (str(other).strip().casefold(), _untyped(other))
        ]
    if len(matches) == 1:
        return matches[0]
    if not matches and str(name).isdecimal() and int(str(name)) < len(names):
        return int(str(name))
    problem = "several columns are" if matches else "no column is"
    option = "skip" if role == "skipped" else role
    raise InputError(
        f"{source}: {problem} called {shown(name)}. Choose the {role} column from {listed(names)}, "
        f"by name or by position from 0, with {option}= (--{option})."
    )


def skipped_columns(names: Sequence[Hashable], skip: Any, source: str) -> set[int]:
    """The positions of the columns that `skip` names: none, one or several."""
    if skip is None:
        return set()
    return {find_column(names, "skipped", name, source) for name in as_list(skip) if name != ""}


def check_distinct_names(names: Iterable[Hashable], source: str) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"{source}: {count} columns are called {shown(name)}. Give each its own name.")


def ambiguous_columns(source: str, role: str, names: Sequence[Hashable]) -> str:
    """The message for several columns that fit one role equally well."""
    hint = WIDE_HINT if role == "rating" else ""
    return f"{source}: {listed(names)} could each be the {role} column. Name one with {role}= (--{role}).{hint}"


def options_for(roles: Iterable[str]) -> str:
    """The options that name these roles' columns, for a message."""
    return ", ".join(f"{role}= (--{role})" for role in roles)


def column_name(names: Sequence[Hashable], position: int) -> str:
    """A column as a message calls it."""
    name = names[position]
    return shown(name) if isinstance(name, str) and not is_unnamed(name) else f"column {position}"


def listed(names: Sequence[Hashable]) -> str:
    """The first names, for a message."""
    rest = f" and {len(names) - MAX_LISTED:,} more" if len(names) > MAX_LISTED else ""
    return ", ".join(map(shown, names[:MAX_LISTED])) + rest


def _find_count(names: Sequence[Hashable], taken: set[int], source: str) -> dict[str, int]:
    matches = [column for column, name in enumerate(names) if names_counts(name) and column not in taken]
    if len(matches) > 1:
        raise InputError(ambiguous_columns(source, "count", [names[match] for match in matches]))
    return {"count": matches[0]} if matches else {}


def _best_matches(names: Sequence[Hashable], role: str, taken: set[int]) -> list[int]:
    """The free columns whose names fit a role best."""
    ranks = {}
    for column, name in enumerate(names):
        named_role, rank = _role_and_rank(name)
        if named_role == role and column not in taken:
            ranks[column] = rank
    best = min(ranks.values(), default=0)
    return [column for column, rank in ranks.items() if rank == best]


@functools.lru_cache(maxsize=1024)
def _role_and_rank(name: Hashable) -> tuple[str | None, int]:
    """A lower rank is a better name for the role."""
    if not isinstance(name, str):
        return None, 0
    stem = _stem(name)
    if stem in _ITEMS_ONLY_WITH_ID and _untyped(name).endswith("id"):
        return "item", 3
    if stem in _ROLES_AND_RANKS:
        return _ROLES_AND_RANKS[stem]
    return ("rating", 2) if stem.endswith("rating") else (None, 0)


def _untyped(name: Hashable) -> str:
    """A name in lower case, without a type after it or the sign of a comment before it."""
    return _TYPE_SUFFIX.sub("", str(name).strip().casefold()).lstrip("#%")


def _stem(name: Hashable) -> str:
    """A name without its case, punctuation and "id". So User-ID, userId and user are the same."""
    letters = re.sub(r"[\W_]", "", _untyped(name))
    return letters if len(letters) <= 3 else re.sub(r"^id|(id|idx|index|key)$", "", letters)
