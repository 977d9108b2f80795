"""Made-up ratings with a known truth, for the demo, tests and benchmarks."""

import numpy as np
import pandas as pd

from fastmc._typing import Array
from fastmc.errors import InputError, check_flag, check_seed, check_whole
from fastmc.runtime.memory import check_memory
from fastmc.runtime.workers import Workers, spans

_LARGEST_SHARE = 0.003  # of all draws, for one item
_PAIRS_IN_CACHE = 1 << 13


def generate_ratings(
    n_ratings: int = 500_000,
    n_users: int = 5_000,
    n_items: int = 2_000,
    *,
    rank: int = 12,
    with_truth: bool = False,
    random_state: int | None = 0,
) -> pd.DataFrame:
    """A shuffled frame of user, item and rating (1 or 0), each pair once. `with_truth` adds the true p_like.

    Users' activity and items' popularity are log-normal, with σ = 1.1 and 1.8. The logit is a bias for each,
    from N(0, 0.9²), plus Σ (0.85 / k^0.3)² a_k b_k over `rank` standard normal factors.
    """
    n_users = check_whole("n_users", n_users, 1)
    n_items = check_whole("n_items", n_items, 1)
    n_ratings = check_whole("n_ratings", n_ratings, 1)
    check_flag("with_truth", with_truth)
    if n_ratings > n_users * n_items // 2:
        raise InputError(f"{n_ratings:,} ratings would fill over half of {n_users:,} × {n_items:,}. Ask for fewer.")
    rank = check_whole("rank", rank, 0)
    check_room(48 * n_ratings, n_ratings, n_users, n_items, rank)
    random = np.random.default_rng(check_seed(random_state))
    activity, popularity = draw_weights(n_users, n_items, random)
    users, items = np.divmod(distinct_cells(n_ratings, activity, popularity, random), n_items)
    p_like = Tastes(n_users, n_items, rank, random).p_like(users, items)
    columns = {"user": users, "item": items, "rating": (random.random(n_ratings) < p_like).astype(np.int8)}
    return pd.DataFrame(columns | ({"p_like": p_like} if with_truth else {}), copy=False)


def check_room(for_ratings: int, n_ratings: int, n_users: int, n_items: int, rank: int) -> None:
    """Beside the bytes for the ratings, each id needs its factors twice over, and a few more numbers."""
    job = f"Generating {n_ratings:,} ratings by {n_users:,} users of {n_items:,} items"
    check_memory(for_ratings + 16 * (rank + 2) * (n_users + n_items), job, "Ask for fewer.")


class Tastes:
    """The truth behind generated ratings."""

    def __init__(self, n_users: int, n_items: int, rank: int, random: np.random.Generator) -> None:
        sizes = 0.85 / np.arange(1, rank + 1) ** 0.3
        self._user_factors, self._item_factors = (random.standard_normal((n, rank)) * sizes for n in (n_users, n_items))
        self._user_biases, self._item_biases = random.normal(0, 0.9, n_users), random.normal(0, 0.9, n_items)

    def p_like(self, users: Array, items: Array) -> Array:
        p_like = np.empty(len(users))

        def fill(span: slice) -> None:
            u, i = users[span], items[span]
            products = np.einsum("ij,ij->i", self._user_factors.take(u, 0), self._item_factors.take(i, 0))
            p_like[span] = 1 / (1 + np.exp(-(self._user_biases[u] + self._item_biases[i] + products)))

        with Workers() as workers:
            workers.map(fill, spans(len(users), _PAIRS_IN_CACHE))
        return p_like


def draw_weights(n_users: int, n_items: int, random: np.random.Generator) -> tuple[Array, Array]:
    """The users' activity and the items' popularity."""
    activity, popularity = random.lognormal(0, 1.1, n_users), random.lognormal(0, 1.8, n_items)
    for _ in range(10):  # each cut lowers the sum, and with it the cap
        popularity = np.minimum(popularity, max(_LARGEST_SHARE, 3 / n_items) * popularity.sum())
    return activity, popularity


def distinct_cells(count: int, activity: Array, popularity: Array, random: np.random.Generator) -> Array:
    """Cell numbers, drawn by activity times popularity, without repeats and in random order."""
    cells = np.empty(0, np.int64)
    while len(cells) < count:
        draws = (count - len(cells)) * 3 // 2 + count // 20 + 10
        users, items = (
            np.repeat(np.arange(len(weights)), random.multinomial(draws, weights / weights.sum()))
            for weights in (activity, popularity)
        )
        cells = np.concatenate([cells, users * len(popularity) + random.permutation(items)])
        cells.sort()
        cells = cells[np.append(True, cells[1:] != cells[:-1])]
    random.shuffle(cells)
    return cells[:count]
