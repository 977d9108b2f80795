"""Signals from outside the package plug into the detector, and its own signals can be left out."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.special import logit

from fastmc import AttackDetector, InputError, Ratings, report, simulate_attack
from fastmc.attacks.findings import Note
from fastmc.attacks.item_choice import measure_choice
from fastmc.attacks.rating_statistics import item_statistics
from fastmc.attacks.signals.signal import KindSignal, ProfileSignal
from fastmc.attacks.suspect_ratings import SuspectRatings
from fastmc.attacks.timed_ratings import timed_frame
from fastmc.runtime.workers import Workers
from tests.attacks.shops import crowd, flagged, shop

BANNED = [3, 14, 15]


class BlocklistSignal(KindSignal):
    """Accuses the banned users, and suspects the first rating of every user."""

    name = "banned"
    title = "Chance of being banned"
    description = "on the blocklist"
    count_label = "banned"

    def __init__(self, context):
        self.rows = context.ratings.by_user
        self.log_odds = logit(np.where(np.isin(context.ratings.users.ids, BANNED), 0.99, 1e-6))

    def reasons(self, users):
        return "banned: it is on the blocklist"

    def suspect_ratings(self, verdict):
        first_cells = self.rows.indptr[:-1]
        n_users = self.rows.n_rows
        return SuspectRatings(
            users=np.arange(n_users),
            items=self.rows.columns[first_cells],
            codes=self.rows.codes[first_cells],
            is_push=np.ones(n_users, bool),
            scores=np.full(n_users, 0.9),
        )

    def notes(self):
        return [Note("old_blocklist", "The blocklist is a year old", is_caution=True)]


class NewAccountSignal(ProfileSignal):
    """Takes an id from 600 on for strong evidence of a fabricated profile."""

    name = "age"
    title = "A new account"
    trait = "its account is new"

    def __init__(self, context):
        self.log_ratios = np.where(context.ratings.users.ids >= 600, 30.0, -1.0)

    def notes(self):
        return [Note("first_new_id", "Ids from 600 on are new")]


def detector_with(*signal_classes):
    class CustomDetector(AttackDetector):
        signals = signal_classes

    return CustomDetector()


@pytest.fixture(scope="module")
def with_blocklist():
    return detector_with(*AttackDetector.signals, BlocklistSignal).fit(shop())


def test_a_new_kind_gets_its_column_flags_and_reason(with_blocklist):
    users = with_blocklist.users_
    assert flagged(with_blocklist) == set(BANNED)
    assert users.columns[-1] == "banned_probability"
    assert_allclose(users.banned_probability[[3, 4]], [0.99, 1e-6])
    assert users.score[3] == pytest.approx(0.99, abs=1e-3)
    assert users.kind[[3, 4]].tolist() == ["banned", ""]
    item, rating = shop().query("user == 3").iloc[0][["item", "rating"]]
    assert users.reason[3].startswith(f"banned: it is on the blocklist; see item {item}, rated {rating} where others")


def test_a_new_kind_lists_the_ratings_of_its_accused_users_only(with_blocklist):
    expected = shop()[shop().user.isin(BANNED)].groupby("user").item.first()
    assert with_blocklist.ratings_.set_index("user").item.to_dict() == expected.to_dict()
    assert set(with_blocklist.items_.index) == set(expected)


def test_a_new_kind_reaches_the_summary_and_the_page(with_blocklist):
    assert "in blocs: 0; banned: 3\n" in with_blocklist.summary()
    assert with_blocklist.summary().endswith("The blocklist is a year old")
    html = report.detection_page(with_blocklist).html
    assert "<b>3</b> on the blocklist." in html
    assert ">Banned: it is on the blocklist</td>" in html
    titles = [axes.get_title() or axes.get_title("left") for axes in report.suspect_evidence(with_blocklist).axes]
    assert "Chance of being banned" in titles


def test_a_new_profile_signal_finds_copies_that_pass_without_it():
    attack = simulate_attack(shop(), kinds="copied", spam_ratio=0.05)
    assert attack.score(AttackDetector().fit(attack.ratings))["recall"] < 0.1
    detector = detector_with(*AttackDetector.signals, NewAccountSignal).fit(attack.ratings)
    assert flagged(detector) == set(attack.attackers.index)
    users = detector.users_
    assert users.age_evidence[[599, 600]].tolist() == [-1, 30]
    assert users.kind[600] == "fabricated"
    assert "Ids from 600 on are new" in detector.summary()
    assert "its account is new; its likeliest target is item" in users.reason[600]


@pytest.fixture(scope="module")
def every_kind():
    attack = simulate_attack(shop(), kinds=["camouflaged", "copied"], per_target=15, spam_ratio=0.1, burst=0.003)
    return Ratings.from_frame(pd.concat([timed_frame(attack.ratings), crowd([5])]))


@pytest.mark.parametrize("signal", AttackDetector.signals, ids=lambda signal: signal.name)
def test_each_signal_works_alone_and_can_be_left_out(every_kind, signal):
    others = [other for other in AttackDetector.signals if other is not signal]
    alone = detector_with(signal).fit(every_kind).users_
    without = detector_with(*others).fit(every_kind).users_
    assert alone.columns.str.startswith(f"{signal.name}_").sum() == 1
    assert not without.columns.str.startswith(f"{signal.name}_").any()
    assert signal.name not in set(without.kind)
    assert alone.score.between(0, 1).all()
    assert without.score.between(0, 1).all()


def test_the_order_of_the_signals_changes_no_verdict(every_kind):
    columns = ["score", "judged", "flagged", "kind"]
    forward = AttackDetector().fit(every_kind).users_
    backward = detector_with(*reversed(AttackDetector.signals)).fit(every_kind).users_
    assert_frame_equal(forward[columns].sort_index(), backward[columns].sort_index())


@pytest.mark.parametrize(
    ("signals", "message"),
    [
        ([BlocklistSignal, BlocklistSignal], 'Two signals have the name "banned"'),
        (["ring"], "must hold subclasses of KindSignal or ProfileSignal"),
    ],
)
def test_a_bad_list_of_signals_is_refused(signals, message):
    with pytest.raises(InputError, match=message):
        detector_with(*signals).fit(shop())


def test_coherence_is_a_standard_score_for_random_profiles():
    ratings = Ratings.from_frame(shop(2000, 1500, choosiness=0))
    with Workers(1) as workers:
        statistics = item_statistics(ratings.by_item, np.arange(5, dtype=np.uint8), workers)
        z = measure_choice(ratings, statistics, 0, workers).coherence
    assert -0.6 < z.mean() < 0  # it is below 0 because an item is never drawn twice
    assert z.std() == pytest.approx(1, abs=0.2)
