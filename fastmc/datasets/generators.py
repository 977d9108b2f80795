"""Made-up ratings with a known truth, for the demo, tests and benchmarks."""

import numpy as np
import pandas as pd

from fastmc._typing import Array
from fastmc.datasets.genres import Genres, half_by_genre
from fastmc.errors import InputError, check_flag, check_seed, check_whole
from fastmc.runtime.memory import check_memory
from fastmc.runtime.workers import Workers, spans

_MAX_ITEM_SHARE = 0.003  # of all draws; a more popular item would mostly draw pairs that exist already
_PAIRS_IN_CACHE = 1 << 13
_BIAS_DEVIATION = 0.9


def generate_ratings(
    n_ratings: int = 500_000,
    n_users: int = 5_000,
    n_items: int = 2_000,
    *,
    rank: int | None = None,
    long_tailed: bool = False,
    with_truth: bool = False,
    random_state: int | None = 0,
) -> pd.DataFrame:
    """Generate likes and dislikes from a low-rank model.

    Users' activity and items' popularity are log-normal, with σ = 1.1 and 1.8. The logit is a bias for each,
    from N(0, 0.9²), plus Σ (0.85 / k^0.3)² a_k b_k over `rank` standard normal factors.

    Parameters
    ----------
    n_ratings : int, default=500_000
        The number of ratings. They may fill at most half of the matrix.
    n_users, n_items : int, default=5_000 and 2_000
        The size of the matrix. The ids count from 0.
    rank : int, optional
        The number of factors. By default 12, or 8 with `long_tailed`.
    long_tailed : bool, default=False
        Whether to imitate a large shop. Activity then has σ = 1.3, and the items fall into 60 genres. A user picks
        55% within one genre and 25% within another. Genres explain half of each bias and factor. With about three
        ratings for each user, most ids have one to three.
    with_truth : bool, default=False
        Whether to add the column p_like, with the true probability of a like.
    random_state : int or None, default=0
        The seed. None draws a new one.

    Returns
    -------
    pandas.DataFrame
        The columns user, item and rating (1 or 0), in random order. Each pair occurs once.
    """
    n_users = check_whole("n_users", n_users, 1)
    n_items = check_whole("n_items", n_items, 1)
    n_ratings = check_whole("n_ratings", n_ratings, 1)
    check_flag("with_truth", with_truth)
    check_flag("long_tailed", long_tailed)
    if n_ratings > n_users * n_items // 2:
        raise InputError(f"{n_ratings:,} ratings would fill over half of {n_users:,} × {n_items:,}. Ask for fewer.")
    if rank is None:
        rank = 8 if long_tailed else 12
    rank = check_whole("rank", rank, 0)
    check_room(48 * n_ratings, n_ratings, n_users, n_items, rank)
    random = np.random.default_rng(check_seed(random_state))
    activity, popularity = draw_weights(n_users, n_items, random, activity_deviation=1.3 if long_tailed else 1.1)
    genres = Genres(n_users, popularity, random) if long_tailed else None
    users, items = np.divmod(distinct_cells(n_ratings, activity, popularity, random, genres), n_items)
    p_like = Tastes(n_users, n_items, rank, random, genres).p_like(users, items)
    liked = random.random(n_ratings) < p_like
    columns = {"user": users, "item": items, "rating": liked.astype(np.int8)}
    if with_truth:
        columns["p_like"] = p_like
    return pd.DataFrame(columns, copy=False)


def check_room(rating_bytes: int, n_ratings: int, n_users: int, n_items: int, rank: int) -> None:
    """Besides the ratings, each id needs two copies of its factors, and a few more numbers."""
    job = f"Generating {n_ratings:,} ratings by {n_users:,} users of {n_items:,} items"
    check_memory(rating_bytes + 16 * (rank + 2) * (n_users + n_items), job, "Ask for fewer.")


class Tastes:
    """The true factors and biases behind generated ratings."""

    def __init__(
        self, n_users: int, n_items: int, rank: int, random: np.random.Generator, genres: Genres | None = None
    ) -> None:
        deviations = 0.85 / np.arange(1, rank + 1) ** 0.3
        self._user_factors = random.standard_normal((n_users, rank)) * deviations
        self._item_factors = random.standard_normal((n_items, rank)) * deviations
        self._user_biases = random.normal(0, _BIAS_DEVIATION, n_users)
        self._item_biases = random.normal(0, _BIAS_DEVIATION, n_items)
        if genres is not None:
            first_genres = genres.of_users[:, 0]
            self._user_factors = half_by_genre(self._user_factors, first_genres, deviations, random)
            self._item_factors = half_by_genre(self._item_factors, genres.of_items, deviations, random)
            self._user_biases = half_by_genre(self._user_biases, first_genres, _BIAS_DEVIATION, random)
            self._item_biases = half_by_genre(self._item_biases, genres.of_items, _BIAS_DEVIATION, random)

    def p_like(self, users: Array, items: Array) -> Array:
        p_like = np.empty(len(users))

        def fill(span: slice) -> None:
            user_factors = self._user_factors.take(users[span], 0)
            item_factors = self._item_factors.take(items[span], 0)
            biases = self._user_biases[users[span]] + self._item_biases[items[span]]
            logits = biases + np.einsum("ij,ij->i", user_factors, item_factors)
            p_like[span] = 1 / (1 + np.exp(-logits))

        with Workers() as workers:
            workers.map(fill, spans(len(users), _PAIRS_IN_CACHE))
        return p_like


def draw_weights(
    n_users: int, n_items: int, random: np.random.Generator, activity_deviation: float = 1.1
) -> tuple[Array, Array]:
    """The users' activity and the items' popularity."""
    activity = random.lognormal(0, activity_deviation, n_users)
    popularity = random.lognormal(0, 1.8, n_items)
    for _ in range(10):  # each cut lowers the sum, and with it the cap
        popularity = np.minimum(popularity, max(_MAX_ITEM_SHARE, 3 / n_items) * popularity.sum())
    return activity, popularity


def distinct_cells(
    count: int, activity: Array, popularity: Array, random: np.random.Generator, genres: Genres | None = None
) -> Array:
    """Cell numbers, drawn by activity times popularity, without repeats and in random order."""
    cells = np.empty(0, np.int64)
    while len(cells) < count:
        n_draws = (count - len(cells)) * 3 // 2 + count // 20 + 10  # more than are missing, since some will repeat
        users = _draw_sorted(n_draws, activity, random)
        if genres is None:
            items = random.permutation(_draw_sorted(n_draws, popularity, random))
        else:
            items = genres.pick_items(users, random)
        cells = np.concatenate([cells, users * len(popularity) + items])
        cells.sort()
        cells = cells[np.append(True, cells[1:] != cells[:-1])]
    random.shuffle(cells)
    return cells[:count]


def _draw_sorted(n_draws: int, weights: Array, random: np.random.Generator) -> Array:
    """Indices drawn with replacement by their weights, in ascending order."""
    return np.repeat(np.arange(len(weights)), random.multinomial(n_draws, weights / weights.sum()))
