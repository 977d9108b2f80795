"""Appending gives what one `prepare` of all the files gives, and every earlier version stays readable."""

import pickle
import shutil
import weakref
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import fastmc
from fastmc.data.row_merging import merge_two
from fastmc.data.rows import SparseRows
from fastmc.io.preparation import compaction
from fastmc.io.store.merged_index import MergedIndex
from fastmc.runtime.disk_cache import CacheFile
from tests.helpers import STORED, frame, triples
from tests.io.stores import arrays_of

TIMED = "user", "item", "rating", "time"
NAMED = {"user": "user", "item": "item"}


def append(table, folder, **options):
    return fastmc.prepare(table, folder, append=True, n_jobs=1, **options)


def assert_same_cells(actual, expected):
    for own, other in zip(arrays_of(actual), arrays_of(expected), strict=True):
        assert_array_equal(own, other)
        assert own is None or own.dtype.kind == other.dtype.kind
    assert_array_equal(actual.cells.times, expected.cells.times)
    assert actual.summary_with("") == expected.summary_with("")
    assert (actual.cells.time_unit, actual.cells.words) == (expected.cells.time_unit, expected.cells.words)


def check_as_read_at_once(texts, folder, **options):
    """Append each text as a file. Then check every version, as a model would open it again."""
    files = [folder / f"{day}.csv" for day in range(len(texts))]
    versions = []
    for file, text in zip(files, texts, strict=True):
        file.write_text(text)
        versions.append(pickle.dumps(append(file, folder / "store", **options)))
    for day, version in enumerate(versions):
        assert_same_cells(pickle.loads(version), fastmc.read_ratings(files[: day + 1], **options))
    return pickle.loads(versions[-1])


DAY = st.lists(st.tuples(st.integers(0, 12), st.integers(8, 11), st.integers(1, 5), st.integers(0, 3)), min_size=1)


@settings(max_examples=15)
@given(st.lists(DAY, min_size=2, max_size=5), st.booleans(), st.booleans(), st.booleans(), st.sampled_from([0, 10]))
def test_every_version_is_as_its_files_read_at_once(tmp_path_factory, days, is_timed, implicit, has_text_ids, ratio):
    role = "count" if implicit else "rating"
    columns = ["user", "item", role, "time"]
    days[0].append(("a" if has_text_ids else 6, 9, 1, 0))
    texts = [frame(*day, columns=columns)[columns[: 3 + is_timed]].to_csv(index=False) for day in days]
    with mock.patch.multiple(compaction, SIZE_RATIO=ratio, CHEAP_SHARE=1):
        check_as_read_at_once(texts, tmp_path_factory.mktemp("days"), implicit=implicit, **NAMED, **{role: role})


@pytest.mark.parametrize("dtype", [np.uint8, np.uint32, np.float64])
@pytest.mark.parametrize("is_renumbered", [False, True])
def test_the_merge_equals_that_of_dense_tables(dtype, is_renumbered):
    random = np.random.default_rng(0)
    shares = random.choice([0, 0.02, 0.3, 1], (2, 40, 1))
    older, newer = random.integers(1, 99, (2, 40, 120)) * (random.random((2, 40, 120)) < shares)
    older = older[:, :100]
    column_map = np.sort(random.choice(120, 100, replace=False)).tolist() if is_renumbered else []

    def sparse(dense):
        rows, columns = np.nonzero(dense)
        return SparseRows(
            rows.searchsorted(np.arange(41)), columns.astype(np.uint32), dense[rows, columns].astype(dtype), 0
        )

    expected = np.zeros_like(newer)
    expected[:, column_map or np.arange(100)] = older
    expected = sparse(np.where(newer, newer, expected))
    merged = merge_two(sparse(older), sparse(newer), np.array(column_map, np.uint32))
    for name in "indptr", "columns", "codes":
        assert_array_equal(getattr(merged, name), getattr(expected, name), strict=True)


@pytest.mark.parametrize(
    ("days", "options"),
    [
        (["user,item,rating\n1,1,5\n", "rating,item,user\n2.5,2,1\n"], {}),
        (["who,what,grade\n1,20,5\n2,31,3\n1,47,1\n", "grade,what,who\n4,7,1\n"], {}),
        (["user,item,rating\n1,1,like\n", "user,item,rating\n1,2,dislike\n", "user,item,rating\n1,3,pass\n"], {}),
        (["a,b,c\n1,2,\n,3,4\n", "c,a,d\n5,5,2\n"], {"layout": "wide"}),
        (["user,item,rating\n1,1,strongly agree\n", "user,item,rating\n1,2,agree\n"], {}),
        (["user,item,rating\n1,1,6\n1,2,9\n", "user,item,rating\n2,1,1\n"], {"likes": 1, "dislikes": 6, "missing": 9}),
        (["user,item,rating\n1,1,5\n", f"user,item,rating\n{2**63},1,3\n"], {}),
        (["user,item,rating\nb,1,5\n007,1,2\n", "user,item,rating\n10,1,3\n9,1,3\n7,1,1\n"], {}),
        (["user,item,rating,time\n1,1,5,7\n", "user,item,rating,time\n1,1,3,7.5\n1,2,4,\n"], {}),
        (["user,item,rating,time\n1,1,5,13/01/2024\n", "user,item,rating,time\n1,1,3,01/02/2024\n"], {}),
        (["user,item,rating,time\n1,1,5,2024-01-31\n", "user,item,rating,time\n1,1,3,\n2,1,3,\n"], {}),
        (
            [
                "user,item,rating,time\n1,1,5,2024-01-31\n",
                "user,item,rating,time\n2,1,3,2024-02-01 00:00:00.000000001\n",
            ],
            {},
        ),
        (["user,item,rating,time\n1,1,5,soon\n", "user,item,rating,time\n1,2,3,7\n1,1,5,8\n"], {}),
        (
            ["user,item,count\n1,1,200\n2,1,1\n", "user,item,count\n1,1,0.5\n", "user,item,count\n3,1,200\n"],
            {"implicit": True},
        ),
    ],
)
def test_what_a_day_may_bring(tmp_path, days, options):
    check_as_read_at_once(days, tmp_path, **options)


def test_the_store_supplies_its_options(tmp_path):
    append(frame((1, 1, "a"), (1, 2, "b"), (1, 3, "?")), tmp_path / "codes", likes="a", dislikes="b", missing="?")
    append(frame(("2", 1, "b"), ("2", 2, "?")), tmp_path / "codes")
    append(frame((3, 1, "c")), tmp_path / "codes", likes="c")
    assert triples(append(frame((4, 1, "c")), tmp_path / "codes"))[2:] == [(2, 1, 0), (3, 1, 1), (4, 1, 1)]
    append(frame((1, 1), columns=NAMED), tmp_path / "clicks", implicit=True)
    assert append(frame((1, 1), (1, 1), columns=NAMED), tmp_path / "clicks").values.tolist() == [3]


def test_a_day_is_not_judged_as_a_whole_table(tmp_path):
    day = frame(*((user, item, 1 + user % 5) for user in range(30) for item in range(9)))
    with pytest.raises(fastmc.InputError, match="only one value for each user"):
        append(day, tmp_path / "store")
    assert not (tmp_path / "store").exists()
    append(frame((99, 1, 5)), tmp_path / "store")
    assert len(append(day, tmp_path / "store")) == 271


@pytest.mark.parametrize(
    ("first", "day", "options", "cause"),
    [
        (frame((1, 1, 5)), frame(("x", 1, 5)), {}, 'ids are 64-bit integers, and the new user id "x"'),
        (frame((-1, 1, 5)), frame((2**63, 1, 5)), {}, "does not fit among them"),
        (frame((1, 1, 5)), frame((1, 2, "yes")), {}, "numbers on another scale"),
        (frame((1, 1, "yes")), frame((1, 2, 4)), {}, "holds likes and dislikes"),
        (frame((1, 1, 5)), frame((1, 2, 1_700_000_000)), {}, "look like times"),
        (frame((1, 1, 5)), frame((1, 2, 4)), {"likes": 5, "dislikes": 4}, "contradict the store"),
        (frame((1, 1, 5)), frame((1, 2, 4), columns=("user", "a", "b")), {}, 'item column was called "item"'),
        (frame((1, 1, 5, 10**9), columns=TIMED), frame((1, 2, 4, 10**12), columns=TIMED), {}, "different units"),
        (frame((1, 1, 5)), frame((1, 2, 4)), {"missing": 5}, "contradict the store"),
        (frame((1, 1, 5)), frame((1, 2, 4)), {"implicit": True}, "holds ratings"),
        (frame((1, 1, 5)), frame((1, 2, 4, 9), columns=TIMED), {}, "the store has none"),
        (frame((1, 1, 5, 9), columns=TIMED), frame((1, 2, 4)), {}, "new ratings have none"),
        (frame((1, 1, 5, 9), columns=TIMED), frame((1, 2, 4, "2024-01-31"), columns=TIMED), {}, "new ones are dates"),
        (frame((1, 1, 5, 9), columns=TIMED), frame((1, 2, 4, "soon"), columns=TIMED), {}, "not clear"),
        (frame((1, 1, 5, "soon"), columns=TIMED), frame((1, 1, 4, 9), columns=TIMED), {}, "times decide"),
    ],
)
def test_a_contradiction_is_refused(tmp_path, first, day, options, cause):
    append(first, tmp_path)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    with pytest.raises(fastmc.InputError, match=cause):
        append(day, tmp_path, **options)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_the_first_night_gives_the_fingerprint_of_a_plain_store(tmp_path, train):
    first, plain = append(train, tmp_path / "first"), fastmc.prepare(train, tmp_path / "plain")
    assert first.by_user.address.fingerprint == plain.by_user.address.fingerprint


def test_scattered_and_partial_reads(tmp_path, train):
    table = train.assign(time=train.index)
    append(table[table.index % 12 > 0], tmp_path)
    appended = append(table[table.index % 12 == 0], tmp_path)
    whole = fastmc.Ratings.from_frame(table)
    assert appended.by_user.index.n_parts == 2
    random = np.random.default_rng(0)
    for places in random.integers(len(table), size=5), random.integers(len(table), size=999), slice(7, 70), slice(3, 3):
        assert_array_equal(appended.by_user.cells(places), whole.by_user.cells(places))
        assert_array_equal(appended.by_item.cells(places), whole.by_item.cells(places))
        assert_array_equal(appended.cells.time_column[places], whole.cells.time_column[places])


@pytest.mark.parametrize("room", ["0", "0.0004", "1"])
def test_blocks_that_are_read_again_are_kept_if_they_find_room(tmp_path, monkeypatch, room):
    random = np.random.default_rng(0)
    table = pd.DataFrame({name: random.integers(size, size=120_000) for name, size in [("user", 999), ("item", 999)]})
    table["rating"] = np.where(table.index < 100_000, table.index % 5, table.index % 300)
    append(table[:100_000], tmp_path)
    rows = append(table[100_000:], tmp_path).by_user
    expected = fastmc.Ratings.from_frame(table).by_user
    monkeypatch.setattr(CacheFile, "_all", weakref.WeakSet())
    monkeypatch.setattr(CacheFile, "is_on_disk", lambda: True)
    monkeypatch.setenv("FASTMC_CACHE_GB", room)
    for _ in range(40):  # enough for the slowest disk
        with mock.patch.object(MergedIndex, "_merged", autospec=True, side_effect=MergedIndex._merged) as merge:
            for block in rows.blocks:
                assert_array_equal(rows.part(block).columns, expected.part(block).columns)
    assert merge.call_count == {"0": 2, "0.0004": 1, "1": 0}[room]
    for places in random.integers(rows.n_cells, size=99), slice(7, 99_999, 3), slice(3, 3):
        assert_array_equal(rows.cells(places), expected.cells(places))
    assert_array_equal((rows.columns, rows.codes), (expected.columns, expected.codes))


def test_the_store_is_rewritten_only_once_it_has_doubled():
    sizes = [1000]
    for day in range(1, 102):
        sizes.append(10)
        parts = [mock.Mock(n_cells=size, entry=mock.Mock(first=first)) for first, size in enumerate(sizes)]
        first = compaction.first_to_merge(parts)
        sizes[first:] = [sum(sizes[first:])] if sizes[first:] else []
        assert len(sizes) <= 6
        assert (first == 0) == (day == 101)


@pytest.mark.parametrize("estimator", [fastmc.GS1MC(max_iter=2), fastmc.ImplicitRecommender()])
def test_models_of_each_version(tmp_path, train, estimator):
    table = train.assign(time=train.index).sample(frac=1, random_state=0)
    store = tmp_path / "store"
    options = {"implicit": isinstance(estimator, fastmc.ImplicitRecommender)}
    newcomer = frame(("a", table.item[0], 5, 0), columns=TIMED)
    days = [
        table[:3000],
        table[3000:3150],
        pd.concat([newcomer, table[:99].assign(rating=1, time=10**6)]),
        table[3150:],
    ]
    lists = []
    for number, day in enumerate(days):
        estimator.fit(append(day, store, **options)).save(tmp_path / f"{number}.fastmc")
        lists.append(estimator.recommend())
        if number == 2:
            assert lists[-1].equals(
                estimator.fit(fastmc.Ratings.from_frame(pd.concat(days[:3]), **options)).recommend()
            )
    for number, expected in enumerate(lists):
        assert fastmc.load(tmp_path / f"{number}.fastmc").recommend().equals(expected)


def test_a_checkpoint_knows_its_version(tmp_path, train):
    append(train, tmp_path / "store")
    fastmc.GS1MC(max_iter=1).fit(append(train[:1].assign(rating=1), tmp_path / "store"), checkpoint=tmp_path / "run")
    fastmc.GS1MC(max_iter=2).fit(fastmc.open_store(tmp_path / "store"), checkpoint=tmp_path / "run")
    with pytest.raises(fastmc.InputError, match="checkpoint"):
        fastmc.GS1MC().fit(append(train[:1].assign(rating=2), tmp_path / "store"), checkpoint=tmp_path / "run")


@pytest.mark.parametrize(
    "name",
    ["store-1", "store-2", *(f"stores-0.3.0/{name}" for name in ("flags", "many-values", "unsigned", "unclear-times"))],
)
def test_stores_of_earlier_releases(tmp_path, name):
    store = shutil.copytree(STORED / name, tmp_path / "store")
    old = fastmc.open_store(store)
    day = pd.read_csv(STORED / f"{name}.csv")
    user = day.columns[0]
    day[user] = day[user] + "2" if old.users.ids.dtype == object else day[user] + 1000
    assert len(append(day, store)) == 2 * len(old)
    assert_same_cells(pickle.loads(pickle.dumps(old)), fastmc.open_store(STORED / name))
    if name == "store-1":
        before, after = (fastmc.load(STORED / "format-2-store.fastmc", store=place) for place in (STORED / name, store))
        assert after.recommend().equals(before.recommend())


def test_the_command(run):
    Path("today.csv").write_text("user,item,rating,time\nnew,new,5,9\n")
    run("prepare ratings.csv --out store --append")
    Path("store/notes").mkdir()
    run("prepare today.csv --out store --append")
    assert "have been appended before" in run("prepare today.csv --out store --append")[1]
    assert "appends: 1; parts on disk: 2" in run("info store")[0]
    assert "overwrite the input" in run("prepare store --out store --append", status=2)[1]
    Path("other").mkdir()
    Path("other/notes.txt").touch()
    assert "so it is not a store" in run("prepare today.csv --out other --append", status=2)[1]
    Path("store/notes").rmdir()
    run("prepare today.csv --out store")
    assert len(fastmc.open_store("store")) == 1
