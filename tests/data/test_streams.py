"""Arrow datasets and streams, and Polars LazyFrames, go wherever a table goes."""

import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest
from numpy.testing import assert_array_equal

import fastmc
from tests.helpers import triples
from tests.io.stores import small_steps


class OnlyAStream:
    def __init__(self, table):
        self.table = table

    def __arrow_c_stream__(self, requested_schema=None):
        return self.table.__arrow_c_stream__(requested_schema)


STREAMS = {
    "dataset": pyarrow.dataset.dataset,
    "scanner": lambda table: pyarrow.dataset.dataset(table).scanner(),
    "reader": lambda table: table.to_reader(max_chunksize=70),
    "batch": lambda table: table.combine_chunks().to_batches()[0],
    "protocol": OnlyAStream,
    "lazy": lambda table: pl.from_arrow(table).lazy(),
}
USERS, ITEMS = np.divmod(np.random.default_rng(0).permutation(600), 20)
TABLE = pd.DataFrame({"user": [f"u{user}" for user in USERS], "item": ITEMS, "rating": 1 + (USERS * ITEMS) % 5})
FEATURES = pd.DataFrame({"item": range(20), "price": np.arange(20) % 7 / 2})


@pytest.fixture(params=STREAMS)
def streamed(request):
    return lambda frame: STREAMS[request.param](pa.Table.from_pandas(frame, preserve_index=False))


def test_a_stream_gives_what_its_frame_gives(streamed):
    train = TABLE[:500]
    test = TABLE[500:]
    pairs = test[["user", "item"]]
    assert triples(fastmc.Ratings.from_frame(streamed(train))) == triples(fastmc.Ratings.from_frame(train))
    expected = fastmc.GS1MC(max_iter=2).fit(train, item_features=FEATURES)
    model = fastmc.GS1MC(max_iter=2).fit(streamed(train), item_features=streamed(FEATURES))
    assert_array_equal(model.predict_proba(streamed(pairs)), expected.predict_proba(pairs))
    assert_array_equal(model.predict(streamed(pairs)), expected.predict(pairs))
    assert model.score(streamed(test)) == expected.score(test)
    assert fastmc.evaluate(model, streamed(test))["log_loss"] == fastmc.evaluate(expected, test)["log_loss"]
    assert model.recommend(n=2, exclude=streamed(pairs)).equals(expected.recommend(n=2, exclude=pairs))
    assert model.fold_in(streamed(test)).score(test) == expected.fold_in(test).score(test)


def test_prepare_takes_a_stream(streamed, tmp_path):
    with small_steps(100):
        stored = fastmc.prepare(streamed(TABLE.rename(columns={"item": "what"})), tmp_path / "store", item="what")
    assert triples(stored) == triples(fastmc.Ratings.from_frame(TABLE))
    with pytest.raises(fastmc.InputError, match="no ratings in the table"):
        fastmc.prepare(pa.Table.from_pandas(TABLE[:0]).to_reader(), tmp_path / "empty")


def test_the_other_columns_of_a_stream_are_checked_too(streamed, tmp_path):
    table = pd.concat([TABLE[:1].assign(rating=2, seen="2024-03-01"), TABLE.assign(seen="2023-01-01")])
    with pytest.raises(fastmc.InputError, match="time="):
        fastmc.prepare(streamed(table), tmp_path / "store")


def test_prepare_spills_a_stream_while_it_reads(tmp_path, monkeypatch):
    monkeypatch.setattr("fastmc.data.streams.HEAD_ROWS", 100)
    table = pa.Table.from_pandas(TABLE)
    spilled_sizes = []

    def batches():
        for batch in table.to_batches(100):
            spilled_sizes.append(sum(file.stat().st_size for file in tmp_path.rglob("rating")))
            yield batch

    with small_steps(100):
        fastmc.prepare(pa.RecordBatchReader.from_batches(table.schema, batches()), tmp_path / "store")
    assert spilled_sizes == [0, 400, 800, 1200, 1600, 2000]


@pytest.mark.parametrize("ids", [[1, 2], [1, 2**100]])
def test_prepare_takes_long_integers(tmp_path, ids):
    lazy = pl.LazyFrame({"user": pl.Series(ids, dtype=pl.Int128), "item": 1, "rating": [1, 5]})
    assert list(map(int, fastmc.prepare(lazy, tmp_path / "store").users.ids)) == ids


def test_uuids_and_differing_dictionaries_in_memory():
    user = uuid.UUID(int=7)
    parts = [
        pa.table(
            {
                "user": pa.array([user.bytes] * 100, pa.uuid()),
                "item": pd.Categorical([f"{part}-{number}" for number in range(100)]),
                "rating": [part] * 100,
            }
        )
        for part in range(2)
    ]
    expected = sorted((str(user), f"{part}-{number}", part) for part in range(2) for number in range(100))
    for table in pyarrow.dataset.dataset(parts), pa.concat_tables(parts):
        assert triples(fastmc.Ratings.from_frame(table)) == expected
