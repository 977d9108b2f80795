"""What changed between two searches for fake ratings."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastmc._typing import Array
from fastmc.data.ids import IdMap, id_list
from fastmc.errors import ArgumentError
from fastmc.runtime.workers import Workers

NEWLY_FLAGGED = "newly flagged"
NO_LONGER_FLAGGED = "no longer flagged"
GONE = "gone"  # it was flagged, and has no ratings now
_TRUE = {"true", "1", "1.0"}
_FALSE = {"false", "0", "0.0"}


class EarlierRun(NamedTuple):
    """Each array has one entry for each user of that run."""

    ids: Array
    flagged: Array
    scores: Array
    rows: Array  # among today's users, or −1

    @classmethod
    def of(cls, table: Any, users: IdMap) -> "EarlierRun":
        if isinstance(table, pd.DataFrame) and table.index.name == "user" and "user" not in table:
            table = table.reset_index()
        if not isinstance(table, pd.DataFrame) or not {"user", "score", "flagged"} <= set(table.columns):
            raise ArgumentError("since", "must be an earlier result: a table with the columns user, score and flagged.")
        codes, flags = pd.factorize(table["flagged"], use_na_sentinel=False)
        spellings = [str(flag).lower() for flag in flags]
        if not set(spellings) <= _TRUE | _FALSE:
            raise ArgumentError("since", "must have only True and False in its column flagged.")
        flagged = np.array([spelling in _TRUE for spelling in spellings], bool)[codes]

        column = id_list(table["user"], "user", "since", Workers(1))
        ids = column.distinct[column.codes]
        rows = users.rows_of(ids)
        if (rows < 0).all() and not flagged.all():  # a list of flagged users alone may all have been removed
            raise ArgumentError("since", "must come from the same site, but it has none of these users.")
        return cls(ids, flagged, pd.to_numeric(table["score"], errors="coerce").to_numpy(np.float64), rows)


def changed_users(users: pd.DataFrame, earlier_table: Any) -> pd.DataFrame:
    """The users whose flag differs between `users_` and an earlier table of them."""
    today = IdMap(users.index.to_numpy())
    earlier = EarlierRun.of(earlier_table, today)
    is_present = earlier.rows >= 0
    flagged_before = np.zeros(len(users), bool)
    flagged_before[earlier.rows[is_present]] = earlier.flagged[is_present]
    scores_before = np.full(len(users), np.nan)
    scores_before[earlier.rows[is_present]] = earlier.scores[is_present]

    has_changed = users["flagged"].to_numpy() != flagged_before
    changed = users[has_changed]
    is_gone = earlier.flagged & ~is_present
    n_gone = int(is_gone.sum())
    columns = {
        "change": [*np.where(changed["flagged"], NEWLY_FLAGGED, NO_LONGER_FLAGGED).tolist(), *[GONE] * n_gone],
        "score": np.append(changed["score"], np.full(n_gone, np.nan)),
        "earlier_score": np.append(scores_before[has_changed], earlier.scores[is_gone]),
        "reason": [*changed["reason"], *["it has no ratings now"] * n_gone],
    }
    # A file spells every id as text. Among today's ids, a gone user's id takes their type if it can.
    all_ids = today.extended(earlier.ids[is_gone])
    rows = np.append(np.flatnonzero(has_changed), all_ids.rows_of(earlier.ids[is_gone]))
    return pd.DataFrame(columns, pd.Index(all_ids.ids[rows], name="user"))


def count_changes(changes: pd.DataFrame) -> dict[str, int]:
    return {change: int((changes["change"] == change).sum()) for change in (NEWLY_FLAGGED, NO_LONGER_FLAGGED, GONE)}
