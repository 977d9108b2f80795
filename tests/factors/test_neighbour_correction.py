import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastmc
from fastmc import GS1MC
from tests.helpers import loss, p_like


@pytest.fixture(scope="module")
def roll_calls():
    """Training and test votes of two parties. Each trio of members breaks ranks together on a few bills."""
    random = np.random.default_rng(0)
    party_lines = random.random((2, 150)) < 0.5
    rebellions = random.random((20, 150)) < 0.07
    yeas = party_lines.repeat(30, axis=0) ^ rebellions.repeat(3, axis=0)
    votes = pd.DataFrame(yeas.astype(int)).stack().rename_axis(["user", "item"]).reset_index(name="rating")
    is_held_out = random.random(len(votes)) < 0.1
    return votes[~is_held_out], votes[is_held_out]


@pytest.fixture(scope="module")
def corrected(roll_calls):
    return GS1MC(rank=2).fit(roll_calls[0])


def test_the_correction_helps_and_needs_the_history(roll_calls, corrected, tmp_path):
    _, test = roll_calls
    corrected.save(tmp_path / "model")
    assert_array_equal(p_like(fastmc.load(tmp_path / "model"), test), p_like(corrected, test))
    corrected.save(tmp_path / "model", history=False)
    assert loss(corrected, test, 1) < loss(fastmc.load(tmp_path / "model"), test, 1) - 0.01


def test_every_way_to_predict_has_it(roll_calls, corrected, tmp_path):
    _, test = roll_calls
    table = corrected.predict_frame(test, interval=0.9)
    assert_allclose(table.p_like, p_like(corrected, test))
    assert table.p_like.between(table.p_low, table.p_high).all()
    corrected.predict_to_parquet(tmp_path / "parts", test)
    assert_allclose(pd.read_parquet(tmp_path / "parts").p_like, table.p_like)

    best = table.sort_values(["user", "p_like"], ascending=[True, False]).groupby("user").head(3)
    assert_allclose(corrected.recommend(n=3, by="like").p_like, best.p_like, atol=1e-6)


def test_a_user_who_is_folded_in_has_neighbours_too(roll_calls, corrected):
    train, test = (votes.query("user == 0") for votes in roll_calls)
    folded = corrected.fold_in(train.assign(user=99))
    assert_allclose(p_like(folded, test.assign(user=99)), p_like(folded, test), atol=0.05)
    assert np.isfinite(p_like(folded, [(1000, 0), (0, 1000)])).all()


def test_visitors_do_not_learn_from_each_other(roll_calls, corrected):
    trio = roll_calls[0].query("user < 3")
    together = corrected.recommend_for(trio).query("user == 0")
    assert_allclose(together.p_like, corrected.recommend_for(trio.query("user == 0")).p_like, atol=1e-5)


def test_a_model_of_a_store_has_it_and_needs_the_store_no_more(roll_calls, corrected, tmp_path):
    train, test = roll_calls
    GS1MC(rank=2).fit(fastmc.prepare(train.assign(time=1), tmp_path / "store")).save(tmp_path / "model")
    moved = (tmp_path / "store").rename(tmp_path / "moved")
    for store in None, moved:
        assert_array_equal(p_like(fastmc.load(tmp_path / "model", store=store), test), p_like(corrected, test))


def test_noisy_ratings_do_not_pay_for_it(model):
    assert not model.model_.is_corrected
