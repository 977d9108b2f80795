import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import ElasticNet

from fastmc import generate_subspace_points
from fastmc.clustering.subspace.self_expression import express, nearest_anchors, unit_rows
from fastmc.clustering.subspace.spectral import spectral_embedding
from fastmc.kernels.arrays import aligned_copy, aligned_zeros
from fastmc.kernels.clustering.atom_search import AtomSearch
from fastmc.kernels.linalg import sparse_products
from fastmc.runtime.workers import Workers
from support.dense_clustering import unit, violations

dense_and_sparse = pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])


def weights_of(points, gamma=50, l1_ratio=1, anchors=None):
    if anchors is None:
        anchors = np.arange(points.shape[0])
    with Workers(1) as workers:
        return express(unit_rows(points), anchors, gamma, l1_ratio, workers)


@dense_and_sparse
def test_the_search_finds_the_best_allowed_atom_of_each_bucket(form):
    random = np.random.default_rng(0)
    atoms = (random.normal(size=(96, 7)) * (random.random((96, 7)) < 0.7)).astype(np.float32)
    search = AtomSearch(form(atoms))
    arrays = search.allocate(n_targets=32, max_buckets=3)
    arrays.residuals[:] = random.normal(size=(2, 7, 16))
    arrays.excluded[:] = random.integers(2**16, size=(2, 96))
    search.run(arrays, n_targets=32)

    is_allowed = (arrays.excluded[:, :, None] >> np.arange(16) & 1) == 0
    expected = (abs(atoms @ arrays.residuals) * is_allowed).reshape(2, 3, 32, 16)  # group, bucket, atom, lane
    bucket_starts = 32 * np.arange(3)[:, None]
    assert_allclose(arrays.correlations, expected.max(axis=2), rtol=1e-5)
    assert_array_equal(arrays.best_atoms, bucket_starts + expected.argmax(axis=2))


@dense_and_sparse
@given(
    seed=st.integers(0, 99),
    n_points=st.integers(1, 150),
    n_features=st.integers(1, 40),
    gamma=st.sampled_from([1.5, 5, 50, 1000]),
    l1_ratio=st.sampled_from([1, 0.9, 0.5, 0.05]),
    shape=st.sampled_from(["normal", "signs", "similar", "copies"]),
)
def test_weights_are_optimal(form, seed, n_points, n_features, gamma, l1_ratio, shape):
    random = np.random.default_rng(seed)
    normal = random.normal(size=(n_points, n_features)) * (random.random((n_points, n_features)) < 0.6)
    points = {
        "normal": normal,
        "signs": np.sign(normal),
        "similar": 1 + 0.05 * normal,
        "copies": normal[random.integers(1 + n_points // 3, size=n_points)] * random.choice([-2, 1], (n_points, 1)),
    }[shape]
    weights = weights_of(form(points), gamma, l1_ratio)
    assert not weights.diagonal().any()
    assert violations(points, weights, gamma, l1_ratio).max() < 3e-6


@pytest.mark.parametrize(("gamma", "l1_ratio"), [(20, 1), (20, 0.8), (5, 0.1)])
def test_weights_equal_those_of_scikit_learn(gamma, l1_ratio):
    n_features = 24
    points = unit(generate_subspace_points(80, n_features, noise=0.3)[0])
    weights = weights_of(points, gamma, l1_ratio).toarray()
    for row in range(5):
        others = np.delete(points, row, axis=0)
        penalty = abs(others @ points[row]).max() / gamma
        alpha = penalty / l1_ratio / n_features
        theirs = ElasticNet(alpha, l1_ratio=l1_ratio, fit_intercept=False, tol=1e-13, max_iter=10**6)
        assert_allclose(np.delete(weights[row], row), theirs.fit(others.T, points[row]).coef_, atol=1e-5)


@pytest.mark.parametrize(("gamma", "l1_ratio"), [(5, 0.1), (50, 0.5)], ids=["descent", "active set"])
def test_a_support_among_nearly_equal_points_is_bounded_and_optimal_for_its_atoms(gamma, l1_ratio):
    points = 1 + np.random.default_rng(0).normal(0, 0.002, (400, 16))
    weights = weights_of(points, gamma, l1_ratio)
    assert np.diff(weights.indptr).max() == 16 + 256
    assert violations(points, weights, gamma, l1_ratio)[weights.toarray() != 0].max() < 3e-6


@dense_and_sparse
def test_only_anchors_get_weights(form):
    points, _ = generate_subspace_points(300)
    points[abs(points) < 0.2] = 0
    anchors = np.arange(0, 300, 3)
    weights = weights_of(form(points), anchors=anchors)
    assert set(weights.indices) <= set(anchors)
    assert violations(points, weights, 50, 1, anchors).max() < 3e-6


@dense_and_sparse
def test_nearest_anchors(form):
    points = unit(generate_subspace_points(100)[0])
    anchors = np.arange(0, 100, 3)
    all_cosines = (abs(points @ points.T) * (1 - np.eye(100)))[:, anchors]
    with Workers(1) as workers:
        nearest, cosines = nearest_anchors(unit_rows(form(points)), anchors, workers)
    assert_array_equal(nearest, anchors[all_cosines.argmax(axis=1)])
    assert_allclose(cosines, all_cosines.max(axis=1), atol=1e-6)


def test_the_sparse_product_takes_the_arrays_of_a_scipy_matrix():
    sparse = scipy.sparse.random_array((20, 30), density=0.2, format="csr", dtype=np.float32, random_state=0)
    dense = aligned_copy(np.random.default_rng(0).normal(size=(30, 32)))
    out = aligned_zeros(20, 32)
    sparse_products.add_sparse_product(sparse.indptr, sparse.indices, sparse.data, dense, out)
    assert_allclose(out, sparse.toarray() @ dense, atol=1e-5)


def test_the_spectral_embedding_spans_the_leading_eigenvectors():
    points, _ = generate_subspace_points(200, noise=0)
    weights = weights_of(points)
    with Workers(1) as workers:
        embedding = spectral_embedding(weights, np.arange(200), 5, 0, workers)

    links = unit(abs(weights.toarray()))
    graph = links + links.T
    degrees = graph.sum(axis=0)
    eigenvectors = np.linalg.eigh(graph / np.sqrt(np.outer(degrees, degrees))).eigenvectors
    expected = unit(eigenvectors[:, -5:])
    assert_allclose(embedding @ embedding.T, expected @ expected.T, atol=0.05)
