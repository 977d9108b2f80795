import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import fastmc


@pytest.fixture(scope="module")
def labelled_ratings(blobs, groups):
    with_users = blobs.ratings.join(groups.user_clusters_.cluster.rename("user_cluster"), on="user")
    return with_users.join(groups.item_clusters_.cluster.rename("item_cluster"), on="item")


def test_like_rates_and_sizes_are_the_observed_figures(groups, labelled_ratings):
    assert_allclose(groups.like_rates(), labelled_ratings.pivot_table("rating", "user_cluster", "item_cluster"))
    assert groups.cluster_sizes("item")["ratings"].tolist() == labelled_ratings.groupby("item_cluster").size().tolist()


def test_distinctive_items_show_the_observed_figures(groups, labelled_ratings):
    distinctive = groups.distinctive_items(2)
    assert len(distinctive) == 4 * 2 * 2
    for row in distinctive.itertuples():
        of_item = labelled_ratings[labelled_ratings.item == row.item]
        own = of_item.rating[of_item.user_cluster == row.cluster]
        others = of_item.rating[of_item.user_cluster != row.cluster]
        assert_allclose([row.like_rate, row.others_like_rate], [own.mean(), others.mean()])
        assert (row.ratings, row.others_ratings) == (len(own), len(others))
        sign = {"more": 1, "less": -1}[row.likes_it]
        assert sign * (own.mean() - others.mean()) > 0.2


def test_typical_members_lie_in_the_middle_of_their_cluster_on_the_map(groups):
    positions = groups.coordinates("user", 3)
    labels = groups.user_clusters_.cluster
    centres = positions.groupby(labels).transform("mean")
    distances = np.sqrt(((positions - centres) ** 2).sum(axis=1))
    typical = groups.typical_members("user", 3)
    assert typical.cluster.tolist() == labels[typical.user].tolist() == np.repeat(range(4), 3).tolist()
    assert distances[typical.user].mean() < 0.6 * distances.mean()
    assert positions.var().is_monotonic_decreasing


def test_a_model_without_history_has_typical_members_but_no_like_rates(groups, tmp_path):
    groups.save(tmp_path / "model", history=False)
    loaded = fastmc.load(tmp_path / "model")
    assert_frame_equal(loaded.typical_members("item"), groups.typical_members("item"))
    with pytest.raises(fastmc.InputError, match="history=False"):
        loaded.like_rates()


def test_the_command_prints_and_writes_the_same_summaries(run, blobs, groups):
    blobs.ratings.to_csv("blobs.csv", index=False)
    out, _ = run("cluster blobs.csv --out users.csv --items-out items.parquet --model-out groups.fastmc")
    assert out.startswith(groups.summary())
    assert out.count("likes more than others") == 4
    assert_frame_equal(pd.read_csv("users.csv", index_col="user"), groups.user_clusters_)
    assert_frame_equal(pd.read_parquet("items.parquet").set_index("item"), groups.item_clusters_)
    assert fastmc.load("groups.fastmc").summary() == groups.summary()

    out, _ = run("cluster blobs.csv --user-clusters 2 --item-clusters 3 --json")
    facts = json.loads(out)
    assert len(facts["user_clusters"]) == 2
    assert np.shape(facts["like_rates"]) == (2, 3)
