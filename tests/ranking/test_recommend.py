import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastmc import GS1MC, InputError, Ratings
from support import dense_kernels
from tests.helpers import p_like


@pytest.mark.parametrize("by", ["pick_and_like", "like"])
def test_lists_are_those_of_brute_force(model, by):
    scores = dense_kernels.list_scores(model.model_, by)
    best = np.argsort(-scores, axis=1, kind="stable")[:, :10]

    lists = model.recommend(n=10, by=by)

    assert list(lists.columns) == ["user", "item", "rank", "score", "p_like", "unseen_user", "unseen_item"]
    assert_array_equal(lists.item, model.item_factors_.index[best.ravel()])
    assert_array_equal(lists["rank"], np.tile(np.arange(1, 11), 300))
    assert_allclose(lists.score, np.take_along_axis(scores, best, axis=1).ravel(), rtol=1e-4)
    assert_array_equal(lists.p_like, p_like(model, lists))


def test_users_come_in_the_order_asked(model):
    everyone = model.recommend(n=3)
    assert model.recommend(["u7", "u3", "u7"], 3).user.tolist() == ["u7"] * 3 + ["u3"] * 3
    assert model.recommend("u7", 3).item.tolist() == everyone.item[everyone.user == "u7"].tolist()
    assert model.recommend([]).empty


def test_batches_change_nothing(model, monkeypatch):
    in_one_batch = model.recommend(n=3)
    monkeypatch.setattr("fastmc.ranking.top_n._ENTRIES_PER_BATCH", 100)
    assert max(len(batch) for batch in model.recommend_batches(n=3)) <= 100
    pd.testing.assert_frame_equal(model.recommend(n=3), in_one_batch)


@pytest.mark.parametrize(
    "user", [3, np.int64(3), 3.0, "3", {3}, pl.Series([3]), np.array([3]), pd.Index([3])], ids=repr
)
def test_one_user_in_any_wrapping(thumbs, user):
    model = GS1MC(max_iter=1).fit(thumbs[thumbs.user < 20])
    assert model.recommend(user, 2).item.tolist() == model.recommend(n=2).query("user == 3").item.tolist()


def test_an_unknown_user_gets_what_most_people_pick_and_like(model, train):
    most_liked = train.item[train.rating >= 4].value_counts().index[:10]
    lists = model.recommend("new", 5)
    assert lists.unseen_user.all()
    assert set(lists.item) <= set(most_liked)


def test_a_fit_without_who_rated_what_can_still_recommend(model, train):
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
        ({"exclude": range(100)}, "None of the 100 items"),
        ({"users": ["u1", None]}, "entry 1 .*empty"),
    ],
)
def test_bad_requests(model, options, message):
    with pytest.raises(InputError, match=message):
        model.recommend(**options)


def test_similar_items_share_their_fans():
    random = np.random.default_rng(0)
    is_fan = np.arange(400)[:, None] % 4 == np.arange(60) % 4
    is_rated = random.random(is_fan.shape) < 0.4
    liked = random.random(is_fan.shape) < np.where(is_fan, 0.9, 0.2)
    model = GS1MC().fit(Ratings.from_matrix(np.where(is_rated, liked, np.nan)))

    similar = model.similar_items(n=5)

    assert len(similar) == 300
    assert (similar.item % 4 == similar.similar_item % 4).all()
    assert (similar.item != similar.similar_item).all()
    assert similar.groupby("item").score.is_monotonic_decreasing.all()
    assert model.similar_items(["tea"], 2).unseen_item.tolist() == [True, True]
