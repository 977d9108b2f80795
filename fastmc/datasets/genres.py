"""Genres for made-up ratings. They steer which items a user picks, and explain a part of each id's tastes."""

import numpy as np

from fastmc._typing import Array

N_GENRES = 60
_PICK_SHARES = 0.55, 0.25, 0.2  # within a user's first genre, within the second, and anywhere


class Genres:
    """Each item has one genre, and each user two. The size of the k-th genre is proportional to 1 / k."""

    def __init__(self, n_users: int, popularity: Array, random: np.random.Generator) -> None:
        sizes = 1 / np.arange(1, N_GENRES + 1)
        self.of_items = random.choice(N_GENRES, len(popularity), p=sizes / sizes.sum())
        # The items lie side by side from 0 to 1, in order of genre. Each is as wide as it is popular.
        self._items_by_genre = np.argsort(self.of_items, kind="stable")
        self._item_ends = np.cumsum(popularity[self._items_by_genre]) / popularity.sum()
        self._widths = np.bincount(self.of_items, popularity, N_GENRES) / popularity.sum()
        self._starts = np.cumsum(self._widths) - self._widths
        self.of_users = random.choice(N_GENRES, (n_users, 2), p=self._widths)

    def pick_items(self, users: Array, random: np.random.Generator) -> Array:
        """One item for each entry of `users`."""
        kinds = random.choice(len(_PICK_SHARES), len(users), p=_PICK_SHARES)
        genres = self.of_users[users, np.minimum(kinds, 1)]
        places = random.random(len(users))
        places = np.where(kinds < 2, self._starts[genres] + places * self._widths[genres], places)
        return np.asarray(self._items_by_genre.take(self._item_ends.searchsorted(places), mode="clip"))


def half_by_genre(values: Array, genres: Array, deviations: Array | float, random: np.random.Generator) -> Array:
    """Normal values with the same spread, of whose variance each row's genre explains half."""
    centres = random.standard_normal((N_GENRES, *values.shape[1:])) * deviations
    return np.asarray((values + centres[genres]) / np.sqrt(2))
