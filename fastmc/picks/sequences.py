"""The order of users' picks."""

import numpy as np

from fastmc._typing import Array
from fastmc.data.array_ops import offsets
from fastmc.data.rows import SparseRows
from fastmc.kernels.arrays import read_only
from fastmc.kernels.picks.timelines import weigh_by_age
from fastmc.picks.events import Events, Histories, rows_without_codes
from fastmc.runtime.workers import Workers

# A query weighs its latest picks in three ways: the last alone, a short memory and a long one.
_N_AGES = 32
_WEIGHTS_OF_AGES = np.power([[0.0], [0.6], [0.9]], np.arange(_N_AGES)).astype(np.float32)
N_ORDER_CHANNELS = len(_WEIGHTS_OF_AGES)

# What follows what is learned from each user's latest picks. These two bound its time and its memory.
_LENGTHS = 256, 128, 64, 32, 16, 8, 4
_MOST_CELLS = 1 << 24


def latest_sequences(events: Events, workers: Workers) -> SparseRows:
    """Each user's latest items, the latest first."""
    counts = events.rows.counts
    length = next((most for most in _LENGTHS if np.minimum(counts, most).sum() <= _MOST_CELLS), _LENGTHS[-1])
    indptr = offsets(np.minimum(counts, length))
    items = np.empty(indptr[-1], np.uint32)

    def fill(users: slice) -> None:
        histories = events.block(users)
        items[indptr[users.start] : indptr[users.stop]] = histories.items[histories.latest(length)[1]]

    workers.map(fill, events.rows.blocks)
    return rows_without_codes(indptr, items, events.n_items)


def has_order(histories: Histories) -> bool:
    """Whether any user has picks at two times."""
    if histories.times is None:
        return False
    changes = np.flatnonzero(histories.times[1:] != histories.times[:-1]) + 1
    return not np.isin(changes, histories.indptr).all()


def channel_weights(histories: Histories, dampings: Array, with_order: bool) -> Array:
    """The weight of each pick in each channel: in the whole history, and perhaps by its age."""
    weights = np.zeros((1 + with_order * N_ORDER_CHANNELS, len(histories.items)), np.float32)
    dampings.take(histories.items, out=weights[0], mode="clip")
    if with_order:
        weigh_by_age(*histories.latest(_N_AGES), read_only(histories.times_or_zeros), _WEIGHTS_OF_AGES, weights[1:])
        weights[1:] *= weights[0]
    if histories.weights is not None:
        weights[0] *= histories.weights
    return weights
