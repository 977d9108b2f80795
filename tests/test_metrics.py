import numpy as np
import pytest
import sklearn.metrics
from hypothesis import given
from hypothesis import strategies as st

from fastmc import metrics


@given(st.integers(0, 999))
def test_metrics_of_predictions_match_scikit_learn(seed):
    liked = np.arange(50) % 3 == 0
    p_like = np.random.default_rng(seed).integers(1, 20, 50) / 20  # with ties
    assert metrics.accuracy(liked, p_like) == sklearn.metrics.accuracy_score(liked, p_like > 0.5)
    assert metrics.log_loss(liked, p_like) == pytest.approx(sklearn.metrics.log_loss(liked, p_like))
    assert metrics.auc(liked, p_like) == pytest.approx(sklearn.metrics.roc_auc_score(liked, p_like))


@given(st.integers(0, 999))
def test_ndcg_matches_scikit_learn(seed):
    is_relevant = np.random.default_rng(seed).random((5, 30)) < 0.3
    is_relevant[:, seed % 30] = True
    falling_scores = np.tile(-np.arange(30), (5, 1))
    expected = sklearn.metrics.ndcg_score(is_relevant, falling_scores, k=10)
    assert metrics.ndcg(is_relevant[:, :10], is_relevant.sum(axis=1)).mean() == pytest.approx(expected)


def test_calibration_error():
    liked = np.array([True, False, False, True])
    p_like = np.array([0.12, 0.18, 0.95, 1.0])
    assert metrics.calibration_error(liked, p_like) == pytest.approx((2 * 0.35 + 2 * 0.475) / 4)


def test_auc_and_log_loss_take_likes_as_ones_and_zeros():
    liked = np.array([1, 0, 0, 1, 0])
    p_like = np.array([0.9, 0.2, 0.6, 0.6, 0.7])
    assert metrics.auc(liked, p_like) == 4.5 / 6
    assert metrics.log_loss(liked, p_like) == pytest.approx(sklearn.metrics.log_loss(liked, p_like))
