import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import fastmc
from fastmc import CDMC, GS1MC, InputError, generate_clustered_ratings
from fastmc.clustering.kmeans import k_means
from fastmc.clustering.mixture.covariate_evidence import CovariateEvidence
from fastmc.clustering.mixture.gaussian_mixture import FAMILIES, Mixture
from fastmc.factors.side import opinion_evidence
from fastmc.kernels.arrays import aligned_zeros
from fastmc.kernels.clustering.nearest_centre import reassign
from fastmc.runtime.archive import read_archive, write_archive
from fastmc.runtime.workers import Workers
from support import clusters, dense_kernels
from support.clusters import agreement
from support.random_problems import random_problem
from tests.helpers import frame, loss, p_like


@pytest.fixture(scope="module")
def blobs():
    return generate_clustered_ratings("blobs", 600, 300, observed=0.3, n_clusters=4, random_state=5)


@pytest.fixture(scope="module")
def groups(blobs):
    return CDMC().fit(blobs.ratings)


@pytest.fixture(scope="module")
def shelves():
    """Users who mostly pick from one of three shelves, and like at random."""
    random, user_shelves, item_shelves = np.random.default_rng(0), np.arange(450) % 3, np.arange(240) % 3
    users, items = np.nonzero(random.random((450, 240)) < np.where(user_shelves[:, None] == item_shelves, 0.4, 0.03))
    return pd.DataFrame({"user": users, "item": items, "rating": random.integers(2, size=len(users))})


def random_mixture(random, family, count):
    roots = random.normal(0, 0.3, (count, 16, 16))[np.arange(count) * (family == "subspaces")]
    weights = random.dirichlet(np.ones(count) * 3)
    return Mixture(family, weights, random.normal(0, 0.2, (count, 16)), roots @ roots.mT + 0.05 * np.eye(16))


def random_evidence(random, n_rows, size=1.0):
    evidence, roots = aligned_zeros(n_rows, 18, 16), random.normal(0, size, (n_rows, 16, 6))
    evidence[:, :16], evidence[:, 16:] = roots @ roots.mT, random.normal(0, 0.5, (n_rows, 2, 16))
    return evidence


# The kernels


@given(st.integers(0, 99), st.sampled_from([3, 14, 20]), st.integers(1, 3))
def test_evidence_and_one_gaussian_make_the_half_sweep(seed, rank, grades):
    users, items, rows, table = random_problem(seed, rank, grades, grades)
    users.tightness[:], free = 1, users.free[:16]
    expected = dense_kernels.half_sweep(users, items, *dense_kernels.dense(rows), table, stride=0.01)[0]
    evidence = opinion_evidence(users, items, rows, slice(0, 12), table)
    # A context whose rows have no spread of their own cancels a mixture of the same one Gaussian.
    context = CovariateEvidence(np.zeros(16), np.eye(16), np.where(free, 1 / users.precision[:16].astype(float), 1))
    context.add_to(evidence, users, slice(0, 12))
    steps = Mixture.single(context.centre, context.covariance).e_step(evidence).means - evidence[:, 16]
    assert_allclose(steps[:, free], 100 * (expected - users.means)[:, :16][:, free], rtol=2e-3, atol=2e-3)


@given(st.integers(0, 99), st.sampled_from(FAMILIES), st.integers(1, 20), st.sampled_from([0, 0.3, 5]))
def test_the_e_step(seed, family, count, size):
    random = np.random.default_rng(seed)
    mixture, other, evidence = *(random_mixture(random, family, count) for _ in "ab"), random_evidence(random, 9, size)
    chances, mean, likelihood, means, covariances = clusters.weigh(mixture, evidence)
    posterior, offsets = mixture.e_step(evidence), means - mixture.means
    assert_allclose(posterior.responsibilities, chances, atol=2e-3)
    assert_allclose(posterior.means, mean, atol=5e-3)
    gain = posterior.log_likelihood - other.e_step(evidence).log_likelihood
    assert gain == pytest.approx(likelihood - clusters.weigh(other, evidence)[2], abs=0.02)
    seconds = np.einsum("ng,ngij->gij", chances, covariances + offsets[..., None] * offsets[:, :, None])
    assert_allclose(posterior.moments[:, :16], seconds, atol=0.03, rtol=5e-3)
    assert_allclose(posterior.moments[:, 16], np.einsum("ng,ngi->gi", chances, offsets), atol=0.01)


@pytest.mark.parametrize("family", FAMILIES)
def test_em_climbs(family):
    random = np.random.default_rng(0)
    mixture, evidence, likelihoods = random_mixture(random, family, 3), random_evidence(random, 500), []
    for _ in range(8):
        posterior = mixture.e_step(evidence)
        mixture = mixture.m_step(posterior.moments)
        likelihoods.append(posterior.log_likelihood)
    assert (np.diff(likelihoods) > 0).all()


@given(st.integers(0, 99), st.integers(1, 70), st.integers(1, 20))
def test_a_step_of_k_means(seed, n_points, count):
    random = np.random.default_rng(seed)
    points, labels = random.normal(size=(n_points, 3)).astype(np.float32), np.full(n_points, -1)
    distances, sums = aligned_zeros(count, 80), np.zeros((count, 3))
    for _ in range(2):
        distances[:, :n_points] = random.random((count, n_points))
        assert reassign(distances, points, labels, sums, aligned_zeros(16)) == pytest.approx(
            distances.min(0).sum(), 1e-5
        )
        assert labels.tolist() == distances.argmin(axis=0)[:n_points].tolist()
        assert_allclose(sums, np.eye(count)[labels].T @ points, atol=1e-5)


@pytest.mark.parametrize(("n_points", "count"), [(300, 2), (1000, 30), (12_000, 7)])
def test_k_means_is_as_tight_as_that_of_scikit_learn(n_points, count):
    random = np.random.default_rng(0)
    points = pd.DataFrame(
        1e4 + random.normal(size=(n_points, 5)) + random.normal(0, 2, (10, 5))[np.arange(n_points) % 10]
    )
    with Workers(2) as workers:
        found = k_means(points.to_numpy(), count, 0, workers), clusters.profile_clusters(points, count, 0)
        assert k_means(np.eye(3)[[0, 1, 1, 2, 0]], 5, 0, workers).max() == 2
    ours, theirs = (((points - points.groupby(its).transform("mean")) ** 2).sum().sum() for its in found)
    assert (len(set(found[0])), ours < 1.03 * theirs) == (count, True)


# Finding groups


def test_blobs_and_their_number_are_found(blobs, groups):
    assert (groups.n_user_clusters_, groups.n_item_clusters_) == (4, 4)
    for found, truth in (groups.user_clusters_, blobs.user_clusters), (groups.item_clusters_, blobs.item_clusters):
        assert list(found.columns) == ["cluster", "probability"]
        assert agreement(found.cluster, truth) > 0.9
        assert found.probability.mean() == pytest.approx(clusters.cluster_accuracy(truth, found.cluster), abs=0.02)
        assert found.cluster.value_counts().sort_index().is_monotonic_decreasing
    assert groups.summary().startswith("600 users: 4 clusters by opinion, found from the data; sizes 15")


def test_subspaces_are_found_and_improve_the_predictions():
    planted = generate_clustered_ratings("subspaces")
    train, test = planted.ratings[5000:], planted.ratings[:5000]
    model = CDMC().fit(train)
    assert (model.n_user_clusters_, model.n_item_clusters_) == (5, 1)
    assert agreement(model.user_clusters_.cluster, planted.user_clusters) > 0.8
    assert loss(model, test, 1) < loss(GS1MC().fit(train), test, 1) - 0.01


@pytest.mark.parametrize("by", ["opinion", "choice"])
def test_no_groups_are_made_up(by):
    ratings = generate_clustered_ratings("none", 600, 300).ratings
    model = CDMC(by=by).fit(ratings)
    assert model.summary().count(f"no real groups by {by}") == 2
    assert model.user_clusters_.drop_duplicates().to_numpy().tolist() == [[0, 1]]
    assert_frame_equal(model.user_factors_, GS1MC().fit(ratings).user_factors_)
    sliced = CDMC(3, 1, by=by).fit(ratings)
    assert "slices of one cloud" in sliced.summary()
    assert sliced.cluster_sizes()["share"].min() > 0.2


def test_a_high_rank_makes_up_no_groups_in_sparse_noise():
    random = np.random.default_rng(0)
    noise = pd.DataFrame(random.integers([600, 200_000, 5], size=(40_000, 3)), columns=["user", "item", "rating"])
    model = CDMC(rank=128, max_iter=5).fit(noise)
    assert (model.n_user_clusters_, model.n_item_clusters_) == (1, 1)


def test_choice_and_opinion_differ(shelves):
    model = CDMC(by="choice").fit(shelves)
    assert agreement(model.user_clusters_.cluster, np.arange(450) % 3) == 1
    assert agreement(model.item_clusters_.cluster, np.arange(240) % 3) == 1
    assert CDMC().fit(shelves).n_user_clusters_ == 1


def test_the_papers_loop(blobs):
    sweeps = []
    model = CDMC(4, method="ssc", max_iter=8).fit(blobs.ratings, progress=sweeps.append)
    assert (model.n_item_clusters_, model.rank_, [its.loss for its in sweeps]) == (4, 5, model.loss_curve_)
    assert agreement(model.user_clusters_.cluster, blobs.user_clusters) > 0.8
    offsets = pd.DataFrame(model.model_.users.side.prior_means[:-1])
    assert (offsets.groupby(model.user_clusters_.cluster.to_numpy()).nunique() == 1).all(axis=None)


def test_features_place_the_unrated(blobs):
    features = pd.DataFrame({"camp": pd.Categorical(blobs.user_clusters)})
    model = CDMC(4, 4).fit(blobs.ratings.query("user >= 40"), user_features=features)
    assert agreement(model.user_clusters_.cluster.loc[:], blobs.user_clusters) > 0.97


def test_features_that_often_mislead_leave_doubt(blobs, tmp_path):
    """Four in ten tags are drawn by lot, so a tag is right 7 times in 10."""
    random, truth = np.random.default_rng(0), blobs.user_clusters
    tags = pd.DataFrame(
        {"camp": pd.Categorical(np.where(random.random(600) < 0.6, truth, random.integers(4, size=600)))}
    )
    few = blobs.ratings.query("100 <= user < 200").groupby("user").head(1)
    model = CDMC(4, 4).fit(pd.concat([few, blobs.ratings.query("user >= 200")]), user_features=tags)
    found = model.user_clusters_.sort_index()
    for rows in slice(0, 100), slice(100, 200):
        right = clusters.cluster_accuracy(truth[rows], found.cluster[rows])
        assert found.probability[rows].mean() == pytest.approx(right, abs=0.1)
    assert found.probability[:100].mean() == pytest.approx(0.7, abs=0.06)
    model.save(tmp_path / "model")
    newcomer = fastmc.load(tmp_path / "model").fold_in(user_features=tags[:1].set_axis([600])).user_clusters_
    assert_allclose(newcomer.loc[600], found.loc[0], atol=1e-4)


def test_a_short_fit_is_its_own_scout(blobs, caplog):
    with caplog.at_level("INFO", "fastmc"):
        assert CDMC(max_iter=7).fit(blobs.ratings).n_user_clusters_ == 4
    assert caplog.text.count("fitted 54000 ratings") == 1


# Using them


@pytest.mark.parametrize("options", [{}, {"method": "ssc", "max_iter": 8}, {"by": "choice"}], ids=str)
def test_newcomers_join_their_cluster_also_after_loading(blobs, shelves, options, tmp_path):
    ratings, truth = (shelves, np.arange(450) % 3) if "by" in options else blobs[:2]
    model = CDMC(truth.max() + 1, truth.max() + 1, **options).fit(ratings.query("user < 380"))
    before = model.user_clusters_
    model.save(tmp_path / "model")
    loaded = fastmc.load(tmp_path / "model")
    assert (type(loaded), loaded.get_params(), loaded.summary()) == (CDMC, model.get_params(), model.summary())
    folded, again = (its.fold_in(ratings.query("user >= 380")) for its in (model, loaded))
    assert agreement(folded.user_clusters_.cluster, truth) > agreement(before.cluster, truth) - 0.05
    assert_frame_equal(folded.user_clusters_[:380], before)
    assert_frame_equal(model.user_clusters_, before)
    assert_frame_equal(again.user_clusters_, folded.user_clusters_)
    assert_frame_equal(again.recommend(n=2), folded.recommend(n=2))


def test_a_warm_start_keeps_the_numbers(blobs):
    older = CDMC().fit(blobs.ratings.query("user < 500"))
    smallest = older.user_clusters_.query("cluster == 3").index
    more = pd.concat([blobs.ratings, blobs.ratings[blobs.ratings.user.isin(smallest)].eval("user = user + 1000")])
    newer = CDMC().fit(more, init=older)
    assert newer.cluster_sizes()["size"].idxmax() == 3
    assert (newer.user_clusters_.cluster[:500] == older.user_clusters_.cluster).mean() > 0.97
    assert CDMC(2).fit(more, init=older).n_user_clusters_ == 2


def test_explanations_are_the_observed_figures(blobs, groups):
    rows = blobs.ratings.join(groups.user_clusters_.cluster.rename("camp"), on="user")
    rows = rows.join(groups.item_clusters_.cluster, on="item")
    assert_allclose(groups.like_rates(), rows.pivot_table("rating", "camp", "cluster"))
    assert groups.cluster_sizes("item")["ratings"].tolist() == rows.groupby("cluster").size().tolist()
    listed = groups.distinctive_items(2)
    assert len(listed) == 4 * 2 * 2
    for its in listed.itertuples():
        own, others = (rows.query(f"item == {its.item} and camp {sign} {its.cluster}").rating for sign in ("==", "!="))
        assert_allclose(its[-4:], (own.mean(), others.mean(), len(own), len(others)))
        assert (own.mean() - others.mean()) * {"more": 1, "less": -1}[its.likes_it] > 0.2


def test_typical_members_lie_in_the_middle_of_the_map(groups):
    places, labels = groups.coordinates("user", 3), groups.user_clusters_.cluster
    distances = np.sqrt(((places - places.groupby(labels).transform("mean")) ** 2).sum(axis=1))
    typical = groups.typical_members("user", 3)
    assert typical.cluster.tolist() == labels[typical.user].tolist() == np.repeat(range(4), 3).tolist()
    assert distances[typical.user].mean() < 0.6 * distances.mean()
    assert places.var().is_monotonic_decreasing


def test_without_history(blobs, groups, tmp_path):
    groups.save(tmp_path / "bare", history=False)
    bare = fastmc.load(tmp_path / "bare")
    assert_frame_equal(bare.typical_members("item"), groups.typical_members("item"))
    newcomer = bare.fold_in(blobs.ratings.query("user == 7").assign(user="new")).user_clusters_
    assert newcomer.cluster["new"] == newcomer.cluster[7]
    with pytest.raises(InputError, match="history=False"):
        bare.like_rates()


@pytest.mark.parametrize("options", [{}, {"by": "choice"}, {"method": "ssc"}], ids=str)
@given(st.lists(st.tuples(st.integers(0, 12), st.integers(0, 5), st.integers(1, 5)), max_size=40), st.integers(0, 2))
def test_tiny_tables(options, rows, count):
    ratings = frame(*rows, (0, 9, 1), (1, 8, 5))
    model = CDMC(count or None, count or None, max_iter=3, **options).fit(ratings).fold_in(frame((20, 9, 5)))
    assert model.user_clusters_.probability.between(0, 1).all()
    assert np.isfinite(p_like(model, ratings)).all()
    assert np.isfinite(model.coordinates("item")).all(axis=None)
    assert set(model.typical_members().cluster) == set(model.user_clusters_.cluster)
    assert model.distinctive_items().like_rate.between(0, 1).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_user_clusters": 0}, "n_user_clusters must be"),
        ({"n_item_clusters": 121}, "121 clusters of 120 items are too many"),
        ({"by": "genre"}, "by must be"),
        ({"method": "ssc", "by": "choice"}, "clusters by opinion"),
        ({"penalty": 2}, 'penalty is for method="ssc"'),
    ],
)
def test_bad_parameters(train, options, message):
    with pytest.raises(InputError, match=message):
        CDMC(**options).fit(train)


@pytest.mark.parametrize("name", ["labels", "weights", "covariances", "context"])
def test_clusters_that_cannot_be_are_refused(groups, name, tmp_path):
    groups.save(tmp_path / "model")
    document, arrays = read_archive(tmp_path / "model")
    write_archive(tmp_path / "model", document, arrays | {f"user_cluster_{name}": -arrays[f"user_cluster_{name}"]})
    with pytest.raises(InputError, match="damaged"):
        fastmc.load(tmp_path / "model")


def test_the_command(run, blobs, groups):
    blobs.ratings.to_csv("blobs.csv", index=False)
    out, _ = run("cluster blobs.csv --out users.csv --items-out items.parquet --model-out groups.fastmc")
    assert out.startswith(groups.summary())
    assert out.count("likes more than others") == 4
    assert_frame_equal(pd.read_csv("users.csv", index_col="user"), groups.user_clusters_)
    assert_frame_equal(pd.read_parquet("items.parquet").set_index("item"), groups.item_clusters_)
    assert fastmc.load("groups.fastmc").summary() == groups.summary()
    facts = json.loads(run("cluster blobs.csv --user-clusters 2 --item-clusters 3 --json")[0])
    assert (len(facts["user_clusters"]), np.shape(facts["like_rates"])) == (2, (2, 3))
