import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastmc.clustering.kmeans import k_means
from fastmc.kernels.arrays import aligned_zeros
from fastmc.kernels.clustering.nearest_centre import reassign
from fastmc.runtime.workers import Workers
from support.cluster_scores import profile_clusters


def ten_blobs_far_from_the_origin(n_points):
    random = np.random.default_rng(0)
    noise = random.normal(size=(n_points, 5))
    centres = random.normal(0, 2, (10, 5))
    return 1e4 + noise + centres[np.arange(n_points) % 10]


def inertia(points, labels):
    centres = pd.DataFrame(points).groupby(labels).transform("mean").to_numpy()
    return ((points - centres) ** 2).sum()


@given(st.integers(0, 99), st.integers(1, 70), st.integers(1, 20))
def test_the_assignment_step(seed, n_points, n_clusters):
    random = np.random.default_rng(seed)
    points = random.normal(size=(n_points, 3)).astype(np.float32)
    labels = np.full(n_points, -1)
    distances = aligned_zeros(n_clusters, 80)
    sums = np.zeros((n_clusters, 3))
    for _ in range(2):
        distances[:, :n_points] = random.random((n_clusters, n_points))
        total = reassign(distances, points, labels, sums, aligned_zeros(16))
        assert total == pytest.approx(distances.min(axis=0).sum(), 1e-5)
        assert_array_equal(labels, distances.argmin(axis=0)[:n_points])
        assert_allclose(sums, np.eye(n_clusters)[labels].T @ points, atol=1e-5)


@pytest.mark.parametrize(("n_points", "n_clusters"), [(300, 2), (1000, 30), (12_000, 7)])
def test_the_clusters_are_as_tight_as_those_of_scikit_learn(n_points, n_clusters):
    points = ten_blobs_far_from_the_origin(n_points)
    with Workers(2) as workers:
        ours = k_means(points, n_clusters, 0, workers)
    theirs = profile_clusters(pd.DataFrame(points), n_clusters, 0)
    assert len(set(ours)) == n_clusters
    assert inertia(points, ours) < 1.03 * inertia(points, theirs)


def test_the_number_of_threads_changes_nothing():
    points = ten_blobs_far_from_the_origin(5000)
    with Workers(1) as one_thread, Workers(3) as three_threads:
        assert_array_equal(k_means(points, 25, 0, one_thread), k_means(points, 25, 0, three_threads))


def test_few_distinct_points_give_fewer_clusters():
    with Workers(2) as workers:
        assert set(k_means(np.eye(3)[[0, 1, 1, 2, 0]], 5, 0, workers)) == {0, 1, 2}
