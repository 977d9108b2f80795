"""Accounts that the caller knows to be fake or genuine."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pandas.api.types import is_bool_dtype

from fastmc._typing import Array
from fastmc.attacks.findings import Note
from fastmc.data.ids import IdMap, id_list
from fastmc.errors import ArgumentError, InputError, shown
from fastmc.runtime.workers import Workers


@dataclass(frozen=True)
class KnownAccounts:
    """Their rows, in ascending order."""

    fake: Array
    genuine: Array
    n_absent: int  # ids without ratings. A list of banned accounts usually has some.

    @classmethod
    def of(cls, users: IdMap, known_fake: Any, known_genuine: Any, workers: Workers) -> "KnownAccounts":
        fake_rows = _rows_of(users, known_fake, "known_fake", workers)
        genuine_rows = _rows_of(users, known_genuine, "known_genuine", workers)
        fake = np.unique(fake_rows[fake_rows >= 0])
        genuine = np.unique(genuine_rows[genuine_rows >= 0])
        in_both = np.intersect1d(fake, genuine)
        if len(in_both):
            raise InputError(
                f"The user {shown(users.ids[in_both[0]])} is named both as fake and as genuine. Keep it in one list."
            )
        return cls(fake, genuine, int((fake_rows < 0).sum() + (genuine_rows < 0).sum()))

    def __bool__(self) -> bool:
        return bool(len(self.fake) or len(self.genuine))

    def notes(self) -> list[Note]:
        if not self:
            return []
        text = f"Ranked with {len(self.fake):,} known fake and {len(self.genuine):,} known genuine accounts"
        if self.n_absent:
            text += f"; {self.n_absent:,} more have no ratings here"
        return [Note("known_accounts", text)]


def _rows_of(users: IdMap, named: Any, name: str, workers: Workers) -> Array:
    """The row of each distinct id, or −1."""
    if named is None:
        return np.empty(0, np.int64)
    if is_bool_dtype(getattr(named, "dtype", object)):
        raise ArgumentError(name, "must hold user ids, not True and False. For a mask by id, give mask.index[mask].")
    column = id_list(named, "user", name, workers)
    ids = column.distinct[np.unique(column.codes)]
    rows = users.rows_of(ids)
    if len(rows) and (rows < 0).all():
        raise ArgumentError(
            name,
            f"must name a user who has ratings here. It has ids such as {shown(ids[0])}, and the users' ids look like "
            f"{shown(users.ids[0])}.",
        )
    return rows
