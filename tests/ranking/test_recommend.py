import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastmc import GS1MC, InputError, Ratings
from fastmc.factors.pattern import Pattern, damping
from fastmc.runtime.workers import Workers
from support import dense_kernels
from tests.helpers import p_like


@pytest.mark.parametrize("by", ["pick_and_like", "like"])
def test_lists_are_those_of_brute_force(model, by):
    lists, scores = model.recommend(n=10, by=by), dense_kernels.list_scores(model.model_, by)
    best = np.argsort(-scores, axis=1, kind="stable")[:, :10]
    assert list(lists.columns) == ["user", "item", "rank", "score", "p_like", "unseen_user", "unseen_item"]
    assert_array_equal(lists.item, model.model_.items.ids.ids[best].ravel())
    assert_array_equal(lists["rank"], np.tile(np.arange(1, 11), 300))
    assert_allclose(lists.score, np.take_along_axis(scores, best, 1).ravel(), rtol=1e-4)
    assert_array_equal(lists.p_like, p_like(model, lists))


def test_the_pattern_is_a_truncated_svd():
    random = np.random.default_rng(0)
    rated = random.random((400, 300)) < np.where(np.arange(400)[:, None] % 5 == np.arange(300) % 5, 0.5, 0.03)
    for mask in rated, rated.T, rated[:20]:
        ratings = Ratings.from_matrix(np.where(mask, 1, np.nan))
        pattern = Pattern.of(ratings.by_user, ratings.by_item, 0, Workers(1))
        scaled = (
            dense_kernels.dense(ratings.by_user)[0]
            * damping(ratings.by_user.counts)
            * damping(ratings.by_item.counts).T
        )
        left, strengths, right = np.linalg.svd(scaled)
        assert_allclose(pattern.strengths[:5], strengths[:5], rtol=1e-4)
        rebuilt = pattern.users[:, :5] * pattern.strengths[:5] @ pattern.items[:, :5].T
        assert_allclose(rebuilt, left[:, :5] * strengths[:5] @ right[:5], atol=1e-4)


def test_users_come_in_the_order_asked_and_batches_change_nothing(model, monkeypatch):
    everyone = model.recommend(n=3)
    assert model.recommend(["u7", "u3", "u7"], 3).user.tolist() == ["u7"] * 3 + ["u3"] * 3
    assert model.recommend("u7", 3).item.tolist() == everyone.item[everyone.user == "u7"].tolist()
    assert model.recommend([]).empty
    monkeypatch.setattr("fastmc.ranking.top_n._ENTRIES_PER_BATCH", 100)
    assert max(map(len, model.recommend_batches(n=3))) <= 100
    pd.testing.assert_frame_equal(model.recommend(n=3), everyone)


@pytest.mark.parametrize(
    "user", [3, np.int64(3), 3.0, "3", {3}, pl.Series([3]), np.array([3]), pd.Index([3])], ids=repr
)
def test_one_user_in_any_wrapping(thumbs, user):
    model = GS1MC(max_iter=1).fit(thumbs[thumbs.user < 20])
    assert model.recommend(user, 2).item.tolist() == model.recommend(n=2).query("user == 3").item.tolist()


def test_too_few_candidates_make_an_empty_list(model, train):
    rated = set(train.item[train.user == "u1"])
    assert model.recommend("u1", candidates=rated).empty
    assert model.recommend("u1", candidates=[]).empty


def test_candidates_and_exclusions(model):
    full = model.recommend("u1", 200).item.tolist()
    assert model.recommend("u1", 3, candidates=[*full[::-2], "unknown"]).item.tolist() == full[::-2][::-1][:3]
    assert model.recommend("u1", 3, exclude=full[:2]).item.tolist() == full[2:5]
    assert model.recommend("u1", 3, candidates=full[:3], exclude=full[1]).item.tolist() == [full[0], full[2]]
    for_new = model.recommend("new", 2).item.tolist()
    pairs = [("u1", full[0]), ("u2", full[1]), ("new", for_new[0]), ("u1", "unknown")]
    for exclude in pairs, pd.DataFrame(pairs), pl.DataFrame(pairs, ["user", "item"], orient="row"):
        lists = model.recommend(["u1", "new", "other"], 1, exclude=exclude)
        assert lists.item.tolist() == [full[1], for_new[1], for_new[0]]


def test_a_stranger_gets_what_most_people_pick_and_like(model, train):
    lists = model.recommend("new", 5)
    assert lists.unseen_user.all()
    assert set(lists.item) <= set(train.item[train.rating >= 4].value_counts().index[:10])


def test_a_fit_without_the_pattern_can_still_recommend(model, train):
    plain = GS1MC(who_rated_what=False).fit(train)
    shared = plain.recommend().merge(model.recommend(), on=["user", "item"])
    assert len(shared) > 0.85 * 3000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n": 0}, "n must be"),
        ({"by": "fame"}, "by must be"),
        ({"users": range(100)}, "None of the 100 users"),
        ({"candidates": range(100)}, "None of the 100 items"),
        ({"users": ["u1", None]}, "entry 1 .*empty"),
    ],
)
def test_bad_requests(model, options, message):
    with pytest.raises(InputError, match=message):
        model.recommend(**options)


def test_similar_items_share_their_fans():
    random = np.random.default_rng(0)
    same = np.arange(400)[:, None] % 4 == np.arange(60) % 4
    votes = np.where(random.random(same.shape) < 0.4, random.random(same.shape) < np.where(same, 0.9, 0.2), np.nan)
    model = GS1MC().fit(Ratings.from_matrix(votes))
    similar = model.similar_items(n=5)
    assert len(similar) == 300
    assert ((similar.item % 4 == similar.similar_item % 4) & (similar.item != similar.similar_item)).all()
    assert similar.groupby("item").score.is_monotonic_decreasing.all()
    assert model.similar_items(["tea"], 2).unseen_item.tolist() == [True, True]
