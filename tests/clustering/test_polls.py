"""Groups in votes and polls: camps, segments, passes, and what the groups agree on."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import fastmc
from fastmc import CDMC, GS1MC
from fastmc.factors.passes import pass_level
from support.cluster_scores import agreement, groups_of_disturbed
from support.polls import made_up_answers, made_up_poll
from tests.helpers import frame, p_like

POSITIONS = np.random.default_rng(1).normal(0, [1, 0.3], (400, 2))
CAMPS = np.repeat([0, 1], [70, 50])


@pytest.fixture(scope="module")
def poll():
    """A continuum of opinion, in which some users pass on most items."""
    return made_up_poll(POSITIONS, passing=0.25)


@pytest.fixture(scope="module")
def segments(poll):
    return CDMC(None, 1).fit(poll[0])


@pytest.fixture(scope="module")
def camp_votes():
    """The camps differ on items 0 to 19. All agree with item 20 and reject item 21. Two more users only pass."""
    random = np.random.default_rng(0)
    votes = np.where(CAMPS[:, None] == np.arange(22) % 2, 1, -1) * random.choice([1, -1], (120, 22), p=[0.9, 0.1])
    votes[:, 20:] = 1, -1
    votes[:7, 20] = 0
    cells = [(user, item, vote) for (user, item), vote in np.ndenumerate(votes)]
    return frame(*cells, *[(120 + item % 2, item, 0) for item in range(12)])


@pytest.fixture(scope="module")
def camps(camp_votes):
    return CDMC(None, 1).fit(camp_votes)


# Finding groups


def test_those_who_only_pass_get_the_shares_of_the_camps(camps):
    users = camps.user_clusters_
    assert camps.has_real_groups_
    assert agreement(users.cluster, CAMPS) == 1
    assert_allclose(users.loc[[120, 121]], [[0, 70 / 120]] * 2, atol=0.01)


def test_a_continuum_is_cut_along_its_main_axis_and_not_by_passing(poll, segments):
    votes, _ = poll
    labels = segments.user_clusters_.cluster
    assert not segments.has_real_groups_
    assert "no gaps" in segments.summary()
    assert np.diff(np.sort(pd.Series(POSITIONS[:, 0]).groupby(labels).mean())).min() > 0.7
    pass_shares = (votes.rating == 0).groupby(votes.user).mean()
    assert np.ptp(pass_shares[pass_shares < 0.8].groupby(labels).mean()) < 0.1


def test_segments_hardly_change_with_other_ids_and_a_few_votes_less(poll, segments):
    assert agreement(groups_of_disturbed(poll[0], 0.02, seed=1), segments.user_clusters_.cluster) > 0.75


def test_p_like_still_counts_a_pass_as_no_like(poll, segments):
    votes, _ = poll
    assert_allclose(p_like(segments, votes), p_like(GS1MC().fit(votes), votes))


def test_the_probabilities_of_segments_are_calibrated(poll, segments):
    _, p_agree = poll
    rule = segments.model_.clusters["user"].rule
    true_labels = (p_agree[:, rule.panel] @ rule.coefficients + rule.intercepts).argmax(axis=1)
    users = segments.user_clusters_
    assert users.probability.mean() == pytest.approx((users.cluster == true_labels).mean(), abs=0.04)


@pytest.mark.parametrize(
    ("centres", "spread"), [([[-1, 0], [1, 0]], [0.3, 0.25]), ([[-1, 0], [1, 0.4], [1, -0.4]], 0.08)], ids=["2", "3"]
)
def test_parties_are_found_but_not_their_wings(centres, spread):
    parties = np.arange(100) % len(centres)
    positions = np.array(centres)[parties] + np.random.default_rng(0).normal(0, spread, (100, 2))
    model = CDMC(None, 1).fit(made_up_poll(positions, 200, slope=4, observed=0.95)[0])
    assert agreement(model.user_clusters_.cluster, parties) == 1


def test_a_small_camp_does_not_hide_three_large_ones():
    camps = np.repeat(range(4), [100, 60, 60, 20])
    centres = np.array([[-1, 0.4], [1, 0.4], [1, -0.4], [-1, -0.4]])
    positions = centres[camps] + np.random.default_rng(0).normal(0, 0.15, (240, 2))
    assert CDMC(None, 1).fit(made_up_poll(positions, 40, slope=3, observed=0.9)[0]).n_user_clusters_ == 4


def test_a_poll_with_too_few_votes_for_three_segments_gets_two():
    positions = np.random.default_rng(0).normal(0, 0.6, (60, 1))
    labels = CDMC(None, 1).fit(made_up_poll(positions, 30, observed=0.9, seed=2)[0]).user_clusters_.cluster
    assert labels.nunique() == 2
    assert abs(np.corrcoef(labels, positions[:, 0])[0, 1]) > 0.6


def test_a_finer_cut_of_two_camps_is_not_said_to_have_no_gaps(camp_votes):
    line = CDMC(3, 1).fit(camp_votes).summary()
    assert "the ratings do not show 3 groups with gaps" in line
    assert "no gaps" not in line


def test_ability_alone_makes_no_groups_and_is_reported():
    model = CDMC(None, 1).fit(made_up_answers(300, 30)[0])
    assert model.n_user_clusters_ == 1
    assert model.main_axes().query("axis == 1").is_generosity.all()
    assert model.divisive_items().agree_0.between(0.35, 0.65).all()


def test_the_summary_says_what_was_asked_for_and_what_was_filled(tmp_path):
    two_kinds = frame(*[(user, item, (user + item) % 2) for user in range(8) for item in range(6)])
    CDMC(4, 1, who_rated_what=False).fit(two_kinds).save(tmp_path / "model")
    assert "2 clusters by opinion, of the 4 that were asked for" in fastmc.load(tmp_path / "model").summary()


@pytest.mark.parametrize(
    ("values", "level"),
    [
        ([-1, 0, 1], 1),
        (["disagree", "pass", "agree"], 1),
        ([-2, -1, 0, 1, 2], 2),
        (["strongly disagree", "disagree", "neutral", "agree", "strongly agree"], 2),
        ([1, 2, 3, 4, 5], None),
        ([-1, 1], None),
    ],
)
def test_what_a_pass_is(values, level):
    ratings = frame(*[(user, item, values[(user + item) % len(values)]) for user in range(6) for item in range(6)])
    assert pass_level(GS1MC(max_iter=1).fit(ratings).model_.conventions) == level


# Describing them


def test_consensus_and_division(camps):
    consensus = camps.consensus_items().set_index("item")
    assert consensus.consensus.to_dict() == {21: "disagree", 20: "agree"}
    assert_allclose(consensus.loc[20, ["agree_0", "disagree_0", "pass_0", "votes_0"]].tolist(), [0.9, 0, 0.1, 70])
    divisive = camps.divisive_items(30)
    assert sorted(divisive.item) == list(range(20))
    assert divisive.division.is_monotonic_decreasing
    assert (divisive.division < abs(divisive.disagree_0 - divisive.disagree_1)).all()


def test_vote_shares_are_the_observed_ones(poll, segments):
    votes = poll[0].join(segments.user_clusters_.cluster, on="user")
    shares = segments.vote_shares().set_index("item")
    for answer, value in ("agree", 1), ("disagree", -1), ("pass", 0):
        expected = votes.assign(hit=votes.rating == value).pivot_table("hit", "item", "cluster")
        assert_allclose(shares.filter(regex=f"^{answer}_"), expected)


def test_the_ends_of_the_main_axis_hold_opposite_items(poll, segments):
    trends = pd.DataFrame(poll[1]).corrwith(pd.Series(POSITIONS[:, 0]))
    axis = segments.main_axes().query("axis == 1")
    assert len(axis) == 6
    assert abs(np.mean(trends[axis.item] * np.where(axis.end == "high", 1, -1))) > 0.8


def test_the_command_and_its_page_show_the_votes_with_titles(run, camp_votes, camps):
    camp_votes.to_csv("poll.csv", index=False)
    pd.DataFrame({"item": range(22), "title": [f"<Motion {item}>" for item in range(22)]}).to_csv("t.csv", index=False)
    out, _ = run("cluster poll.csv --item-clusters 1 --titles t.csv --votes-out shares.csv --report page.html")
    assert "1. <Motion 20>\n       cluster 0: 90% agree, 0% disagree, 10% pass, of 70" in out
    assert_frame_equal(pd.read_csv("shares.csv"), camps.vote_shares(), check_dtype=False)
    assert "&lt;Motion 21&gt;" in Path("page.html").read_text("utf-8").partition("What the groups agree on")[2]
    out, _ = run("cluster poll.csv --item-clusters 1 --votes-out shares.csv --json")
    assert [row["item"] for row in json.loads(out)["consensus_items"]] == [20, 21]


# Using them


@pytest.mark.parametrize("history", [True, False])
def test_a_loaded_model_places_new_users_by_their_votes_alone(poll, segments, history, tmp_path):
    segments.save(tmp_path / "model", history=history)
    loaded = fastmc.load(tmp_path / "model")
    assert_frame_equal(loaded.main_axes(), segments.main_axes())
    copies = poll[0].query("user < 30").eval("user = user + 1000")
    users = loaded.fold_in(pd.concat([copies, frame((2000, 0, 0))])).user_clusters_
    assert_frame_equal(users[:400], segments.user_clusters_)
    assert (users.cluster.loc[1000:1029].to_numpy() == users.cluster[:30]).mean() > 0.85
    assert users.probability[2000] < 0.5


def test_a_warm_start_keeps_segments_and_camps(poll, segments, camp_votes, camps):
    for votes, older in (poll[0], segments), (camp_votes, camps):
        newer = CDMC(None, 1).fit(votes, init=older)
        assert newer.has_real_groups_ == older.has_real_groups_
        assert (newer.user_clusters_.cluster == older.user_clusters_.cluster).mean() > 0.97


def test_segments_of_items_follow_who_likes_them_and_not_how_many():
    random = np.random.default_rng(0)
    slopes = random.uniform(-1.5, 1.5, 120)
    logits = np.outer(random.normal(size=200), slopes) + random.uniform(-2.2, 2.2, 120)
    liked = pd.DataFrame(random.logistic(size=logits.shape) < logits).astype(int)
    clusters = CDMC(1, 2).fit(fastmc.Ratings.from_matrix(liked)).item_clusters_.cluster.sort_index()
    assert agreement(clusters, slopes > 0) > 0.6
