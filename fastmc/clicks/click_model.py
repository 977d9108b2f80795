"""A fitted model of implicit data."""

from dataclasses import dataclass, replace

import numpy as np

from fastmc._typing import KINDS, Array, Kind
from fastmc.data.conventions import ClickConventions
from fastmc.data.encoding import Encoding, FeatureUse
from fastmc.data.ids import IdMap
from fastmc.data.rows import ReadableRows
from fastmc.factors.history import Times, times_for_lists
from fastmc.picks.events import Events
from fastmc.picks.holder import Picks

# The count that each code of a history stands for: exact up to 128, and then in steps of a tenth. Files depend on it.
CODE_COUNTS = np.append(np.arange(1, 128), 128 * 1.1 ** np.arange(129))


def count_codes(counts: Array) -> Array:
    """The code of the nearest count."""
    return np.searchsorted((CODE_COUNTS[:-1] + CODE_COUNTS[1:]) / 2, counts).astype(np.uint8)


def click_events(rows: ReadableRows, times: Times | None) -> Events:
    return Events(rows, times_for_lists(times), CODE_COUNTS)


@dataclass(frozen=True)
class ClickIds:
    """A model's users, or its items."""

    kind: Kind
    ids: IdMap
    counts: Array  # each id's number of pairs, and then a 0 for any unknown id
    encoding: Encoding

    def __len__(self) -> int:
        return len(self.ids)

    def with_ids(self, id_arrays: list[Array]) -> "ClickIds":
        """A copy with a row for each of these ids too."""
        ids = self.ids
        for new_ids in id_arrays:
            ids = ids.extended(new_ids)
        return replace(self, ids=ids, counts=np.pad(self.counts, (0, len(ids) - len(self))))


@dataclass(frozen=True, eq=False)
class ClickModel:
    """Queries do not change it, so threads can share it."""

    conventions: ClickConventions
    users: ClickIds
    items: ClickIds
    history: ReadableRows | None  # each user's items, and the codes of their counts
    times: Times | None  # of each pair's latest click
    seed: int
    picks: Picks

    @property
    def events(self) -> Events | None:
        return None if self.history is None else click_events(self.history, self.times)

    def population(self, kind: Kind) -> ClickIds:
        return self.users if kind == "user" else self.items

    def feature_uses(self) -> list[FeatureUse]:
        return [use for kind in KINDS for use in self.population(kind).encoding.feature_uses(kind)]
