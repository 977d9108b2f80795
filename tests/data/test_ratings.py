"""Ratings from frames and matrices, and their splits."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

from fastmc import InputError, Ratings
from fastmc.data import coding
from fastmc.data.ids import IdMap
from tests.helpers import frame, triples

integers = st.integers(-(2**63), 2**63 - 1) | st.integers(0, 5)
texts = st.sampled_from(["007", "7", "NA", "null", "ann", "Ann", "é", " x", "a\0"])
libraries = pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pl.LazyFrame, pa.table])


@libraries
@given(st.data())
def test_any_table_keeps_the_last_rating_of_each_pair(make, data):
    ids = data.draw(st.sampled_from([integers, texts]))
    rows = data.draw(st.lists(st.tuples(ids, ids, st.sampled_from([0.0, 0.5, 3.0])), min_size=1, max_size=30))
    users, items, values = map(list, zip(*rows, strict=True))
    ratings = Ratings.from_frame(make({"user": users, "item": items, "rating": values}))
    expected = {(user, item): rating for user, item, rating in rows}
    assert triples(ratings) == sorted((*pair, rating) for pair, rating in expected.items())
    assert ratings.cells.n_repeated == len(rows) - len(expected)


@given(st.lists(st.tuples(*[st.integers(0, 2)] * 2, st.integers(1, 5), st.integers(0, 3)), min_size=1))
def test_the_latest_rating_counts_and_then_the_last(rows):
    ratings = Ratings.from_frame(frame(*rows, columns=["user", "item", "rating", "timestamp"]))
    expected = {(user, item): rating for user, item, rating, _ in sorted(rows, key=lambda row: row[3])}
    assert triples(ratings) == sorted((*pair, rating) for pair, rating in expected.items())


@pytest.mark.parametrize(
    "times",
    [
        ["2024-10-01", "2024-09-30T23:00:00+02:00", None],
        ["100", "99", ""],
        pd.to_datetime(["2024-10-01", "2024-09-30", None], utc=True),
        [2.5, 1.5, np.nan],
    ],
)
def test_times_of_any_kind(times):
    assert triples(Ratings.from_frame(frame((1, 1, 5), (1, 1, 3), (1, 1, 1)).assign(date=times))) == [(1, 1, 5)]


def test_unclear_times_matter_only_where_they_decide():
    dates = ["01/02/2024", "02/01/2024"]
    ratings = Ratings.from_frame(frame((1, 1, 5), (1, 2, 3)).assign(date=dates))
    with pytest.raises(InputError, match='"01/02/2024" is not clear'):
        ratings.split(0.5, by="time")
    with pytest.raises(InputError, match="decide which"):
        Ratings.from_frame(frame((1, 1, 5), (1, 1, 3)).assign(date=dates))


def test_two_time_columns_matter_only_where_they_decide():
    times = {"date": ["2024-01-02", "2024-01-01"], "time": [1, 2]}
    assert len(Ratings.from_frame(frame((1, 1, 5), (1, 2, 3)).assign(**times))) == 2
    repeated = frame((1, 1, 5), (1, 1, 3)).assign(**times)
    assert triples(Ratings.from_frame(repeated, time="date")) == [(1, 1, 5)]
    with pytest.raises(InputError, match="could each be the time column"):
        Ratings.from_frame(repeated)


@libraries
def test_empty_ratings_are_counted_and_leave_no_ids(make):
    ratings = Ratings.from_frame(make({"user": ["a", "b", "a", "a"], "item": [1, 2, 3, 3], "rating": [0, None, 1, 1]}))
    assert triples(ratings) == [("a", 1, 0), ("a", 3, 1)]
    assert ratings.summary().splitlines() == [
        "2 ratings by 1 users of 2 items",
        "values: 0 (1), 1 (1)",
        "1 replaced by a later rating of the same pair",
        "1 empty or missing, left out",
    ]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ((1.5, 1, 1), "the user id 1.5 is neither"),
        ((2.0**53, 1, 1), "nor an exact integer"),
        (([1], 1, 1), "neither numbers nor text"),
        ((1, 1, "yes"), '"yes" is not a number'),
        ((1, 1, "1,234"), '"1,234" is not a number'),
    ],
)
def test_a_bad_cell_is_named(row, message):
    with pytest.raises(InputError, match=message):
        Ratings.from_frame(frame((0, 0, 4), row))


@pytest.mark.parametrize("make", [pl.DataFrame, pa.table])
def test_a_null_among_large_integer_ids_is_named(make):
    with pytest.raises(InputError, match=r"row 1 .*user id is empty"):
        Ratings.from_frame(make({"user": [2**60 + 1, None], "item": [1, 2], "rating": [0, 1]}))


@pytest.mark.parametrize(
    "ids",
    [
        pd.Series([2**64 - 1, 3], dtype="uint64"),
        pd.Series([-128, 127], dtype="int8"),
        pd.Series([2**62 + 1, 2], dtype="Int64"),
        pd.Series(["b", "a"], dtype=pd.CategoricalDtype(["z", "b", "a"])),
        pd.Series(["x", 7], dtype=object),
        pd.Series([14226.0, 3.0]),
    ],
    ids=lambda ids: str(ids.dtype),
)
def test_ids_come_back_as_given(ids):
    ratings = Ratings.from_frame(pd.DataFrame({"user": ids, "item": [0, 1], "rating": [0, 1]}))
    assert ratings.to_frame().sort_values("item").user.tolist() == ids.tolist()


def test_polars_categories():
    table = pl.DataFrame({"user": ["b", "a"], "item": ["x", "y"], "rating": [True, False]})
    table = table.cast({"user": pl.Categorical, "item": pl.Enum(["y", "x", "w"])})
    assert triples(Ratings.from_frame(table)) == [("a", "y", 0), ("b", "x", 1)]


def test_long_columns_are_hashed_in_pieces(stars, monkeypatch):
    gappy = stars.assign(rating=stars.rating.where(stars.index % 997 > 0))
    expected = triples(Ratings.from_frame(gappy))
    monkeypatch.setattr(coding, "_HASHED_AT_ONCE", 500)
    assert triples(Ratings.from_frame(gappy)) == expected


@pytest.mark.parametrize(
    "names",
    [
        ["Rating", "Movie ID", "USER_ID"],
        ["overall", "asin", "reviewerID"],
        ["Book-Rating", "ISBN", "User-ID"],
        ["rating", "title", "customer"],
    ],
)
def test_columns_are_found_by_name(names):
    table = frame((5, "tea", "ann"), columns=names).assign(**{"Unnamed: 0": 0})
    ratings = Ratings.from_frame(table)
    assert triples(ratings) == [("ann", "tea", 5)]
    assert 'user = "{2}", item = "{1}", rating = "{0}"'.format(*names) in ratings.summary()


@pytest.mark.parametrize(
    ("names", "options", "message"),
    [
        (["a", "b", "c", "d"], {}, "found no user column"),
        (["user", "item", "stars", "vote"], {}, "could each be the rating column"),
        (["user", "item", "rating", "d"], {"user": "who"}, 'no column is called "who"'),
        (["user", "item", "rating", "d"], {"user": "d", "item": "d"}, "one column is named for two"),
    ],
)
def test_unclear_columns_are_refused(names, options, message):
    with pytest.raises(InputError, match=message):
        Ratings.from_frame(frame((1, 2, 3, 4), columns=names), **options)


def test_codes_get_their_meaning():
    votes = frame(*[(1, item, code) for item, code in enumerate([1.0, 2.0, 6.0, 9.0])])
    ratings = Ratings.from_frame(votes, likes=[1, "2"], dislikes=range(4, 7), missing=9)
    assert triples(ratings) == [(1, 0, 1), (1, 1, 1), (1, 2, 0)]
    for options, message in [
        ({"likes": [1, 2], "dislikes": [6]}, "9 is in none of"),
        ({"likes": [1]}, "together"),
        ({"likes": [1], "dislikes": [1.0]}, "more than one"),
        ({"missing": [1, 2, 6, 9]}, "every rating is empty or missing"),
    ]:
        with pytest.raises(InputError, match=message):
            Ratings.from_frame(votes, **options)


def test_words_make_a_scale():
    table = frame((1, 1, "Agree"), (1, 2, " pass"), (1, 3, "DISAGREE"), (1, 4, "n/a"))
    assert triples(Ratings.from_frame(table)) == [(1, 1, 1), (1, 2, 0.5), (1, 3, 0)]


@pytest.mark.parametrize("kind", [scipy.sparse.coo_array, scipy.sparse.csr_matrix, scipy.sparse.csc_array])
def test_a_stored_zero_is_a_rating(kind):
    matrix = kind(([0, 1, 0], ([0, 0, 4], [1, 2, 2])), shape=(9, 9))
    assert triples(Ratings.from_matrix(matrix)) == [(0, 1, 0), (0, 2, 1), (4, 2, 0)]


def test_dense_matrices():
    wide = pd.DataFrame({"tea": [0, np.nan], "jam": [99, 1]}, index=["ann", "bo"])
    assert triples(Ratings.from_matrix(wide, missing=[99])) == [("ann", "tea", 0), ("bo", "jam", 1)]
    assert triples(Ratings.from_matrix(wide.to_numpy(), missing=[99])) == [(0, 0, 0), (1, 1, 1)]
    assert triples(Ratings.from_matrix(pl.from_pandas(wide), missing=[99])) == [(0, "tea", 0), (1, "jam", 1)]
    assert triples(Ratings.from_matrix(wide.rename_axis("user").reset_index(), missing=[99]))[0] == ("ann", "tea", 0)


def test_a_split_depends_on_the_pair_and_the_seed_alone(stars):
    train, test = Ratings.from_frame(stars).split(0.2, random_state=3)
    assert sorted(triples(train) + triples(test)) == triples(Ratings.from_frame(stars))
    assert len(test) / len(stars) == pytest.approx(0.2, abs=0.01)
    fewer = Ratings.from_frame(stars[stars.user > "u2"].iloc[::-1])
    assert triples(fewer.split(0.2, random_state=3)[1]) == [row for row in triples(test) if row[0] > "u2"]
    assert triples(Ratings.from_frame(stars).split(0.2, random_state=4)[1]) != triples(test)


def test_a_split_ignores_how_integers_are_spelled(thumbs):
    part = thumbs.head(2000)
    numbers, words = (Ratings.from_frame(table).split()[1] for table in (part, part.astype({"user": str})))
    assert sorted((int(user), *rest) for user, *rest in triples(words)) == triples(numbers)


def test_folds_hold_out_each_rating_once(stars):
    ratings = Ratings.from_frame(stars)
    assert sorted(row for _, test in ratings.folds(3) for row in triples(test)) == triples(ratings)


def test_a_split_by_time_holds_out_the_newest():
    table = frame(*[(user, 1, user % 2) for user in range(10)]).assign(time=[9, 1, 8, 2, 7, 7, 3, 4, 5, 6])
    train, test = Ratings.from_frame(table).split(0.3, by="time")
    assert test.users.ids.tolist() == [0, 2]  # the two ratings of moment 7 stay together
    assert train.values.tolist() == test.values.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"test": 5}, "between 0 and 1"), ({"by": "time"}, "no time column"), ({"test": 1e-9}, "none to test")],
)
def test_bad_splits(stars, options, message):
    with pytest.raises(InputError, match=message):
        Ratings.from_frame(stars).split(**options)


def test_without_drops_every_rating_of_the_named_ids():
    ratings = Ratings.from_frame(frame((1, "a", 5), (1, "b", 1), (2, "a", 2), (3, "c", 4)))
    assert triples(ratings.without(users=pd.Index([1]))) == [(2, "a", 2), (3, "c", 4)]
    assert triples(ratings.without(users="3", items=["a"])) == [(1, "b", 1)]
    assert triples(ratings.without(users=[])) == triples(ratings)
    assert list(ratings.without(users=[3, 9], allow_unknown=True).items.ids) == ["a", "b"]
    with pytest.raises(InputError, match="user 9 has no ratings"):
        ratings.without(users=[3, 9])
    with pytest.raises(InputError, match="No ratings are left"):
        ratings.without(users=[1, 2, 3])


def test_whole_decimals_are_ids():
    ratings = Ratings.from_frame(frame((Decimal(7), "a", 1), (Decimal("8.00"), "a", 0)))
    assert triples(ratings) == [(7, "a", 1), (8, "a", 0)]
    with pytest.raises(InputError, match="neither text nor an exact integer"):
        Ratings.from_frame(frame((Decimal("7.5"), "a", 1), (Decimal(8), "a", 0)))


@given(st.integers(0, 2**32), st.sampled_from([0, 3, -40, 2**16 - 20, 2**17 - 20, 2**40, 2**63 - 200]), st.booleans())
def test_close_integers_keep_their_values(seed, smallest, has_an_outlier):
    random = np.random.default_rng(seed)
    users = smallest + 2 * random.integers(40, size=3000)
    users[1] = users[1] - 2**17 * has_an_outlier  # in a row that the sample of the column misses
    data = pd.DataFrame(
        {"user": users, "item": 3 * random.integers(50, size=3000), "rating": random.integers(1, 6, 3000)}
    )
    expected = data.drop_duplicates(["user", "item"], keep="last").sort_values(["user", "item"], ignore_index=True)
    ratings = Ratings.from_frame(data)
    pd.testing.assert_frame_equal(ratings.to_frame(), expected)
    assert ratings.users.ids.tolist() == sorted(set(users.tolist()))


@pytest.mark.parametrize("masked", [0, 1])
def test_a_masked_cell_is_empty(masked):
    cells = np.column_stack([np.arange(40), np.arange(40) % 3, 1 + np.arange(40) % 5])
    table = np.ma.array(cells, mask=np.zeros_like(cells))
    table[masked, 2] = np.ma.masked
    assert triples(Ratings.from_frame(table)) == list(map(tuple, np.delete(cells, masked, axis=0).tolist()))
    table[5, 0] = np.ma.masked
    with pytest.raises(InputError, match=r"row 5 .* the user id is empty"):
        Ratings.from_frame(table)


@pytest.mark.parametrize(
    ("smallest", "dtype"), [(-(2**63), "int64"), (-5, "int64"), (2**63 - 3000, "int64"), (2**64 - 3000, "uint64")]
)
@pytest.mark.parametrize("gap", [2, 99])
def test_integers_find_their_rows(smallest, dtype, gap):
    known = [smallest + gap * k for k in np.random.default_rng(0).permutation(20).tolist()]
    asked = [*range(smallest, smallest + 2999), np.iinfo(dtype).min, np.iinfo(dtype).max, 0]
    rows = IdMap(np.array(known, dtype)).rows_of(np.array(asked, dtype))
    assert rows.tolist() == [known.index(id_) if id_ in known else -1 for id_ in asked]


def test_a_random_part_can_be_split_again_with_the_same_seed(thumbs):
    train, test = Ratings.from_frame(thumbs).split(0.05)
    from_a_file = Ratings.from_frame(train.to_frame())
    for part in train, test, from_a_file, train.split(0.05)[0]:
        assert len(part.split(0.1)[1]) / len(part) == pytest.approx(0.1, abs=0.01)
        sizes = [len(held_out) for _, held_out in part.folds(4)]
        assert sum(sizes) == len(part)
        assert min(sizes) > 0.23 * len(part)
