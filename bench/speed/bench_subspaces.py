"""Sparse subspace clustering: the Lasso beside SPAMS, sparse input, and size."""

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from threadpoolctl import threadpool_limits

from bench.conftest import seconds
from bench.peers import spams_lasso
from fastmc import SparseSubspaceClustering, generate_subspace_points
from fastmc.clustering.subspace.self_expression import express, unit_rows
from fastmc.runtime.workers import Workers
from support.cluster_scores import cluster_accuracy
from support.datasets import data_folder
from support.dense_clustering import objectives

GAMMA = 50
SHAPES = {16: {"n_subspaces": 5, "dimension": 4}, 100: {"n_subspaces": 10, "dimension": 8}}


def self_expression(points):
    with Workers(1) as workers:
        return express(unit_rows(points), np.arange(points.shape[0]), GAMMA, 1, workers)


@pytest.mark.parametrize("n_points", [2000, 10_000])
@pytest.mark.parametrize("depth", SHAPES)
def test_against_spams(race, report, depth, n_points):
    points, _ = generate_subspace_points(n_points, depth, **SHAPES[depth])
    with threadpool_limits(1):
        times = {name: seconds(lambda use=use: use(points, GAMMA)) for name, use in spams_lasso.USES.items()}
        best = spams_lasso.USES[min(times, key=times.get)]
        name = f"{n_points:,} points in {depth} dimensions"
        race(
            f"{name}: SPAMS over ours",
            lambda: self_expression(points),
            lambda: best(points, GAMMA),
            warm_up_theirs=False,
        )
        gaps = objectives(points, self_expression(points), GAMMA) / objectives(points, best(points, GAMMA), GAMMA) - 1
    uses = "; ".join(f"{use} {time:.2f} s" for use, time in times.items())
    report(f"{name}: worst objective, over SPAMS's", f"{gaps.max():+.0e}", uses)


@pytest.mark.parametrize(("depth", "width"), [(100, 100), (2000, 40)], ids=["full", "2% filled"])
def test_sparse_input(race, depth, width):
    """Each subspace lies in `width` of the columns."""
    narrow, labels = generate_subspace_points(4000, width, **SHAPES[100])
    points = np.zeros((len(narrow), depth))
    random = np.random.default_rng(0)
    columns = np.array([random.permutation(depth)[:width] for _ in range(labels.max() + 1)])
    np.put_along_axis(points, columns[labels], narrow, axis=1)
    sparse = scipy.sparse.csr_array(points)
    fit = SparseSubspaceClustering(10, n_jobs=1).fit
    race(f"4,000 points, {width} of {depth} columns filled: dense over CSR", lambda: fit(sparse), lambda: fit(points))


@pytest.mark.parametrize("depth", SHAPES)
def test_size(race, report, depth):
    model = SparseSubspaceClustering(SHAPES[depth]["n_subspaces"])
    small, small_labels = generate_subspace_points(100_000, depth, **SHAPES[depth])
    large, _ = generate_subspace_points(1_000_000, depth, **SHAPES[depth])
    name = f"{depth} dimensions"
    race(
        f"{name}: a million points over 100,000",
        lambda: model.fit(small),
        lambda: model.fit(large),
        rounds=1,
        warm_up_theirs=False,
    )
    report(f"{name}: accuracy on 100,000", f"{cluster_accuracy(small_labels, model.labels_):.4f}")


def test_faces(report):
    faces = scipy.io.loadmat(data_folder() / "faces/yale-b.mat")
    models = [SparseSubspaceClustering(38, random_state=seed) for seed in range(5)]
    time = np.median([seconds(lambda model=model: model.fit(faces["fea"])) for model in models])
    scores = [cluster_accuracy(faces["gnd"].ravel(), model.labels_) for model in models]
    report("Extended Yale B: accuracy", f"{np.mean(scores):.3f}", f"at least {min(scores):.3f}; {time:.1f} s")
