import numpy as np
import pandas as pd
import pytest
import sklearn.calibration
import sklearn.metrics

from fastmc import GS1MC, ImplicitRecommender, InputError, Ratings, cross_validate, evaluate, metrics
from fastmc.runtime.workers import spans
from support.datasets import list_quality
from tests.helpers import frame, loss, p_like


@pytest.mark.parametrize("by", ["pick_and_like", "like"])
def test_every_figure_is_what_the_public_methods_give(model, held_out, by):
    extra = frame(("new", "i1", 5), ("other", "i2", 5), ("other", "x", 5), ("other", "y", 4), ("u1", "i1", np.nan))
    test = pd.concat([held_out, held_out[:50], extra])
    result = evaluate(model, test, top=5, by=by)

    test = test.dropna()
    assert result.n_ratings == 2054
    assert result.n_unseen == 4
    assert result["accuracy"] == model.score(test)
    assert result["log_loss"] == pytest.approx(loss(model, test))
    assert result["auc"] == pytest.approx(sklearn.metrics.roc_auc_score(test.rating >= 4, p_like(model, test)))

    likes = test[test.rating >= 4].groupby("user").item.agg(set)
    n_likes = likes.map(len).to_numpy()
    lists = model.recommend(likes.index, 5, by=by).groupby("user").item.agg(list)
    hits = np.array([np.isin(lists[user], list(likes[user])) for user in likes.index])
    assert result["recall"] == pytest.approx(np.mean(hits.sum(axis=1) / n_likes))
    assert result["ndcg"] == pytest.approx(metrics.ndcg(hits, n_likes).mean())


def test_by_leaves_the_baseline_alone_and_is_checked(model, held_out):
    assert evaluate(model, held_out, by="like").baseline == evaluate(model, held_out).baseline
    with pytest.raises(InputError, match="by must be"):
        evaluate(model, held_out, by="fame")


def test_the_calibration_table(model, held_out):
    result = evaluate(model, held_out)
    liked = held_out.rating >= 4
    real, predicted = sklearn.calibration.calibration_curve(liked, p_like(model, held_out), n_bins=10)
    assert result.calibration.predicted.to_numpy() == pytest.approx(predicted)
    assert result.calibration.real.to_numpy() == pytest.approx(real)
    assert result.calibration.ratings.sum() == 2000
    assert result.like_rate == liked.mean()


def test_four_times_the_ratings_halve_the_standard_error(model, held_out):
    error = evaluate(model, held_out).gain_error
    assert evaluate(model, pd.concat([held_out] * 4)).gain_error == pytest.approx(error / 2, rel=1e-3)


def test_bands_of_activity_add_up(model, held_out):
    result = evaluate(model, pd.concat([held_out, frame(("new", "i1", 1))]))
    bands = result.by_activity
    assert bands.index.tolist() == ["0", "5-19", "20-99"]
    assert np.average(bands.log_loss, weights=bands.ratings) == pytest.approx(result["log_loss"])
    assert np.isnan(bands.loc["0", ["auc", "ndcg"]]).all()


def test_the_baseline_knows_only_biases(model, train, held_out):
    result = evaluate(model, held_out)
    like_rates = (train.rating >= 4).groupby(train.item).mean()
    loss_of_rates = metrics.log_loss(held_out.rating >= 4, like_rates[held_out.item].to_numpy())
    assert result.baseline["log_loss"] == pytest.approx(loss_of_rates, abs=0.01)
    assert result["log_loss"] < result.baseline["log_loss"] - 0.05
    assert "baseline" in repr(result)


def test_cross_validation(train):
    folds = cross_validate(GS1MC(rank=2), train, 3)
    first_train, first_test = next(Ratings.from_frame(train).folds(3))
    assert folds.log_loss[1] == evaluate(GS1MC(rank=2).fit(first_train), first_test)["log_loss"]
    assert (folds.log_loss < folds.baseline_log_loss).tolist() == [True] * 3


def test_lists_in_several_batches_give_the_same_figures(model, held_out, monkeypatch):
    in_one_batch = evaluate(model, held_out)
    monkeypatch.setattr("fastmc.evaluation.list_quality.query_batches", lambda n_users, _: spans(n_users, 37))
    pd.testing.assert_frame_equal(evaluate(model, held_out).by_activity, in_one_batch.by_activity)


def test_popularity_lists_the_most_liked_unrated_items(model, train, held_out):
    result = evaluate(model, held_out)
    likes = held_out[held_out.rating >= 4]
    n_likes = (train.rating >= 4).groupby(train["item"]).sum().sort_values(ascending=False, kind="stable")
    offers = pd.MultiIndex.from_product([likes.user.unique(), n_likes.index], names=["user", "item"])
    lists = offers[~offers.isin(pd.MultiIndex.from_frame(train[["user", "item"]]))].to_frame(index=False)
    coverage = lists.groupby("user").head(10)["item"].nunique() / 120
    assert result.popularity == pytest.approx(list_quality(lists, likes) | {"coverage": coverage})
    assert result["coverage"] == model.recommend(likes.user)["item"].nunique() / 120
    assert list(result.to_frame()) == ["model", "baseline", "popularity"]


def test_the_figures_of_clicks_are_those_of_their_lists_and_repeats_are_left_out(clicks):
    model = ImplicitRecommender().fit(clicks[:2000])
    result = evaluate(model, clicks[500:])
    pairs = clicks.drop_duplicates(["user", "item"])
    expected = list_quality(model.recommend(), pairs[pairs.index >= 2000])
    assert result.n_in_training > result.n_ratings == np.count_nonzero(pairs.index >= 2000)
    assert {name: result[name] for name in expected} == pytest.approx(expected)
    assert list(result.to_frame()) == ["model", "popularity", "recent_popularity"]
    assert not result.ignores_times
    with pytest.raises(InputError, match="not held out"):
        evaluate(model, clicks[:2000])


def test_recent_popularity_sees_what_is_rising():
    random = np.random.default_rng(0)
    times = np.arange(6000)
    items = np.where(
        random.random(6000) < 0.5, times // 40 - random.integers(8, size=6000), random.integers(9, size=6000)
    )
    clicks = Ratings.from_frame(pd.DataFrame({"user": times % 1500, "item": items, "time": times}), implicit=True)
    train, test = clicks.split(0.01, by="time")
    result = evaluate(ImplicitRecommender().fit(train), test, top=20)
    assert result.recent_popularity["recall"] > result.popularity["recall"] + 0.2


@pytest.mark.parametrize("estimator", [GS1MC(max_iter=3), ImplicitRecommender()])
def test_after_a_random_split_the_lists_do_without_times(estimator, train, held_out):
    untimed = evaluate(estimator.fit(train), held_out)
    timed = evaluate(estimator.fit(train.assign(time=train.index)), held_out.assign(time=held_out.index))
    assert timed.ignores_times
    assert timed.figures == untimed.figures
