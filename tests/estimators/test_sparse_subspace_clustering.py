from unittest import mock

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastmc import InputError, SparseSubspaceClustering, generate_subspace_points
from fastmc.clustering.subspace.self_expression import nearest_anchors
from support.cluster_scores import cluster_accuracy
from support.dense_clustering import objectives

dense_and_sparse = pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])


@parametrize_with_checks([SparseSubspaceClustering()])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@dense_and_sparse
@pytest.mark.parametrize("n_anchors", [None, 300])
def test_subspaces_are_found(form, n_anchors):
    points, truth = generate_subspace_points(1200)
    model = SparseSubspaceClustering(5, n_anchors=n_anchors).fit(form(points))
    assert cluster_accuracy(truth, model.labels_) > 0.99
    assert model.representation_.shape == (1200, 1200)
    assert len(model.anchors_) == (n_anchors or 1200)
    assert (np.diff(np.bincount(model.labels_)) <= 0).all()


def test_threads_and_scale_change_nothing():
    points, _ = generate_subspace_points(1500)
    plain = SparseSubspaceClustering(5, n_jobs=1).fit(points)
    scaled = SparseSubspaceClustering(5, n_jobs=3).fit(points * 2.0**600)
    assert_array_equal(plain.labels_, scaled.labels_)
    assert_array_equal(plain.representation_.data, scaled.representation_.data)
    assert objectives(points, plain.representation_, 50).max() < 0.06


def test_billions_of_sparse_columns_stay_sparse():
    points, truth = generate_subspace_points(300)
    narrow = scipy.sparse.csr_array(points)
    wide = scipy.sparse.csr_array((narrow.data, narrow.indices * np.int64(10**9), narrow.indptr), (300, 16 * 10**9))
    assert cluster_accuracy(truth, SparseSubspaceClustering(5).fit_predict(wide)) > 0.98


@dense_and_sparse
@pytest.mark.parametrize("n_anchors", [None, 400])
@pytest.mark.parametrize("noise", [0, 1e-4])
def test_duplicates_join_their_originals_and_zeros_the_largest_cluster(form, n_anchors, noise):
    points, truth = generate_subspace_points(400)
    duplicates = np.vstack([points, -3 * points, points[:100]])
    duplicates += np.random.default_rng(0).normal(0, noise, duplicates.shape)
    with_zeros = np.vstack([duplicates, np.zeros((3, 16))])
    labels = SparseSubspaceClustering(5, n_anchors=n_anchors).fit_predict(form(with_zeros))
    assert cluster_accuracy(np.r_[truth, truth, truth[:100]], labels[:-3]) > 0.97
    assert not labels[-3:].any()


def test_harmless_duplicates_among_many_points_take_one_round():
    points, truth = generate_subspace_points(3000)
    with mock.patch("fastmc.clustering.subspace.ssc.nearest_anchors", wraps=nearest_anchors) as search:
        labels = SparseSubspaceClustering(5, n_anchors=300).fit_predict(np.vstack([points, points]))
    assert search.call_count == 1
    assert cluster_accuracy(np.r_[truth, truth], labels) > 0.99


def test_points_in_a_narrow_cone_are_not_all_duplicates():
    truth = np.arange(600) % 3
    points = 1 + 0.04 * np.eye(8)[truth] + np.random.default_rng(0).normal(0, 0.003, (600, 8))
    assert cluster_accuracy(truth, SparseSubspaceClustering(3).fit_predict(points)) > 0.99


@pytest.mark.parametrize("dimension", [1, 2, 4])
def test_a_graph_in_pieces(dimension):
    """Orthogonal subspaces share no link, so the leading eigenvalue is repeated."""
    truth = np.arange(600) % 12
    subspace_of_column = np.arange(12 * dimension) // dimension
    points = np.random.default_rng(0).normal(size=(600, 12 * dimension)) * (subspace_of_column == truth[:, None])
    assert cluster_accuracy(truth, SparseSubspaceClustering(12).fit_predict(points)) == 1

    coarse_labels = SparseSubspaceClustering(4).fit_predict(points)
    assert len(set(coarse_labels)) == 4
    assert len(set(zip(truth, coarse_labels, strict=True))) == 12  # no subspace is split


def test_points_without_any_link():
    assert not SparseSubspaceClustering(1).fit_predict(np.zeros((5, 3))).any()
    assert sorted(SparseSubspaceClustering(4).fit_predict(np.eye(4))) == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_clusters": 0}, "n_clusters must be"),
        ({"n_clusters": 31}, "more than n_samples=30"),
        ({"gamma": 1}, "gamma must be above 1"),
        ({"l1_ratio": 0}, "l1_ratio must be"),
        ({"l1_ratio": True}, "l1_ratio must be"),
        ({"n_anchors": 3}, "n_anchors must be"),
    ],
)
def test_bad_parameters(options, message):
    points, _ = generate_subspace_points(30)
    with pytest.raises(InputError, match=message):
        SparseSubspaceClustering(**options).fit(points)


def test_a_missing_value_is_bad_input():
    with pytest.raises(InputError, match="NaN"):
        SparseSubspaceClustering(1).fit([[1, 2], [np.nan, 1]])
    with pytest.raises(InputError, match="masked cells"):
        SparseSubspaceClustering(1).fit(np.ma.masked_equal([[1, 2], [99, 1]], 99))
