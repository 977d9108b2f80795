"""Lists for visitors, each user's own candidates, and reasons: on all three recommenders."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from fastmc import CDMC, GS1MC, ImplicitRecommender, InputError, generate_ratings
from tests.helpers import frame

PAIR = ["user", "item"]


@pytest.fixture(scope="module", params=[GS1MC(), CDMC(2, 2), ImplicitRecommender()], ids=lambda e: type(e).__name__)
def fitted(request, train):
    return request.param.fit(train)


def test_a_visitor_gets_the_list_of_the_user_with_that_history(fitted, train, tmp_path):
    known = fitted.recommend(explain=True)
    fitted.save(tmp_path / "before")
    lists = fitted.recommend_for(train.assign(user=train.user + "!"), explain=True)
    same = lists.assign(user=lists.user.str[:-1]).merge(known, on=PAIR)
    assert len(same) > 0.9 * len(lists)
    assert np.corrcoef(same.score_x, same.score_y)[0, 1] > 0.98
    assert same.because_x.equals(same.because_y)
    assert not lists.unseen_user.any()
    fitted.save(tmp_path / "after")
    assert (tmp_path / "after").read_bytes() == (tmp_path / "before").read_bytes()


def test_only_a_visitors_own_rows_count(fitted, train):
    together = fitted.recommend_for(train[:300])
    user = train.user[0]
    alone = fitted.recommend_for(train[:300][train.user[:300] == user].assign(user="new"))
    assert_frame_equal(alone.assign(user=user), together[together.user == user].reset_index(drop=True), rtol=1e-4)


def test_a_visitors_likes_steer_the_chance_of_a_like(model, train):
    rows = train[train.user == "u1"]
    lists = model.recommend_for(rows, 120, by="like")
    assert lists.p_like.is_monotonic_decreasing
    assert lists.p_like.to_numpy() == pytest.approx(model.predict_frame(lists).p_like, abs=0.08)


def test_unknown_items_are_ignored_unless_there_are_only_such(fitted):
    lists = fitted.recommend_for(frame(("a", "new", 5), ("b", "new", 5), ("b", "i1", 5)), 3, explain=True)
    assert lists.unseen_user.tolist() == [True] * 3 + [False] * 3
    assert lists["item"][:3].tolist() == fitted.recommend("a", 3)["item"].tolist()
    assert lists.because[:3].isna().all()
    with pytest.raises(InputError, match="None of the 100 items of these rows"):
        fitted.recommend_for(frame(*[("a", f"x{number}", 5) for number in range(100)]))


@pytest.mark.parametrize("estimator", [GS1MC(max_iter=2), ImplicitRecommender()])
def test_a_visit_takes_no_memory_for_each_known_user(estimator):
    visit = frame(("new", "1", "yes"), ("new", "2", "yes"))
    peaks = []
    for n_users in 100, 50_000:
        estimator.fit(generate_ratings(2 * n_users, n_users, 50)).recommend_for(visit)
        tracemalloc.start()
        estimator.recommend_for(visit, explain=True)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < len(estimator.model_.users)


SOME_PAIRS = st.lists(st.tuples(st.sampled_from(["u1", "u2", "new"]), st.integers(0, 15).map("i{}".format)), min_size=1)


@settings(max_examples=10)
@given(SOME_PAIRS, SOME_PAIRS, st.integers(1, 20))
def test_own_candidates_and_exclusions_only_filter_the_whole_list(fitted, offered, excluded, n):
    lists = fitted.recommend(n=n, candidates=[*offered, ("u1", "unknown")], exclude=[*excluded, ("u1", "i0")])
    whole = fitted.recommend(["new", "u1", "u2"], 120)
    is_kept = pd.MultiIndex.from_frame(whole[PAIR]).isin(set(offered) - {*excluded, ("u1", "i0")})
    expected = whole[is_kept].groupby("user").head(n)
    assert lists[PAIR].to_numpy().tolist() == expected[PAIR].to_numpy().tolist()
    assert lists.score.to_numpy() == pytest.approx(expected.score.to_numpy(), rel=1e-3, abs=1e-6)


def test_a_user_without_candidates_gets_no_list(fitted):
    best = fitted.recommend("u1", 1)["item"][0]
    assert fitted.recommend(["u1", "u2"], candidates={"u1": [best]}).user.tolist() == ["u1"]
    assert fitted.recommend(candidates={}).empty
    with pytest.raises(InputError, match="None of the 1 users of candidates="):
        fitted.recommend(["u1"], candidates={"U1": [best]})


def test_the_reason_is_an_item_of_the_history(fitted, train):
    lists = fitted.recommend(explain=True)
    assert_frame_equal(lists.drop(columns="because"), fitted.recommend())
    assert len(lists.merge(train, left_on=["user", "because"], right_on=PAIR)) == len(lists)


def test_large_integers_stay_exact_as_reasons_and_likes_alone_have_none(clicks, model):
    large = ImplicitRecommender().fit(clicks.assign(item=clicks["item"] + 2**60))
    reasons = large.recommend([0, -1], 1, explain=True).because
    assert reasons[0] - 2**60 in set(clicks["item"][clicks.user == 0])
    assert reasons[1] is pd.NA
    with pytest.raises(InputError, match='does not go with by="like"'):
        model.recommend(by="like", explain=True)
