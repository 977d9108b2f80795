"""Stores at s3:// addresses, and the cache of their blocks."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow.dataset
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import fastmc
from fastmc import InputError
from fastmc.data.array_ops import CHECKSUM_BLOCK, checksums
from fastmc.errors import StorageError
from fastmc.io.store.fetched_columns import FetchedColumn
from fastmc.runtime.disk_cache import CacheFile
from fastmc.runtime.locations import resolved
from tests.buckets import download, files_in, put, upload
from tests.helpers import STORED


def assert_same(ratings, expected):
    assert_frame_equal(ratings.to_frame(), expected.to_frame())


def test_a_model_of_a_remote_store_reads_only_its_users(bucket, s3_server, train, model):
    put(f"{bucket}/train.csv", train.to_csv(index=False))
    ratings = fastmc.prepare(f"{bucket}/train.csv", f"{bucket}/store")
    fastmc.GS1MC().fit(ratings).save(f"{bucket}/model")
    s3_server.requests.clear()
    loaded = fastmc.load(f"{bucket}/model")
    assert loaded.loss_curve_ == model.loss_curve_
    assert_frame_equal(loaded.recommend(["u1"]), model.recommend(["u1"]), check_like=True)
    assert not [request for request in s3_server.requests if request.method == "GET" and "by_item" in request.path]


def test_a_worker_fetches_only_its_own_rows(bucket, s3_server):
    likes = np.random.default_rng(0).integers(2, size=(1100, 1000))
    rows = fastmc.prepare(fastmc.Ratings.from_matrix(likes + 1.0), f"{bucket}/store").by_user
    s3_server.requests.clear()
    own = slice(1050, 1100)  # they lie in the second block
    on_worker = rows.opener(own)()
    fetched = [request.n_bytes for request in s3_server.requests if request.method == "GET" and ".by_" in request.path]
    n_cells = likes.size - CHECKSUM_BLOCK + 1
    assert fetched == [4 * n_cells, n_cells]
    s3_server.requests.clear()
    assert np.array_equal(on_worker.part(own).codes, likes[own].ravel())
    assert not s3_server.requests


def test_a_store_can_be_copied_either_way(bucket, tmp_path):
    original = fastmc.open_store(STORED / "stores-0.3.0/flags")
    address = upload(STORED / "stores-0.3.0/flags", f"{bucket}/store")
    assert_same(fastmc.open_store(address), original)
    day = pd.read_csv(STORED / "stores-0.3.0/flags.csv")[:3].assign(user=lambda frame: frame["user"] + 97)
    appended = fastmc.prepare(day, address, append=True)
    assert len(appended) > len(original)
    assert_same(fastmc.open_store(download(address, tmp_path / "store")), appended)


def test_appends_at_once_all_count(bucket, train, tmp_path, monkeypatch):
    monkeypatch.setattr("fastmc.runtime.leases._LONGEST_PAUSE", 0.2)
    days = [train[start : start + 500] for start in (0, 500, 1000)]
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(lambda day: fastmc.prepare(day, f"{bucket}/store", append=True, n_jobs=1), days))
    assert_same(fastmc.open_store(f"{bucket}/store"), fastmc.prepare(train[:1500], tmp_path / "store"))


@pytest.mark.parametrize("append", [False, True])
def test_a_store_is_old_or_new_at_every_step(bucket, s3_server, train, append, tmp_path):
    """The bucket is read before each request that changes it. That is what a kill at that moment would leave."""
    address = f"{bucket}/store"
    fastmc.prepare(train[:100], address)
    states = [files_in(address)]

    def look(request):
        if request.method in ("POST", "DELETE") and "/store/" in request.path and request.query != "uploads":
            states.append(files_in(address))
        return True

    s3_server.allows = look
    fastmc.prepare(train[100:300], address, append=append)
    sizes = []
    for number, state in enumerate([*states, files_in(address)]):
        (tmp_path / str(number)).mkdir()
        for name, content in state.items():
            (tmp_path / str(number) / name).write_bytes(content)
        sizes.append(len(fastmc.open_store(tmp_path / str(number)).to_frame()))
    assert sizes == sorted(sizes)
    assert set(sizes) == {100, 300 if append else 200}
    assert append or len(files_in(bucket)) == len(states[0])


def test_a_remote_store_follows_the_rules_for_outputs(bucket, train, model):
    put(f"{bucket}/logs/1.parquet", train[:100].to_parquet(index=False))
    stored = fastmc.prepare(f"{bucket}/logs", f"{bucket}/store")
    before = files_in(bucket)
    refusals = [
        ("holds 1.parquet", lambda: fastmc.prepare(train, f"{bucket}/logs")),
        ("holds 1.parquet", lambda: fastmc.prepare(train, f"{bucket}/logs", append=True)),
        ("their input", lambda: fastmc.prepare(f"{bucket}/logs", f"{bucket}/logs", overwrite=True)),
        ("their input", lambda: fastmc.prepare(pyarrow.dataset.dataset(f"{bucket}/logs"), f"{bucket}/logs")),
        ("their input", lambda: fastmc.prepare(stored, f"{bucket}/store")),
        ("lies in the store", lambda: model.save(f"{bucket}/store/sub/model")),
        ("is a store", lambda: model.recommend_to_parquet(f"{bucket}/store", overwrite=True)),
        ("does not exist", lambda: fastmc.open_store(f"{bucket}/none")),
        ("is not a store", lambda: fastmc.open_store(f"{bucket}/logs/1.parquet")),
    ]
    for message, use in refusals:
        with pytest.raises(InputError, match=message):
            use()
    assert files_in(bucket) == before
    fastmc.prepare(train[:100], f"{bucket}/logs", overwrite=True)
    assert "1.parquet" not in files_in(f"{bucket}/logs")


def test_damage_is_told_from_a_failure_of_the_server(bucket, s3_server):
    address = upload(STORED / "store-1", f"{bucket}/store")
    ratings = fastmc.open_store(address)
    s3_server.allows = lambda request: request.method != "GET"
    with pytest.raises(StorageError, match="lack the permission"):
        ratings.to_frame()
    s3_server.allows = lambda request: True
    content = files_in(address)["by_user.columns"]
    put(f"{address}/by_user.columns", bytes(len(content)))
    with pytest.raises(InputError, match=f"{address} is damaged .block 0 of by_user.columns has changed"):
        ratings.to_frame()
    put(f"{address}/by_user.columns", content[:-1])
    with pytest.raises(InputError, match=r"by_user\.columns has [\d,]+ bytes"):
        fastmc.open_store(address)


NUMBERS = np.random.default_rng(0).integers(256, size=5 * CHECKSUM_BLOCK // 2, dtype=np.uint8)


@pytest.fixture
def open_column(bucket):
    file = resolved(put(f"{bucket}/numbers", NUMBERS.tobytes()))
    gc.collect()  # the caches of earlier tests count towards the limit
    return lambda: FetchedColumn(file, NUMBERS.dtype, len(NUMBERS), checksums(NUMBERS), lambda *_: True)


def test_a_block_is_fetched_once_and_only_if_it_is_needed(open_column, s3_server):
    column = open_column()
    s3_server.requests.clear()
    cells = slice(CHECKSUM_BLOCK, CHECKSUM_BLOCK + 9)
    with ThreadPoolExecutor(4) as threads:
        assert all(np.array_equal(part, NUMBERS[cells]) for part in threads.map(column.__getitem__, [cells] * 8))
    assert [request.n_bytes for request in s3_server.requests if request.method == "GET"] == [CHECKSUM_BLOCK + 1]


@pytest.mark.parametrize("limit", [0, 1_500_000, 9_000_000])
def test_any_cells_are_read_within_the_limit_of_the_cache(open_column, limit, monkeypatch):
    monkeypatch.setenv("FASTMC_CACHE_GB", str(limit / 1e9))
    room = CacheFile.room()
    columns = [open_column()]
    place = st.integers(0, len(NUMBERS) - 1)

    @given(st.builds(slice, place, place) | st.lists(place).map(lambda places: np.array(places, np.int64)))
    def check(cells):
        assert np.array_equal(columns[0][cells], NUMBERS[cells])

    check()
    assert np.array_equal(columns[0][:], NUMBERS)
    assert columns[0]._is_cached.sum() == {0: 0, 1_500_000: 1, 9_000_000: 3}[limit]
    columns.clear()
    assert CacheFile.room() >= room
