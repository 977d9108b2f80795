"""How every estimator treats its input, in Python and on the command line. `jobs.py` lists the estimators."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from pandas.testing import assert_frame_equal

import fastmc
from fastmc import InputError, Ratings
from fastmc.runtime import memory
from tests.contract.jobs import (
    PythonJob,
    fitted_rows,
    for_predictors,
    for_readers_of_ratings,
    for_recommenders,
    written_files,
)
from tests.helpers import frame


def is_finite(rows):
    return np.isfinite(rows.filter(regex="^(score|probability|bias|factor|p_like)").to_numpy(float)).all()


# What is a like


@pytest.mark.parametrize(
    ("options", "rule"), [({}, "above 3"), ({"like_at": 3}, "3 or more"), ({"like_at": "mean"}, "above 2.")]
)
@for_predictors
def test_the_rule_for_likes_is_told_and_stored(job, table, options, rule):
    job.fit(table.assign(rating=table.rating.where(table.index % 3 > 0, 1)), **options)
    assert f"1 to 5 in steps of 1; a like is {rule}" in job.summary
    assert rule in str(fastmc.load("model.fastmc").scale_)


@for_predictors
def test_later_ratings_are_read_by_the_stored_rule(job, table):
    job.fit(table[500:], like_at=3)
    high = table[table.rating >= 2]
    test = high[:300]
    assert job.accuracy(test) == np.mean((job.predict(test).p_like > 0.5).to_numpy() == (test.rating >= 3))
    job.fit(high, init="model.fastmc")
    assert "1 to 5 in steps of 1; a like is 3 or more" in job.summary
    with pytest.raises(InputError, match="contradicts init"):
        job.fit(table, init="model.fastmc", like_at=5)


@for_predictors
def test_later_ratings_are_read_by_the_stored_codes(job, votes):
    """A model that lost the codes would predict the opposite, and be right less than half of the time."""
    reverse = votes.assign(rating=1 - votes.rating)
    job.fit(reverse[500:], likes=[0], dislikes=[1])
    for _ in range(2):
        right = (job.predict(votes[:500]).p_like > 0.5).to_numpy() == votes.rating[:500].to_numpy()
        assert job.accuracy(reverse[:500]) == right.mean() > 0.6
        job.fit(reverse[500:], init="model.fastmc")


@pytest.mark.parametrize("rating", [0, 10, 3.5])
@for_predictors
def test_a_rating_off_the_scale_is_refused(job, table, rating):
    job.fit(table)
    more = frame(("u1", "i1", rating), ("u1", "i2", 1), ("u1", "i3", 5))
    for use in job.model.score, job.model.fold_in, job.accuracy, lambda data: job.fit(data, init="model.fastmc"):
        with pytest.raises(InputError, match=f"rating {rating} is off the model's scale"):
            use(more)


@for_readers_of_ratings
def test_codes_that_are_no_scale_are_refused_until_explained(job, table):
    codes = table.assign(rating=table.rating.map({1: 6, 2: 7, 3: 9, 4: 1, 5: 1}))
    counts = ", ".join(f"{code} ({count:,})" for code, count in codes.rating.value_counts().sort_index().items())
    with pytest.raises(InputError, match=r"look like codes.*likes=") as refusal:
        job.fit(codes)
    assert counts in str(refusal.value)
    job.fit(codes, like_at=7)
    assert counts in job.summary
    plain = codes[codes.rating != 9].assign(rating=(codes.rating == 1).astype(int))
    assert_frame_equal(job.fit(codes, likes=[1], dislikes=[6, 7], missing=[9]), job.fit(plain))


@for_readers_of_ratings
def test_a_rating_of_0_is_an_observation(job, votes):
    job.fit(votes)
    assert f"0 ({(votes.rating == 0).sum():,}), 1 ({votes.rating.sum():,})" in job.summary


def test_a_0_stored_in_a_sparse_matrix_is_one_too(estimator, thumbs):
    data = thumbs[thumbs.user < 60]
    matrix = scipy.sparse.csr_array((data.rating, (data.user, data.item)))
    assert_frame_equal(fitted_rows(estimator, matrix), fitted_rows(estimator, data))


@for_readers_of_ratings
def test_a_rule_that_leaves_no_likes_is_an_error(job, table):
    with pytest.raises(InputError, match="Every rating is a dislike"):
        job.fit(table, like_at=6)


@for_readers_of_ratings
def test_only_one_value_is_an_error(job, table):
    with pytest.raises(InputError, match="needs dislikes as well as likes"):
        job.fit(table.assign(rating=1))


# Cells


@for_readers_of_ratings
def test_the_last_rating_of_a_pair_counts(job, table):
    stale = table[:50].assign(rating=1)
    assert_frame_equal(job.fit(table), job.fit(pd.concat([stale, table])))
    assert "50 replaced" in job.summary
    timed = table.assign(time=table.index + 1)
    assert_frame_equal(job.fit(timed), job.fit(pd.concat([timed, stale.assign(time=0)])))


@for_readers_of_ratings
def test_an_empty_rating_is_no_observation(job, table):
    assert_frame_equal(job.fit(table), job.fit(pd.concat([table, frame(("new", "i1", np.nan), ("u1", "i1", np.nan))])))
    assert "2 empty" in job.summary


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ((None, "i1", 1), "the user id is empty"),
        (("u1", " ", 1), "the item id is empty"),
        (("u1", "i1", np.inf), "the rating is infinite"),
        (("u1", "i1", "five"), 'the rating "five" is not a number'),
    ],
)
def test_a_bad_cell_is_an_error_with_its_line(job, table, row, message):
    bad_table = pd.concat([table[:7], frame(row), table[7:]])
    if job.estimator.is_implicit:
        bad_table = bad_table.rename(columns={"rating": "count"})
        message = "the count .* is not a number" if "rating" in message else message
    with pytest.raises(InputError, match=rf"(row 7 \(counting from 0\)|line 9): {message}"):
        job.fit(bad_table)


@pytest.mark.parametrize(
    "ids", [[-(2**63), -1, 0, 2**63 - 1], [0, 7, 2**63, 2**64 - 1], ["007", "7", "NA", 'né, "x"']], ids=str
)
def test_ids_come_back_as_given_and_their_size_costs_nothing(job, votes, ids):
    four = votes[votes.user.isin(["u1", "u2", "u3", "u4"])]
    job.fit(four)  # compiling takes memory too
    tracemalloc.start()
    rows = job.fit(four.assign(user=np.array(ids, object)[four.user.str[1].astype(int) - 1]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sorted(rows.index.tolist()) == ids
    assert peak < 100e6


@for_predictors
def test_an_integer_finds_the_text_that_spells_it(job):
    job.fit(frame(("7.0", 1, 1), ("007", 1, 0), ("8", 2, 0), ("NA", 2, 1)))
    numbers = job.predict(frame((7, 1), (8, 2), columns=["user", "item"]))
    texts = job.predict(frame(("7", "1.0"), ("007", "1"), ("NA", "01"), ("08", "1"), columns=["user", "item"]))
    assert numbers.user.tolist() == [7, 8]
    assert texts.user.tolist() == ["7", "007", "NA", "08"]
    assert [*numbers.unseen_user, *texts.unseen_user] == [False] * 5 + [True]
    assert [*numbers.unseen_item, *texts.unseen_item] == [False] * 4 + [True, False]
    assert numbers.p_like[0] == texts.p_like[0]


# Unseen ids, and tiny data


@for_predictors
def test_an_unseen_id_is_predicted_from_the_prior_and_marked(job, table):
    job.fit(table)
    pairs = frame(("new", "i1"), ("other", "i1"), ("u1", "new"), ("new", "new"), columns=["user", "item"])
    rows = job.predict(pairs)
    assert rows.unseen_user.tolist() == [1, 1, 0, 1]
    assert rows.unseen_item.tolist() == [0, 0, 1, 1]
    assert rows.p_like[0] == rows.p_like[1]
    assert rows.p_like.between(0.02, 0.98).all()
    assert job.recommend(["new"], n=3).unseen_user.tolist() == [True] * 3


@pytest.mark.parametrize("kind", ["user", "item"])
@for_predictors
def test_a_query_of_only_unseen_ids_is_a_mistake(job, table, kind):
    job.fit(table)
    unseen_pairs = pd.DataFrame({"user": "u1", "item": "i1", kind: [f"x{number}" for number in range(100)]})
    with pytest.raises(InputError, match=rf'None of the 100 {kind}s.*like "x\d+".*like "{kind[0]}0"'):
        job.predict(unseen_pairs)
    assert job.predict(unseen_pairs, allow_unknown=True)[f"unseen_{kind}"].sum() == 100
    assert len(job.predict(unseen_pairs[:99])) == 99


@pytest.mark.parametrize("estimator", ["GS1MC", "map", "implicit"], indirect=True)
def test_groups_that_match_no_id_are_a_mistake(job, table):
    with pytest.raises(InputError, match=r'None of the 1 users of user_groups.*"ann".*"u0"'):
        job.fit(table, user_groups={"ann": "north"})
    assert is_finite(job.fit(table, user_groups={"ann": "north"}, allow_unknown=True))


SEPARABLE_VOTES = np.outer([1, -1] * 10, [1, 1, -1] * 10) > 0
LOPSIDED = {
    "two ratings": frame((0, 0, 0), (1, 1, 1)),
    "one user": frame(*[(0, item, item % 2) for item in range(9)]),
    "one item": frame(*[(user, 0, user % 2) for user in range(9)]),
    "empty rows": frame((0, 0, 1), (1, 0, np.nan), (2, 1, 0), (2, 2, np.nan)),
    "a row of only likes": frame((1, 0, 0), *[(0, item, 1) for item in range(30)]),
    "separable votes": Ratings.from_matrix(SEPARABLE_VOTES).to_frame(),
}


@pytest.mark.parametrize("case", LOPSIDED)
def test_tiny_or_lopsided_data_gives_sensible_results(job, case):
    data = LOPSIDED[case]
    rows = job.fit(data, **({"rank": 40} if job.estimator.predicts else {}))
    counted = data[data.rating != 0] if job.estimator.is_implicit else data.dropna()
    assert sorted(rows.index) == sorted(set(counted.user))
    assert is_finite(rows)
    if job.estimator.predicts:
        p_like = job.predict(data).p_like
        assert p_like.between(1e-6, 1 - 1e-6).all()
        assert p_like[data.rating == 1].mean() >= p_like[data.rating == 0].mean() - 1e-3
        assert case != "separable votes" or job.model.score(data) == 1
    elif not job.estimator.recommends:
        assert not rows.flagged.any()


@for_recommenders
def test_too_few_items_make_a_shorter_list(job, table):
    job.fit(pd.concat([table, frame(*[("all", item, 5) for item in set(table.item)])]))
    lists = job.recommend(["u1", "all"], n=10**9)
    assert sorted(lists.item) == sorted(set(table.item) - set(table.item[table.user == "u1"]))
    assert set(lists.user) == {"u1"}


# Size


def test_a_job_too_large_is_refused_before_it_starts(job, table, monkeypatch):
    assert Ratings.from_frame(table).by_user.indptr.dtype == np.int64
    monkeypatch.setattr(memory, "_ALWAYS_FITS", 0)
    monkeypatch.setattr(memory, "available_memory", lambda: 20 * len(table))  # enough to sort the ratings
    refusal = MemoryError if isinstance(job, PythonJob) else OSError  # the latter stands for exit code 1
    with pytest.raises(refusal, match=r"needs about [\d.]+ GB more memory, and [\d.]+ GB are free. (Use|Lower)"):
        job.fit(table)
    assert not written_files()


@for_predictors
def test_a_rank_past_the_limit_is_refused(job, table):
    with pytest.raises(InputError, match="rank must be a whole number from 1 to 256"):
        job.fit(table, rank=257)
