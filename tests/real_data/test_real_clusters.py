"""Floors of quality for clusters in public data. All skip unless FASTMC_DATA names its folder."""

import pandas as pd
import pytest
import scipy.io

from fastmc import CDMC, GS1MC, SparseSubspaceClustering, read_ratings
from support.clusters import agreement, cluster_accuracy, genre_clusters, party_share, senators
from support.datasets import data_folder, held_out_loss, load, reference_split


def test_the_senate_has_two_parties():
    assert party_share(CDMC(2)) >= 0.98


@pytest.mark.parametrize("seed", range(3))
def test_the_senates_factions_lie_within_its_parties(seed):
    members = senators(model := CDMC(random_state=seed))
    assert 2 <= model.n_user_clusters_ <= 6
    assert pd.crosstab(members.cluster, members.party_code).max(axis=1).sum() >= 0.97 * len(members)


def test_two_camps_on_request_are_not_a_crowd_and_some_outliers():
    votes = read_ratings(data_folder() / "polis/brexit.csv", layout="wide")
    assert CDMC(2).fit(votes).cluster_sizes()["share"].min() > 0.3


def test_choice_follows_genre():
    found = CDMC(1, 10, by="choice").fit(load("ml-1m")).item_clusters_.cluster
    assert agreement(found, genre_clusters(found.index)) >= 0.24


def test_runs_agree_and_predict_as_well_as_without_clusters():
    split = reference_split("ml-100k")
    one, other = (CDMC(10, 10, random_state=seed).fit(split.train) for seed in (0, 1))
    assert agreement(one.user_clusters_.cluster, other.user_clusters_.cluster) >= 0.55
    assert agreement(one.item_clusters_.cluster, other.item_clusters_.cluster) >= 0.55
    assert held_out_loss(one, split) <= held_out_loss(GS1MC().fit(split.train), split) + 0.003


def test_faces():
    faces = scipy.io.loadmat(data_folder() / "faces/yale-b.mat")
    assert cluster_accuracy(faces["gnd"].ravel(), SparseSubspaceClustering(38).fit_predict(faces["fea"])) >= 0.68
