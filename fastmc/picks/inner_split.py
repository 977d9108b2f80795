"""The inner hold-out on which the weights are learned: some users' picks, and the table without them."""

from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.data.array_ops import histogram
from fastmc.data.rows import SparseRows
from fastmc.picks.events import Events, Histories
from fastmc.picks.table import PickTable
from fastmc.runtime.workers import Workers

# A larger hold-out learns the weights more exactly, but takes longer and thins the table that they are learned on.
_MOST_USERS = 6000
_MOST_TARGETS = 10_000
_MOST_CELLS = 1 << 20  # in the users' histories
_TARGET_SHARE = 0.1
_MOST_TARGETS_OF_A_USER = 10
_MOST_LATEST_TARGETS = 4  # more would teach less about the very next pick

# Users with a smaller share of the picks are left out of the table altogether, which needs no copy of it.
_NEGLIGIBLE_SHARE = 0.05


class InnerSplit(NamedTuple):
    users: Array  # ascending
    whole: Histories
    is_target: Array  # for each pick of `whole`

    @classmethod
    def of(cls, events: Events, takes_latest: bool, seed: int) -> "InnerSplit":
        """The targets are the users' latest picks, or random ones."""
        random = np.random.default_rng(seed)
        counts = events.rows.counts
        eligible = np.flatnonzero(counts >= 2)
        users = random.choice(eligible, min(len(eligible), _MOST_USERS), replace=False)
        most = _MOST_LATEST_TARGETS if takes_latest else _MOST_TARGETS_OF_A_USER
        n_targets = np.clip(np.rint(_TARGET_SHARE * counts[users]), 1, most).astype(np.int64)
        is_within = (n_targets.cumsum() <= _MOST_TARGETS) & (counts[users].cumsum() - counts[users] <= _MOST_CELLS)
        order = np.argsort(users[is_within])
        users = users[order]
        n_targets = n_targets[order]

        whole = events.histories(users)
        ranked = whole if takes_latest else whole._replace(times=random.random(len(whole.items)))
        indptr, places = ranked.latest(most)
        ages = np.arange(len(places)) - np.repeat(indptr[:-1], np.diff(indptr))
        is_target = np.zeros(len(whole.items), bool)
        is_target[places[ages < np.repeat(n_targets, np.diff(indptr))]] = True
        return cls(users, whole, is_target)

    @property
    def queries(self) -> Histories:
        return self.whole.select(~self.is_target)

    @property
    def targets(self) -> Histories:
        return self.whole.select(self.is_target)

    def thinned_table(self, table: PickTable, workers: Workers) -> PickTable:
        """The table without the targets."""
        by_user = table.by_user
        if len(self.whole.items) < _NEGLIGIBLE_SHARE * by_user.n_cells:
            weights = table.user_weights.copy()
            weights[self.users] = 0
            counts = table.item_counts - histogram(self.whole.items, by_user.n_columns)
            return table._replace(user_weights=weights, item_counts=counts)
        keep = np.ones(by_user.n_cells, bool)
        keep[by_user.places_of(self.users)[1][self.is_target]] = False
        return PickTable.of(by_user.select(keep), workers)

    def thinned_sequences(self, sequences: SparseRows, thinned: PickTable) -> SparseRows:
        """The users' latest items, without those that the `thinned` table leaves out."""
        indptr, places = sequences.places_of(self.users)
        queries = np.arange(len(self.users)).repeat(np.diff(indptr))
        is_dropped = self.targets.holds(queries, sequences.columns[places])
        is_dropped |= thinned.user_weights[self.users[queries]] == 0
        keep = np.ones(sequences.n_cells, bool)
        keep[places[is_dropped]] = False
        return sequences.select(keep)
