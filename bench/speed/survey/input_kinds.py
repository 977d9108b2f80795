"""Each kind of input. It is made from a pandas table and a folder, as a function that gives the arguments of `fit`."""

import functools

import polars as pl
import pyarrow as pa
import scipy.sparse

from fastmc import Ratings, open_store, prepare, read_ratings


def given(*arguments):
    return lambda: arguments


def written(write, path, read=read_ratings):
    write(path)
    return lambda: (read(path),)


INPUT_KINDS = {
    "Ratings": lambda data, _: given(Ratings.from_frame(data)),
    "pandas": lambda data, _: given(data),
    "pandas-text": lambda data, _: given(data.astype({"user": str, "item": str})),
    "pandas-sparse-ids": lambda data, _: given(data.assign(user=data.user * 10**9, item=data.item * 10**9)),
    "pandas-floats": lambda data, _: given(data.astype({"rating": float})),
    "Polars": lambda data, _: given(pl.from_pandas(data)),
    "Polars-text": lambda data, _: given(pl.from_pandas(data.astype({"user": str, "item": str}))),
    "Arrow": lambda data, _: given(pa.table(data)),
    "arrays": lambda data, _: given(data[["user", "item"]].to_numpy(), data.rating.to_numpy()),
    "SciPy": lambda data, _: given(scipy.sparse.csr_array((data.rating, (data.user, data.item)))),
    "CSV": lambda data, folder: written(pl.from_pandas(data).write_csv, folder / "r.csv"),
    "CSV-times": lambda data, folder: written(pl.from_pandas(data.assign(time=data.index)).write_csv, folder / "r.csv"),
    "CSV-quoted": lambda data, folder: written(
        functools.partial(pl.from_pandas(data).write_csv, quote_style="always"), folder / "r.csv"
    ),
    "JSON-Lines": lambda data, folder: written(pl.from_pandas(data).write_ndjson, folder / "r.jsonl"),
    "Parquet": lambda data, folder: written(data.to_parquet, folder / "r.parquet"),
    "store": lambda data, folder: written(functools.partial(prepare, data), folder / "store", open_store),
}
