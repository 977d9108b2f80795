"""The minimum quality of clusters in public data. The tests are skipped unless FASTMC_DATA names its folder."""

import pandas as pd
import pytest
import scipy.io

from fastmc import CDMC, GS1MC, SparseSubspaceClustering, read_ratings
from support.cluster_scores import agreement, cluster_accuracy, genre_clusters, party_share, senators
from support.datasets import data_folder, held_out_loss, load, reference_split


def test_the_senate_has_two_parties():
    assert party_share(CDMC(2)) >= 0.98


@pytest.mark.parametrize("seed", range(3))
def test_the_senates_factions_lie_within_its_parties(seed):
    model = CDMC(random_state=seed)
    members = senators(model)
    assert 2 <= model.n_user_clusters_ <= 6
    majority_sizes = pd.crosstab(members.cluster, members.party_code).max(axis=1)
    assert majority_sizes.sum() >= 0.97 * len(members)


def test_two_clusters_of_a_poll_are_both_large():
    votes = read_ratings(data_folder() / "polis/brexit.csv", layout="wide")
    assert CDMC(2).fit(votes).cluster_sizes()["share"].min() > 0.3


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
