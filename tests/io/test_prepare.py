"""Files become a store that holds just what reading them gives, whole or not at all."""

import datetime
import decimal
import gzip
import io
import os
import resource
import signal
import sys
from unittest import mock

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

import fastmc
from fastmc.data.rows import SparseRows
from fastmc.io.preparation import external_sort
from fastmc.io.store.store_folder import FILES
from tests.helpers import frame, in_child, triples, write_parquet
from tests.io.stores import assert_same_ratings, check_as_read, small_steps

IDS = ["1", "2", "30"], ["7", "07", " 7", "7.0", "1e+05"], ["a", "b", "1", "é"], ["1", "2", "3", "4", "5", "6", ""]
VALUES = ["1", "2", "5"], ["yes", "No", ""], ["1", "0", "NA", "0.5"], ["1", "2", "3", "4", "5", "", "five"]
TIMES = ["1", "2", "300"], ["1", "2.5", ""], ["2024-01-31", "2024-02-01 09:30", ""], ["1", "2", "3", "2024-01-31"]
ROWS = st.tuples(*map(st.sampled_from, (IDS, IDS, VALUES, TIMES))).flatmap(
    lambda pools: st.lists(st.tuples(*map(st.sampled_from, pools)), min_size=1, max_size=25)
)


@settings(max_examples=120)
@given(ROWS, st.booleans(), st.integers(1, 3), st.integers(1, 9))
def test_any_text_gives_the_same_ratings_or_the_same_error(tmp_path_factory, rows, is_timed, n_files, size):
    folder = tmp_path_factory.mktemp("text")
    width = 4 if is_timed else 3
    for part in range(n_files):
        lines = [("user", "item", "rating", "time"), *rows[part::n_files]]
        (folder / f"{part}.csv").write_text("".join(",".join(cells[:width]) + "\n" for cells in lines))
    with small_steps(size):
        check_as_read(folder / "*.csv", folder / "store", n_jobs=1)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.csv", lambda table, path: table.to_csv(path, index=False)),
        ("a.csv.gz", lambda table, path: table.to_csv(path, index=False, sep=";")),
        ("a.jsonl", lambda table, path: table.to_json(path, orient="records", lines=True, date_format="iso")),
        ("a.json", lambda table, path: table.to_json(path, orient="records", date_format="iso")),
        ("a.parquet", lambda table, path: table.to_parquet(path)),
        ("a.parquet", lambda table, path: table.astype({"user": "category", "rating": "float32"}).to_parquet(path)),
    ],
)
def test_each_format_in_many_runs_and_buckets(tmp_path, stars, name, write, monkeypatch):
    monkeypatch.setattr("fastmc.io.readers.parquet._CELLS_PER_BATCH", 2000)
    table = pd.concat([stars, stars[:900].assign(rating=1), stars[:50].assign(rating=np.nan)], ignore_index=True)
    days = np.random.default_rng(0).integers(30, size=len(table))
    write(table.assign(time=pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")), tmp_path / name)
    with small_steps(1000, 9000):
        stored = check_as_read(tmp_path / name, tmp_path / "store", n_jobs=2)
    assert len(stored) == len(stars)
    assert stored.cells.n_repeated == 900
    assert stored.cells.n_empty == 50
    assert {path.name for path in tmp_path.iterdir()} == {name, "store"}
    assert {path.name for path in (tmp_path / "store").iterdir()} == set(FILES)


def test_files_whose_types_differ(tmp_path):
    frame((1, 1, 5), (2, 1, 4)).astype("int8").to_parquet(tmp_path / "1.parquet")
    frame((2, 1, 1.5), (3000, 2, None)).to_parquet(tmp_path / "2.parquet")
    frame(("x", 2, 3), ("1", 1, 2)).to_parquet(tmp_path / "3.parquet")
    with small_steps(1):
        assert triples(check_as_read(tmp_path / "[12].parquet", tmp_path / "s")) == [(1, 1, 5), (2, 1, 1.5)]
        assert triples(check_as_read(tmp_path / "*.parquet", tmp_path / "s"))[::2] == [("1", 1, 2), ("x", 2, 3)]


TYPED = {
    "no type": pa.nulls(6),
    "all empty": pa.nulls(6, pa.int64()),
    "bool": pa.array([True, False] * 3),
    "gaps": pa.array([None, None, None, 4, 5, 4]),
    "uint8": pa.array([1, 2, 3, 1, 2, 255], pa.uint8()),
    "uint64": pa.array([1, 2, 3, 1, 2, 2**64 - 1], pa.uint64()),
    "whole floats": pa.array([1.0, 2.0, 0.0, -0.0, 1.0, 3.0]),
    "float32": pa.array([0.1, 2, 0.1, 1, 1, float("nan")], pa.float32()),
    "decimal": pa.array([decimal.Decimal(number) for number in ("1.5", "2.0")] * 3),
    "large text": pa.array(["yes", "no", "yes", "no", "no", None], pa.large_string()),
    "categories": pa.DictionaryArray.from_arrays(pa.array([2, 0, 0, 2, 2, 0]), ["1", "unused", "3"]),
    "bytes": pa.array([b"a", b"b"] * 3),
    "days": pa.array([datetime.date(2024, 1, 1 + day % 4) for day in range(6)]),
    "zoned": pa.array([5, None, 3, 9, 1, 2], pa.timestamp("ms", "Asia/Tokyo")),
    "views": pa.array(["1", "2", None] * 2, pa.string_view()),
    "views of bytes": pa.array([b"a", b"b"] * 3, pa.binary_view()),
    "whole decimals": pa.array([1, 2, 3, 10**30, 2, 1], pa.decimal128(38)),
    "halves": pa.array(np.array([1, 2, 3] * 2, np.float16)),
    "records": pa.array([{"a": 1}] * 6),
    "clock": pa.array([datetime.time(hour) for hour in range(6)]),
    "lists": pa.array([[1]] * 6),
}


@pytest.mark.parametrize("role", ["user", "rating", "time"])
@pytest.mark.parametrize("kind", TYPED)
def test_a_column_of_any_type(tmp_path, role, kind):
    if kind == "halves" and "halffloat" not in str(pc.get_function("dictionary_encode").kernels):
        pytest.skip("This release of Arrow cannot hash half floats.")
    columns = {"user": [1, 2, 3] * 2, "item": [7, 7, 7, 7, 8, 9], "rating": [1, 2, 3, 4, 5, 1], role: TYPED[kind]}
    for part in range(3):
        write_parquet(pa.table(columns)[2 * part : 2 * part + 2], tmp_path / f"{part}.parquet")
    with small_steps(2):
        check_as_read(tmp_path / "*.parquet", tmp_path / "store", n_jobs=1)


def test_wide_tables_matrices_and_codes(tmp_path, saved):
    wide = saved("user,a,b,c\nann,1,,9\nbo,6,1,1\n")
    stored = check_as_read(wide, tmp_path / "s", layout="wide", likes=1, dislikes=6, missing=np.int8(9))
    assert triples(stored) == [("ann", "a", 1), ("bo", "a", 0), ("bo", "b", 1), ("bo", "c", 1)]
    assert 'line 2, column "c"' in check_as_read(wide, tmp_path / "s", layout="wide", likes=1, dislikes=6)
    scipy.sparse.save_npz(tmp_path / "m.npz", scipy.sparse.csr_array([[1, 0], [2, 3]]))
    assert triples(check_as_read(tmp_path / "m.npz", tmp_path / "s")) == [(0, 0, 1), (1, 0, 2), (1, 1, 3)]


def test_an_unclear_time_in_a_late_run_is_named(tmp_path, saved):
    rows = "".join(f"{user},1,{user % 5},{user}\n" for user in range(50))
    with small_steps(10, 100):
        message = check_as_read(saved(f"user,item,rating,time\n{rows}3,1,1,soon\n"), tmp_path / "store")
    assert 'line 52: the time "soon" is not clear' in message


def test_a_cell_of_several_lines_late_in_a_file(tmp_path, saved):
    rows = []
    for user in range(99):
        review = '"a\nb"' if user == 70 else '"c"'
        rows.append(f"{user},1,{user % 5},{review}\n")
        if user % 9 == 0:
            rows.append("\n")
    with small_steps(10, 100):
        stored = check_as_read(saved("user,item,rating,review\n" + "".join(rows)), tmp_path / "s")
    assert triples(stored) == [(user, 1, user % 5) for user in range(99)]
    assert stored.cells.n_repeated == 0


def test_standard_input_waits_on_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(b"user,item,rating\n1,2,3\n"))))
    monkeypatch.setattr("fastmc.io.readers.input_file._read_into_memory", None)
    assert triples(fastmc.prepare("-", tmp_path / "store")) == [(1, 2, 3)]


def test_no_sort_outgrows_its_bucket_however_skewed_the_ratings(tmp_path):
    random = np.random.default_rng(0)

    def skewed_ids(n_ids):
        return np.where(random.random(20_000) < 0.4, 0, random.integers(n_ids, size=20_000))

    users = skewed_ids(300)
    items = skewed_ids(200)
    pd.DataFrame({"user": users, "item": items, "rating": random.integers(5, size=20_000)}).to_csv(tmp_path / "a.csv")
    loaded = fastmc.read_ratings(tmp_path / "a.csv")
    sort = SparseRows.from_cells
    with small_steps(500, 4000), mock.patch.object(SparseRows, "from_cells", side_effect=sort) as sorts:
        assert_same_ratings(fastmc.prepare(tmp_path / "a.csv", tmp_path / "store"), loaded)
    assert max(len(call.args[0]) for call in sorts.call_args_list) <= 500 + 200


def test_frames_ratings_and_stores(tmp_path, stars):
    table = stars.assign(user=[7 if user == "u7" else user for user in stars.user], time=stars.index / 2)
    loaded = fastmc.Ratings.from_frame(table, likes=[4, 5], dislikes=[1, 2], missing=3)
    assert_same_ratings(fastmc.prepare(table, tmp_path / "a", likes=[4, 5], dislikes=[1, 2], missing=3), loaded)
    assert_same_ratings(fastmc.prepare(loaded, tmp_path / "b"), loaded)
    assert_same_ratings(fastmc.prepare(tmp_path / "b", tmp_path / "a"), loaded)
    for source, options in (table, {"sep": ";"}), (loaded, {"missing": 3}), (tmp_path / "b", {"header": False}):
        with pytest.raises(fastmc.InputError, match=f"{next(iter(options))}= .* does not apply"):
            fastmc.prepare(source, tmp_path / "a", **options)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_it_replaces_only_an_older_store(tmp_path, saved):
    file = saved("user,item,rating\n1,2,3\n")
    old = fastmc.prepare(frame((9, 9, 9)), tmp_path / "store")
    (tmp_path / "mine").mkdir()
    np.savez(tmp_path / "mine/index.npz", [1])
    before = contents(tmp_path)
    for source, folder, cause in [
        (file, file, "is a file"),
        (frame((1, 2, 3)), tmp_path, "not a store"),
        (file, tmp_path / "mine", "holds index.npz"),
        (file, tmp_path / "store/inner", "lies in the store"),
        (old, tmp_path / "store", "holds their input"),
        (tmp_path / "store", tmp_path / "store", "holds their input"),
        (tmp_path / "store/index.npz", tmp_path / "store", "holds their input"),
    ]:
        with pytest.raises(fastmc.InputError, match=cause):
            fastmc.prepare(source, folder)
    assert contents(tmp_path) == before
    assert triples(fastmc.prepare(file, tmp_path / "store")) == [(1, 2, 3)]
    assert triples(old) == [(9, 9, 9)]


@pytest.mark.parametrize("mishap", ["kill", "full disk", "Ctrl-C"])
def test_the_older_store_survives(tmp_path, stars, mishap):
    stars.to_csv(tmp_path / "a.csv")
    fastmc.prepare(frame((9, 9, 9)), tmp_path / "store")
    before = contents(tmp_path)

    def fail():
        if mishap == "full disk":
            resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))
        signal.signal(signal.SIGINT, signal.default_int_handler)
        number = signal.SIGKILL if mishap == "kill" else signal.SIGINT
        with (
            mock.patch.object(external_sort.StoreWriter, "finish", side_effect=lambda *_: os.kill(os.getpid(), number)),
            pytest.raises(KeyboardInterrupt) if mishap == "Ctrl-C" else pytest.raises(OSError, match=r"large.*store"),
        ):
            fastmc.prepare(tmp_path / "a.csv", tmp_path / "store", n_jobs=1)

    assert in_child(fail) == (-signal.SIGKILL if mishap == "kill" else 0)
    assert before.items() <= contents(tmp_path).items()
    assert len(list(tmp_path.iterdir())) == 2 + (mishap == "kill")
    fastmc.prepare(tmp_path / "a.csv", tmp_path / "store")
    assert len(list(tmp_path.iterdir())) == 2
