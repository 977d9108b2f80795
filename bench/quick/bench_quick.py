"""The three jobs beside their peers, and the kernels beside their NumPy twins. No case needs a data set."""

import functools
import itertools

import pytest
from sklearn.cluster import KMeans
from sklearn.decomposition import TruncatedSVD

from bench.papers.detectors import variable_selection
from bench.peers import spams_lasso
from bench.peers.recommenders import LIBMF_SETTINGS, Implicit, Libmf, NumberedSplit
from bench.speed.bench_kernels import KERNELS, KernelCases
from bench.speed.bench_subspaces import GAMMA, SHAPES, self_expression
from bench.speed.processes import fit_memory
from fastmc import CDMC, GS1MC, UMA, AttackDetector, ImplicitRecommender, Ratings, generate_subspace_points
from fastmc.runtime.workers import Workers
from support.datasets import held_out_loss, load, reference_split
from support.dense_uma import centred_matrix, dense_iterations

split_of = functools.cache(reference_split)


@pytest.mark.parametrize("name", ["generated-100k", "generated-2m", "long-tailed-3m"])
def test_whole_fit(track, track_race, name):
    split = split_of(name)
    ours = GS1MC(n_jobs=1)
    peer = Libmf(split)
    track_race(f"fit, {name}: LIBMF over ours", lambda: ours.fit(split.train), lambda: peer.fit(*LIBMF_SETTINGS[name]))
    assert held_out_loss(ours, split) < peer.loss() - 0.005


def test_high_rank(track_race):
    split = split_of("generated-2m")
    ours = GS1MC(rank=64, n_jobs=1)
    peer = Libmf(split)
    theirs = functools.partial(peer.fit, *LIBMF_SETTINGS["generated-2m"])
    track_race("fit at rank 64: LIBMF over ours", lambda: ours.fit(split.train), theirs)


def test_threads(track_race):
    train = split_of("generated-2m").train
    track_race("fit: one thread over two", lambda: GS1MC(n_jobs=2).fit(train), lambda: GS1MC(n_jobs=1).fit(train), 7)


@pytest.mark.parametrize("estimator", [GS1MC, AttackDetector])
def test_memory(track, estimator, tmp_path):
    table = load("long-tailed-3m")

    def ids_per_kilobyte():
        memory = fit_memory(estimator(n_jobs=1), table, tmp_path)
        return 1000 * (table.user.nunique() + table.item.nunique()) / (memory.peak - memory.before)

    track(f"{estimator.__name__}, long-tailed-3m: 1 kB over its peak memory for each id", ids_per_kilobyte)


def test_predictions(track_race):
    split = split_of("generated-2m")
    ours = GS1MC(n_jobs=1).fit(split.train)
    peer = Libmf(split).fitted(*LIBMF_SETTINGS["generated-2m"])
    track_race("predictions: LIBMF over ours", lambda: ours.predict_proba(split.test), peer.predict, 15)


def test_lists(track_race):
    split = split_of("generated-2m")
    ours = GS1MC(n_jobs=1).fit(split.train)
    track_race("top 10 for all users: implicit over ours", ours.recommend, Implicit(split, iterations=1).recommend)


def test_clicks(track_race):
    split = split_of("generated-500k")
    clicks = split.train.loc[split.train.rating > 0, ["user", "item"]]
    numbered = NumberedSplit(split)
    ours = ImplicitRecommender(n_jobs=1)
    track_race("fit to clicks: implicit over ours", lambda: ours.fit(clicks), lambda: Implicit(numbered))


def test_clusters(track_race):
    split = split_of("generated-500k")
    numbered = NumberedSplit(split)
    signs = numbered.matrix(numbered.signs)

    def k_means_of_an_svd():
        for matrix in signs, signs.T:
            KMeans(10, n_init=10, random_state=0).fit(TruncatedSVD(14, random_state=0).fit_transform(matrix))

    ours = CDMC(10, 10, n_jobs=1)
    track_race("clusters: k-means of an SVD over CDMC", lambda: ours.fit(split.train), k_means_of_an_svd)


def test_lasso(track_race):
    points, _ = generate_subspace_points(2000, 100, **SHAPES[100])
    track_race(
        "Lasso: SPAMS over ours",
        lambda: self_expression(points),
        lambda: spams_lasso.on_working_sets(points, GAMMA, 50),
    )


def test_detector(track_race):
    ratings = Ratings.from_frame(load("generated-500k"))
    ours = AttackDetector(n_jobs=1)
    theirs = functools.partial(variable_selection, ratings, 3, "mean")
    track_race("fakes: selection by PCA over the detector", lambda: ours.fit(ratings), theirs)


def test_uma(track_race):
    rows = load("generated-20k")
    ours = UMA(n_jobs=1).fit(rows)
    matrix = centred_matrix(rows)

    def dense():
        return list(itertools.islice(dense_iterations(*matrix, *ours.weights_), 100))

    track_race("UMA: 100 dense iterations over ours", lambda: ours.fit(rows), dense)


@pytest.fixture(scope="module")
def cases():
    with Workers(1) as workers:
        yield KernelCases(workers)


@pytest.mark.parametrize("kernel", KERNELS)
def test_kernel(cases, track_race, kernel):
    track_race(f"kernel {kernel}: NumPy over ours", *getattr(cases, kernel)(), rounds=15)
