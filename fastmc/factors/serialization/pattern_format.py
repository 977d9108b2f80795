"""The SVD of who rated what, as named arrays of a model file."""

from collections.abc import Mapping

import numpy as np

from fastmc._typing import Array
from fastmc.factors.core import Core
from fastmc.factors.pattern import PATTERN_RANK, CorePattern, Pattern
from fastmc.runtime.schema import checked_array, require


def packed_pattern(pattern: Pattern | CorePattern, has_history: bool) -> dict[str, Array]:
    """The users' vectors would show who rated what, so they go only with the history."""
    if isinstance(pattern, CorePattern):
        core = {"core_users": pattern.core.users, "core_items": pattern.core.items}
        return packed_pattern(pattern.pattern, has_history) | core
    arrays = {"pattern_strengths": pattern.strengths, "item_pattern": pattern.items}
    return arrays | {"history_pattern": pattern.users} if has_history else arrays


def unpacked_pattern(
    arrays: Mapping[str, Array], n_users: int, n_items: int, has_history: bool
) -> Pattern | CorePattern:
    if "core_users" not in arrays:
        return _pattern(arrays, n_users, n_items, has_history)
    require(has_history, "there is a core without a history")
    core = Core(_core_rows(arrays, "core_users", n_users), _core_rows(arrays, "core_items", n_items))
    return CorePattern(_pattern(arrays, len(core.users), len(core.items), has_history), core)


def _pattern(arrays: Mapping[str, Array], n_users: int, n_items: int, has_history: bool) -> Pattern:
    users = np.zeros((n_users, PATTERN_RANK), np.float32)
    if has_history:
        users = checked_array(arrays, "history_pattern", np.float32, n_users, PATTERN_RANK)
    items = checked_array(arrays, "item_pattern", np.float32, n_items, PATTERN_RANK)
    return Pattern(users, items, checked_array(arrays, "pattern_strengths", np.float32, PATTERN_RANK))


def _core_rows(arrays: Mapping[str, Array], name: str, n_rows: int) -> Array:
    rows = checked_array(arrays, name, np.int64, None, within=(0, n_rows - 1))
    require(len(rows) and (np.diff(rows) > 0).all(), f"{name} is out of order")
    return rows
