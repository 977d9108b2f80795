"""How close the half-sweep comes to one core's limits: its multiply-adds, and fetching the partners' factors."""

import functools

import numpy as np
import pytest

from bench.conftest import seconds
from fastmc import Ratings
from fastmc.factors.half_sweep import HalfSweep
from fastmc.factors.likelihood import Likelihood
from fastmc.kernels.arrays import aligned_zeros
from fastmc.kernels.linalg import dense_products
from fastmc.linalg import sum_partners
from fastmc.runtime.workers import Workers
from support.datasets import load
from support.random_problems import random_side

# Vector multiplications for a rating: 4 for its logit, 12 for its sums, and a sixteenth of 24 to weigh it.
MULTIPLY_ADDS = 17.5


def fastest(function, rounds=7):
    return min(seconds(function) for _ in range(rounds))


def seconds_per_multiply_add():
    """In a dense product whose operands stay in the nearest caches."""
    tall = aligned_zeros(2048, 64)
    out = aligned_zeros(64, 64)
    n_multiply_adds = tall.size * 4  # each entry meets a row of 64 numbers, which is 4 vectors
    return fastest(lambda: dense_products.add_inner(tall, tall, False, out), rounds=50) / n_multiply_adds


@functools.lru_cache(maxsize=1)
def ratings_of(name):
    frame = load(name)
    return Ratings.from_frame(frame.assign(rating=frame.rating > frame.rating.mean()))


@pytest.mark.parametrize(("kind", "other_kind"), [("user", "item"), ("item", "user")])
@pytest.mark.parametrize("name", ["douban", "ml-1m", "generated-10m", "generated-100m"])
def test_half_sweep_beside_its_limits(report, name, kind, other_kind):
    rows = getattr(ratings_of(name), f"by_{kind}")
    random = np.random.default_rng(0)
    own = random_side(random, kind, rows.n_rows, 14)
    other = random_side(random, other_kind, rows.n_columns, 14)
    likelihood = Likelihood.from_counts(np.ones(2), 1)
    with Workers(1) as workers:
        ours = fastest(lambda: HalfSweep(own, other, rows, likelihood, workers).newton_step())
        fetching = fastest(lambda: sum_partners(rows, other.factors.reshape(len(other), -1), workers))
    arithmetic = MULTIPLY_ADDS * rows.n_cells * seconds_per_multiply_add()
    detail = f"{1e9 * ours / rows.n_cells:.1f} ns a rating"
    report(f"{name}, {kind}s: multiply-adds alone over the half-sweep", f"{arithmetic / ours:.0%}", detail)
    report(f"{name}, {kind}s: fetching alone over the half-sweep", f"{fetching / ours:.0%}")
