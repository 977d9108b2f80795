"""The 0/1 table of picks from both sides, with the scales that keep busy users and popular items from ruling it."""

from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.data.rows import ReadableRows
from fastmc.runtime.workers import Workers

# An item's damping is (count + offset)^−½, and a user's weight is (count + offset)^−power.
# The offsets keep the rarest rows from taking over. A higher power trusts a pair in a long history less.
_ITEM_OFFSET = 12
_USER_OFFSET = 5
_USER_POWER = 0.8


class PickTable(NamedTuple):
    by_user: ReadableRows
    by_item: ReadableRows
    user_weights: Array  # 0 for a user who is left out
    item_counts: Array

    @classmethod
    def of(cls, by_user: ReadableRows, workers: Workers) -> "PickTable":
        by_item = by_user.transposed(workers)
        return cls(by_user, by_item, user_weights(by_user.counts), by_item.counts)

    @property
    def dampings(self) -> Array:
        return item_dampings(self.item_counts)


def item_dampings(counts: Array) -> Array:
    return np.asarray((counts + float(_ITEM_OFFSET)) ** -0.5, np.float32)


def user_weights(counts: Array) -> Array:
    return np.asarray((counts + float(_USER_OFFSET)) ** -_USER_POWER, np.float32)
