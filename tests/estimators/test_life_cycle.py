"""A model through any order of fits, fold-ins, files and pickles, beside a plain dictionary of its ratings."""

import copy
import pickle
import tempfile
from dataclasses import replace
from pathlib import Path

import hypothesis
import hypothesis.strategies as st
import numpy as np
import pandas as pd
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from numpy.testing import assert_array_equal

import fastmc
from fastmc import CDMC, GS1MC
from tests.helpers import folded_in_batches, frame

ESTIMATORS = [
    GS1MC,
    lambda: GS1MC(rank=20, who_rated_what=False),
    lambda: GS1MC(solver="map", max_iter=20),
    CDMC,
    lambda: CDMC(2, 2),
    lambda: CDMC(2, 2, by="choice"),
    lambda: CDMC(2, 2, method="ssc", max_iter=2),
]
SEEDS = st.integers(0, 2**16)


def drawn_ratings(seed, size, n_users, n_items):
    """Stars from two camps. Pairs may repeat."""
    random = np.random.default_rng(seed)
    users = random.integers(n_users, size=size)
    items = (n_items * random.random(size) ** 2).astype(int)
    stars = 3 + 1.5 * (-1) ** (users + items) + random.normal(size=size)
    return pd.DataFrame({"user": users, "item": items, "rating": stars.round().clip(1, 5).astype(int)})


class LifeCycle(RuleBasedStateMachine):
    @initialize(make=st.sampled_from(ESTIMATORS), seed=SEEDS, size=st.sampled_from([8, 60, 900]))
    def fit(self, make, seed, size):
        both_ends = frame((0, 0, 1), (1, 1, 5), (0, 1, 2), (1, 0, 4))
        self.make = make
        self.ratings = {}
        self.remember(pd.concat([drawn_ratings(seed, size, 60, 40), both_ends]))
        self.model = make().set_params(scale=(1, 5)).fit(self.table)

    def remember(self, batch):
        self.last_batch = batch
        self.ratings |= {(user, item): rating for user, item, rating in batch.itertuples(index=False)}

    @property
    def table(self):
        return frame(*[(*pair, rating) for pair, rating in self.ratings.items()])

    @rule(seed=SEEDS, size=st.integers(1, 600), n_calls=st.integers(1, 12), n_ids=st.sampled_from([30, 60, 150]))
    def fold_in(self, seed, size, n_calls, n_ids):
        batch = drawn_ratings(seed, size, n_ids, n_ids)
        self.model = folded_in_batches(self.model, batch, min(n_calls, size))
        self.remember(batch)

    @rule(n_times=st.integers(1, 5))
    def send_again(self, n_times):
        before = self.model.predict_proba(self.table)
        for _ in range(n_times):
            self.model = self.model.fold_in(self.last_batch)
        assert_array_equal(self.model.predict_proba(self.table), before)

    @rule()
    def warm_start(self):
        hypothesis.assume(len({rating > 3 for rating in self.ratings.values()}) == 2)
        self.model = self.make().fit(self.table, init=self.model)

    @rule()
    def save_and_load(self):
        with tempfile.TemporaryDirectory() as folder:
            self.model.save(Path(folder) / "model")
            self.replace_by_copy(fastmc.load(Path(folder) / "model"))

    @rule()
    def pickle(self):
        self.replace_by_copy(pickle.loads(pickle.dumps(self.model)))

    def replace_by_copy(self, other):
        pd.testing.assert_frame_equal(other.recommend(n=3), self.model.recommend(n=3))
        self.model = other

    @rule()
    def serve_without_history(self):
        with tempfile.TemporaryDirectory() as folder:
            self.model.save(Path(folder) / "model", history=False)
            bare = fastmc.load(Path(folder) / "model")
        uncorrected = copy.copy(self.model)  # the neighbour correction needs the history
        uncorrected.model_ = replace(self.model.model_, uses_neighbours=False)
        assert_array_equal(bare.predict_proba(self.table), uncorrected.predict_proba(self.table))
        self.check_lists(bare.recommend(n=10**6, exclude=self.table))
        assert np.isfinite(bare.fold_in(frame((-1, 0, 5), (-1, -1, 1))).predict_proba([(-1, 1), (0, -1)])).all()

    @invariant()
    def is_finite(self):
        for factors in self.model.user_factors_, self.model.item_factors_:
            assert factors.abs().to_numpy().max() < 30  # false for NaN
        assert np.isfinite(self.model.similar_items(n=2).score).all()
        if isinstance(self.model, CDMC):
            assert self.model.user_clusters_.probability.between(0, 1 + 1e-9).all()
            assert self.model.item_clusters_.probability.between(0, 1 + 1e-9).all()

    @invariant()
    def lists_just_the_unrated_items(self):
        self.check_lists(self.model.recommend(n=10**6))

    def check_lists(self, lists):
        users, items = map(set, zip(*self.ratings, strict=True))
        assert np.isfinite(lists[["score", "p_like"]].to_numpy()).all()
        assert not set(zip(lists.user, lists.item, strict=True)) & self.ratings.keys()
        assert len(lists) == len(users) * len(items) - len(self.ratings)


TestLifeCycle = LifeCycle.TestCase
TestLifeCycle.settings = hypothesis.settings(max_examples=40, stateful_step_count=12)
