"""The minimum quality of clusters in public data. The tests are skipped unless FASTMC_DATA names its folder."""

import pytest
import scipy.io

from fastmc import CDMC, GS1MC, SparseSubspaceClustering
from support.cluster_scores import (
    agreement,
    cluster_accuracy,
    genre_clusters,
    hide_votes,
    partition_gain,
    party_share,
    senators,
)
from support.datasets import data_folder, held_out_loss, load, poll_votes, reference_split, senate_members, senate_votes


def test_the_senate_has_two_parties():
    assert party_share(CDMC(2)) >= 0.98


@pytest.mark.parametrize("congress", [105, 116])
def test_the_senates_parties_are_found_without_a_count(congress):
    members = senators(CDMC(), congress)
    assert agreement(members.cluster, members.party_code) >= 0.95


def test_the_senates_scores_follow_nominate():
    members = senate_members().join(GS1MC(max_iter=1).fit(senate_votes()).scores(), on="icpsr", how="inner")
    republicans = members.query("party_code == 200")
    assert members.score.corr(members.nominate_dim1) >= 0.94
    assert republicans.score.corr(republicans.nominate_dim1) >= 0.5


def test_the_senates_votes_are_predicted_better_than_by_libmf():
    split = reference_split("senate")
    assert held_out_loss(GS1MC().fit(split.train), split) <= 0.092


def test_the_groups_of_a_poll_are_large_and_predict_held_out_votes():
    train, test = hide_votes(poll_votes("biodiversity"), seed=0)
    model = CDMC(None, 1).fit(train)
    assert model.cluster_sizes()["share"].min() >= 0.03
    assert partition_gain(model.user_clusters_.cluster, train, test) >= 0.09


def test_choice_follows_genre():
    labels = CDMC(1, 10, by="choice").fit(load("ml-1m")).item_clusters_.cluster
    assert agreement(labels, genre_clusters(labels.index)) >= 0.24


def test_runs_agree_and_predict_as_well_as_without_clusters():
    split = reference_split("ml-100k")
    first = CDMC(10, 10, random_state=0).fit(split.train)
    second = CDMC(10, 10, random_state=1).fit(split.train)
    assert agreement(first.user_clusters_.cluster, second.user_clusters_.cluster) >= 0.55
    assert agreement(first.item_clusters_.cluster, second.item_clusters_.cluster) >= 0.55
    assert held_out_loss(first, split) <= held_out_loss(GS1MC().fit(split.train), split) + 0.003


def test_faces_are_grouped_by_person():
    faces = scipy.io.loadmat(data_folder() / "faces/yale-b.mat")
    labels = SparseSubspaceClustering(38).fit_predict(faces["fea"])
    assert cluster_accuracy(faces["gnd"].ravel(), labels) >= 0.68
