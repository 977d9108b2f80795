"""Made-up polls, roll calls, tests and choices, with their truth."""

import numpy as np
import pandas as pd
from scipy.special import expit


def made_up_poll(positions, n_items=50, *, slope=1.5, observed=0.7, passing=0.0, seed=0):
    """Votes (1, -1, or 0 for a pass) by users at these positions, and the true chance of each agreement.

    Each user has an own habit of passing, whose mean is `passing`.
    """
    random = np.random.default_rng(seed)
    slopes = random.normal(0, slope, (positions.shape[1], n_items))
    p_agree = expit(positions @ slopes + random.normal(0, slope / 2, n_items))
    votes = np.where(random.random(p_agree.shape) < p_agree, 1, -1)
    if passing:
        habits = random.beta(0.5, 0.5 / passing - 0.5, len(positions))
        votes[random.random(votes.shape) < habits[:, None]] = 0
    return _some_cells(votes, observed, random), p_agree


def made_up_answers(n_users, n_items, observed=1.0, seed=0):
    """Right (1) and wrong (0) answers, and the true abilities, difficulties and slopes."""
    random = np.random.default_rng(seed)
    abilities = random.standard_normal(n_users)
    abilities = (abilities - abilities.mean()) / abilities.std()
    difficulties = random.standard_normal(n_items)
    slopes = random.lognormal(0.1, 0.35, n_items)
    is_right = slopes * (abilities[:, None] - difficulties) > random.logistic(size=(n_users, n_items))
    return _some_cells(is_right.astype(int), observed, random), abilities, difficulties, slopes


def made_up_choices(n_users, n_items, n_groups, ratings_per_user, preference, seed=0):
    """Random likes, and each user's group. Users choose their own group's items `preference` times as often.

    Activity and popularity are log-normal.
    """
    random = np.random.default_rng(seed)
    groups = random.integers(n_groups, size=n_users)
    rates = np.where(groups[:, None] == random.integers(n_groups, size=n_items), preference, 1.0)
    rates *= random.lognormal(0, 0.8, (n_users, 1)) * random.lognormal(0, 0.8, n_items)
    rates *= ratings_per_user / rates.sum(axis=1).mean()
    return _some_cells(random.integers(2, size=rates.shape), rates, random), groups


def _some_cells(table, observed, random):
    users, items = np.nonzero(random.random(table.shape) < observed)
    return pd.DataFrame({"user": users, "item": items, "rating": table[users, items]})
