"""When the default solver stops, and how many factors it works with."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastmc
from fastmc import GS1MC
from fastmc.factors.solvers.schedule import Pace, Schedule
from tests.helpers import loss, p_like


def sweeps_until_stop(first_change, rate, entropy=0.69):
    schedule = Schedule(Pace(1, 3, 5), age=0, earliest_stop=5, tolerance=2e-3)
    while not schedule.record_sweep(0.5, entropy, first_change * rate**schedule.age):
        pass
    return schedule.age


@pytest.mark.parametrize("rate", [0.2, 0.5, 0.8])
def test_the_fit_stops_once_all_later_changes_add_up_to_little(rate):
    n_sweeps = sweeps_until_stop(10, rate)
    later_changes = 10 * rate ** np.arange(n_sweeps, 500)
    assert later_changes.sum() <= 1e-3 < later_changes.sum() / rate


def test_faint_structure_gets_more_sweeps():
    assert sweeps_until_stop(0.1, 0.5, entropy=0.52) > sweeps_until_stop(0.1, 0.5) + 4


def test_a_rank_that_the_table_does_not_need_changes_no_prediction(train, held_out, tmp_path):
    wide = GS1MC(rank=100).fit(train)
    assert wide.rank_ == 100
    assert wide.model_.users.side.rank_in_use == 30
    narrow = GS1MC(rank=30).fit(train)
    assert_allclose(p_like(wide, held_out), p_like(narrow, held_out), atol=1e-5)

    wide.save(tmp_path / "model")
    new_user = train[:40].assign(user="new")
    pairs = held_out.assign(user="new")
    folded = fastmc.load(tmp_path / "model").fold_in(new_user)
    assert_allclose(p_like(folded, pairs), p_like(narrow.fold_in(new_user), pairs), atol=1e-3)
    assert GS1MC(rank=100).fit(train, init=wide).model_.users.side.rank_in_use == 30


def test_a_high_rank_is_used_where_the_table_needs_it():
    random = np.random.default_rng(0)
    logits = random.normal(size=(500, 40)) @ random.normal(size=(40, 400))
    users, items = np.indices(logits.shape).reshape(2, -1)
    table = pd.DataFrame({"user": users, "item": items, "rating": random.logistic(size=logits.size) < logits.ravel()})
    test = table.sample(frac=0.1, random_state=0)
    train = table.drop(test.index)
    wide = GS1MC(rank=50).fit(train)
    assert wide.model_.users.side.rank_in_use == 50
    assert loss(wide, test, 1) < loss(GS1MC(rank=30).fit(train), test, 1) - 0.05
