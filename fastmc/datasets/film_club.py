"""A made-up film club, on which the demo can show all three jobs."""

import numpy as np
import pandas as pd

_GENRES = "Comedy", "Drama", "Horror", "Romance", "Western"
_CAMPS = np.array([[1, -1, -1, 1, 0], [-1, 1, -1, 0, 1], [1, -1, 1, -1, -1], [-1, 1, 1, 0, -1]])  # by genre
_N_USERS, _N_FILMS, _N_HABITS = 2000, 800, 10
_STAR_EDGES = -3.2, -1.6, 0, 2


def film_club_ratings() -> pd.DataFrame:
    """One to five stars from four camps of members for five genres of films, whose ids say their genre.

    Members also have habits of their own in what they watch, which is what fake profiles lack.
    """
    random = np.random.default_rng(0)
    genres, camps = np.arange(_N_FILMS) % len(_GENRES), random.choice(len(_CAMPS), _N_USERS, p=(0.35, 0.3, 0.2, 0.15))
    tastes = 1.3 * _CAMPS[camps] + random.normal(0, 0.3, (_N_USERS, len(_GENRES)))
    logits = tastes @ (np.eye(len(_GENRES))[genres] + random.normal(0, 0.12, (_N_FILMS, len(_GENRES)))).T
    logits += random.normal(0, 0.4, (_N_USERS, 1)) + random.normal(0.3, 0.6, _N_FILMS)

    habits = random.normal(size=(_N_USERS, _N_HABITS)) @ random.normal(size=(_N_HABITS, _N_FILMS)) / _N_HABITS**0.5
    appeal = np.exp(1.5 * habits + 0.2 * logits + random.normal(0, 0.6, _N_FILMS))
    appeal *= (40 + random.lognormal(3.8, 0.7, (_N_USERS, 1))) / appeal.sum(axis=1, keepdims=True)
    users, films = np.nonzero(random.random(appeal.shape) < appeal)
    stars = 1 + np.searchsorted(_STAR_EDGES, logits[users, films] + random.logistic(size=len(users)))
    titles = np.array([f"{_GENRES[genre]} {film // len(_GENRES) + 1}" for film, genre in enumerate(genres)], object)
    return pd.DataFrame({"user": users + 1, "item": titles[films], "rating": stars})
