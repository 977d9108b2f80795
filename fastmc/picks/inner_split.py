"""The inner hold-out on which the weights are learned: some users' picks, and the table without them."""

from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.data.array_ops import histogram
from fastmc.data.rows import ReadableRows, SparseRows
from fastmc.picks.events import Events, Histories
from fastmc.picks.table import PickTable
from fastmc.runtime.workers import Workers

# A larger hold-out learns the weights more exactly, but takes longer and thins the table that they are learned on.
_MOST_USERS = 6000
_MOST_TARGETS = 20_000
_MOST_CELLS = 1 << 20  # in the users' histories
_MOST_RANDOM_TARGETS = 10  # of one user
_MOST_LATEST_TARGETS = 4  # more would teach less about the very next pick

# Users with a smaller share of the picks are left out of the table altogether, which needs no copy of it.
_NEGLIGIBLE_SHARE = 0.05

# The share of a history that is held out, and how many of the user's best items are candidates. A small table gets
# less of both, since every user loses picks there, and learning takes most of the time.
_SMALL_TABLE = 400_000  # picks
_SMALL_EFFORT = 0.1, 22
_LARGE_EFFORT = 0.15, 80


class InnerSplit(NamedTuple):
    users: Array  # ascending
    whole: Histories
    is_target: Array  # for each pick of `whole`
    n_best: int  # how many of a user's best items are to be candidates

    @classmethod
    def of(cls, events: Events, takes_latest: bool, seed: int) -> "InnerSplit":
        """The targets are the users' latest picks, or random ones."""
        random = np.random.default_rng(seed)
        counts = events.rows.counts
        eligible = np.flatnonzero(counts >= 2)
        users = random.choice(eligible, min(len(eligible), _MOST_USERS), replace=False)
        share, n_best = _SMALL_EFFORT if events.rows.n_cells < _SMALL_TABLE else _LARGE_EFFORT
        most = _MOST_LATEST_TARGETS if takes_latest else _MOST_RANDOM_TARGETS
        n_targets = np.clip(np.rint(share * counts[users]), 1, most).astype(np.int64)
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
        return cls(users, whole, is_target, n_best)

    @property
    def queries(self) -> Histories:
        return self.whole.select(~self.is_target)

    @property
    def targets(self) -> Histories:
        return self.whole.select(self.is_target)

    def leaves_users_out(self, by_user: ReadableRows) -> bool:
        """Whether the thinned table keeps its cells, and gives these users no weight instead."""
        return len(self.whole.items) < _NEGLIGIBLE_SHARE * by_user.n_cells

    def thinned_table(self, table: PickTable, workers: Workers) -> PickTable:
        """The table without the targets."""
        by_user = table.by_user
        if self.leaves_users_out(by_user):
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
        # The targets are the latest picks.
        is_dropped = np.arange(len(places)) - indptr[queries] < self.targets.lengths[queries]
        is_dropped |= thinned.user_weights[self.users[queries]] == 0
        keep = np.ones(sequences.n_cells, bool)
        keep[places[is_dropped]] = False
        return sequences.select(keep)
