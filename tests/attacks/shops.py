"""Made-up honest ratings in which, as in real ones, people pick items that go together."""

import functools

import numpy as np
import pandas as pd

DAY = 86_400


@functools.cache
def shop(n_users=600, n_items=400, choosiness=3.5):
    """Stars, given over 300 days. With a choosiness of 0, everybody picks by popularity alone."""
    random = np.random.default_rng(0)
    users, items = random.normal(size=(n_users, 6)), random.normal(size=(n_items, 6))
    appeal = choosiness * users @ items.T / np.linalg.norm(items, axis=1) / 2 + random.normal(size=n_items)
    places = (-appeal - random.gumbel(size=appeal.shape)).argsort(axis=1).argsort(axis=1)
    u, i = np.nonzero(places < random.integers(20, 70, n_users)[:, None])
    z = (users[u, :3] * items[i, :3]).sum(axis=1) * 0.7 + random.normal(size=n_users)[u] + items[i, 5]
    stars = 1 + np.searchsorted([-3.5, -2, 0, 2.5], z + random.logistic(size=len(z)))
    times = random.integers(0, 300 * DAY, n_users)[u] + random.integers(0, 3600, len(u))
    return pd.DataFrame({"user": u, "item": i, "rating": stars, "time": times})


def flagged(found):
    return set(found.users_.query("flagged").index)
