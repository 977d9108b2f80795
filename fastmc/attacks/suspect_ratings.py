"""Ratings that are suspected to be part of an attack."""

from typing import NamedTuple

import numpy as np

from fastmc._typing import Array


class SuspectRatings(NamedTuple):
    """Each array has one entry for each suspect rating."""

    users: Array  # row numbers
    items: Array  # row numbers
    codes: Array  # positions in `Ratings.values`
    is_push: Array  # the rating is meant to raise its item; otherwise it is a nuke
    scores: Array

    @classmethod
    def empty(cls) -> "SuspectRatings":
        no_rows = np.empty(0, np.int64)
        return cls(no_rows, no_rows, no_rows, np.empty(0, bool), np.empty(0))

    @classmethod
    def concatenate(cls, *parts: "SuspectRatings") -> "SuspectRatings":
        columns = zip(cls.empty(), *parts, strict=True)
        return cls(*map(np.concatenate, columns))

    def take(self, index: Array) -> "SuspectRatings":
        """The ratings that a mask or an array of positions selects."""
        return SuspectRatings(*(column[index] for column in self))

    def signed_scores(self) -> Array:
        """The scores, with a minus sign for each nuke."""
        return np.where(self.is_push, self.scores, -self.scores)

    def strongest_by(self, keys: Array) -> "SuspectRatings":
        """The rating with the highest score for each distinct key, in ascending order of the keys."""
        order = np.lexsort((-self.scores, keys))
        _, first_positions = np.unique(keys[order], return_index=True)
        return self.take(order[first_positions])
