"""Made-up honest ratings. As in real ones, people pick items that go together."""

import functools

import numpy as np
import pandas as pd

DAY = 86_400


@functools.cache
def shop(n_users=600, n_items=400, choosiness=3.5):
    """Stars, given over 300 days. With a choosiness of 0, everybody picks items by popularity alone."""
    random = np.random.default_rng(0)
    user_factors = random.normal(size=(n_users, 6))
    item_factors = random.normal(size=(n_items, 6))

    # Each user picks the 20 to 70 items that appeal most, after some noise.
    personal_appeal = choosiness * user_factors @ item_factors.T / np.linalg.norm(item_factors, axis=1) / 2
    appeal = personal_appeal + random.normal(size=n_items)
    ranks = (-appeal - random.gumbel(size=appeal.shape)).argsort(axis=1).argsort(axis=1)
    lengths = random.integers(20, 70, n_users)
    users, items = np.nonzero(ranks < lengths[:, None])

    taste = (user_factors[users, :3] * item_factors[items, :3]).sum(axis=1)
    logits = 0.7 * taste + random.normal(size=n_users)[users] + item_factors[items, 5]
    stars = 1 + np.searchsorted([-3.5, -2, 0, 2.5], logits + random.logistic(size=len(logits)))
    visit_times = random.integers(0, 300 * DAY, n_users)
    times = visit_times[users] + random.integers(0, 3600, len(users))
    return pd.DataFrame({"user": users, "item": items, "rating": stars, "time": times})


def crowd(stars, size=100):
    """New users, from id 1000 on, who each rate 8 of 20 new items."""
    random = np.random.default_rng(0)
    users = 1000 + np.arange(size).repeat(8)
    items = 1000 + random.random((size, 20)).argsort(axis=1)[:, :8].ravel()
    return pd.DataFrame({"user": users, "item": items, "rating": random.choice(stars, len(users))})


def flagged(detector):
    return set(detector.users_.query("flagged").index)
