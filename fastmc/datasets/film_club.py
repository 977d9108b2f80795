"""A made-up film club, on which the demo can show all three jobs."""

import numpy as np
import pandas as pd

from fastmc._typing import Array

_GENRES = "Comedy", "Drama", "Horror", "Romance", "Western"
# What each camp thinks of each genre.
_CAMPS = np.array([[1, -1, -1, 1, 0], [-1, 1, -1, 0, 1], [1, -1, 1, -1, -1], [-1, 1, 1, 0, -1]])
_CAMP_SHARES = 0.35, 0.3, 0.2, 0.15
_N_USERS = 2000
_N_FILMS = 800
_N_HABITS = 10  # factors that decide what a member watches
_STAR_THRESHOLDS = -3.2, -1.6, 0, 2  # the logits at which two, three, four and five stars begin


def film_club_ratings() -> pd.DataFrame:
    """One to five stars from four camps of members for five genres of films. A film's id says its genre.

    Members also have their own habits in what they watch, which fake profiles lack.
    """
    random = np.random.default_rng(0)
    genres = np.arange(_N_FILMS) % len(_GENRES)
    logits = _draw_logits(genres, random)
    users, films = _draw_watched(logits, random)
    stars = 1 + np.searchsorted(_STAR_THRESHOLDS, logits[users, films] + random.logistic(size=len(users)))
    titles = np.array([f"{_GENRES[genre]} {film // len(_GENRES) + 1}" for film, genre in enumerate(genres)], object)
    return pd.DataFrame({"user": users + 1, "item": titles[films], "rating": stars})


def _draw_logits(genres: Array, random: np.random.Generator) -> Array:
    """How much each member would like each film."""
    camps = random.choice(len(_CAMPS), _N_USERS, p=_CAMP_SHARES)
    user_factors = 1.3 * _CAMPS[camps] + random.normal(0, 0.3, (_N_USERS, len(_GENRES)))
    film_factors = np.eye(len(_GENRES))[genres] + random.normal(0, 0.12, (_N_FILMS, len(_GENRES)))
    biases = random.normal(0, 0.4, (_N_USERS, 1)) + random.normal(0.3, 0.6, _N_FILMS)
    return np.asarray(user_factors @ film_factors.T + biases)


def _draw_watched(logits: Array, random: np.random.Generator) -> tuple[Array, ...]:
    """The user and film of each rating."""
    habits = random.normal(size=(_N_USERS, _N_HABITS)) @ random.normal(size=(_N_HABITS, _N_FILMS)) / _N_HABITS**0.5
    popularity = random.normal(0, 0.6, _N_FILMS)
    p_watch = np.exp(1.5 * habits + 0.2 * logits + popularity)
    n_watched = 40 + random.lognormal(3.8, 0.7, (_N_USERS, 1))
    p_watch *= n_watched / p_watch.sum(axis=1, keepdims=True)
    return np.nonzero(random.random(p_watch.shape) < p_watch)
