"""Clicks come through every door, and their repeats and counts add up."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import fastmc
from fastmc import InputError, Ratings
from tests.helpers import STORED, triples
from tests.io.stores import assert_same_ratings, check_as_read, small_steps

T = 1_700_000_000
CLICKS = st.lists(
    st.tuples(st.integers(0, 3), st.integers(0, 3), st.sampled_from([0, 1, 1, 2.5, 200]), st.integers(0, 9)),
    min_size=1,
    max_size=30,
)


@given(CLICKS, st.booleans(), st.booleans(), st.integers(1, 9))
def test_a_pair_has_the_sum_of_its_counts_and_its_latest_time(tmp_path_factory, rows, is_counted, is_timed, size):
    table = pd.DataFrame([(0, 0, 1, 0), *rows], columns=["user", "item", "count", "time"])
    table = table.assign(count=table["count"] if is_counted else 1)
    expected = table[table["count"] > 0].groupby(["user", "item"], as_index=False).agg({"count": "sum", "time": "max"})
    table = table.drop(columns=["count"] * (not is_counted) + ["time"] * (not is_timed))
    folder = tmp_path_factory.mktemp("clicks")
    table.to_csv(folder / "clicks.csv", index=False)
    with small_steps(size):
        stored = check_as_read(folder / "clicks.csv", folder / "store", implicit=True, count=2 if is_counted else None)
    for clicks in stored, Ratings.from_frame(table, implicit=True, count="count" if is_counted else None):
        assert clicks.is_implicit
        assert_frame_equal(clicks.to_frame(), expected if is_timed else expected.iloc[:, :3], check_dtype=False)


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("1 7\n1 7\n2 8\n", {}, [(1, 7, 2), (2, 8, 1)]),
        ("shopper,thing\nu1,i1\nu2,i1\n", {}, [("u1", "i1", 1), ("u2", "i1", 1)]),
        ("userID\tartistID\tweight\n2\t51\t13883\n2\t52\t7\n", {}, [(2, 51, 13883), (2, 52, 7)]),
        (f"visitorid,event,itemid,timestamp\n1,view,7,{T}\n1,buy,7,{T + 1}\n", {}, [(1, 7, 2, T + 1)]),
        (f"event_time,product_id,user_id,session_id\n{T},7,1,{T}\n", {}, [(1, 7, 1, T)]),
        (f"1,7,{T}\n2,7,{T}\n", {}, [(1, 7, 1, T), (2, 7, 1, T)]),
        (f"1::7::5::{T}\n2::7::1::{T}\n", {}, [(1, 7, 1, T), (2, 7, 1, T)]),
        (f"1,7,40,{T}\n2,7,3,{T}\n", {"count": 2}, [(1, 7, 40, T), (2, 7, 3, T)]),
        (f"1,7,99,pv,{T}\n", {"user": 0, "item": 1}, [(1, 7, 1, T)]),
        ("user,item,clicked\n1,7,yes\n1,8,no\n2,7,\n", {}, [(1, 7, 1)]),
        ("user,item,label\n1,7,1\n1,8,0\n", {}, [(1, 7, 1)]),
        ("user,item,rating\n1,7,0\n1,8,9\n2,8,\n", {}, [(1, 7, 1), (1, 8, 1), (2, 8, 1)]),
        ("user,item,qty\n1,7,3\n1,8,-1\n", {"missing": -1}, [(1, 7, 3)]),
        ("user,item,qty,born\n1,7,-3,1990-01-31\n", {"skip": ["qty", "born"]}, [(1, 7, 1)]),
        ("user,a,b\nu1,0,2\nu2,1,\n", {"layout": "wide"}, [("u1", "b", 2), ("u2", "a", 1)]),
        ("%%MatrixMarket matrix coordinate pattern general\n2 2 2\n1 2\n2 1\n", {}, [(1, 2, 1), (2, 1, 1)]),
        ('{"user": 1, "item": 7, "plays": 4}\n{"user": 1, "item": 7, "plays": 1}\n', {}, [(1, 7, 5)]),
    ],
)
def test_files_as_people_have_them(saved, tmp_path, text, options, expected):
    assert triples(check_as_read(saved(text), tmp_path / "store", implicit=True, **options)) == expected


ITEMS_TOTALS = "user,item,views\n" + "".join(f"{row},{row % 9},{row % 9 + 1}\n" for row in range(200))


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("1,7,3\n2,7,0\n", {}, "not clear what column 2 holds. Say so with count=2 or time=2"),
        ("user,item,released\n1,7,2020-01-31\n", {}, '"released" looks like times'),
        ("user,item,qty\n1,7,3\n1,8,-1\n", {}, 'line 3: the count "-1" is not a number from 0'),
        ("user,item,plays\n1,7,many\n", {}, 'line 2: the count "many" is not a number'),
        ("user,item\n1,7\nuser,item\n2,7\n", {}, "line 3: this row repeats the header"),
        ("user,item,plays\n1,7,0\n", {}, "no clicks in"),
        ("user,item,clicks,views\n1,7,1,2\n", {}, "could each be the count column"),
        (ITEMS_TOTALS, {}, 'the count column, "views", has only one value for each item'),
        ("user,item,time\n1,7,soon\n", {}, "To do without times"),
        ("user,item,date,time\n1,7,2020-01-31,10:00\n", {}, "could each be the time column"),
        ("user,item,stars\n1,7,1\n", {"rating": "stars"}, "use count="),
        ("user,item,stars\n1,7,1\n", {"likes": 1, "dislikes": 0}, "likes= (--likes) does not apply"),
    ],
)
def test_what_is_unclear_is_refused(saved, tmp_path, text, options, message):
    assert message in check_as_read(saved(text), tmp_path / "store", implicit=True, **options)


def test_tables_in_memory(tmp_path):
    table = pd.DataFrame({"user": [0, 0, 0, 1], "item": [1, 1, 0, 0], "count": [2, 3, 0, 1]})
    matrix = scipy.sparse.coo_array((table["count"], (table.user, table["item"])))
    for clicks in (
        Ratings.from_frame(table.groupby(["user", "item"])["count"].sum().rename(None), implicit=True),
        Ratings.from_frame(table.to_numpy(), implicit=True, count=2),
        Ratings.from_matrix(matrix, implicit=True),
        Ratings.from_matrix(matrix.toarray(), implicit=True),
        fastmc.prepare(matrix, tmp_path / "matrix", implicit=True),
        fastmc.prepare(pa.table(table).to_reader(), tmp_path / "stream", implicit=True),
    ):
        assert triples(clicks) == [(0, 1, 5), (1, 0, 1)]


def test_an_index_of_dates_holds_the_times():
    table = pd.DataFrame({"user": [1, 1], "item": [7, 8]}, pd.to_datetime(["2024-01-31", "2024-01-01"]))
    assert Ratings.from_frame(table, implicit=True).to_frame().time.tolist() == table.index.tolist()


def test_ratings_become_clicks_and_a_dislike_is_none(stars, tmp_path):
    thumbs = stars.assign(rating=stars.rating > 3)
    for table, n_clicks in (stars, len(stars)), (thumbs, thumbs.rating.sum()):
        fastmc.prepare(table, tmp_path / "ratings")
        clicks = fastmc.read_ratings(tmp_path / "ratings", implicit=True)
        assert len(clicks) == n_clicks
        assert_frame_equal(clicks.to_frame(), Ratings.from_frame(table, implicit=True).to_frame())


def test_a_split_keeps_a_pair_whole():
    table = pd.DataFrame(np.random.default_rng(0).integers(20, size=(900, 3)), columns=["user", "item", "time"])
    clicks = Ratings.from_frame(table, implicit=True)
    for by in "random", "time":
        parts = pd.concat([part.to_frame() for part in clicks.split(0.3, by=by)])
        assert_frame_equal(parts.sort_values(["user", "item"], ignore_index=True), clicks.to_frame())


@pytest.mark.parametrize("job", [fastmc.GS1MC, fastmc.CDMC, fastmc.AttackDetector, fastmc.UMA])
def test_jobs_on_ratings_point_to_the_implicit_recommender(stars, job):
    for clicks in stars.assign(rating=1), stars[["user", "item"]], Ratings.from_frame(stars, implicit=True):
        with pytest.raises(InputError, match="ImplicitRecommender"):
            job().fit(clicks)


def test_a_store_of_format_2_opens(monkeypatch):
    """The store was prepared once from the table beside it. Never regenerate it."""
    monkeypatch.chdir(STORED)
    assert_same_ratings(fastmc.read_ratings("store-2"), fastmc.read_ratings("store-2.csv", implicit=True))
