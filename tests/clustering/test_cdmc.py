import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import fastmc
from fastmc import CDMC, GS1MC, InputError, generate_clustered_ratings
from fastmc.runtime.archive import read_archive, write_archive
from support.cluster_scores import agreement, cluster_accuracy
from support.polls import made_up_choices
from tests.helpers import frame, loss, p_like

USER_SHELVES = np.arange(450) % 3
ITEM_SHELVES = np.arange(240) % 3


@pytest.fixture(scope="module")
def shelves():
    """Users who mostly choose from one of three shelves of items, and like at random."""
    random = np.random.default_rng(0)
    probabilities = np.where(USER_SHELVES[:, None] == ITEM_SHELVES, 0.4, 0.03)
    users, items = np.nonzero(random.random(probabilities.shape) < probabilities)
    return pd.DataFrame({"user": users, "item": items, "rating": random.integers(2, size=len(users))})


# Finding groups


def test_blobs_and_their_number_are_found(blobs, groups):
    assert (groups.n_user_clusters_, groups.n_item_clusters_) == (4, 4)
    for table, truth in (groups.user_clusters_, blobs.user_clusters), (groups.item_clusters_, blobs.item_clusters):
        assert list(table.columns) == ["cluster", "probability"]
        assert agreement(table.cluster, truth) > 0.9
        assert table.probability.mean() == pytest.approx(cluster_accuracy(truth, table.cluster), abs=0.02)
        assert table.cluster.value_counts().sort_index().is_monotonic_decreasing
    assert groups.summary().startswith("600 users: 4 clusters by opinion, found from the data; sizes 15")
    assert "segments" not in groups.summary()


def test_subspaces_are_found_and_improve_the_predictions():
    planted = generate_clustered_ratings("subspaces")
    train = planted.ratings[5000:]
    test = planted.ratings[:5000]
    model = CDMC().fit(train)
    assert (model.n_user_clusters_, model.n_item_clusters_) == (5, 1)
    assert agreement(model.user_clusters_.cluster, planted.user_clusters) > 0.8
    assert loss(model, test, 1) < loss(GS1MC().fit(train), test, 1) - 0.01


@pytest.mark.parametrize("by", ["opinion", "choice"])
def test_no_groups_are_invented(by):
    ratings = generate_clustered_ratings("none", 600, 300).ratings
    model = CDMC(by=by).fit(ratings)
    assert model.summary().count(f"no real groups by {by}") == 2
    assert model.user_clusters_.drop_duplicates().to_numpy().tolist() == [[0, 1]]
    if by == "opinion":  # by choice, the fit has a more exact SVD
        assert_frame_equal(model.user_factors_, GS1MC().fit(ratings).user_factors_)


@pytest.mark.parametrize("by", ["opinion", "choice"])
def test_clusters_that_are_asked_for_without_real_groups_are_called_segments(by):
    model = CDMC(3, 1, by=by).fit(generate_clustered_ratings("none", 600, 300).ratings)
    assert "they are segments, not real groups: the ratings do not show" in model.summary()
    assert model.cluster_sizes()["share"].min() > 0.2


def test_a_high_rank_invents_no_groups_in_sparse_noise():
    random = np.random.default_rng(0)
    noise = pd.DataFrame(random.integers([600, 200_000, 5], size=(40_000, 3)), columns=["user", "item", "rating"])
    model = CDMC(rank=128, max_iter=5).fit(noise)
    assert (model.n_user_clusters_, model.n_item_clusters_) == (1, 1)


def test_two_close_blobs_are_told_apart():
    assert CDMC(None, 1).fit(generate_clustered_ratings(random_state=9).ratings).n_user_clusters_ == 6


def test_choice_and_opinion_differ(shelves):
    model = CDMC(by="choice").fit(shelves)
    assert agreement(model.user_clusters_.cluster, USER_SHELVES) == 1
    assert agreement(model.item_clusters_.cluster, ITEM_SHELVES) == 1
    assert CDMC().fit(shelves).n_user_clusters_ == 1


def test_probabilities_by_choice_are_calibrated():
    ratings, groups = made_up_choices(1500, 400, 6, ratings_per_user=10, preference=7)
    users = CDMC(6, 1, by="choice").fit(ratings).user_clusters_
    assert users.probability.mean() == pytest.approx(cluster_accuracy(groups[users.index], users.cluster), abs=0.04)


def test_the_papers_loop(blobs):
    sweeps = []
    model = CDMC(4, method="ssc", max_iter=8).fit(blobs.ratings, progress=sweeps.append)
    assert model.n_item_clusters_ == 4
    assert model.rank_ == 5
    assert [sweep.loss for sweep in sweeps] == model.loss_curve_
    assert agreement(model.user_clusters_.cluster, blobs.user_clusters) > 0.8
    prior_means = pd.DataFrame(model.model_.users.side.prior_means[:-1])
    distinct_in_cluster = prior_means.groupby(model.user_clusters_.cluster.to_numpy()).nunique()
    assert (distinct_in_cluster == 1).all(axis=None)


def test_features_give_clusters_to_users_without_ratings(blobs):
    features = pd.DataFrame({"camp": pd.Categorical(blobs.user_clusters)})
    model = CDMC(4, 4).fit(blobs.ratings.query("user >= 40"), user_features=features)
    assert agreement(model.user_clusters_.cluster, blobs.user_clusters) > 0.97


def test_features_that_are_often_wrong_give_honest_probabilities(blobs, tmp_path):
    """Four in ten tags are random, so a tag is right 7 times in 10."""
    random = np.random.default_rng(0)
    truth = blobs.user_clusters
    camps = np.where(random.random(600) < 0.6, truth, random.integers(4, size=600))
    tags = pd.DataFrame({"camp": pd.Categorical(camps)})
    unrated = slice(0, 100)
    rated_once = slice(100, 200)
    single_ratings = blobs.ratings.query("100 <= user < 200").groupby("user").head(1)
    model = CDMC(4, 4).fit(pd.concat([single_ratings, blobs.ratings.query("user >= 200")]), user_features=tags)
    table = model.user_clusters_.sort_index()
    for rows in unrated, rated_once:
        accuracy = cluster_accuracy(truth[rows], table.cluster[rows])
        assert table.probability[rows].mean() == pytest.approx(accuracy, abs=0.1)
    assert table.probability[unrated].mean() == pytest.approx(0.7, abs=0.06)

    model.save(tmp_path / "model")
    with_tag_of_user_0 = tags[:1].set_axis([600])
    folded = fastmc.load(tmp_path / "model").fold_in(user_features=with_tag_of_user_0)
    assert_allclose(folded.user_clusters_.loc[600], table.loc[0], atol=1e-4)


def test_a_short_fit_needs_no_second_fit_to_choose_the_clusters(blobs, caplog):
    with caplog.at_level("INFO", "fastmc"):
        assert CDMC(max_iter=3).fit(blobs.ratings).n_user_clusters_ == 4
    assert caplog.text.count("fitted 54000 ratings") == 1


# Using them


@pytest.mark.parametrize("options", [{}, {"method": "ssc", "max_iter": 8}, {"by": "choice"}], ids=str)
def test_new_users_join_their_cluster_also_after_loading(blobs, shelves, options, tmp_path):
    ratings = shelves if "by" in options else blobs.ratings
    truth = USER_SHELVES if "by" in options else blobs.user_clusters
    n_clusters = truth.max() + 1
    model = CDMC(n_clusters, n_clusters, **options).fit(ratings.query("user < 380"))
    before = model.user_clusters_
    model.save(tmp_path / "model")
    loaded = fastmc.load(tmp_path / "model")
    assert type(loaded) is CDMC
    assert loaded.get_params() == model.get_params()
    assert loaded.summary() == model.summary()

    new_ratings = ratings.query("user >= 380")
    folded = model.fold_in(new_ratings)
    assert agreement(folded.user_clusters_.cluster, truth) > agreement(before.cluster, truth) - 0.05
    assert_frame_equal(folded.user_clusters_[:380], before)
    assert_frame_equal(model.user_clusters_, before)

    loaded_and_folded = loaded.fold_in(new_ratings)
    assert_frame_equal(loaded_and_folded.user_clusters_, folded.user_clusters_)
    assert_frame_equal(loaded_and_folded.recommend(n=2), folded.recommend(n=2))


def test_a_model_without_history_gives_a_new_user_a_cluster(blobs, groups, tmp_path):
    groups.save(tmp_path / "model", history=False)
    like_user_7 = blobs.ratings.query("user == 7").assign(user="new")
    labels = fastmc.load(tmp_path / "model").fold_in(like_user_7).user_clusters_.cluster
    assert labels["new"] == labels[7]


def test_a_warm_start_keeps_the_numbers_of_the_clusters(blobs):
    older = CDMC().fit(blobs.ratings.query("user < 500"))
    smallest_cluster = older.user_clusters_.query("cluster == 3").index
    copies = blobs.ratings[blobs.ratings.user.isin(smallest_cluster)].eval("user = user + 1000")
    ratings = pd.concat([blobs.ratings, copies])
    newer = CDMC().fit(ratings, init=older)
    assert newer.cluster_sizes()["size"].idxmax() == 3
    assert (newer.user_clusters_.cluster[:500] == older.user_clusters_.cluster).mean() > 0.97
    assert CDMC(2).fit(ratings, init=older).n_user_clusters_ == 2


@pytest.mark.parametrize("options", [{}, {"by": "choice"}, {"method": "ssc"}], ids=str)
@given(
    st.lists(st.tuples(st.integers(0, 12), st.integers(0, 5), st.integers(1, 5)), max_size=40),
    st.sampled_from([None, 1, 2]),
)
def test_tiny_tables(options, rows, n_clusters):
    ratings = frame(*rows, (0, 9, 1), (1, 8, 5))
    model = CDMC(n_clusters, n_clusters, max_iter=3, **options).fit(ratings).fold_in(frame((20, 9, 5)))
    assert model.user_clusters_.probability.between(0, 1).all()
    assert np.isfinite(p_like(model, ratings)).all()
    assert np.isfinite(model.coordinates("item")).all(axis=None)
    assert set(model.typical_members().cluster) == set(model.user_clusters_.cluster)
    assert model.distinctive_items().like_rate.between(0, 1).all()
    assert model.divisive_items().division.between(0, 1).all()
    assert model.main_axes().like_rate.between(0, 1).all()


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
def test_a_file_with_impossible_clusters_is_refused(groups, name, tmp_path):
    groups.save(tmp_path / "model")
    document, arrays = read_archive(tmp_path / "model")
    key = f"user_cluster_{name}"
    write_archive(tmp_path / "model", document, arrays | {key: -arrays[key]})
    with pytest.raises(InputError, match="damaged"):
        fastmc.load(tmp_path / "model")
