"""One table gives the same ratings in every container, type and layout. Only an odd one may be refused."""

import contextlib
import tempfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

import fastmc
from fastmc import InputError, Ratings
from tests.helpers import triples

PAIR = ["user", "item"]
SCALES = [0, 1], [-1, 0, 1], [1, 2, 3, 4, 5], [0.5, 1.0, 1.5, 2.0]


@st.composite
def tables(draw):
    """A long table in random order, in which every step of the scale occurs."""
    random = np.random.default_rng(draw(st.integers(0, 2**16)))
    users, items = np.nonzero(random.random((draw(st.integers(6, 30)), draw(st.integers(5, 9)))) < 0.8)
    ratings = random.permutation(np.resize(draw(st.sampled_from(SCALES)), len(users)))
    table = pd.DataFrame({"user": 100 + 3 * users, "item": 500 + items, "rating": ratings})
    for kind in PAIR:
        if draw(st.booleans()):
            table[kind] = [f"{kind[0]}-{number}" for number in table[kind]]
    return table.sample(frac=1, random_state=random)


def with_unused_categories(table):
    categories = table.astype("category")
    return categories.assign(rating=categories.rating.cat.add_categories([-7, 99]))


def polars_enum(table):
    texts = table.rating.astype(str)
    return pl.from_pandas(table.assign(rating=texts)).cast({"rating": pl.Enum(["-7", *texts.unique(), "99"])})


def arrow_views(table):
    columns = {name: column.tolist() for name, column in table.items()}
    return pa.table(
        {
            name: pa.array(cells, pa.string_view() if isinstance(cells[0], str) else None)
            for name, cells in columns.items()
        }
    )


def wide(table):
    return table.pivot(index="user", columns="item", values="rating")


def from_frame(convert):
    return lambda table, _: Ratings.from_frame(convert(table))


def from_matrix(convert):
    return lambda table, _: Ratings.from_matrix(convert(table))


def from_file(name, write, as_store=False, **options):
    def read(table, folder):
        write(table, folder / name)
        if as_store:
            return fastmc.prepare(folder / name, folder / "store", **options)
        return fastmc.read_ratings(folder / name, **options)

    return read


def write_json(table, path):
    table.to_json(path, orient="records", lines=True)


ORDINARY = {
    "pandas": from_frame(lambda table: table),
    "columns reversed": from_frame(lambda table: table.iloc[:, ::-1]),
    "nullable": from_frame(lambda table: table.convert_dtypes()),
    "Arrow types": from_frame(lambda table: table.convert_dtypes(dtype_backend="pyarrow")),
    "objects": from_frame(lambda table: table.astype(object)),
    "float32": from_frame(lambda table: table.astype({"rating": np.float32})),
    "decimals": from_frame(lambda table: pa.table(table.assign(rating=table.rating.astype(float).map(Decimal)))),
    "categories": from_frame(with_unused_categories),
    "index": from_frame(lambda table: table.set_index("item")),
    "MultiIndex": from_frame(lambda table: table.set_index(PAIR[::-1])),
    "Series": from_frame(lambda table: wide(table).unstack()),
    "Polars": from_frame(pl.from_pandas),
    "Polars lazy": from_frame(lambda table: pl.from_pandas(table).lazy()),
    "Polars Enum": from_frame(polars_enum),
    "Int128": from_frame(lambda table: pl.from_pandas(table).cast({pl.Int64: pl.Int128})),
    "Arrow": from_frame(pa.table),
    "Arrow dictionaries": from_frame(lambda table: pa.table(with_unused_categories(table))),
    "Arrow views": from_frame(arrow_views),
    "Arrow batches": from_frame(lambda table: pa.table(table).to_reader(7)),
    "array": from_frame(lambda table: table.to_numpy()),
    "records": from_frame(lambda table: table.to_records(index=False)),
    "rows": from_frame(lambda table: table.to_numpy().tolist()),
    "wide": from_matrix(wide),
    "wide, turned": from_matrix(lambda table: wide(table).T),
    "wide, nullable": from_matrix(lambda table: wide(table).convert_dtypes()),
    "wide, categories": from_matrix(lambda table: wide(with_unused_categories(table))),
    "wide, sparse": from_matrix(lambda table: wide(table).fillna(-7).astype(pd.SparseDtype(float, -7))),
    "unstack": from_matrix(lambda table: table.set_index(PAIR).unstack()),
    "pivot_table": from_matrix(lambda table: table.pivot_table(["rating"], "user", "item").reset_index()),
    "CSV": from_file("r.csv", lambda table, path: table.to_csv(path, index=False)),
    "CSV with row numbers": from_file("r.csv", pd.DataFrame.to_csv),
    "CSV, semicolons": from_file("r.csv", lambda table, path: table.to_csv(path, sep=";", decimal=",", index=False)),
    "wide CSV": from_file("r.csv", lambda table, path: wide(table).to_csv(path), layout="wide"),
    "Parquet": from_file("r.parquet", pd.DataFrame.to_parquet),
    "Parquet, index": from_file("r.parquet", lambda table, path: table.set_index(PAIR).to_parquet(path)),
    "Parquet, Enum": from_file("r.parquet", lambda table, path: polars_enum(table).write_parquet(path)),
    "wide Parquet": from_file(
        "r.parquet", lambda table, path: wide(table).rename(columns=str).to_parquet(path), layout="wide"
    ),
    "JSON Lines": from_file("r.jsonl", write_json),
    "store of JSON Lines": from_file("r.jsonl", write_json, as_store=True),
    "store of Enum": from_file("r.parquet", lambda table, path: polars_enum(table).write_parquet(path), as_store=True),
}
ODD = {
    "margins": from_matrix(lambda table: table.pivot_table("rating", "user", "item", margins=True)),
    "two values": from_matrix(lambda table: table.assign(seen=1).set_index(PAIR).unstack()),
    "unnamed levels": from_frame(lambda table: wide(table).unstack().rename_axis([None, None])),
    "unnamed index": from_frame(lambda table: table.set_index("user").rename_axis(None)),
    "long as wide": from_matrix(lambda table: table),
    "wide as long": from_frame(wide),
    "wide CSV as long": from_file("r.csv", lambda table, path: wide(table).to_csv(path)),
}


def check_same(ratings, table):
    assert triples(ratings) == sorted(table.itertuples(index=False, name=None))
    assert ratings.values.tolist() == sorted(set(table.rating))


@pytest.mark.parametrize("form", ORDINARY | ODD)
@settings(max_examples=6)
@given(tables())
def test_the_same_ratings_or_a_refusal(form, table):
    refusal = contextlib.suppress(InputError) if form in ODD else contextlib.nullcontext()
    with tempfile.TemporaryDirectory() as folder, refusal:
        check_same((ORDINARY | ODD)[form](table, Path(folder)), table)


@pytest.mark.parametrize("form", ["coo", "csr", "csc", "lil", "bsr", "dia", "dense", "masked", "frame"])
@settings(max_examples=6)
@given(tables())
def test_the_same_ratings_by_position(form, table):
    table = table.assign(**{kind: pd.factorize(table[kind])[0] for kind in PAIR})
    if form in ("bsr", "dia"):  # they cannot hold a rating of 0
        table = table.assign(rating=table.rating + 2)
    entries = scipy.sparse.coo_array((table.rating, (table.user, table.item)), shape=(30, 10))
    matrices = {
        "bsr": lambda: entries.tobsr((2, 2)),
        "dense": lambda: wide(table).to_numpy(),
        "masked": lambda: np.ma.masked_equal(wide(table).fillna(-7).to_numpy(), -7),
        "frame": lambda: pd.DataFrame.sparse.from_spmatrix(entries),
    }
    check_same(Ratings.from_matrix(matrices[form]() if form in matrices else entries.asformat(form)), table)
