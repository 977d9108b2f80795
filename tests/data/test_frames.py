"""Frames and matrices, as their libraries define them."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse

from fastmc import GS1MC, InputError, Ratings, read_ratings
from tests.helpers import triples

ROWS = [("ann", "jam", 2), ("ann", "tea", 5), ("bo", "jam", 4), ("bo", "oil", 3), ("cy", "tea", 1)]
LONG = pd.DataFrame(ROWS, columns=["user", "item", "rating"])
WIDE = LONG.pivot(index="user", columns="item", values="rating")
STEPS = list("0123456")


def arrow_with_ratings(column):
    return pa.table({"user": LONG.user.tolist(), "item": LONG.item.tolist(), "rating": column})


@pytest.mark.parametrize(
    "frame",
    [
        LONG.assign(rating=pd.Categorical(LONG.rating, range(-1, 9))),
        pl.from_pandas(LONG).with_columns(pl.col("rating").cast(pl.String).cast(pl.Enum(STEPS))),
        arrow_with_ratings(pa.DictionaryArray.from_arrays(LONG.rating.tolist(), STEPS)),
        arrow_with_ratings(pa.array(LONG.rating.astype(str).tolist(), pa.string_view())),
        pl.from_pandas(LONG).with_columns(pl.col("rating").cast(pl.Int128)),
        LONG.to_records(index=False),
        LONG.set_index("user"),
        LONG.set_index(["item", "user"]),
        LONG.set_index(["item", "user"]).rating,
        LONG.set_index("user", drop=False),
        LONG.set_index("user").rename_axis("shopper"),
        LONG.set_axis(["a", "b", "c"], axis=1).rename_axis("row"),
        pd.concat({"old": LONG[:2], "new": LONG[2:]}),
        WIDE.stack(),
        WIDE.unstack(),
    ],
)
def test_long_tables(frame):
    ratings = Ratings.from_frame(frame)
    assert triples(ratings) == ROWS
    assert ratings.values.tolist() == [1, 2, 3, 4, 5]


def test_ids_of_128_bits():
    users = pl.Series([2**100, 2**100 + 1], dtype=pl.Int128)
    assert Ratings.from_frame(pl.DataFrame({"user": users, "item": 1, "rating": [1, 5]})).users.ids.tolist() == [*users]
    assert Ratings.from_matrix(pl.DataFrame({"user": users, "tea": [1, 5]})).users.ids.tolist() == [*users]


def test_unnamed_levels_could_be_either_way_round():
    series = WIDE.rename_axis(index=None, columns=None).unstack()
    with pytest.raises(InputError, match="rename_axis"):
        Ratings.from_frame(series)
    assert triples(Ratings.from_frame(series.rename_axis(["item", "user"]))) == ROWS


def test_a_query_may_have_ids_in_its_index():
    table = LONG.rename(columns={"user": "shopper"})
    model = GS1MC(rank=1, max_iter=2).fit(table)
    assert model.predict_frame(table[1:3].set_index("shopper")).user.tolist() == ["ann", "bo"]


@pytest.mark.parametrize(
    "matrix",
    [
        LONG.set_index(["user", "item"]).unstack(),
        LONG.set_index(["user", "item"]).unstack().reset_index(),
        LONG.set_index(["user", "item"]).unstack("user"),
        LONG.pivot_table(index="user", columns="item", values=["rating"], aggfunc=["mean"]),
        WIDE.T,
        WIDE.astype("Int8"),
        WIDE.astype(pd.SparseDtype(float)),
        WIDE.fillna(0).astype(pd.SparseDtype(int, 0)),
        WIDE.reset_index().iloc[:, ::-1],
        pl.from_pandas(LONG).rename({"user": "shopper"}).pivot("item", index="shopper"),
    ],
)
def test_wide_tables(matrix):
    assert triples(Ratings.from_matrix(matrix)) == ROWS


def test_an_item_may_have_the_name_of_a_user_column():
    wide = pd.DataFrame({"Judge": [4, 3], "Jury": [1, 2]})
    assert triples(Ratings.from_matrix(wide)) == [(0, "Judge", 4), (0, "Jury", 1), (1, "Judge", 3), (1, "Jury", 2)]


@pytest.mark.parametrize("name", ["All", "overall mean"])
def test_margins_are_no_ratings(name):
    wide = LONG.pivot_table("rating", "user", "item", margins=True, margins_name=name)
    with pytest.raises(InputError, match=r"iloc\[:-1, :-1\]"):
        Ratings.from_matrix(wide)
    assert triples(Ratings.from_matrix(wide.iloc[:-1, :-1])) == ROWS


def test_users_who_rate_each_other_have_no_margins():
    assert len(Ratings.from_matrix(pd.DataFrame([[1, 2], [3, 4]], ["ann", "bo"], ["ann", "bo"]))) == 4


def test_a_pivot_of_several_values():
    wide = LONG.assign(price=range(5)).set_index(["user", "item"]).unstack()
    with pytest.raises(InputError, match=r'frame\["rating"\]'):
        Ratings.from_matrix(wide)
    assert triples(Ratings.from_matrix(wide["rating"])) == ROWS


def test_a_table_of_the_other_layout():
    with pytest.raises(InputError, match="from_matrix"):
        Ratings.from_frame(WIDE)
    with pytest.raises(InputError, match="from_frame"):
        Ratings.from_matrix(LONG)


@pytest.mark.parametrize("pad", [lambda matrix: matrix.tobsr((2, 2)), lambda matrix: matrix.todia()])
def test_padding_is_no_rating(pad, tmp_path):
    matrix = pad(scipy.sparse.csr_array(np.array([[5, 0], [1, 0]])))
    scipy.sparse.save_npz(tmp_path / "padded.npz", matrix)
    for ratings in Ratings.from_matrix(matrix), read_ratings(tmp_path / "padded.npz"):
        assert triples(ratings) == [(0, 0, 5), (1, 0, 1)]
