"""The checks on the result, and scales of words."""

import numpy as np
import pandas as pd
import pytest

import fastmc
from fastmc import GS1MC, InputError, Ratings
from fastmc.data.scale import Scale

VOTES = ["no", "abstain", "yes"]


def table_of(ratings):
    rows = np.arange(len(ratings))
    order = np.random.default_rng(0).permutation(rows)
    return pd.DataFrame({"user": order // 9, "item": order % 9, "rating": ratings})


def scale_of(ratings, **options):
    return Scale.of_ratings(Ratings.from_frame(table_of(ratings), **options), None, None)


def with_rare(common, *rare):
    return np.append(np.resize(list(common), 6000), rare)


@pytest.mark.parametrize(
    ("ratings", "cause"),
    [
        (with_rare(range(1, 6), 0), r"slips: 0 \(1\)\."),
        (with_rare(range(1, 6), 0.5), r"slips: 0.5 \(1\)\."),
        (with_rare(range(1, 6), 7), r"slips: 7 \(1\)\."),
        (with_rare(range(1, 6), 10), r"slips: 10 \(1\)\."),
        (with_rare(range(1, 6), -5), r"slips: -5 \(1\)\."),
        (with_rare([0, 1], 2), r"slips: 2 \(1\)\."),
        ([0, 1] * 100 + [2], r"slips: 2 \(1\)\."),
        ([1, 2, 3, 4, 5] * 40 + [0], r"slips: 0 \(1\)\."),
        (with_rare(range(101), 150), r"slips: 150 \(1\)\."),
        (with_rare([*range(101), 997, 998, 999]), r"slips: 997 \(57\), 998 \(57\), 999 \(57\)\."),
        (with_rare([-99, 1, 2, 3, 4, 5, 99]), r"slips: -99 \(858\), 99 \(857\)\."),
        ([0, 1, 1, 0, 99], r"slips: 99 \(1\)\."),
        (np.random.default_rng(0).geometric(0.3, 3000), '"rating" looks like counts'),
        (np.random.default_rng(0).lognormal(3, 2, 300).round(), '"rating" looks like counts'),
        (np.arange(900), "looks like ids"),
        ([50021, 50300, 50777, 51002], "looks like ids"),
    ],
)
def test_a_rule_for_likes_that_rests_on_odd_values_is_refused(ratings, cause):
    with pytest.raises(InputError, match=cause):
        scale_of(ratings)


@pytest.mark.parametrize(
    ("ratings", "like_at"),
    [
        (with_rare(np.arange(2, 11) / 2, 0.5), 2.75),
        (with_rare(range(2, 11), 0, 1), 5),
        (with_rare(range(2, 11), 0), 5),
        (with_rare(range(2, 11), 1), 5.5),
        (with_rare(range(3, 6), 1, 2), 3),
        (with_rare(range(1, 6), 6), 3.5),  # the same likes as without it
        (with_rare(range(20, 101), 0, 8, 15), 50),
        (with_rare([0] * 20 + list(range(1, 11))), 5),
        (np.repeat([0, 2, 3, 5, 6, 7, 8, 9, 10], 12), 5),
        ([2, 3, 4, 5] * 50 + [1], 3),
        ([10, 12, 15, 80, 90], 50),
        ([1, 2, 9, 10], 5.5),
    ],
)
def test_an_ordinary_scale_may_have_a_rare_end(ratings, like_at):
    assert scale_of(ratings).like_at == like_at


def test_a_bell_curve_passes():
    assert scale_of(np.random.default_rng(0).normal(size=20_000)).like_at == pytest.approx(0, abs=0.5)


def test_a_pass_is_no_like_whichever_words_are_absent(tmp_path):
    assert scale_of(["pass", "agree"] * 9).liked(np.array([0.5, 1])).tolist() == [False, True]
    table = table_of(["disagree", "pass"] * 9)
    for ratings in table, fastmc.prepare(table, tmp_path / "store"):
        with pytest.raises(InputError, match="Every rating is a dislike"):
            GS1MC().fit(ratings)


def test_levels_keep_their_numbers_when_some_are_absent():
    assert str(scale_of(["abstain", "yes"] * 9, levels=VOTES)) == "1 to 3 in steps of 1; a like is above 2"
    agreement = ["Strongly agree", "agree", "Neither agree nor disagree"] * 9
    assert Ratings.from_frame(table_of(agreement)).values.tolist() == [3, 4, 5]
    assert str(scale_of(agreement)) == "1 to 5 in steps of 1; a like is above 3"


def test_a_named_word_for_nothing_is_no_empty_cell():
    matrix = pd.DataFrame({"p": ["None", "lots", ""], "q": ["some", None, "NA"]})
    assert Ratings.from_matrix(matrix, levels=["none", "some", "lots"]).to_frame().rating.tolist() == [1, 2, 3]


@pytest.mark.parametrize("levels", [["yes"], ["no", "No", "yes"], {"no", "yes"}])
def test_levels_are_different_words_in_order(levels):
    with pytest.raises(InputError, match="levels must be"):
        Ratings.from_frame(table_of(["no", "yes"]), levels=levels)


def test_a_model_remembers_its_levels(tmp_path):
    store = fastmc.prepare(table_of(VOTES * 30), tmp_path / "store", levels=VOTES)
    GS1MC(rank=1).fit(store).save(tmp_path / "model")
    model = fastmc.load(tmp_path / "model")
    expected = model.score(table_of([3, 3, 1]))
    words = table_of(["yes", "yes", "no"])
    for batch in words, Ratings.from_frame(words), Ratings.from_frame(words, levels=VOTES):
        assert model.score(batch) == expected
    assert model.score(Ratings.from_frame(table_of(["yes"]))) == model.score(table_of([3]))


def test_a_model_of_two_words_refuses_a_stronger_one():
    model = GS1MC(rank=1).fit(table_of(["agree", "disagree"] * 30))
    words = table_of(["strongly disagree"])
    for batch in words, Ratings.from_frame(words):
        with pytest.raises(InputError, match="strongly disagree"):
            model.score(batch)


def test_a_batch_for_a_model_may_have_any_shape():
    model = GS1MC(rank=1).fit(table_of([1, 2, 3, 4, 5] * 40))
    batch = table_of(np.zeros(180)).assign(rating=lambda table: 1 + table.user % 5)
    with pytest.raises(InputError, match="one value for each user"):
        Ratings.from_frame(batch)
    assert model.fold_in(batch).scale_ == model.scale_


@pytest.mark.parametrize(
    "times", [pd.to_datetime(["2024-02-01", "2024-01-01"]), ["13 Feb 2024", "13 Jan 2024"], [1.7e12, 1.6e12]]
)
def test_times_by_another_name_matter_only_if_they_could_decide(times):
    table = pd.DataFrame({"user": 1, "item": 1, "rating": [5, 1], "seen": times})
    with pytest.raises(InputError, match='"seen" looks like times'):
        Ratings.from_frame(table)
    assert Ratings.from_frame(table, time="seen").to_frame().rating.tolist() == [5]
    assert 'left out "seen"' in Ratings.from_frame(table.assign(rating=5)).summary()
