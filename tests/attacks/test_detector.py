import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.exceptions import NotFittedError

from fastmc import UMA, AttackDetector, InputError, generate_ratings, simulate_attack
from fastmc.attacks.findings import summary_notes
from fastmc.attacks.timed_ratings import timed_frame
from fastmc.datasets.film_club import film_club_ratings
from tests.attacks.shops import DAY, crowd, flagged, shop


def examine(data, **options):
    return AttackDetector(**options).fit(data)


@pytest.fixture(scope="module")
def attack():
    return simulate_attack(shop(), kinds="camouflaged", per_target=10, spam_ratio=0.1)


@pytest.fixture(scope="module")
def detector(attack):
    return examine(attack.ratings)


def test_clean_ratings_come_back_clean_and_judged():
    detector = examine(shop())
    assert not flagged(detector)
    assert detector.ratings_.empty
    assert detector.items_.empty
    assert detector.users_.judged.all()
    assert detector.summary().startswith("0 of 600 users flagged")


def test_fabricated_profiles_are_flagged_with_a_reason(attack, detector):
    assert attack.score(detector)["F1"] > 0.9
    users = detector.users_
    assert users.score.is_monotonic_decreasing
    assert users.flagged.equals(users.score > 0.5)
    user, item, rating = detector.ratings_.iloc[0][["user", "item", "rating"]]
    assert users.reason[user].startswith("fabricated profile: its items do not go together")
    assert f"target is item {item}, rated {rating} where others average" in users.reason[user]


def test_a_short_reason_leaves_out_the_rating(detector):
    assert set(detector.short_reasons_.index) == flagged(detector)
    user = detector.users_.index[0]
    assert detector.users_.reason[user].startswith(f"{detector.short_reasons_[user]}; its likeliest target is item")


def item_means(ratings):
    return ratings.to_frame().groupby("item").rating.mean()


def test_the_targets_are_named_with_how_far_they_moved(attack, detector):
    assert set(detector.items_.index) == set(attack.attackers.target)
    assert set(detector.ratings_.user) == flagged(detector)
    is_target = detector.ratings_.item == detector.ratings_.user.map(attack.attackers.target)
    assert is_target.sum() > 0.85 * len(attack.attackers)
    overall = item_means(attack.ratings)[detector.items_.index]
    clean = item_means(detector.clean(attack.ratings))[detector.items_.index]
    assert_allclose(detector.items_[["mean", "clean_mean", "shift"]].T, [overall, clean, overall - clean])
    assert set(detector.items_.direction) == {"push"}


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_a_stray_rating_does_not_put_its_item_under_attack(seed):
    options = {"kinds": "camouflaged", "spam_ratio": 0.029, "per_target": 15, "random_state": seed}
    attack = simulate_attack(film_club_ratings(), **options)
    assert set(examine(attack.ratings).items_.index) == set(attack.attackers.target)


@pytest.mark.parametrize(
    "rescale", [lambda stars: stars > 3, lambda stars: stars / 2 - 9, lambda stars: stars + np.sin(stars.index) / 2]
)
def test_any_scale_works(rescale):
    attack = simulate_attack(shop().assign(rating=rescale(shop().rating)), kinds="camouflaged", direction="both")
    assert attack.score(examine(attack.ratings))["F1"] > 0.9


def test_where_fakes_would_not_stand_out_nobody_is_cleared():
    detector = examine(shop(choosiness=0))
    assert not detector.users_[["judged", "flagged"]].any(axis=None)
    assert "600 users (100.0%) could not be judged" in detector.summary()
    assert detector.users_.reason.str.startswith("not judged").all()


def test_a_short_profile_is_not_judged():
    short = shop().query("user < 100").groupby("user").head(1)
    judged = examine(pd.concat([short, shop().query("user >= 100")])).users_.judged
    assert set(judged.index[~judged]) == set(range(100))


@pytest.mark.parametrize("shift", [2, 5])
def test_sparse_lopsided_ratings_do_not_inflate_the_share_of_fakes(shift):
    data = generate_ratings(50_000, 5000, 5000, with_truth=True)
    odds = data.p_like / (1 - data.p_like) * np.exp(shift)
    liked = np.random.default_rng(0).random(len(data)) < odds / (1 + odds)
    assert not flagged(examine(data[["user", "item"]].assign(rating=liked)))


def test_real_people_who_were_shown_random_items_are_not_flagged():
    detector = examine(pd.concat([shop(choosiness=0).query("user < 120"), shop().query("user >= 120")]))
    assert not flagged(detector)
    assert "look picked at random, but rate as real users do" in detector.summary()


@pytest.mark.parametrize(("stars", "verb"), [([4, 5], "praise"), ([1, 2], "run down")])
def test_a_ring_is_found(stars, verb):
    detector = examine(pd.concat([shop(), crowd(stars)]))
    assert flagged(detector) == set(range(1000, 1100))
    assert set(detector.items_.index) == set(range(1000, 1020))
    assert detector.users_.reason[1000].startswith(f"ring: one of 100 accounts that {verb} the same items")
    assert len(detector.ratings_) == 800


def test_a_ring_that_dissents_ranks_first_without_being_flagged():
    users = examine(pd.concat([shop(), crowd([3] + [5] * 11, size=200)])).users_
    assert (users.index[:200] >= 1000).mean() > 0.9
    assert users.reason.iloc[10].startswith("too little to flag; ring")


def test_honest_fans_are_no_ring():
    keen = crowd([3] + [4, 5] * 8)
    few = crowd([5], size=10)
    critical_elsewhere = crowd([5]).assign(user=lambda rows: rows.user - 1000)
    for fans in keen, few, critical_elsewhere:
        assert not flagged(examine(pd.concat([shop(), fans])))


@pytest.fixture(scope="module")
def burst_attack():
    return simulate_attack(shop(), kinds="copied", per_target=15, spam_ratio=1 / 21, burst=0.003, direction="both")


@pytest.mark.parametrize(
    "clock",
    [
        lambda times: times,
        lambda times: times // DAY,
        lambda times: pd.to_datetime(times, unit="s").where(times.index % 50 > 0),
        lambda times: (times / 7).where(times.index % 50 > 0),
    ],
)
def test_a_burst_reveals_copied_profiles(burst_attack, clock):
    rows = timed_frame(burst_attack.ratings)
    detector = examine(rows.assign(time=clock(rows.time.astype(int))))
    assert burst_attack.score(detector)["F1"] > 0.9
    assert detector.items_.direction.to_dict() == burst_attack.attackers.groupby("target").direction.first().to_dict()
    assert detector.users_.reason.iloc[0].startswith("burst: one of 1")


def test_without_times_the_summary_says_so(burst_attack):
    detector = examine(burst_attack.ratings.to_frame())
    assert "burst" not in set(detector.users_.kind)
    assert "Bursts were not looked for. These ratings have no time column" in detector.summary()


@pytest.mark.parametrize(
    ("rows", "code", "text"),
    [
        (shop().drop(columns="time"), "no_times", "no time column"),
        (shop().assign(time="soon"), "unreadable_times", "The time column cannot be read"),
        (shop().assign(time=7), "equal_times", "No two times differ"),
    ],
    ids=["none", "unreadable", "equal"],
)
def test_a_note_tells_why_bursts_were_not_looked_for(rows, code, text):
    (caution,) = [note for note in summary_notes(examine(rows)) if note.is_caution]
    assert caution.code == code
    assert text in caution.text
    assert bool(caution.private_detail) == (code == "unreadable_times")


def test_an_honest_rush_or_a_slow_change_of_opinion_is_no_burst():
    real = shop()
    random = np.random.default_rng(0)
    old, drifting = real.item.value_counts().index[[30, 0]]
    rush = pd.DataFrame({"user": np.setdiff1d(real.user, real.user[real.item == old])[:150]})
    rush["time"] = 200 * DAY + random.integers(0, DAY, 150)
    real = real.assign(rating=real.rating.where(real.item != drifting, np.where(real.time < 200 * DAY, 2, 5)))
    as_usual = rush.assign(item=old, rating=random.choice(real.rating[real.item == old], 150))
    previews = pd.DataFrame({"user": [1000, 1001, 1002], "item": 1001, "rating": [3, 4, 4], "time": 197 * DAY})
    launches = [rush.assign(item=new_item, rating=5) for new_item in (1000, 1001)]
    detector = examine(pd.concat([real, as_usual, previews, *launches]))
    assert detector.users_.burst_probability.max() < 0.05
    assert set(detector.items_.index) <= {drifting}


def test_threads_and_row_order_change_no_finding():
    attack = simulate_attack(shop(2500, 400), kinds=["camouflaged", "copied"], per_target=20, burst=0.003)
    rows = pd.concat([timed_frame(attack.ratings), crowd([5]).assign(user=lambda rows: -rows.user)])
    serial = examine(rows, n_jobs=1)
    parallel = examine(rows[::-1], n_jobs=3)
    assert set(serial.users_.kind) == {"", "fabricated", "ring", "burst", "bloc"}
    for name in "users_", "ratings_", "items_":
        assert_frame_equal(getattr(serial, name), getattr(parallel, name), check_exact=True)


@given(
    shape=st.tuples(*[st.sampled_from([1, 2, 7, 70])] * 2),
    density=st.sampled_from([0.03, 0.3, 1]),
    n_values=st.sampled_from([2, 3, 300]),
    max_time=st.sampled_from([1, 3, 2**62]),
    kind=st.sampled_from(["bandwagon", "camouflaged", "copied"]),
    seed=st.integers(0, 99),
)
def test_any_table_gets_consistent_findings(shape, density, n_values, max_time, kind, seed):
    random = np.random.default_rng(seed)
    users, items = np.nonzero(random.random(shape) < density)
    rows = pd.DataFrame({"user": [*users, -1, -2], "item": [*items, 0, 0]})
    rows["rating"] = np.linspace(0, n_values, len(rows), endpoint=False) // 1
    rows["time"] = random.integers(-max_time, max_time, len(rows))
    rows["rating"] = random.permutation(rows.rating)
    scale = {"scale": (0, n_values), "like_at": "mean"}
    burst = 0.01 if rows.time.nunique() > 1 else None
    size = {"per_target": 5} if rows.user.nunique() > 30 else {"spam_ratio": 0.5}
    attack = simulate_attack(rows, kinds=kind, direction="both", burst=burst, **size, **scale)
    for detector in examine(attack.ratings, **scale), UMA(max_iter=20, **scale).fit(attack.ratings):
        assert np.isfinite(detector.users_.select_dtypes("number")).all(axis=None)
        assert (detector.users_.judged >= detector.users_.flagged).all()
        assert set(detector.ratings_.user) <= flagged(detector)
        assert set(detector.items_.index) <= set(detector.ratings_.item)


@pytest.mark.parametrize("scale", ["15", {1: "worst", 5: "best"}])
def test_a_scale_is_two_numbers(scale):
    with pytest.raises(InputError, match="scale must be the lowest and highest rating"):
        examine(shop(), scale=scale)


def test_no_summary_before_a_fit():
    with pytest.raises(NotFittedError):
        AttackDetector().summary()
