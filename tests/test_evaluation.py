import numpy as np
import pandas as pd
import pytest
import sklearn.calibration
import sklearn.metrics
from hypothesis import given
from hypothesis import strategies as st

from fastmc import GS1MC, Ratings, cross_validate, evaluate, metrics
from fastmc.runtime.workers import spans
from tests.helpers import frame, loss, p_like


@given(st.integers(0, 999))
def test_metrics_match_scikit_learn(seed):
    random = np.random.default_rng(seed)
    liked, p = np.arange(50) % 3 == 0, random.integers(1, 20, 50) / 20
    assert metrics.accuracy(liked, p) == sklearn.metrics.accuracy_score(liked, p > 0.5)
    assert metrics.log_loss(liked, p) == pytest.approx(sklearn.metrics.log_loss(liked, p))
    assert metrics.auc(liked, p) == pytest.approx(sklearn.metrics.roc_auc_score(liked, p))
    relevant = (random.random((5, 30)) < 0.3) | (np.arange(30) == seed % 30)
    expected = sklearn.metrics.ndcg_score(relevant, np.tile(-np.arange(30), (5, 1)), k=10)
    assert metrics.ndcg(relevant[:, :10], relevant.sum(axis=1)).mean() == pytest.approx(expected)


def test_calibration_error():
    liked, p = np.array([True, False, False, True]), np.array([0.12, 0.18, 0.95, 1.0])
    assert metrics.calibration_error(liked, p) == pytest.approx((2 * 0.35 + 2 * 0.475) / 4)


def test_every_figure_is_what_the_public_methods_give(model, held_out):
    extra = frame(("new", "i1", 5), ("other", "i2", 5), ("other", "x", 5), ("other", "y", 4), ("u1", "i1", np.nan))
    test = pd.concat([held_out, held_out[:50], extra])
    result, test = evaluate(model, test, top=5), test.dropna()
    assert (result.n_ratings, result.n_unseen) == (2054, 4)
    assert result["accuracy"] == model.score(test)
    assert result["log_loss"] == pytest.approx(loss(model, test))
    assert result["auc"] == pytest.approx(sklearn.metrics.roc_auc_score(test.rating >= 4, p_like(model, test)))

    likes = test[test.rating >= 4].groupby("user").item.agg(set)
    lists = model.recommend(likes.index, 5).groupby("user").item.agg(list)
    hits = np.array([[item in likes[user] for item in lists[user]] for user in likes.index])
    assert result["recall"] == pytest.approx(np.mean(hits.sum(axis=1) / likes.map(len)))
    assert result["ndcg"] == pytest.approx(metrics.ndcg(hits, likes.map(len).to_numpy()).mean())


def test_the_calibration_table(model, held_out):
    result, liked, p = evaluate(model, held_out), held_out.rating >= 4, p_like(model, held_out)
    real, predicted = sklearn.calibration.calibration_curve(liked, p, n_bins=10)
    assert result.calibration[["predicted", "real"]].to_numpy() == pytest.approx(np.c_[predicted, real])
    assert (result.calibration.ratings.sum(), result.like_rate) == (2000, liked.mean())
    assert evaluate(model, pd.concat([held_out] * 4)).gain_error == pytest.approx(result.gain_error / 2, rel=1e-3)


def test_bands_of_activity_add_up(model, held_out):
    result = evaluate(model, pd.concat([held_out, frame(("new", "i1", 1))]))
    bands = result.by_activity
    assert bands.index.tolist() == ["0", "5-19", "20-99"]
    assert np.average(bands.log_loss, weights=bands.ratings) == pytest.approx(result["log_loss"])
    assert np.isnan(bands.loc["0", ["auc", "ndcg"]]).all()


def test_the_baseline_knows_only_biases(model, train, held_out):
    result = evaluate(model, held_out)
    rates = (train.rating >= 4).groupby(train.item).mean()[held_out.item].to_numpy()
    assert result.baseline["log_loss"] == pytest.approx(metrics.log_loss(held_out.rating >= 4, rates), abs=0.01)
    assert result["log_loss"] < result.baseline["log_loss"] - 0.05
    assert "baseline" in repr(result)


def test_cross_validation(train):
    folds = cross_validate(GS1MC(rank=2), train, 3)
    first_train, first_test = next(Ratings.from_frame(train).folds(3))
    assert folds.log_loss[1] == evaluate(GS1MC(rank=2).fit(first_train), first_test)["log_loss"]
    assert (folds.log_loss < folds.baseline_log_loss).tolist() == [True] * 3


def test_auc_and_log_loss_take_likes_as_ones_and_zeros():
    liked, p = np.array([1, 0, 0, 1, 0]), np.array([0.9, 0.2, 0.6, 0.6, 0.7])
    assert metrics.auc(liked, p) == 4.5 / 6
    assert metrics.log_loss(liked, p) == pytest.approx(sklearn.metrics.log_loss(liked, p))


def test_lists_in_several_batches_give_the_same_figures(model, held_out, monkeypatch):
    whole = evaluate(model, held_out)
    monkeypatch.setattr("fastmc.evaluation.list_quality.query_batches", lambda size, _: spans(size, 37))
    pd.testing.assert_frame_equal(evaluate(model, held_out).by_activity, whole.by_activity)
