"""Generated tables in shapes that fastmc was not tuned for. All are shuffled, with the tastes of `generate_ratings`."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from fastmc import generate_ratings
from fastmc.datasets.generators import Tastes, distinct_cells, draw_weights
from support.datasets import GENERATED

RANK = 12  # of the true tastes


def table_of_cells(cells, n_users, n_items, random):
    """A table of these cells, each once."""
    users, items = np.divmod(random.permutation(pd.unique(cells)), n_items)
    liked = random.random(len(users)) < Tastes(n_users, n_items, RANK, random).p_like(users, items)
    return pd.DataFrame({"user": users, "item": items, "rating": liked.astype(np.int8)})


def with_every_item(n_ratings, n_users, n_items):
    """Each item has one rating, and the rest go by popularity."""
    random = np.random.default_rng(0)
    activity, popularity = draw_weights(n_users, n_items, random)
    first_ratings = random.choice(n_users, n_items, p=activity / activity.sum()) * n_items + np.arange(n_items)
    rest = distinct_cells(n_ratings - n_items, activity, popularity, random)
    return table_of_cells(np.append(first_ratings, rest), n_users, n_items, random)


def evenly_by_user(n_ratings, n_users, n_items):
    """All users draw equally many items, by popularity."""
    random = np.random.default_rng(0)
    _, popularity = draw_weights(n_users, n_items, random)
    items = random.choice(n_items, n_ratings, p=popularity / popularity.sum())
    return table_of_cells(np.arange(n_ratings) % n_users * n_items + items, n_users, n_items, random)


def with_one_hit(n_ratings, n_users, n_items):
    """Item 0 holds a tenth of all ratings."""
    random = np.random.default_rng(0)
    hits = random.choice(n_users, n_ratings // 10, replace=False) * n_items
    rest = distinct_cells(n_ratings - len(hits), *draw_weights(n_users, n_items, random), random)
    return table_of_cells(np.append(hits, rest), n_users, n_items, random)


def with_text_ids(table):
    """As long as Amazon's: 14 letters for a user, and 10 for an item."""

    def spelled(ids, prefix, n_digits):
        scrambled = np.arange(ids.max() + 1, dtype=object) * 0x9E3779B97F4A7C15 % 16**n_digits
        return pd.Series([f"{prefix}{number:0{n_digits}X}" for number in scrambled]).take(ids).array

    return table.assign(user=spelled(table.user, "A", 13), item=spelled(table.item, "B", 9))


class Shape(NamedTuple):
    n_ratings: int
    n_users: int
    n_items: int
    generate: Callable = generate_ratings
    has_text_ids: bool = False

    def table(self):
        table = self.generate(self.n_ratings, self.n_users, self.n_items)
        return with_text_ids(table) if self.has_text_ids else table

    def scaled(self, scale):
        """Each size times `scale`, but with enough of each left to run every case."""

        def scaled_size(size, least):
            return max(math.ceil(scale * size), min(size, least))

        n_users = scaled_size(self.n_users, 200)
        n_items = scaled_size(self.n_items, 100)
        n_ratings = min(scaled_size(self.n_ratings, 1000), n_users * n_items // 4)
        return self._replace(n_ratings=n_ratings, n_users=n_users, n_items=n_items)


SHAPES = {
    "1k-ratings": Shape(1000, 80, 60),
    "ordinary": Shape(3_000_000, 25_000, 6000),
    "text-ids": Shape(3_000_000, 25_000, 6000, has_text_ids=True),
    "100-items": Shape(3_000_000, 200_000, 100),
    "3-a-user": Shape(3_000_000, 1_000_000, 20_000, evenly_by_user),
    "one-hit": Shape(3_000_000, 350_000, 20_000, with_one_hit),
    "5m-items": Shape(10_000_000, 100_000, 5_000_000, with_every_item),
    "100m-ratings": Shape(*GENERATED["generated-100m"]),
}
