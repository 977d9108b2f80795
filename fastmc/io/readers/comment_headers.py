"""A header behind # or %, as NumPy writes it. A sentence may list as many words as the table has columns."""

import re

from fastmc.data.columns import PAIR, Request, holds_ids, role_of
from fastmc.data.meaning import is_number
from fastmc.errors import InputError, shown
from fastmc.io.readers.source import Dialect

_LABEL = re.compile(r"\W+([\w ]+):\s")  # such as "# Columns: "
_ABOUT_COLUMNS = re.compile(r"\b(col(umn)?|field|format|header|schema)s?\b", re.IGNORECASE)
_ABOUT_SORTING = re.compile(r"\b(sort\w*|by)\b", re.IGNORECASE)
_LINKING_WORDS = frozenset({"and", "by", "for", "from", "in", "of", "on", "the", "with"})
_MAX_NAME_WORDS = 2


def names_in_comment(
    line: str, cells: list[str], width: int, request: Request, dialect: Dialect, source: str
) -> list[str] | None:
    """The names of the columns, if this comment is a header."""
    label = match[1] if (match := _LABEL.match(line)) else ""
    text = "\t".join(cells)
    text = text.partition(":")[2].lstrip() if label else text.lstrip("#%").lstrip()
    for names in text.split("\t"), re.split(r"[\s,;|]+", text.strip()):
        if len(names) != width or all(map(request.meaning.recognises, names)):
            continue
        if dialect.layout == "wide":
            is_header = dialect.header or _ABOUT_COLUMNS.search(label) or not (label or _is_prose(line, cells, names))
            return names if is_header else None
        lead_in, names = _without_lead_in(names, request)
        if dialect.header:
            return names
        if _names_the_ids(names, request):
            return names if _introduces_header(f"{label} {lead_in}".strip(), names, request, line, source) else None
    return None


def _is_prose(line: str, cells: list[str], names: list[str]) -> bool:
    """A header of items is written as the rows are, or as a bare list. "collected in Rome, Paris" is neither."""
    first_words = names[0].split()
    is_list = bool(re.search("[,;|] ", line))
    if is_list and len(first_words) > 1:
        return len(first_words) > _MAX_NAME_WORDS or not _LINKING_WORDS.isdisjoint(first_words)
    if is_list:
        return len(re.split("[,;|]", line)) != len(names)
    return len(cells) < len(names) or not _LINKING_WORDS.isdisjoint(names)


def _without_lead_in(names: list[str], request: Request) -> tuple[str, list[str]]:
    """Take words such as "sorted by" off the first name."""
    first = names[0]
    if role_of(first) or first in (request.hints | request.given).values():
        return "", names
    if len(first.split()) <= _MAX_NAME_WORDS and not _ABOUT_SORTING.search(first):
        return "", names
    lead_in, _, name = first.rpartition(" ")
    return lead_in, [name, *names[1:]]


def _introduces_header(lead_in: str, names: list[str], request: Request, line: str, source: str) -> bool:
    """Whether the words before a list of names make it the header. Where they leave that open, it must not matter."""
    if _ABOUT_SORTING.search(lead_in):
        return False
    has_usual_order = list(map(role_of, names)) == [*request.roles, "time"][: len(names)]
    if not lead_in or _ABOUT_COLUMNS.search(lead_in) or has_usual_order:
        return True
    raise InputError(
        f"{source}: the line {shown(line.strip())} could be a header or a comment. "
        "Say which with header=True or False (--header, --no-header)."
    )


def _names_the_ids(names: list[str], request: Request) -> bool:
    """A sentence may mention users or ratings, so one word for a role is too little."""
    kinds = [kind for kind in request.roles if kind in PAIR]
    if any(str(name) in names for name in request.given.values() if not is_number(name)):
        return True
    if len(kinds) == 1:
        return any(holds_ids(name, kinds[0]) for name in names)
    hinted = {role for role, name in request.hints.items() if name in names}
    roles = (hinted | set(map(role_of, names))) - {None}
    has_id_name = any(role_of(name) and name.casefold().endswith("id") for name in names)
    ends_in_rating = role_of(names[-1]) == "rating" and not names[-1].endswith("s")  # unlike "product review ratings"
    return roles >= set(kinds) or has_id_name or (ends_in_rating and not roles.isdisjoint(kinds))
