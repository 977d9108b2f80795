from unittest import mock

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import ElasticNet
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastmc import InputError, SparseSubspaceClustering, generate_subspace_points
from fastmc.clustering.subspace.self_expression import express, nearest_anchors, unit_rows
from fastmc.clustering.subspace.spectral import spectral_embedding
from fastmc.kernels.arrays import aligned_copy, aligned_zeros
from fastmc.kernels.clustering import screening
from fastmc.kernels.linalg import sparse_products
from fastmc.kernels.simd.tiles import HEIGHT
from fastmc.runtime.workers import Workers
from support.clusters import cluster_accuracy, objectives, unit, violations

forms = pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])


def expressed(points, gamma=50, l1_ratio=1, anchors=None):
    with Workers(1) as workers:
        anchors = np.arange(points.shape[0]) if anchors is None else anchors
        return express(unit_rows(points), anchors, gamma, l1_ratio, workers)


@parametrize_with_checks([SparseSubspaceClustering()])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def test_screens_find_the_strongest_open_atom_of_each_bucket():
    random = np.random.default_rng(0)
    atoms = (random.normal(size=(96, 7)) * (random.random((96, 7)) < 0.7)).astype(np.float32)
    residuals, closed = aligned_copy(random.normal(size=(2, 7, 16))), random.integers(2**16, size=(2, 96), dtype="u2")
    is_open = (closed[:, :, None] >> np.arange(16) & 1) == 0
    expected = (abs(atoms @ residuals) * is_open).reshape(2, 3, 32, 16)
    tiles, rows = aligned_copy(atoms.reshape(-1, HEIGHT, 7).transpose(0, 2, 1)), scipy.sparse.csr_array(atoms)
    found = aligned_zeros(2, 2, 2, 3, 16)
    screening.screen_dense(tiles, residuals, closed, *found[0], aligned_zeros(HEIGHT, 16))
    points = screening.Points(rows.data, rows.indptr.astype(np.int64), rows.indices, 96, 16)
    screening.screen_sparse(points, residuals, closed, *found[1])
    for scores, picks in found:
        assert_allclose(scores, expected.max(axis=2), rtol=1e-5)
        assert_array_equal(picks, expected.argmax(axis=2) + 32 * np.arange(3)[:, None])


def test_the_product_of_a_scipy_matrix():
    matrix = scipy.sparse.random_array((20, 30), density=0.2, format="csr", dtype=np.float32, random_state=0)
    x, out = aligned_copy(np.random.default_rng(0).normal(size=(30, 32))), aligned_zeros(20, 32)
    sparse_products.add_sparse_product(matrix.indptr, matrix.indices, matrix.data, x, out)
    assert_allclose(out, matrix.toarray() @ x, atol=1e-5)


@forms
@given(
    st.integers(0, 99),
    st.integers(1, 150),
    st.integers(1, 40),
    st.sampled_from([1.5, 5, 50, 1000]),
    st.sampled_from([1, 0.9, 0.5, 0.05]),
    st.sampled_from(["normal", "signs", "coherent", "copies"]),
)
def test_weights_are_optimal(form, seed, n_points, depth, gamma, l1_ratio, shape):
    random = np.random.default_rng(seed)
    points = random.normal(size=(n_points, depth)) * (random.random((n_points, depth)) < 0.6)
    points = {
        "normal": points,
        "signs": np.sign(points),
        "coherent": 1 + 0.05 * points,
        "copies": points[random.integers(1 + n_points // 3, size=n_points)] * random.choice([-2, 1], (n_points, 1)),
    }[shape]
    weights = expressed(form(points), gamma, l1_ratio)
    assert not weights.diagonal().any()
    assert violations(points, weights, gamma, l1_ratio).max() < 3e-6


@pytest.mark.parametrize(("gamma", "l1_ratio"), [(20, 1), (20, 0.8), (5, 0.1)])
def test_weights_equal_those_of_scikit_learn(gamma, l1_ratio):
    points = unit(generate_subspace_points(80, 24, noise=0.3)[0])
    weights = expressed(points, gamma, l1_ratio)
    for row in range(5):
        others = np.delete(points, row, axis=0)
        alpha = abs(others @ points[row]).max() / gamma / l1_ratio / 24
        theirs = ElasticNet(alpha, l1_ratio=l1_ratio, fit_intercept=False, tol=1e-13, max_iter=10**6)
        assert_allclose(np.delete(weights.toarray()[row], row), theirs.fit(others.T, points[row]).coef_, atol=1e-5)


@pytest.mark.parametrize(("gamma", "l1_ratio"), [(5, 0.1), (50, 0.5)], ids=["descent", "active set"])
def test_a_support_among_nearly_equal_points_is_bounded_and_optimal_for_its_atoms(gamma, l1_ratio):
    points = 1 + np.random.default_rng(0).normal(0, 0.002, (400, 16))
    weights = expressed(points, gamma, l1_ratio)
    assert np.diff(weights.indptr).max() == 16 + 256
    assert violations(points, weights, gamma, l1_ratio)[weights.toarray() != 0].max() < 3e-6


@forms
def test_nearest_anchors(form):
    points, anchors = unit(generate_subspace_points(100)[0]), np.arange(0, 100, 3)
    expected = (abs(points @ points.T) * (1 - np.eye(100)))[:, anchors]
    with Workers(1) as workers:
        nearest, cosines = nearest_anchors(unit_rows(form(points)), anchors, workers)
    assert_array_equal(nearest, anchors[expected.argmax(axis=1)])
    assert_allclose(cosines, expected.max(axis=1), atol=1e-6)


def test_scattered_twins_among_many_points_cost_no_round_each():
    points, truth = generate_subspace_points(3000)
    with mock.patch("fastmc.clustering.subspace.ssc.nearest_anchors", wraps=nearest_anchors) as search:
        labels = SparseSubspaceClustering(5, n_anchors=300).fit_predict(np.vstack([points, points]))
    assert (search.call_count, cluster_accuracy(np.r_[truth, truth], labels) > 0.99) == (1, True)


@forms
def test_only_anchors_express(form):
    points, anchors = generate_subspace_points(300)[0], np.arange(0, 300, 3)
    points[abs(points) < 0.2] = 0
    weights = expressed(form(points), anchors=anchors)
    assert set(weights.indices) <= set(anchors)
    assert violations(points, weights, 50, 1, anchors).max() < 3e-6


@forms
@pytest.mark.parametrize("n_anchors", [None, 300])
def test_subspaces_are_found(form, n_anchors):
    points, truth = generate_subspace_points(1200)
    found = SparseSubspaceClustering(5, n_anchors=n_anchors).fit(form(points))
    assert cluster_accuracy(truth, found.labels_) > 0.99
    assert (found.representation_.shape, len(found.anchors_)) == ((1200, 1200), n_anchors or 1200)
    assert (np.diff(np.bincount(found.labels_)) <= 0).all()


def test_threads_and_scale_change_nothing():
    points = generate_subspace_points(1500)[0]
    one, two = (SparseSubspaceClustering(5, n_jobs=n).fit(x) for n, x in ((1, points), (3, points * 2.0**600)))
    assert_array_equal(one.labels_, two.labels_)
    assert_array_equal(one.representation_.data, two.representation_.data)
    assert objectives(points, one.representation_, 50).max() < 0.06


def test_a_billion_sparse_columns_stay_sparse():
    points, truth = generate_subspace_points(300)
    rows = scipy.sparse.csr_array(points)
    wide = scipy.sparse.csr_array((rows.data, rows.indices * np.int64(10**9), rows.indptr), (300, 16 * 10**9))
    assert cluster_accuracy(truth, SparseSubspaceClustering(5).fit_predict(wide)) > 0.98


@forms
@pytest.mark.parametrize("n_anchors", [None, 400])
@pytest.mark.parametrize("jitter", [0, 1e-4])
def test_copies_join_their_originals_and_zeros_the_largest_cluster(form, n_anchors, jitter):
    points, truth = generate_subspace_points(400)
    copies = np.vstack([points, -3 * points, points[:100]])
    copies += np.random.default_rng(0).normal(0, jitter, copies.shape)
    labels = SparseSubspaceClustering(5, n_anchors=n_anchors).fit_predict(form(np.vstack([copies, np.zeros((3, 16))])))
    assert cluster_accuracy(np.r_[truth, truth, truth[:100]], labels[:-3]) > 0.97
    assert not labels[-3:].any()


@pytest.mark.parametrize("dimension", [1, 2, 4])
def test_a_graph_in_pieces(dimension):
    """Orthogonal subspaces share no link, so the leading eigenvalue is repeated."""
    random, truth = np.random.default_rng(0), np.arange(600) % 12
    points = random.normal(size=(600, 12 * dimension)) * (np.arange(12 * dimension) // dimension == truth[:, None])
    assert cluster_accuracy(truth, SparseSubspaceClustering(12).fit_predict(points)) == 1
    fewer = SparseSubspaceClustering(4).fit_predict(points)
    assert (len(set(fewer)), len(set(zip(truth, fewer, strict=True)))) == (4, 12)


def test_points_in_a_narrow_cone_are_not_all_copies():
    truth = np.arange(600) % 3
    points = 1 + 0.04 * np.eye(8)[truth] + np.random.default_rng(0).normal(0, 0.003, (600, 8))
    assert cluster_accuracy(truth, SparseSubspaceClustering(3).fit_predict(points)) > 0.99


def test_points_without_any_link():
    assert not SparseSubspaceClustering(1).fit_predict(np.zeros((5, 3))).any()
    assert sorted(SparseSubspaceClustering(4).fit_predict(np.eye(4))) == [0, 1, 2, 3]


def test_the_embedding_spans_the_leading_eigenvectors():
    points, _ = generate_subspace_points(200, noise=0)
    weights = expressed(points)
    links = unit(abs(weights.toarray()))
    graph = links + links.T
    vectors = unit(np.linalg.eigh(graph / np.sqrt(np.outer(graph.sum(0), graph.sum(0))))[1][:, -5:])
    with Workers(1) as workers:
        places = spectral_embedding(weights, np.arange(200), 5, 0, workers)
    assert_allclose(places @ places.T, vectors @ vectors.T, atol=0.05)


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
    with pytest.raises(InputError, match=message):
        SparseSubspaceClustering(**options).fit(generate_subspace_points(30)[0])


def test_a_missing_value_is_bad_input():
    with pytest.raises(InputError, match="NaN"):
        SparseSubspaceClustering(1).fit([[1, 2], [np.nan, 1]])
    with pytest.raises(InputError, match="masked cells"):
        SparseSubspaceClustering(1).fit(np.ma.masked_equal([[1, 2], [99, 1]], 99))
