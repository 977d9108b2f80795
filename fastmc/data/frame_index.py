"""The ids that a pandas frame keeps in its index."""

from collections.abc import Hashable
from typing import Any

import pandas as pd

from fastmc.data.columns import PAIR, Request, role_of
from fastmc.errors import InputError, shown


def may_be_row_numbers(index: "pd.Index[Any]") -> bool:
    """Row numbers may be in any order and have gaps, once a frame has been sorted or filtered."""
    return index.name is None and pd.api.types.is_integer_dtype(index)


def with_index_columns(frame: pd.DataFrame, request: Request) -> pd.DataFrame:
    """The frame, with those levels of its index as columns that it needs for `request`."""
    if any(role_of(name) in PAIR for name in frame.columns.names):
        raise InputError(
            f"The table is wide: it has a column for each {shown(frame.columns.names[-1])}. Use Ratings.from_matrix."
        )
    if request.is_implicit and isinstance(frame.index, pd.DatetimeIndex) and frame.index.name is None:
        frame = frame.rename_axis("time")
    index = frame.index
    if may_be_row_numbers(index) or not any(isinstance(name, str) for name in frame.columns):
        return frame
    stated = {name: role for role, name in (request.hints | request.given).items()}
    roles = {stated.get(name) or role_of(name) for name in frame.columns}
    roles |= {role for role, name in request.given.items() if str(name).isdecimal()}

    named = {}
    others = {}
    for level, level_name in enumerate(index.names):
        name = f"level_{level}" if level_name is None else level_name  # as `reset_index` calls it
        role = stated.get(name) or role_of(name)
        if name in frame.columns:
            continue
        if role is None:
            others[name] = level
        elif role not in roles or name in request.given.values():
            named[name] = level
            roles.add(role)
    if roles >= set(PAIR) or not _hold_ids(index, others, frame.shape[1] + len(named) < len(request.roles)):
        others = {}
    return _with_levels(frame, others, named)


def _hold_ids(index: "pd.Index[Any]", levels: dict[Hashable, int], lacks_columns: bool) -> bool:
    """Whether these levels, whose names stand for no role, hold ids. Otherwise they only label the rows."""
    n_unnamed = sum(index.names[level] is None for level in levels.values())
    if lacks_columns and n_unnamed > 1:
        raise InputError(
            "The levels of the index have no names, and stack() and unstack() put the users on different levels. "
            'Name them in their order, as in rename_axis(["user", "item"]).'
        )
    return lacks_columns or (not n_unnamed and (index.nlevels > 1 or index.has_duplicates))


def _with_levels(frame: pd.DataFrame, before: dict[Hashable, int], after: dict[Hashable, int]) -> pd.DataFrame:
    """Levels that go by position come first. The others come last, so that the columns keep their positions."""
    if not before and not after:
        return frame

    def as_columns(levels: dict[Hashable, int]) -> list["pd.Series[Any]"]:
        return [pd.Series(frame.index.get_level_values(level), name=name) for name, level in levels.items()]

    return pd.concat([*as_columns(before), frame.reset_index(drop=True), *as_columns(after)], axis=1)
