"""Whether a table holds pairs of user and item, or only items with facts about them, such as item and title."""

from dataclasses import replace

import numpy as np

from fastmc.data.coding import encode
from fastmc.data.columns import Request, is_unnamed
from fastmc.data.ids import IdMap, spelled_integer
from fastmc.data.tables import Table
from fastmc.errors import InputError, shown
from fastmc.runtime.workers import Workers

_LEAST_KNOWN_SHARE = 0.5  # a column may hold users if this share of its distinct values are known users


def id_positions(table: Table, request: Request, known_users: IdMap, workers: Workers) -> dict[str, int]:
    """The position of the item column, and of the user column if the table has one. `request` asks for pairs."""
    if len(table.names) == 1 and not isinstance(table.names[0], str):
        return {"item": 0}
    # The model's name for a column counts even if the table lacks the other column.
    request = replace(request, hints={role: name for role, name in request.hints.items() if name in table.names})
    named = table.find(replace(request, roles=()))
    if "user" in named:
        return table.find(request)
    if len(table.names) == 1:
        return {"item": 0}

    if "item" in named:
        item = table.find(replace(request, roles=("item",)))["item"]
    elif "id" in (names := [str(name).casefold() for name in table.names]):
        item = names.index("id")
    else:
        return table.find(request)

    for position, name in enumerate(table.names):
        is_spare = position != item and position not in named.values() and not is_unnamed(name)
        if is_spare and _holds_users(table, position, item, known_users, workers):
            return {"user": position, "item": item}
    return {"item": item}


def _holds_users(table: Table, position: int, item_position: int, known_users: IdMap, workers: Workers) -> bool:
    """Whether a column whose name says nothing holds the users of pairs. If that is unclear, the table is refused.

    Known ids alone do not settle it: a stock level can equal a user's number, and an item's author can be a user.
    """
    try:
        values = encode(table.columns[position], workers).distinct.astype(object)
    except InputError:  # lists of tags, and the like
        return False
    known = values[known_users.rows_of(values) >= 0]
    if len(known) == 0 or len(known) < _LEAST_KNOWN_SHARE * len(values):
        return False
    is_text = spelled_integer(known[0]) is None
    stands_first = position < item_position
    if is_text and stands_first:
        return True
    items = encode(table.columns[item_position], workers)
    repeats_an_item = len(np.unique(items.codes)) < len(items)
    if is_text or stands_first or repeats_an_item:
        raise InputError(
            f"{table.source}: it is not clear whether the column {shown(table.names[position])} holds users. If it "
            'does, call it "user" or name it with --user. To mean these items for everybody, give only their column.'
        )
    return False
