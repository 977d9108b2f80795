"""Known accounts, cleaning, robust means, and changes since an earlier run."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from sklearn.exceptions import NotFittedError

from fastmc import UMA, AttackDetector, InputError, metrics, report, simulate_attack
from fastmc.attacks.timed_ratings import timed_frame
from tests.attacks.shops import crowd, flagged, shop


@pytest.fixture(scope="module")
def hired():
    """Real users, whom a burst gives away."""
    return simulate_attack(shop(), kinds="hired", per_target=30, spam_ratio=0.05, burst=0.002)


@pytest.fixture(scope="module")
def found(hired):
    return AttackDetector().fit(hired.ratings)


@pytest.fixture(scope="module")
def found_nothing():
    return AttackDetector().fit(shop())


def test_cleaning_takes_only_the_blamed_rating_from_a_real_user(hired, found):
    assert hired.score(found)["F1"] > 0.9
    assert not found.users_.fake_account[hired.attackers.index].any()
    rows = timed_frame(hired.ratings).query("user in @hired.attackers.index")
    is_blamed = rows.user.isin(flagged(found)) & (rows.item == hired.attackers.target.iloc[0])
    assert_frame_equal(timed_frame(found.clean(rows)), rows[~is_blamed].reset_index(drop=True), check_dtype=False)


def test_cleaning_takes_all_of_a_fake_account():
    attack = simulate_attack(shop(), kinds="love_hate", per_target=30, spam_ratio=1 / 21)
    clean = AttackDetector().fit(attack.ratings).clean(attack.ratings)
    assert_frame_equal(timed_frame(clean), shop(), check_dtype=False)


def test_cleaning_goes_by_ids(hired, found):
    later = pd.concat([hired.ratings.to_frame().query("user > 300"), crowd([5])])
    clean = found.clean(later.astype({"user": str}))
    assert len(clean) == len(later) - (found.ratings_.user > 300).sum()
    with pytest.raises(InputError, match="none of the users that were examined"):
        found.clean(crowd([1, 5]))


def test_uma_cleans_its_suspect_ratings(hired):
    uma = UMA(max_iter=20).fit(hired.ratings)
    assert len(uma.clean(hired.ratings)) == len(hired.ratings) - len(uma.ratings_) < len(hired.ratings)


@pytest.mark.parametrize("method", ["clean", "changes"])
def test_acting_needs_a_fit(method):
    with pytest.raises(NotFittedError):
        getattr(AttackDetector(), method)(shop())


@pytest.mark.parametrize("n_fakes", [4, 50])
def test_one_review_accounts_hardly_move_a_robust_mean(found_nothing, n_fakes):
    before = found_nothing.item_scores_
    target = before.query("n_ratings < 30")["mean"].idxmin()
    fakes = pd.DataFrame({"user": 1000 + np.arange(n_fakes), "item": target, "rating": 5})
    after = AttackDetector().fit(pd.concat([shop(), fakes])).item_scores_
    assert after["mean"][target] - before["mean"][target] > 0.3
    assert after.robust_mean[target] == pytest.approx(before.robust_mean[target], abs=0.05)


def test_every_item_is_ranked_and_one_rating_does_not_win():
    rows = pd.concat([shop(), pd.DataFrame({"user": [0], "item": 1000, "rating": 5})])
    scores = AttackDetector().fit(rows).item_scores_
    expected = rows.groupby("item").rating.agg(n_ratings="size", mean="mean")
    assert_frame_equal(scores[["n_ratings", "mean"]].sort_index(), expected)
    assert scores.robust_mean.is_monotonic_decreasing
    assert scores.index.get_loc(1000) > 10


def test_a_few_labels_rank_the_accounts_that_are_like_them(found_nothing):
    """The "fakes" are honest fans of one kind of item, whom no signal suspects."""
    likes = shop().assign(liked=lambda rows: (rows.rating > 3) * 1).pivot_table("liked", "user", "item", fill_value=0)
    axis = np.linalg.svd(likes - likes.mean(), full_matrices=False)[0][:, 0]
    is_fake = pd.Series(axis > np.quantile(axis, 0.8), likes.index)
    fake, genuine = likes.index[is_fake][:10], likes.index[~is_fake][:10]
    found = AttackDetector().fit(shop(), known_fake=[*fake, 9999], known_genuine=genuine.astype(str))
    users = found.users_
    rest = is_fake.drop([*fake, *genuine])
    assert metrics.auc(rest.to_numpy(), users.score[rest.index].to_numpy()) > 0.85
    assert flagged(found) == set(fake) == set(users.index[users.fake_account])
    assert set(users.score[fake]) == {1}
    assert set(users.score[genuine]) == {0}
    assert "10 known fake and 10 known genuine accounts; 1 more have no ratings" in found.summary()
    assert "<b>10</b> known to be fake." in report.detection_page(found).html


def test_a_known_genuine_user_keeps_every_rating(hired, found):
    user = found.users_.index[0]
    again = AttackDetector().fit(hired.ratings, known_genuine=user)
    assert flagged(again) == flagged(found) - {user}
    assert user not in set(again.ratings_.user)


def test_where_users_rate_each_other_labels_learn_from_the_ratings_received():
    random = np.random.default_rng(0)
    pairs = random.integers(300, size=(1500, 2))
    rows = pd.DataFrame(np.vstack([pairs, pairs[:, ::-1]]), columns=["user", "item"]).drop_duplicates()
    rows["rating"] = random.random(len(rows)) < np.where(rows.item < 60, 0.2, 0.9)
    scores = AttackDetector().fit(rows, known_fake=range(10), known_genuine=range(290, 300)).users_.score
    scores = scores.drop([*range(10), *range(290, 300)])
    assert metrics.auc(np.asarray(scores.index < 60), scores.to_numpy()) > 0.7


@pytest.mark.parametrize(
    ("known", "message"),
    [
        ({"known_fake": [1, 2], "known_genuine": [2]}, "The user 2 is named both"),
        ({"known_fake": ["ann"]}, "known_fake must name a user who has ratings here"),
        ({"known_genuine": pd.Series([True, False])}, "must hold user ids"),
    ],
)
def test_bad_lists_of_known_accounts_are_refused(known, message):
    with pytest.raises(InputError, match=message):
        AttackDetector().fit(shop(), **known)


def test_changes(found, found_nothing):
    assert set(found.changes(found_nothing).query("change == 'newly flagged'").index) == flagged(found)
    assert found.changes(found.users_.reset_index()).empty

    banned = pd.DataFrame({"user": ["7000"], "score": 0.9, "flagged": True})
    changes = found_nothing.changes(pd.concat([found.users_.reset_index().astype({"user": str}), banned]))
    assert changes.change.to_dict() == dict.fromkeys(flagged(found), "no longer flagged") | {7000: "gone"}
    assert (changes.earlier_score > 0.5).all()
    assert ">No longer flagged</td>" in report.detection_page(found_nothing, since=found).html


@pytest.mark.parametrize(
    ("earlier", "message"),
    [
        ("yesterday.csv", "must be an earlier result"),
        (pd.DataFrame({"user": [1], "score": 0, "flagged": "maybe"}), "only True and False"),
        (pd.DataFrame({"user": ["ann"], "score": 0, "flagged": False}), "none of these users"),
    ],
)
def test_a_bad_earlier_run_is_refused(found, earlier, message):
    with pytest.raises(InputError, match=message):
        found.changes(earlier)
