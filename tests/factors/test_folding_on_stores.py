"""A model of a store keeps only what is folded into it, and answers as a model from memory does."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import fastmc
from fastmc import CDMC, GS1MC, ImplicitRecommender
from fastmc.factors.history import RatingList, Times, merged
from fastmc.runtime.workers import Workers
from tests.helpers import p_like


def with_dates(table, first_hour=0):
    return table.assign(time=pd.Timestamp("2024-01-01") + pd.to_timedelta(first_hour + np.arange(len(table)), "h"))


@pytest.fixture(scope="module")
def tables(train, tmp_path_factory):
    """The same ratings in a store and in memory, by whether they have times."""
    folder = tmp_path_factory.mktemp("folding")
    frames = {False: train[:5000], True: with_dates(train[:5000])}
    return {
        is_timed: (fastmc.prepare(table, folder / str(is_timed)), fastmc.Ratings.from_frame(table))
        for is_timed, table in frames.items()
    }


def assert_same_histories(stored, stored_times, loaded, loaded_times):
    assert stored.is_stored
    by_item = stored.transposed(Workers(1)), loaded.transposed(Workers(1))
    for actual, expected in (stored, loaded), by_item:
        assert_array_equal(actual.indptr, expected.indptr)
        for places in slice(None), slice(7, 900), np.arange(expected.n_cells)[::-37]:
            assert_array_equal(actual.cells(places), expected.cells(places))
    span = slice(stored.n_rows - 40, stored.n_rows)
    on_worker = pickle.loads(pickle.dumps(stored.opener(span)))()
    assert_array_equal(on_worker.part(span).columns, loaded.part(span).columns)
    assert (stored_times is None) == (loaded_times is None)
    if loaded_times is not None:
        assert_array_equal(stored_times.numbers(stored), loaded_times.numbers(loaded))


@given(st.booleans(), st.booleans(), st.lists(st.tuples(st.integers(1, 400), st.booleans()), min_size=1, max_size=4))
def test_any_chain_of_merges_gives_the_history_from_memory(tables, is_timed, is_part, batches):
    """The batches have new ids, and pairs that come again with an earlier, a later or no time."""
    histories = []
    for ratings in tables[is_timed]:
        fitted = ratings.without(users="u3", items="i5") if is_part else ratings
        history, times = fitted.by_user.recoded(np.arange(5, dtype=np.uint8)), Times.of(fitted)
        for number, (size, has_times) in enumerate(batches):
            random = np.random.default_rng(size)
            history = history.grown(301 + number, 121 + number)
            users = random.integers(history.n_rows - 30, history.n_rows, size, np.uint32)
            items = random.integers(history.n_columns, size=size, dtype=np.uint32)
            new_times = random.uniform(1.70e9, 1.73e9, size) if has_times else np.full(size, -np.inf)
            batch = RatingList(users, items, random.integers(5, size=size, dtype=np.uint8), new_times)
            history, times, *_ = merged(history, times, batch, has_times, Workers(1))
        histories += [history, times]
    assert_same_histories(*histories)


@pytest.mark.parametrize(
    ("estimator", "is_timed", "is_part"),
    [(GS1MC(), True, True), (CDMC(2, 2), False, False), (ImplicitRecommender(), True, False)],
    ids=["GS1MC", "CDMC", "ImplicitRecommender"],
)
def test_fold_ins_give_what_they_give_in_memory(estimator, is_timed, is_part, tables, held_out, tmp_path, monkeypatch):
    monkeypatch.setattr("fastmc.data.spilled_rows._MOST_IN_MEMORY", 100)
    new = with_dates(held_out, first_hour=4000)
    patching = new[:20].assign(item="new")
    models = []
    for ratings in tables[is_timed]:
        model = estimator.fit(ratings.split(by="time")[0] if is_part else ratings).fold_in(patching)
        first_lists = model.recommend()
        model.save(tmp_path / "model")
        model = fastmc.load(tmp_path / "model").fold_in(new[:300].drop(columns="time").assign(rating=5))
        model = pickle.loads(pickle.dumps(model)).fold_in(fastmc.prepare(new, tmp_path / "new"))  # a milestone
        models.append((model, first_lists))

    (stored, stored_lists), (loaded, loaded_lists) = models
    assert_same_histories(stored.model_.history, stored.model_.times, loaded.model_.history, loaded.model_.times)
    pd.testing.assert_frame_equal(stored_lists, loaded_lists, check_exact=True)
    pd.testing.assert_frame_equal(stored.recommend(), loaded.recommend(), check_exact=True)
    if isinstance(estimator, GS1MC):
        assert_array_equal(p_like(stored, held_out), p_like(loaded, held_out))


def test_the_file_holds_only_the_new_ratings_and_follows_the_store(train, held_out, tmp_path):
    store = fastmc.prepare(with_dates(train), tmp_path / "store")
    model = GS1MC(max_iter=2).fit(store).fold_in(store).fold_in(held_out[:50])
    model.save(tmp_path / "model")
    model.save(tmp_path / "private", history=False)
    lists = model.recommend()
    assert len(np.load(tmp_path / "model")["history_items"]) == 50
    assert not [name for name in np.load(tmp_path / "private") if name.startswith("history")]
    assert b"over_store" not in (tmp_path / "private").read_bytes()

    moved = (tmp_path / "store").rename(tmp_path / "moved")
    orphan = fastmc.load(tmp_path / "model")
    assert_array_equal(p_like(orphan, held_out), p_like(model, held_out))
    GS1MC(max_iter=1).fit(train, init=orphan)
    with pytest.raises(fastmc.InputError, match="store="):
        orphan.fold_in(held_out)
    pd.testing.assert_frame_equal(fastmc.load(tmp_path / "model", store=moved).recommend(), lists)


def test_more_new_ratings_than_memory_holds_are_refused(model, tables, monkeypatch):
    monkeypatch.setattr("fastmc.runtime.memory._ALWAYS_FITS", 0)
    monkeypatch.setattr("fastmc.runtime.memory.available_memory", lambda: 100_000)
    with pytest.raises(MemoryError, match=r"Folding in 5,000 ratings needs .* init"):
        model.fold_in(tables[False][0])
