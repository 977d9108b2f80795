"""An open store: as good as ratings in memory, and never trusted unchecked."""

import json
import pickle
import shutil
import zlib
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import fastmc
from fastmc.attacks.timed_ratings import timed_frame
from fastmc.data.array_ops import CHECKSUM_BLOCK
from fastmc.data.ids import IdMap
from fastmc.factors.half_sweep import HalfSweep
from fastmc.factors.likelihood import Likelihood
from fastmc.io.store import index
from fastmc.io.store.contents import write_contents
from fastmc.io.store.mapped_columns import MappedColumn
from fastmc.io.store.store_folder import FILES
from fastmc.runtime.workers import Workers
from support.random_problems import random_side
from tests.contract.jobs import ESTIMATORS
from tests.helpers import STORED, frame, p_like, triples
from tests.io.stores import assert_same_ratings
from tests.mishaps import flipped


@pytest.fixture
def timed(train):
    return train.assign(time=train.index)


@pytest.fixture
def store(tmp_path, timed):
    fastmc.prepare(timed, tmp_path / "store")
    return tmp_path / "store"


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_fit_from_a_store_equals_the_fit_from_memory(name, store, timed):
    estimator = ESTIMATORS[name]
    both = fastmc.open_store(store), fastmc.Ratings.from_frame(timed)
    stored, loaded = (estimator.make(n_jobs=1).fit(ratings) for ratings in both)
    pd.testing.assert_frame_equal(estimator.rows(stored), estimator.rows(loaded), check_exact=True)
    if estimator.predicts:
        assert_array_equal(p_like(stored, both[0]), p_like(loaded, both[1]))
        assert stored.recommend().equals(loaded.recommend())


def test_what_else_takes_ratings(store, timed, model):
    stored = fastmc.open_store(store)
    loaded = fastmc.Ratings.from_frame(timed)
    for make in (
        lambda ratings: pickle.loads(pickle.dumps(ratings)),
        lambda ratings: ratings.split(by="time")[1],
        lambda ratings: ratings.without(users="u1"),
        lambda ratings: fastmc.simulate_attack(ratings, burst=0.1).ratings,
    ):
        assert_same_ratings(make(stored), make(loaded))
    part = fastmc.GS1MC(max_iter=1).fit(timed[:2000])
    assert dict(fastmc.evaluate(part, stored)) == dict(fastmc.evaluate(part, loaded))
    assert_array_equal(p_like(model.fold_in(stored), timed), p_like(model.fold_in(loaded), timed))


def test_opening_reads_no_block_even_under_a_models_codes(tmp_path, timed):
    table = timed.assign(rating=np.where(timed.rating > 3, 1, 6))
    model = fastmc.GS1MC(max_iter=1).fit(fastmc.Ratings.from_frame(table, likes=1, dislikes=6))
    table.to_csv(tmp_path / "a.csv", index=False)
    with mock.patch.object(MappedColumn, "__getitem__", side_effect=AssertionError):
        fastmc.prepare(tmp_path / "a.csv", tmp_path / "store").summary()
        stored = fastmc.read_ratings(tmp_path / "store", model=model)
    assert_same_ratings(stored, fastmc.read_ratings(tmp_path / "a.csv", model=model))
    assert stored.value_counts.tolist() == [sum(table.rating == 6), sum(table.rating == 1)]


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("mishap", ["missing", "empty", "cut", "flipped"])
def test_a_damaged_file_is_named(store, name, mishap):
    whole = (store / name).read_bytes()
    (store / name).unlink()
    if mishap != "missing":
        (store / name).write_bytes({"empty": b"", "cut": whole[:-1]}.get(mishap, flipped(whole, len(whole) // 2, 7)))
    with pytest.raises(fastmc.InputError, match=f"The store .* is damaged .*{name}"):
        fastmc.AttackDetector().fit(fastmc.open_store(store))
    assert triples(fastmc.prepare(frame((1, 2, 3)), store)) == [(1, 2, 3)]


def test_what_is_no_store_or_too_new(tmp_path, monkeypatch):
    for folder, cause in (tmp_path, "is not a store"), (tmp_path / "absent", "does not exist"):
        with pytest.raises(fastmc.InputError, match=cause):
            fastmc.open_store(folder)
    with monkeypatch.context() as patch:
        patch.setattr("fastmc.io.store.store_writer.FORMAT_OF_RATINGS", index.FORMAT + 1)
        with pytest.raises(fastmc.InputError, match="needs a newer release"):
            fastmc.prepare(frame((1, 2, 3)), tmp_path / "store")
    with pytest.raises(fastmc.InputError, match="needs a newer release"):
        fastmc.open_store(tmp_path / "store")


@pytest.mark.parametrize(
    "command",
    [
        "info {} --json",
        "evaluate {} --by-time",
        "evaluate {} --model model.fastmc",
        "cluster {} --user-clusters 2 --item-clusters 2",
        "detect {}",
        "simulate {}",
    ],
)
def test_commands_take_a_store(run, train, command):
    fastmc.GS1MC(max_iter=1).fit(train[:2000]).save("model.fastmc")
    assert "by 300 users of 120 items" in run("prepare ratings.csv --out store")[1]
    stored, loaded = (run(command.format(source))[0] for source in ("store", "ratings.csv"))
    if "--json" in command:
        stored = json.loads(stored)
        loaded = json.loads(loaded)
        assert stored.pop("store")["bytes"] == sum(file.stat().st_size for file in Path("store").iterdir())
    assert stored == loaded


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("fit store --out store/index.npz", "would overwrite the input"),
        ("fit store --out store/model.fastmc", "lies in the store"),
        ("detect store --out link/suspects.csv", "lies in the store"),
        ("recommend model.fastmc --out store/lists.csv", "lies in the store"),
        ("demo store --pages store", "lies in the store"),
        ("demo store --pages store/pages", "lies in the store"),
        ("prepare store --out link", "overwrite the input"),
        ("prepare ratings.csv --out model.fastmc", "is a file"),
        ("fit store --likes 5 --dislikes 1 --out m", "(--likes) does not apply"),
        ("fit store ratings.csv --out m", "only by itself"),
    ],
)
def test_refusals_leave_the_store_alone(run, store, command, cause):
    Path("link").symlink_to(store)
    before = {file: file.read_bytes() for file in store.iterdir()}
    assert cause in run(command, status=2)[1]
    assert {file: file.read_bytes() for file in store.iterdir()} == before


@pytest.fixture
def far_store(tmp_path, store):
    """The store behind a first user and a first item whose 2³² + 2²⁰ cells are holes in the files."""
    near = fastmc.open_store(store)
    far = tmp_path / "far"
    n_holes = 2**32 + CHECKSUM_BLOCK
    far.mkdir()
    indptrs = {}
    files = {}
    for direction, rows in ("by_user", near.by_user), ("by_item", near.by_item):
        indptrs[direction] = np.append(0, rows.indptr + n_holes)
        for name, numbers in ("columns", rows.columns + np.uint32(1)), ("codes", rows.codes):
            with (far / f"{direction}.{name}").open("wb") as file:
                file.seek(n_holes * numbers.itemsize)
                file.write(numbers.data)
            hole_sum = zlib.crc32(bytes(CHECKSUM_BLOCK * numbers.itemsize))
            sums = [hole_sum] * (n_holes // CHECKSUM_BLOCK) + [zlib.crc32(numbers.data)]
            files[f"{direction}.{name}"] = SimpleNamespace(dtype=numbers.dtype, checksums=np.array(sums, np.uint32))
    users, items = (IdMap(np.append(np.array(["a"], object), id_map.ids)) for id_map in (near.users, near.items))
    value_counts = near.value_counts + n_holes * (np.arange(len(near.values)) == 0)
    write_contents(far / "contents.npz", replace(near.cells, users=users, items=items), value_counts)
    index.write_index(far, index.FORMAT_OF_RATINGS, len(near.values), indptrs, files)
    yield far
    shutil.rmtree(far)


def test_offsets_past_32_bits(store, far_store):
    near = fastmc.open_store(store)
    far = fastmc.open_store(far_store)
    assert len(far) == 2**32 + CHECKSUM_BLOCK + len(near)
    for own, shifted in (near.by_user, far.by_user), (near.by_item, far.by_item):
        rows = np.array([50, 3, 119])
        for expected, actual in (
            (own.part(slice(5, 90)), shifted.part(slice(6, 91))),
            (own.take(rows), shifted.take(rows + 1)),
        ):
            assert_array_equal(expected.indptr, actual.indptr)
            assert_array_equal(expected.columns + 1, actual.columns)
            assert_array_equal(expected.codes, actual.codes)


def test_a_half_sweep_past_32_bits(store, far_store):
    near = fastmc.open_store(store).by_user
    far = fastmc.open_store(far_store).by_user
    far.blocks = far.blocks[1:]  # all but the row of holes
    random = np.random.default_rng(0)
    table = Likelihood.from_counts(np.ones(5, int), 3)
    users = random_side(random, "user", far.n_rows, 4)
    items = random_side(random, "item", far.n_columns, 4)
    near_users, near_items = (side.take(np.arange(1, len(side))) for side in (users, items))
    before = users.factors.copy()
    with Workers(1) as workers:
        HalfSweep(users, items, far, table, workers).newton_step()
        HalfSweep(near_users, near_items, near, table, workers).newton_step()
    assert_array_equal(users.factors[1:], near_users.factors)
    assert (users.factors != before).any(axis=(1, 2)).tolist() == [False] + [True] * near.n_rows


@pytest.mark.parametrize(("times", "cause"), [({}, "no time column"), ({"time": ["soon", "later"]}, '"soon" is not')])
def test_a_store_remembers_why_it_has_no_times(tmp_path, times, cause):
    stored = fastmc.prepare(frame((1, 1, 5), (2, 1, 1)).assign(**times), tmp_path / "store")
    assert bool(stored.cells.time_error) == bool(times)
    with pytest.raises(fastmc.InputError, match=cause):
        stored.split(0.5, by="time")


def test_a_deleted_store_is_reported_without_workers_and_can_be_prepared_again(store, timed, held_out, tmp_path):
    fitted = fastmc.GS1MC(max_iter=1).fit(fastmc.open_store(store))
    fitted.save(tmp_path / "model")
    expected = fitted.recommend("u1")
    shutil.rmtree(store)
    model = fastmc.load(tmp_path / "model")
    for use in lambda: fastmc.evaluate(model, held_out), model.recommend, lambda: model.fold_in(held_out):
        with pytest.raises(fastmc.InputError, match=r"cannot see.*store=.*deleted") as failure:
            use()
        assert "worker" not in str(failure.value)
    with pytest.raises(fastmc.InputError, match="Every worker needs it at that path"):
        model.model_.history.opener()()
    fastmc.prepare(timed, store)
    assert model.recommend("u1").equals(expected)


def test_dates_stay_dates(run):
    table = pd.read_csv("ratings.csv")
    table["time"] = pd.Timestamp("2024-01-31 09:30") + pd.to_timedelta(table.time.where(table.index > 0), "min")
    table.to_csv("dated.csv", index=False)
    run("prepare dated.csv --out store")
    for command in "detect dated.csv --clean out.csv", "simulate store --no-detect --out out.csv --force":
        run(command)
        both = pd.read_csv("out.csv", parse_dates=["time"]).merge(table, on=["user", "item"])
        assert len(both) > 9000
        assert_array_equal(both.time_x, both.time_y)


def test_a_models_columns_hold_beside_a_named_one(saved):
    model = fastmc.GS1MC(max_iter=1).fit(frame((1, 1, 1), (2, 2, 0), columns=("who", "what_id", "rating")))
    assert triples(fastmc.read_ratings(saved("what_id,who,a,b\n7,8,0,1\n"), rating="b", model=model)) == [(8, 7, 1)]


def test_a_store_of_format_1_opens(monkeypatch):
    """The store was prepared once from the table beside it. Never regenerate it."""
    monkeypatch.chdir(STORED)
    stored = fastmc.open_store("store-1")
    table = pd.read_csv("store-1.csv", parse_dates=["date"])
    table = table[table.vote != "?"].drop_duplicates(["reader", "book"], keep="last").sort_values(["reader", "book"])
    assert_array_equal(timed_frame(stored), table)
    assert_array_equal(stored.users.ids[stored.by_item.columns], table.sort_values(["book", "reader"]).reader)
    assert stored.cells.names == ("reader", "book")
    assert stored.cells.n_repeated == stored.cells.n_empty == 1
    assert stored.cells.time_error == ""
    assert str(stored.cells.meaning) == "likes = good; dislikes = bad; missing = ?"


@pytest.mark.parametrize("name", ["flags", "many-values", "unsigned", "unclear-times"])
def test_each_kind_of_store_that_0_3_0_wrote_opens(name):
    stored = fastmc.open_store(STORED / "stores-0.3.0" / name)
    loaded = fastmc.Ratings.from_frame(pd.read_csv(STORED / "stores-0.3.0" / f"{name}.csv"))
    assert triples(stored) == triples(loaded)
    assert_array_equal(stored.cells.times, loaded.cells.times)
    assert bool(stored.cells.time_error) == bool(loaded.cells.time_error)


def test_a_split_in_memory_that_cannot_fit_is_refused_and_one_of_a_store_fits(store, timed, monkeypatch):
    loaded = fastmc.Ratings.from_frame(timed)
    stored = fastmc.open_store(store)
    monkeypatch.setattr("fastmc.runtime.memory._ALWAYS_FITS", 0)
    monkeypatch.setattr("fastmc.runtime.memory.available_memory", lambda: len(timed))
    with pytest.raises(fastmc.InputError, match=rf"Splitting {len(timed):,} ratings needs about .* GB.* Make a store"):
        loaded.split()
    assert sum(map(len, stored.split(by="time"))) == len(timed)


def test_a_split_is_that_of_earlier_releases():
    """Models are compared over months on the same held-out pairs."""
    held_out = [(3, "i4"), (4, "i2"), (4, "i4"), (5, "i1"), (5, "i5")]
    users, items = np.divmod(np.arange(36), 6)
    table = pd.DataFrame({"user": users, "item": [f"i{item}" for item in items], "rating": users % 2})
    assert [row[:2] for row in triples(fastmc.Ratings.from_frame(table).split(0.15, 7)[1])] == held_out
