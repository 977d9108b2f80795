"""The order of users' picks."""

import numpy as np

from fastmc._typing import Array
from fastmc.data.array_ops import histogram, offsets
from fastmc.data.rows import SparseRows
from fastmc.kernels.arrays import read_only
from fastmc.kernels.picks.timelines import weigh_by_age
from fastmc.picks.events import Events, Histories
from fastmc.runtime.workers import PIECE, Workers, spans_of_size

# A query weighs its latest picks in three ways: with a very short memory, a short one and a long one.
_N_AGES = 64
_DECAYS = np.array([[0.2], [0.8], [0.96]])
_LEAST_WEIGHT = 0.03  # an older pick would cost as much time as any, and add nothing
_WEIGHTS_OF_AGES = (_DECAYS ** np.arange(_N_AGES)).astype(np.float32)
_WEIGHTS_OF_AGES[_WEIGHTS_OF_AGES < _LEAST_WEIGHT] = 0
N_ORDER_CHANNELS = len(_DECAYS)

# The short memories grow with the history, or a long one would drown them. They weigh 1 at this length.
_USUAL_LENGTH = 10

# What follows what is learned from each user's latest picks. These two bound its time and its memory.
_LENGTHS = 256, 128, 64, 32, 16, 8, 4
_MOST_CELLS = 1 << 24

# Ratings count as entered in sittings if the median user has more, and the median gap is below this share of all time.
_LONG_LIST = 15
_SITTING_GAP = 1e-5

_PRIOR_PICKS = 8  # an item starts with so many picks in the middle of a history


def latest_sequences(events: Events, workers: Workers) -> SparseRows:
    """Each user's latest items, the latest first."""
    length = sequence_length(events)
    sequences = blank_sequences(events, length)

    def fill(users: slice) -> None:
        sequences.part(users).columns[:] = latest_items(events.block(users), length)

    workers.map(fill, events.rows.blocks)
    return sequences


def sequence_length(events: Events) -> int:
    """The most items in a user's sequence."""
    counts = events.rows.counts
    return next((most for most in _LENGTHS if np.minimum(counts, most).sum() <= _MOST_CELLS), _LENGTHS[-1])


def blank_sequences(events: Events, length: int) -> SparseRows:
    sequences = events.rows.blank(offsets(np.minimum(events.rows.counts, length)), events.n_items, np.uint8)
    sequences.codes[:] = 0
    return sequences


def latest_items(histories: Histories, length: int) -> Array:
    return np.asarray(histories.items[histories.latest(length)[1]])


def lateness(sums: Array) -> Array:
    """How late each item comes in its users' histories, where 1 is the average. New items tend to come late."""
    return np.asarray((sums[:, 0] + _PRIOR_PICKS) / (sums[:, 1] + _PRIOR_PICKS), np.float32)


def lateness_sums(sequences: SparseRows) -> Array:
    """For each item, the sum of its picks' lateness, and their number."""
    sums = np.zeros(sequences.n_columns)
    for users in spans_of_size(sequences.counts, PIECE):
        part = sequences.part(users)
        lengths = part.counts.repeat(part.counts).astype(np.float32)
        places = (part.indptr[1:].repeat(part.counts) - np.arange(part.n_cells)).astype(np.float32)  # 1 is the first
        # The cubes' differences give later places more weight, and average 1 in each history.
        sums += np.bincount(part.columns, (3 * places * (places - 1) + 1) / lengths**2, len(sums))
    return np.column_stack([sums, histogram(sequences.columns, len(sums))])


def has_order(events: Events) -> bool:
    """Whether the times tell in which order the users picked their items.

    People who rate a long list in one sitting picked those items earlier, in an unknown order. Their last ratings
    foretell the rest of the sitting, but not what they pick on a later day.
    """
    if events.times is None:
        return False
    sample = events.sample()
    indptr, places = sample.latest(_N_AGES)
    times = sample.times_or_zeros[places]
    is_gap = np.isfinite(times)  # between a pick and the one after it
    is_gap[indptr[:-1]] = False
    gaps = times[np.flatnonzero(is_gap) - 1] - times[is_gap]
    if not gaps.any():
        return False
    is_long_list = events.are_ratings and np.median(sample.lengths) > _LONG_LIST
    return not (is_long_list and np.median(gaps) < _SITTING_GAP * np.ptp(times[np.isfinite(times)]))


def channel_weights(histories: Histories, dampings: Array, with_order: bool) -> Array:
    """The weight of each pick in each channel: in the whole history, and perhaps by its age."""
    weights = np.zeros((1 + with_order * N_ORDER_CHANNELS, len(histories.items)), np.float32)
    dampings.take(histories.items, out=weights[0], mode="clip")
    if with_order:
        weigh_by_age(*histories.latest(_N_AGES), read_only(histories.times_or_zeros), _WEIGHTS_OF_AGES, weights[1:])
        weights[1:] *= weights[0]
        lengths = histories.lengths
        weights[1:-1] *= (lengths / _USUAL_LENGTH).astype(np.float32).repeat(lengths)
    if histories.weights is not None:
        weights[0] *= histories.weights
    return weights
